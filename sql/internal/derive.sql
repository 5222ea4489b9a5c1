-- What `derive --where` asks. The condition is the user's own SQL.

-- name: failing
SELECT filename, list(file_row_number) AS rows, count(*) FILTER (passes ISNULL) AS unknown
FROM (
  SELECT filename, file_row_number, (
{condition}
  )::BOOLEAN AS passes
  FROM (
    SELECT COLUMNS(lambda name: name NOT IN ('meta', 'tokens')), meta::JSON AS meta
    FROM ledger_document_rows(NULL::TEXT) WHERE revision = $revision
  ) documents
{joins}
)
WHERE passes IS NOT true GROUP BY filename;

-- name: with_scores
LEFT JOIN (SELECT doc_id, source_id, {columns} FROM scores WHERE revision = $revision GROUP BY ALL) USING (doc_id, source_id)

-- name: with_provenance
LEFT JOIN (
  SELECT doc_id, source_id, min(collected_at) AS collected_at, min(permission) AS permission, min(uri) AS uri
  FROM provenance WHERE revision = $revision GROUP BY ALL
) USING (doc_id, source_id)

-- name: with_tokens
LEFT JOIN (SELECT shard AS counted_shard, generate_subscripts(counts, 1) - 1 AS counted_row, unnest(counts) AS tokens FROM counted)
  ON counted_shard = filename[-72:-9] AND counted_row = file_row_number
