-- What the viewer asks, beside what it shares with the report.

-- name: kept
SELECT doc_id, source_id, source, language, split AS fate, NULL AS detail, text, filename, file_row_number
FROM ledger_document_rows(NULL::TEXT) WHERE revision = $revision AND list_contains($splits, split)

-- name: removed
SELECT doc_id, source_id, source, language, reason AS fate, detail, text, filename, file_row_number
FROM ledger_removed_rows(NULL::TEXT) WHERE revision = $revision AND list_contains($reasons, reason)

-- name: list
-- An excerpt begins a little before the first match.
SELECT * EXCLUDE (text, filename, file_row_number), substr(text, greatest(instr(lower(text), lower($search)) - 60, 1), 240) AS excerpt
FROM (FROM ({records}) records {joins} WHERE {conditions} LIMIT $most OFFSET $offset);

-- name: with_score
JOIN scored ON shard = filename[-72:-9] AND row = file_row_number

-- name: find_kept
SELECT filename[-72:-9] AS shard, file_row_number AS row, part FROM ledger_document_rows(NULL::TEXT)
WHERE revision = $revision AND {conditions} LIMIT 1;

-- name: find_removed
SELECT filename[-72:-9] AS shard, file_row_number AS row FROM ledger_removed_rows(NULL::TEXT)
WHERE revision = $revision AND {conditions} LIMIT 5;

-- name: flagged
-- Each item with its best document.
SELECT *, count(*) OVER (PARTITION BY item) AS documents FROM leaks WHERE audit_id = $audit AND doc_id NOTNULL
QUALIFY row_number() OVER (PARTITION BY item ORDER BY coverage DESC, score DESC, source_id) = 1
ORDER BY coverage DESC, score DESC, item LIMIT $most OFFSET $offset;

-- name: leak
FROM leaks WHERE audit_id = $audit AND item = $item AND doc_id = $doc_id LIMIT 1;

-- name: schema
SELECT table_name AS name, any_value(relations.comment) AS comment, list({'name': column_name, 'type': data_type, 'comment': columns.comment} ORDER BY column_index) AS columns
FROM duckdb_columns() columns
JOIN (SELECT table_name, comment FROM duckdb_tables() UNION ALL SELECT view_name, comment FROM duckdb_views()) relations USING (table_name)
WHERE schema_name = 'main' AND NOT internal AND database_name = current_database() AND relations.comment NOTNULL GROUP BY table_name ORDER BY table_name;

-- name: facet
SELECT {name} FROM (SELECT {name}, documents FROM composition WHERE revision = $1 UNION ALL SELECT {name}, documents FROM removals WHERE revision = $1)
GROUP BY ALL ORDER BY sum(documents) DESC, 1 LIMIT 300;

-- name: runs
FROM runs WHERE contains(lower(concat_ws(' ', run, dataset, status)), lower($search))
ORDER BY {order} NULLS LAST, run LIMIT $most OFFSET $offset;
