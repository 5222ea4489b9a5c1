-- The runs whose train split holds a document, by its source_id or doc_id, and how often they passed over it.
SELECT run, name AS dataset, source_id, epochs
FROM (SELECT run_datasets.* REPLACE (coalesce(runs.revision, run_datasets.revision) AS revision) FROM run_datasets JOIN runs USING (run))
JOIN documents USING (revision)
WHERE split = 'train' AND coalesce(part, name) = name AND $document IN (source_id, doc_id) ORDER BY run;
