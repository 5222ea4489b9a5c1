-- The hundred documents of a dataset that had the most duplicates.
SELECT kept_source_id, count(*) AS removed, min(similarity) AS least_similarity, left(min(text), 80) AS sample
FROM removed
WHERE revision = (SELECT revision FROM datasets WHERE name = $dataset AND is_latest) AND kept_doc_id NOTNULL
GROUP BY kept_doc_id, kept_source_id ORDER BY removed DESC, kept_source_id LIMIT 100;
