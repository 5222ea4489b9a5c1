-- What the viewer and the report ask of records. `{place}` is a record's place: see views/records.py.

-- name: kept
SELECT {place} AS place, * FROM ledger_document_rows(NULL::TEXT) WHERE revision = $revision

-- name: removed
SELECT {place} AS place, *,
  if(list_contains({with_steps}, reason), split_part(detail, ':', 1), NULL) AS step,
  if(reason = 'step', nullif(regexp_replace(detail, '^[^:]*(: )?', ''), ''), NULL) AS rule
FROM ledger_removed_rows(NULL::TEXT) WHERE revision = $revision

-- name: kept_facets
SELECT place, split, 'kept' AS reason, '' AS step, '' AS rule, coalesce(source, '') AS source,
  coalesce(language, '') AS language, coalesce(license, '') AS license, coalesce(part, '') AS part
FROM ({kept}) WHERE {narrowed}

-- name: removed_facets
SELECT place, coalesce(guarded.split, '') AS split, reason, coalesce(step, '') AS step, coalesce(rule, '') AS rule,
  coalesce(source, '') AS source, coalesce(language, '') AS language, coalesce(license, '') AS license, '' AS part
FROM ({removed}) LEFT JOIN guarded USING (place) WHERE {narrowed}

-- name: held_out_removed
-- The removed rows whose text is, was or duplicates that of a `held_out` document; and the other rows of their records.
WITH own AS (SELECT place, doc_id, kept_doc_id, source_id, input FROM ({removed})),
found AS (
  SELECT own.source_id, own.input, owner FROM own JOIN held_out USING (doc_id)
  UNION ALL
  SELECT own.source_id, own.input, owner FROM own JOIN held_out ON kept_doc_id = held_out.doc_id
  UNION ALL
  SELECT source_id, input, owner FROM held_out
)
SELECT place, min(owner) AS owner FROM own JOIN found USING (source_id, input) GROUP BY place;

-- name: overlap_homes
SELECT DISTINCT detail FROM ({removed}) WHERE reason = 'overlap';

-- name: removal_counts
SELECT reason, step, rule, count(*) AS documents FROM ({removed}) GROUP BY ALL ORDER BY documents DESC, reason, step, rule;

-- name: least_like
SELECT place FROM ({removed}) WHERE kept_doc_id = $kept AND reason IN ('exact_duplicate', 'near_duplicate')
ORDER BY similarity, source_id LIMIT 1;

-- name: matches
-- In this condition, `text` is the record's own.
(regexp_matches(text, $search, 'il') OR regexp_matches(source_id, $search, 'il')
  OR (length($search) >= 4 AND starts_with(doc_id, lower($search))))

-- name: matches_in_origin
-- A derivation keeps no text of what it drops, so that is searched in its parent.
(text ISNULL AND NOT list_contains($textless, reason) AND doc_id IN (
  SELECT doc_id FROM ledger_document_rows(NULL::TEXT) WHERE revision = $origin AND regexp_matches(text, $search, 'il')
))

-- name: changes
-- The documents of two revisions that the other lacks or has in another split. Shards that both have are `shared`.
WITH side AS (
  SELECT revision = $new AS is_new, {place} AS place, hash(doc_id) AS key, split
  FROM ledger_document_rows(NULL::TEXT) WHERE revision IN ($old, $new) AND NOT list_contains($shared, filename[-72:-9])
), paired AS (
  SELECT count(*) FILTER (is_new) AS new_copies, count(*) FILTER (NOT is_new) AS old_copies, key,
    min(split) <> max(split) AS is_moved
  FROM side GROUP BY key HAVING new_copies <> old_copies OR is_moved
), numbered AS (
  SELECT *, row_number() OVER (PARTITION BY key, is_new ORDER BY split, place) AS copy FROM side SEMI JOIN paired USING (key)
)
SELECT if(b.key ISNULL, 'went', if(a.key ISNULL, 'came', 'moved')) AS change, coalesce(b.place, a.place) AS place
FROM (FROM numbered WHERE NOT is_new) a FULL JOIN (FROM numbered WHERE is_new) b USING (key, copy)
WHERE a.split IS DISTINCT FROM b.split;

-- name: changed_in
-- Those of some revisions that have rows for cuts or rewrites.
SELECT DISTINCT revision FROM removals WHERE list_contains($revisions, revision) AND list_contains($reasons, reason);

-- name: items
-- Each item that is not clean, with its best document, which is stored first.
SELECT *, count(doc_id) OVER (PARTITION BY item) AS documents
FROM (SELECT *, row_number() OVER () AS rank FROM leaks WHERE audit_id = $audit)
QUALIFY rank = min(rank) OVER (PARTITION BY item) AND list_contains($verdicts, verdict)
ORDER BY rank LIMIT $most OFFSET $offset;

-- name: item
SELECT *, count(*) OVER () AS documents FROM leaks WHERE audit_id = $audit AND item = $item AND doc_id NOTNULL
ORDER BY coverage DESC, score DESC, source_id, doc_id LIMIT $most OFFSET $offset;

-- name: leak
FROM leaks WHERE audit_id = $audit AND item = $item AND doc_id = $doc_id LIMIT 1;

-- name: schema
SELECT table_name AS name, any_value(relations.comment) AS comment, list({'name': column_name, 'type': data_type, 'comment': columns.comment} ORDER BY column_index) AS columns
FROM duckdb_columns() columns
JOIN (SELECT table_name, comment FROM duckdb_tables() UNION ALL SELECT view_name, comment FROM duckdb_views()) relations USING (table_name)
WHERE schema_name = 'main' AND NOT internal AND database_name = current_database() AND relations.comment NOTNULL GROUP BY table_name ORDER BY table_name;

-- name: runs
FROM runs WHERE contains(lower(concat_ws(' ', run, dataset, status)), lower($search))
  AND ($revision = '' OR run IN (SELECT run FROM internal.run_revisions WHERE revision = $revision))

-- name: curve
SELECT step, value FROM metrics WHERE run = $run AND name = $name;

-- name: metric_names
SELECT DISTINCT name FROM metrics WHERE run IN (SELECT unnest($runs::TEXT[]));
