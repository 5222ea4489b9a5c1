-- What `fit` asks.

-- name: config_keys
-- The keys of `config` that no column of `runs` hides, one spelling of each.
SELECT min(key) AS key, bool_and(type IN ('BIGINT', 'UBIGINT', 'DOUBLE', 'NULL')) AS numeric
FROM runs, json_each(config)
WHERE key <> '' AND lower(key) NOT IN (SELECT column_name FROM duckdb_columns() WHERE table_name = 'runs')
GROUP BY lower(key);

-- name: curves
SELECT loss.run, list(loss.step ORDER BY loss.step) AS steps, list(loss.value ORDER BY loss.step) AS losses,
  list(seen.value ORDER BY loss.step) AS tokens
FROM metrics loss LEFT JOIN metrics seen ON (seen.run, seen.step, seen.name) = (loss.run, loss.step, 'tokens')
WHERE loss.name = $loss AND loss.step > 0 AND loss.value > 0 AND isfinite(loss.value) AND list_contains($runs, loss.run)
GROUP BY loss.run;

-- name: leaking_validation
-- The audits that found some runs' own evaluation sets in their own data.
SELECT DISTINCT audit.eval_set, items, leaked, partial
FROM (SELECT unnest($run::TEXT[]) AS run, unnest($eval_sha256::TEXT[]) AS sha256, unnest($eval_set::TEXT[]) AS name) own
JOIN internal.run_revisions USING (run) JOIN internal.standing_audits audit USING (revision)
WHERE leaked + partial > 0 AND (eval_sha256 = own.sha256 OR audit.eval_set = own.name) ORDER BY ALL;

-- name: peers
-- The finished runs that are nearest to one in length and size, of those with a curve of its metric.
FROM runs WHERE status = 'finished' AND run <> $run AND parent_run ISNULL AND steps > 0
  AND run IN (SELECT run FROM metrics WHERE name = $metric)
  AND coalesce(eval_sha256, eval_set, $eval_set) IS NOT DISTINCT FROM coalesce($eval_set, eval_sha256, eval_set)
ORDER BY abs(ln(steps / $steps)) + coalesce(abs(ln(params / $params)) / 2, 0), run LIMIT $most;

-- name: thinned_curves
SELECT run, name, list(step ORDER BY step) AS steps, list(value ORDER BY step) AS "values" FROM (
  FROM metrics WHERE list_contains($runs, run) AND name IN ($metric, 'lr')
  QUALIFY (row_number() OVER (PARTITION BY run, name ORDER BY step DESC) - 1) % (1 + count(*) OVER (PARTITION BY run, name) // $most) = 0
) GROUP BY run, name;

-- name: accuracies
-- A score from before the last twentieth of a run does not go with its final loss.
SELECT run_accuracies.* FROM run_accuracies JOIN runs USING (run) WHERE coalesce(step >= 0.95 * steps, true) ORDER BY name;

-- name: loss_names
SELECT DISTINCT name FROM run_losses WHERE metric = 'val_loss' AND name <> 'val_loss' AND list_contains($runs, run) ORDER BY name;

-- name: sliced_part
SELECT datasets.name AS dataset, revision, condition, part.unique_tokens
FROM mixture_parts part JOIN internal.datasets USING (revision)
WHERE part.name = $part AND condition NOTNULL AND list_contains($mixtures::TEXT[], mixture_revision) ORDER BY ALL LIMIT 1;
