-- What `run show`, `run compare` and `run check` ask.

-- name: datasets
SELECT run_datasets.*, dedup, duplicate_rate
FROM run_datasets JOIN (SELECT DISTINCT revision, dedup, duplicate_rate FROM datasets) USING (revision)
WHERE run = $run ORDER BY weight DESC, name;

-- name: audits
SELECT DISTINCT revision, eval_set, eval_sha256, items, leaked, partial, paraphrase, unchecked, clean, unchecked_fields, rule, own_split, found_in
FROM ledger_run_audits() WHERE run = $run ORDER BY ALL;

-- name: epochs
FROM epochs WHERE run = $run ORDER BY epoch;

-- name: checkpoints
FROM checkpoints WHERE run = $run ORDER BY step;

-- name: losses
FROM run_losses WHERE run = $run;

-- name: accuracies
FROM run_accuracies WHERE run = $run ORDER BY name;

-- name: forecast
SELECT * EXCLUDE recorded_at FROM curve_forecasts WHERE run = $run
QUALIFY dense_rank() OVER (ORDER BY recorded_at DESC, law DESC) = 1 ORDER BY step;

-- name: consumption
FROM run_consumption WHERE run = $run;

-- name: stages
FROM run_stages WHERE run = $run ORDER BY position;

-- name: curves
SELECT name, list(step ORDER BY step) AS steps, list(value ORDER BY step) AS "values"
FROM metrics WHERE run = $run GROUP BY name ORDER BY name;

-- name: batch_sizes
SELECT name, list(step ORDER BY step) AS steps, list(value ORDER BY step) AS "values" FROM (
  FROM metrics WHERE run = $run AND name = 'batch_tokens' QUALIFY value IS DISTINCT FROM lag(value) OVER (ORDER BY step)
) GROUP BY name;

-- name: texts
SELECT doc_id, source, text[:$most] AS text FROM documents WHERE revision = $revision AND doc_id IN (SELECT unnest($ids::TEXT[]));
