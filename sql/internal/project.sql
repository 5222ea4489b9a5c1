-- Statements that turn journal events into catalogue rows.

-- name: composition
INSERT INTO composition
WITH kept AS (FROM stored WHERE fate IN ('train', 'validation', 'test')),
largest AS (SELECT domain FROM kept WHERE domain NOTNULL GROUP BY domain ORDER BY sum(tokens) DESC, domain LIMIT 1000)
SELECT $revision, $tokenizer, $tokenizer_revision, fate, source, language, license,
  CASE WHEN domain ISNULL OR domain IN (FROM largest) THEN domain ELSE '(other)' END AS pooled,
  sum(documents), sum(tokens), sum(bytes)
FROM kept GROUP BY fate, source, language, license, pooled;

-- name: removals
INSERT INTO removals
SELECT $revision, $tokenizer, $tokenizer_revision, fate, rule, source, language, license, sum(documents), sum(tokens)
FROM stored WHERE fate NOT IN ('train', 'validation', 'test') GROUP BY fate, rule, source, language, license;

-- name: datasets
DELETE FROM datasets;
INSERT INTO datasets
WITH named AS (SELECT name, revision, min(time) AS created_at, max(position) AS last FROM internal.names GROUP BY ALL),
newest AS (FROM internal.manifests QUALIFY position = max(position) OVER (PARTITION BY revision))
SELECT name, revision, manifest->>'parent', last = max(last) OVER (PARTITION BY name), created_at,
  manifest->>'documents', manifest->>'content_digest', manifest, manifest->>'$.deduplication.mode',
  manifest->>'$.deduplication.rate', file IN (FROM internal.retired)
FROM named JOIN newest USING (revision) ORDER BY created_at;

-- name: shard_files
SELECT revision, split, store, sha256, part, mask FROM internal.shards WHERE file NOT IN (FROM internal.retired) ORDER BY rowid;

-- name: stale_runs
CREATE TEMP TABLE stale AS SELECT unnest(?::TEXT[]) AS run;

-- name: forget_runs
DELETE FROM runs WHERE run IN (FROM stale);
DELETE FROM run_datasets WHERE run IN (FROM stale);
DELETE FROM run_losses WHERE run IN (FROM stale);
DELETE FROM epochs WHERE run IN (FROM stale);
DELETE FROM metrics WHERE run IN (FROM stale);
DELETE FROM checkpoints WHERE run IN (FROM stale);
DROP TABLE stale;

-- name: novel_tokens
-- By the usual window if that was measured, else by the newest.
UPDATE runs SET novel_tokens = novel, novel_epochs = processed_tokens / nullif(novel, 0) FROM (
  SELECT run, sum(unique_tokens - repeated_tokens) AS novel
  FROM internal.run_revisions JOIN (SELECT run, tokenizer_revision FROM runs) USING (run)
  LEFT JOIN (
    SELECT revision, tokenizer_revision, arg_max(repeated_tokens, (is_usual, position)) AS repeated_tokens FROM internal.spans GROUP BY ALL
  ) USING (revision, tokenizer_revision)
  GROUP BY run HAVING count(repeated_tokens) = count(*)
) measured WHERE measured.run = runs.run;
