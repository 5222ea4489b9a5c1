-- What `takedown` asks. The condition is the user's own SQL.

-- name: records
-- Every row of every shard once: documents, removed records, and texts from before a cut or a rewrite.
CREATE TEMP VIEW records AS
SELECT COLUMNS(lambda name: name NOT IN ('meta', 'tokens', 'minhash', 'revision')), meta::JSON AS meta FROM (
  FROM ledger_no_document_rows()
  UNION ALL BY NAME FROM ledger_no_removed_rows()
  UNION ALL BY NAME SELECT *, filename FROM read_parquet({files}, union_by_name = true, hive_partitioning = false)
);

-- name: matching
CREATE TEMP TABLE taken AS
SELECT DISTINCT doc_id, true AS matched FROM (
  SELECT records.*, {joined} FROM records {joins}
) documents WHERE doc_id NOTNULL AND reason IS DISTINCT FROM 'takedown' AND (
{condition}
);

-- name: with_revisions
JOIN (SELECT revision, sha256 AS shard FROM shards) ON shard = filename[-72:-9]

-- name: with_provenance
LEFT JOIN (
  SELECT sha256[:16] AS input, min(uri) AS uri, min(collected_at) AS collected_at, min(permission) AS permission FROM inputs GROUP BY ALL
) USING (input)

-- name: links
-- A duplicate and its kept document, and a text and what was left of it, go together.
CREATE TEMP TABLE links AS SELECT DISTINCT doc_id, kept_doc_id FROM records WHERE kept_doc_id NOTNULL;

-- name: spread
INSERT INTO taken
SELECT DISTINCT other, false FROM (SELECT doc_id, kept_doc_id AS other FROM links UNION ALL SELECT kept_doc_id, doc_id FROM links)
SEMI JOIN taken USING (doc_id) WHERE other NOT IN (SELECT doc_id FROM taken);

-- name: add
INSERT INTO taken SELECT DISTINCT id, false FROM unnest($ids::TEXT[]) given(id) WHERE id NOT IN (SELECT doc_id FROM taken);

-- name: texts
SELECT any_value(text) AS text FROM records SEMI JOIN taken USING (doc_id) WHERE text NOTNULL GROUP BY doc_id ORDER BY doc_id;

-- name: by_shard
SELECT filename[-72:-9] AS shard, count(*) FILTER (coalesce(reason, '') NOT IN ('paragraph_duplicate', 'span_duplicate', 'rewritten')) AS records
FROM records SEMI JOIN taken USING (doc_id) WHERE reason IS DISTINCT FROM 'takedown' GROUP BY ALL;

-- name: examples
SELECT doc_id, min(source_id) AS source_id, min(url) AS url, any_value(text)[:200] AS text, bool_or(matched) AS matched
FROM records JOIN taken USING (doc_id) GROUP BY doc_id ORDER BY matched DESC, source_id LIMIT 10;

-- name: quoting
-- Those of some other texts that meet a condition on the text alone.
SELECT DISTINCT text FROM (SELECT unnest($texts::TEXT[]) AS text) documents WHERE (
{condition}
);
