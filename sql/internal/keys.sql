-- The driver's key tables. No text comes here, only each record's keys.

-- name: create
SET enable_progress_bar = false;
-- Every record. `inherited` marks the parent's documents; `reason` is set if a filter removed it.
CREATE TABLE records (
  uid BIGINT, inherited BOOLEAN, doc_id TEXT, source_id TEXT, split TEXT, reason TEXT, words BIGINT, details TEXT
);
-- Each near duplicate, with the kept document that it matched.
CREATE TABLE matches (uid BIGINT, kept BIGINT, similarity DOUBLE);
-- The doc_id of each text that was cut, and that of what was kept of it.
CREATE TABLE renames (doc_id TEXT, kept_doc_id TEXT);
-- Each duplicate of either kind, and each held-out document that leaks.
CREATE TABLE duplicates (uid BIGINT, reason TEXT, kept_doc_id TEXT, kept_source_id TEXT, similarity DOUBLE);
-- Each record but the first of its text, with that first.
CREATE TABLE copies (uid BIGINT, inherited BOOLEAN, original BIGINT);

-- name: ineligible
SELECT uid FROM copies UNION ALL SELECT uid FROM records WHERE reason NOTNULL OR words = 0;

-- name: duplicates
-- A copy of a near duplicate inherits its kept document and its similarity.
INSERT INTO duplicates
WITH lost AS (
  SELECT uid, 'near_duplicate' AS reason, kept, similarity FROM matches
  UNION ALL
  SELECT copies.uid, 'exact_duplicate', coalesce(kept, original), coalesce(similarity, 1)
  FROM copies LEFT JOIN matches ON matches.uid = original WHERE NOT inherited
)
SELECT lost.uid, lost.reason, doc_id, source_id, similarity FROM lost JOIN records ON records.uid = kept;

-- name: duplicates_in_order
FROM duplicates ORDER BY uid;

-- name: largest_clusters
SELECT kept_doc_id, kept_source_id, count(*) AS removed
FROM duplicates WHERE kept_doc_id NOTNULL GROUP BY ALL ORDER BY removed DESC, kept_doc_id LIMIT 10;

-- name: row_hashes
-- A hash of each new row, kept or removed. Free text goes in with its length, so none is ambiguous.
SELECT unhex(sha256(concat(
  doc_id, ' ', strlen(source_id), ' ', source_id, ' ', details, ' ',
  coalesce(records.reason, duplicates.reason, split), ' ', kept_doc_id, ' ',
  floor(similarity * 1e12)::BIGINT, ' ', kept_source_id
))) AS row_hash
FROM records LEFT JOIN duplicates USING (uid) WHERE NOT inherited ORDER BY row_hash;

-- name: contents
SELECT encode(doc_id || ' ' || split || chr(10)) AS line
FROM records ANTI JOIN duplicates USING (uid) WHERE reason ISNULL ORDER BY line;

-- name: proofs
-- The documents that some duplicate names as the one that was kept.
SELECT DISTINCT kept_doc_id FROM duplicates WHERE kept_doc_id NOTNULL;

-- name: forget_records
DELETE FROM records;

-- name: copies_after_cuts
-- Cuts can leave two documents the same. One that is a proof has not been cut, and stays.
INSERT INTO duplicates
SELECT uid, 'exact_duplicate', doc_id, kept_source_id, 1 FROM (
  SELECT uid, doc_id, inherited, first(uid) OVER same AS kept, first(source_id) OVER same AS kept_source_id
  FROM records ANTI JOIN duplicates USING (uid) WHERE reason ISNULL
  WINDOW same AS (PARTITION BY doc_id ORDER BY inherited DESC,
    (doc_id, source_id) IN (SELECT (kept_doc_id, kept_source_id) FROM duplicates) DESC, source_id, details, split, uid)
) WHERE uid <> kept AND NOT inherited;

-- name: rename_proofs
UPDATE duplicates SET kept_doc_id = renames.kept_doc_id FROM renames WHERE duplicates.kept_doc_id = renames.doc_id;
DELETE FROM renames;
