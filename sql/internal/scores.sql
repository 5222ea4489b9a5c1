-- What `score` and `derive --top` ask.

-- name: by_shard
SELECT filename, file_row_number AS row, name, value
FROM (FROM ledger_document_rows(NULL::TEXT) WHERE revision = $revision)
JOIN (FROM scores WHERE revision = $revision AND list_contains($names, name)) USING (doc_id, source_id)
ORDER BY filename;

-- name: spread
SELECT name, count(*) AS documents, min(value) AS least, approx_quantile(value, 0.5) AS median, max(value) AS most
FROM scores WHERE revision = $revision AND list_contains($names, name) GROUP BY name ORDER BY name;

-- name: match
-- A file's records, which name a document by its source_id or by its doc_id.
CREATE TEMP TABLE matched AS
WITH own AS (SELECT doc_id, source_id, source FROM documents WHERE revision = $revision),
found AS (
  SELECT id, doc_id, source_id, name, value, stated_source = source AS is_of_source FROM stated JOIN own ON id = source_id
  UNION ALL
  SELECT id, doc_id, source_id, name, value, true FROM stated JOIN own ON id = doc_id
)
FROM found QUALIFY is_of_source OR NOT coalesce(bool_or(is_of_source) OVER (PARTITION BY doc_id, source_id, name), false);

-- name: conflicts
SELECT source_id, name FROM matched GROUP BY doc_id, source_id, name HAVING min(value) <> max(value) ORDER BY ALL LIMIT 1;

-- name: unmatched
SELECT count(DISTINCT id) AS records, min(id) AS example FROM stated ANTI JOIN matched USING (id);

-- name: matched
SELECT DISTINCT doc_id, source_id, name, value FROM matched ORDER BY name, doc_id, source_id;
