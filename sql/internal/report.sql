-- What `report` asks.

-- name: subject
-- The newest dataset, passing over the subsets that `derive --tokens` cuts for a study.
SELECT name FROM internal.datasets WHERE is_latest
ORDER BY retired, (stored->>'$.derivation.tokens') NOTNULL, created_at DESC LIMIT 1;

-- name: audits
FROM internal.known_audits WHERE revision = $revision ORDER BY leaked DESC, partial DESC, eval_set;

-- name: hits
-- The worst items of an audit, each with its best document; of items with one text, the first.
FROM leaks WHERE audit_id = $audit AND evidence NOTNULL
QUALIFY row_number() OVER (PARTITION BY item_text ORDER BY coverage DESC, item, source_id) = 1
ORDER BY coverage DESC, item LIMIT $most;

-- name: curves
-- The runs whose curves are drawn: those past their best first, then the largest.
SELECT run FROM runs
WHERE run IN (SELECT run FROM metrics WHERE name IN ('train_loss', 'val_loss') GROUP BY run HAVING count(*) > 2)
ORDER BY coalesce(val_loss > 1.01 * best_val_loss, false) DESC, flops DESC NULLS LAST, run LIMIT $most;

-- name: recorded
FROM predictions WHERE recorded_at NOTNULL ORDER BY recorded_at;
