-- The views over shards. Each generation of the catalogue replaces `ledger_document_rows` and
-- `ledger_removed_rows` with its own lists of files; with no files they have only these columns.
CREATE MACRO ledger_no_records() AS TABLE
SELECT NULL::TEXT AS revision, NULL::TEXT AS doc_id, NULL::TEXT AS source_id, NULL::TEXT AS text,
  NULL::TEXT AS source, NULL::TEXT AS license, NULL::TEXT AS language, NULL::TEXT AS domain,
  NULL::TEXT AS input, NULL::TEXT AS url, NULL::TEXT AS meta, NULL::BIGINT AS words,
  NULL::DOUBLE AS language_confidence
WHERE false;

CREATE MACRO ledger_no_document_rows() AS TABLE
SELECT *, NULL::TEXT AS split, NULL::BLOB AS minhash, NULL::TEXT AS filename, NULL::BIGINT AS file_row_number, NULL::TEXT AS part
FROM ledger_no_records();

CREATE MACRO ledger_no_removed_rows() AS TABLE
SELECT *, NULL::TEXT AS reason, NULL::TEXT AS detail, NULL::TEXT AS kept_doc_id,
  NULL::TEXT AS kept_source_id, NULL::DOUBLE AS similarity, NULL::TEXT AS filename, NULL::BIGINT AS file_row_number
FROM ledger_no_records();

CREATE MACRO ledger_document_rows(dir) AS TABLE FROM ledger_no_document_rows();
CREATE MACRO ledger_removed_rows(dir) AS TABLE FROM ledger_no_removed_rows();

-- A connection that dataledger opens has a temporary macro of this name, which reads the user's files.
CREATE MACRO ledger_registered(field, filename, input, place, doc_id) AS NULL::TEXT;

-- A row for each kept document of each revision. `docs(REF)` has those of one.
CREATE VIEW documents AS SELECT
    revision, -- The revision id.
    doc_id, -- The xxh3-128 of the stored text.
    source_id, -- The record's own id, else <input>:<row>, counting rows from 0.
    split, -- train, validation or test.
    text, -- The text, never normalised. A registered one, like its `meta`, is read from its file when asked for, and is NULL in a connection that dataledger did not open.
    source, -- The record's source, else that of its input.
    license, -- The record's licence, else that of its input.
    language, -- The detected language.
    meta::JSON AS meta, -- The record's other fields.
    url, -- The record's URL.
    domain, -- The URL's host, without www.
    words, -- Its words, as deduplication counts them.
    input, -- Its input file, as in `inputs`.
    part, -- In a mixture, the part that it is of.
    language_confidence -- How much of the text speaks for its language, from 0 to 1; NULL if none was detected, or it was stored in format 1 or 2.
FROM ledger_document_rows(getvariable('ledger_dir')::TEXT);

-- rev(REF) is a revision's whole id, and docs(REF) its documents, or those of its split. Each generation
-- lists the names in `ledger_names` as a constant, so that a query reads only that revision's files.
CREATE MACRO ledger_names() AS []::STRUCT(name TEXT, revision TEXT, is_latest BOOLEAN)[];
CREATE MACRO ledger_matches(ref) AS list_distinct(CASE
  WHEN contains(ref, '@') THEN [
    named.revision FOR named IN ledger_names() IF split_part(ref, '@', 1) IN (named.name, split_part(named.name, '~', 1))
      AND starts_with(named.revision, lower(split_part(ref, '@', 2)))
  ]
  WHEN list_contains([named.name FOR named IN ledger_names()], ref) THEN [
    named.revision FOR named IN ledger_names() IF named.name = ref AND named.is_latest
  ]
  ELSE [named.revision FOR named IN ledger_names() IF length(ref) >= 4 AND starts_with(named.revision, lower(ref))]
END);
CREATE MACRO rev(ref) AS CASE len(ledger_matches(split_part(ref, ':', 1)))
  WHEN 1 THEN ledger_matches(split_part(ref, ':', 1))[1]
  WHEN 0 THEN error('No dataset matches ' || ref || '. The relation `datasets` lists them.')
  ELSE error(ref || ' could be several revisions. Give more of the id.')
END;
CREATE MACRO docs(ref) AS TABLE FROM documents WHERE revision = rev(ref) AND CASE
  WHEN NOT contains(ref, ':') THEN true
  WHEN lower(split_part(ref, ':', 2)) IN ('val', 'valid', 'validation') THEN split = 'validation'
  WHEN lower(split_part(ref, ':', 2)) IN ('train', 'test') THEN split = lower(split_part(ref, ':', 2))
  ELSE error(ref || ' names no split. The splits are train, validation and test.')
END;

-- A connection that dataledger opens has a temporary macro of this name, which signs the text.
CREATE MACRO ledger_signature(text) AS error(
  'A signature is made from its text, which plain DuckDB cannot do. Use `dataledger sql`, Ledger.sql or Ledger.connect.'
)::BLOB;

-- A row for each kept document's MinHash signature.
CREATE VIEW signatures AS SELECT
    revision, -- The revision id.
    doc_id, -- The document.
    CASE WHEN minhash ISNULL AND is_near THEN ledger_signature(text) ELSE minhash END AS minhash -- 128 little-endian uint32 values; NULL unless near duplicates were looked for. It is made from the text when asked for, which takes a connection that dataledger opened.
FROM ledger_document_rows(getvariable('ledger_dir')::TEXT)
JOIN (SELECT DISTINCT revision, dedup = 'near' AS is_near FROM internal.manifests) USING (revision);

-- A row for each removed record of each revision.
CREATE VIEW removed AS SELECT
    revision, -- The revision id.
    doc_id, -- The xxh3-128 of its text; NULL if it was unreadable.
    source_id, -- The record's own id, else <input>:<row>.
    reason, -- exact_duplicate, near_duplicate, repeated_spans, empty, unreadable, opt_out, site_rules, license, language, quality, step, contaminated, derived, overlap or takedown.
    kept_doc_id, -- The kept document that it duplicates; for an overlap, in the revision that `detail` names.
    kept_source_id, -- That document's source_id.
    similarity, -- Their exact Jaccard similarity over shingles, before --spans cut the kept one.
    detail, -- The fault, rule or condition behind the reason.
    text, -- Its text; empty if unreadable, and NULL if a derivation dropped it or it was taken down.
    source, -- As in `documents`.
    license, -- As in `documents`.
    language, -- As in `documents`.
    meta::JSON AS meta, -- As in `documents`.
    url, -- As in `documents`.
    input, -- As in `documents`.
    if(reason IN ('step', 'quality', 'language', 'opt_out'), split_part(detail, ':', 1), NULL) AS rule, -- The step, the quality rule or the opt-out's signal that removed it.
    language_confidence -- As in `documents`.
FROM ledger_removed_rows(getvariable('ledger_dir')::TEXT) WHERE reason NOT IN ('paragraph_duplicate', 'span_duplicate', 'rewritten');

-- A row for each record whose text a step changed.
CREATE VIEW rewrites AS SELECT
    revision, -- The revision id.
    kept_doc_id AS doc_id, -- The xxh3-128 of the text after its steps, as in `documents` or `removed`.
    source_id, -- The record.
    string_split(split_part(detail, ':', 1), ', ') AS steps, -- The steps that changed it.
    text AS before -- The text before them; NULL if a step forgets.
FROM ledger_removed_rows(getvariable('ledger_dir')::TEXT) WHERE reason = 'rewritten';

-- Each name of each `scores` event, and that event's stored tables.
CREATE TABLE internal.score_names (position BIGINT, revision TEXT, name TEXT);
CREATE TABLE internal.score_files (position BIGINT, file TEXT);
CREATE MACRO ledger_no_score_rows() AS TABLE
SELECT NULL::TEXT AS event, NULL::TEXT AS doc_id, NULL::TEXT AS source_id, NULL::TEXT AS name, NULL::DOUBLE AS value WHERE false;
CREATE MACRO ledger_score_rows(dir) AS TABLE FROM ledger_no_score_rows();

-- A row for each kept document and score. A revision has its ancestors' scores of the documents that it keeps.
CREATE VIEW scores AS
WITH RECURSIVE sources AS (
  SELECT revision, name, max(position)::TEXT AS event, 0 AS depth FROM internal.score_names GROUP BY ALL
  UNION
  SELECT datasets.revision, sources.name, event, depth + 1 FROM sources JOIN internal.datasets ON parent = sources.revision
)
SELECT
    revision, -- The revision id.
    doc_id, -- The document.
    name, -- The score's name.
    arg_min(value, depth) AS value, -- Its value.
    source_id -- The document's source_id.
FROM sources JOIN ledger_score_rows(getvariable('ledger_dir')::TEXT) USING (event, name)
SEMI JOIN documents USING (revision, doc_id, source_id) GROUP BY ALL;

-- A row for each paragraph that --paragraphs cut from a record.
CREATE VIEW removed_paragraphs AS SELECT
    revision, -- The revision id.
    source_id, -- The record that it was cut from.
    text[cut.start + 1:cut.end] AS text, -- The paragraph.
    cut.kept AS kept_paragraph, -- The one that it repeats: its document's source_id, #, and its place there from 0.
    cut.similarity AS similarity -- Their exact Jaccard similarity.
FROM (
  SELECT *, unnest(from_json(detail, '[{"start": "BIGINT", "end": "BIGINT", "kept": "TEXT", "similarity": "DOUBLE"}]')) AS cut
  FROM ledger_removed_rows(getvariable('ledger_dir')::TEXT)
  WHERE reason = 'paragraph_duplicate' OR (reason = 'empty' AND detail NOTNULL)
);

-- A row for each passage that --spans cut from a record.
CREATE VIEW removed_spans AS
WITH records AS NOT MATERIALIZED (
  FROM ledger_removed_rows(getvariable('ledger_dir')::TEXT) WHERE reason IN ('span_duplicate', 'repeated_spans')
)
SELECT
    revision, -- The revision id.
    coalesce(kept_doc_id, doc_id) AS doc_id, -- The document as it is kept; if too little was left, as in `removed`.
    source_id, -- The record that it was cut from.
    cut.words AS words, -- The words that were cut.
    coalesce(cut_doc_id, cut.kept) AS kept_doc_id, -- The document that keeps the passage, which may be the same one.
    text[cut.start + 1:cut.end] AS text, -- The passage.
    cut.start AS start -- Its first character in the record's text, from 0.
FROM (
  SELECT *, unnest(from_json(detail, '[{"start": "BIGINT", "end": "BIGINT", "words": "BIGINT", "kept": "TEXT"}]')) AS cut FROM records
) cuts LEFT JOIN (
  SELECT revision AS own, doc_id AS uncut_doc_id, min(kept_doc_id) AS cut_doc_id FROM records GROUP BY ALL
) ON own = revision AND uncut_doc_id = cut.kept;

-- When a record says that it was collected.
CREATE MACRO ledger_date(meta) AS try_cast(
  coalesce(meta->>'collected_at', meta->>'date', meta->>'timestamp', meta->>'$.metadata.date_download', meta->>'created') AS TIMESTAMP
);

-- A row for each kept document: where it came from, by its own fields or else by its input's.
CREATE VIEW provenance AS SELECT
    documents.revision AS revision, -- The revision id.
    doc_id, -- The document.
    source_id, -- Its source_id.
    documents.source AS source, -- Its source.
    documents.license AS license, -- Its licence.
    coalesce(documents.url, inputs.url) AS url, -- Its own URL, else its input's.
    coalesce(ledger_date(meta), collected_at) AS collected_at, -- When it was collected.
    coalesce(meta->>'permission', permission) AS permission, -- The note on why it may be used.
    uri -- The file that it was read from.
FROM documents LEFT JOIN inputs ON inputs.revision = documents.revision AND inputs.input = documents.input;
