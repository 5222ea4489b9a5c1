-- The sources whose documents hold evaluation items, in a dataset's latest revision.
SELECT eval_set, source, count(DISTINCT item) AS items, count(DISTINCT doc_id) AS documents
FROM audits JOIN leaks USING (audit_id) JOIN documents USING (revision, doc_id)
WHERE revision = (SELECT revision FROM datasets WHERE name = $dataset AND is_latest)
GROUP BY ALL ORDER BY items DESC;
