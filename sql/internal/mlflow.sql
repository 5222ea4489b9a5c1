-- SQLite, on an MLflow tracking database.

-- name: runs
SELECT run_uuid, coalesce(nullif(name, ''), run_uuid), status, start_time, end_time
FROM runs WHERE lifecycle_stage = 'active' ORDER BY start_time, run_uuid;

-- name: params
SELECT key, value FROM params WHERE run_uuid = ? ORDER BY key;

-- name: metrics
SELECT step, key, value, is_nan FROM metrics WHERE run_uuid = ? ORDER BY timestamp;
