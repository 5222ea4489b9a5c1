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

-- name: examples
-- For each of some kept documents, its text and the least like it of those removed in its favour.
SELECT kept_doc_id, any_value(kept.text) AS kept_text,
  arg_min(removed.text, (similarity, removed.source_id)) AS text,
  arg_min(removed.source_id, (similarity, removed.source_id)) AS source_id, min(similarity) AS similarity
FROM removed
JOIN (SELECT doc_id AS id, text FROM documents WHERE revision = $revision AND list_contains($ids, doc_id)) kept ON id = kept_doc_id
WHERE revision = $revision AND list_contains($ids, kept_doc_id) GROUP BY kept_doc_id;

-- name: curves
-- The runs whose curves are drawn: those past their best first, then the largest.
SELECT run FROM runs
WHERE run IN (SELECT run FROM metrics WHERE name IN ('train_loss', 'val_loss') GROUP BY run HAVING count(*) > 2)
ORDER BY coalesce(val_loss > 1.01 * best_val_loss, false) DESC, flops DESC NULLS LAST, run LIMIT $most;

-- name: recorded
FROM predictions WHERE recorded_at NOTNULL ORDER BY recorded_at;
