-- The runs whose train split, in any stage, holds a document, by its source_id or doc_id, and how often they passed over it.
SELECT run, name AS dataset, source_id, sum(epochs) AS epochs FROM (
  SELECT run_stages.run, name, coalesce(runs.revision, used.revision) AS revision, used.epochs * share AS epochs
  FROM run_datasets used JOIN runs USING (run) JOIN run_stages ON stage = used.run
) JOIN documents USING (revision)
WHERE split = 'train' AND coalesce(part, name) = name AND $document IN (source_id, doc_id) GROUP BY ALL ORDER BY run;
