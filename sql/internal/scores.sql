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
-- An attribute's spans are marks if its scores lie from 0 to 1, and are all 1 or some record has none.
-- Marks come to the share of the text that they cover; other spans to their mean score.
-- A text was at least as long as its last span, and as what redaction left of it.
CREATE TEMP TABLE matched AS
WITH marks AS (
  SELECT name FROM stated GROUP BY name HAVING bool_and(is_share) AND (bool_or(is_empty) OR bool_and(is_flag))
),
own AS (
  SELECT doc_id, source_id, source, length(regexp_replace(text, '<[A-Z_]{2,15}>', '', 'g')) AS characters
  FROM documents WHERE revision = $revision AND EXISTS (FROM marks)
  UNION ALL
  SELECT doc_id, source_id, source, NULL FROM documents WHERE revision = $revision AND NOT EXISTS (FROM marks)
),
named AS (
  SELECT *, stated_source = source AS is_of_source FROM stated JOIN own ON id = source_id
  UNION ALL
  SELECT *, true FROM stated JOIN own ON id = doc_id
),
found AS (
  SELECT id, doc_id, source_id, name, is_of_source,
    if(name IN (FROM marks), marked / greatest(last_end, characters, 1), value) AS value
  FROM named
)
FROM found QUALIFY is_of_source OR NOT coalesce(bool_or(is_of_source) OVER (PARTITION BY doc_id, source_id, name), false);

-- name: conflicts
SELECT source_id, name FROM matched GROUP BY doc_id, source_id, name HAVING min(value) <> max(value) ORDER BY ALL LIMIT 1;

-- name: unmatched
SELECT count(DISTINCT id) AS records, min(id) AS example FROM stated ANTI JOIN matched USING (id);

-- name: matched
SELECT DISTINCT doc_id, source_id, name, value FROM matched WHERE value IS NOT NULL ORDER BY name, doc_id, source_id;
