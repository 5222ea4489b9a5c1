-- What `takedown` asks. The condition is the user's own SQL.

-- name: records
-- Every row of every shard once: documents, removed records, and texts from before a cut or a rewrite.
-- A `record` is one text under one id, however many revisions hold it.
CREATE TEMP MACRO record_key(doc_id, input, source_id) AS concat(doc_id, ' ', input, ' ', source_id);
CREATE TEMP VIEW records AS
SELECT COLUMNS(lambda name: name NOT IN ('text', 'meta', 'tokens', 'minhash', 'revision')),
  coalesce(text, ledger_registered('text', filename, input, place, doc_id)) AS text,
  coalesce(meta, ledger_registered('meta', filename, input, place, doc_id))::JSON AS meta,
  record_key(doc_id, input, source_id) AS record
FROM (
  FROM ledger_no_document_rows()
  UNION ALL BY NAME SELECT *, NULL::BIGINT AS place FROM ledger_no_removed_rows()
  UNION ALL BY NAME SELECT *, filename FROM read_parquet({files}, union_by_name = true, hive_partitioning = false)
) WHERE doc_id NOTNULL AND reason IS DISTINCT FROM 'takedown';

-- name: matching
-- The records that go.
CREATE TEMP TABLE gone AS
SELECT DISTINCT record, doc_id, true AS matched FROM (
  SELECT records.*, {joined} FROM records {joins}
) documents WHERE (
{condition}
);

-- name: with_revisions
JOIN (SELECT revision, sha256 AS shard FROM shards) ON shard = filename[-72:-9]

-- name: with_provenance
LEFT JOIN (
  SELECT input, min(uri) AS uri, min(collected_at) AS collected_at, min(permission) AS permission FROM inputs GROUP BY ALL
) USING (input)

-- name: refused
CREATE TEMP TABLE refused_ids AS SELECT unnest($ids::TEXT[]) AS doc_id;

-- name: relations
-- `forms` ties a record to what a cut or a rewrite left of it, which is called its remainder.
-- `alike` ties a text to itself and to its near copies. `taken` has the texts that go under any id.
CREATE TEMP TABLE stored AS SELECT record, doc_id, max(length(trim(text, E' \t\r\n'))) AS size FROM records GROUP BY ALL;
CREATE TEMP TABLE forms AS
SELECT DISTINCT record AS earlier, doc_id AS earlier_id, record_key(kept_doc_id, input, source_id) AS later, kept_doc_id AS later_id
FROM records WHERE reason IN ('paragraph_duplicate', 'span_duplicate', 'rewritten') AND kept_doc_id <> doc_id;
CREATE TEMP TABLE proofs AS SELECT DISTINCT doc_id, kept_doc_id FROM records WHERE similarity NOTNULL;
CREATE TEMP TABLE agreeing(doc_id TEXT, copy_id TEXT);
CREATE TEMP VIEW alike AS
FROM agreeing UNION FROM proofs UNION SELECT kept_doc_id, doc_id FROM proofs UNION SELECT doc_id, doc_id FROM gone;
CREATE TEMP VIEW shared_remainders AS SELECT later_id FROM forms GROUP BY ALL HAVING count(DISTINCT earlier_id) > 1;
CREATE TEMP VIEW sized_forms AS
SELECT forms.*, after.size AS size, after.size * 2 >= coalesce(before.size, 0) AND after.size > 0 AS keeps_most
FROM forms JOIN stored before ON before.record = earlier JOIN stored after ON after.record = later;
CREATE TEMP TABLE taken(doc_id TEXT);

-- name: earlier_forms
-- A condition that picks a shared remainder by its text says nothing of the pages that left it.
INSERT INTO gone
SELECT DISTINCT earlier, earlier_id, false FROM forms
WHERE later IN (SELECT record FROM gone) AND earlier NOT IN (SELECT record FROM gone) AND (
  later_id NOT IN (FROM shared_remainders) OR later_id IN (SELECT doc_id FROM stored ANTI JOIN gone USING (record))
);

-- name: later_forms
INSERT INTO gone
SELECT DISTINCT later, later_id, false FROM forms
WHERE earlier IN (SELECT record FROM gone) AND later NOT IN (SELECT record FROM gone);

-- name: originals
-- The first form of each record that goes. A blank text is nobody's own.
CREATE TEMP TABLE originals AS
SELECT DISTINCT doc_id, size FROM gone JOIN stored USING (record, doc_id)
WHERE record NOT IN (SELECT later FROM forms WHERE earlier IN (SELECT record FROM gone));
INSERT INTO taken SELECT DISTINCT doc_id FROM originals WHERE size IS DISTINCT FROM 0;

-- name: agreeing
INSERT INTO agreeing SELECT unnest($ids::TEXT[]), unnest($copies::TEXT[]);

-- name: copies
-- The near copies of the originals, and each page of which such a copy alone is the greater part.
INSERT INTO taken
WITH copies AS (SELECT copy_id FROM alike SEMI JOIN taken USING (doc_id) WHERE copy_id NOT IN (FROM shared_remainders))
(FROM copies UNION SELECT earlier_id FROM sized_forms WHERE keeps_most AND later_id IN (FROM copies)) EXCEPT FROM taken;

-- name: own_remainders
-- A remainder stands for its document if it is substantial, and if no other page left the like.
INSERT INTO taken
WITH substantial AS (
  SELECT later_id AS doc_id FROM sized_forms WHERE later IN (SELECT record FROM gone) AND (keeps_most OR size >= 1000)
), others AS (
  SELECT doc_id FROM alike WHERE copy_id IN (SELECT later_id FROM forms WHERE later NOT IN (SELECT record FROM gone))
)
SELECT copy_id FROM alike WHERE doc_id IN (FROM substantial EXCEPT FROM others) EXCEPT FROM taken;

-- name: records_of_taken
INSERT INTO gone SELECT record, doc_id, false FROM stored SEMI JOIN taken USING (doc_id) ANTI JOIN gone USING (record);

-- name: texts
SELECT doc_id, any_value(text) AS text FROM records SEMI JOIN {table} USING (doc_id) WHERE text NOTNULL GROUP BY doc_id ORDER BY doc_id;

-- name: erased
-- The texts of which no record stays.
SELECT doc_id FROM gone EXCEPT SELECT doc_id FROM stored ANTI JOIN gone USING (record) ORDER BY 1;

-- name: by_shard
SELECT filename[-72:-9] AS shard, count(*) FILTER (coalesce(reason, '') NOT IN ('paragraph_duplicate', 'span_duplicate', 'rewritten')) AS records
FROM records SEMI JOIN gone USING (record) GROUP BY ALL;

-- name: in_user_files
SELECT DISTINCT filename[-72:-9] AS shard, input, source_id FROM records SEMI JOIN gone USING (record) WHERE place NOTNULL ORDER BY ALL;

-- name: documents
CREATE TEMP TABLE documents_gone AS
SELECT doc_id, bool_or(matched) AS matched FROM gone WHERE doc_id IN (FROM taken UNION SELECT doc_id FROM originals) GROUP BY ALL;

-- name: examples
SELECT doc_id, min(source_id) AS source_id, min(url) AS url, any_value(text)[:200] AS text, bool_or(matched) AS matched
FROM records SEMI JOIN gone USING (record) JOIN documents_gone USING (doc_id) GROUP BY doc_id ORDER BY matched DESC, source_id LIMIT 10;

-- name: quoting
-- Those of some excerpts that meet a condition on nothing but these three columns.
SELECT place FROM (
  SELECT unnest(range(len($texts::TEXT[]))) AS place, unnest($texts::TEXT[]) AS text,
    unnest($doc_ids::TEXT[]) AS doc_id, unnest($source_ids::TEXT[]) AS source_id
) documents WHERE (
{condition}
);

-- name: named
SELECT doc_id, coalesce(min(source_id), 'in a retired revision') AS source_id FROM unnest($ids::TEXT[]) given(doc_id)
LEFT JOIN (SELECT doc_id, source_id FROM documents UNION ALL SELECT doc_id, source_id FROM removed) USING (doc_id)
GROUP BY ALL ORDER BY source_id;
