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
