-- What `derive --where` asks. The condition is the user's own SQL.

-- name: failing
SELECT filename, list(file_row_number) AS rows, count(*) FILTER (passes ISNULL) AS unknown
FROM (
  SELECT filename, file_row_number, (
{condition}
  )::BOOLEAN AS passes
  FROM (SELECT * REPLACE (meta::JSON AS meta) FROM ledger_document_rows(NULL::TEXT) WHERE revision = $revision) documents
)
WHERE passes IS NOT true GROUP BY filename;
