-- Every column of every relation, with its type and meaning.
SELECT table_name AS relation, column_name AS "column", data_type AS type, comment AS description
FROM duckdb_columns() WHERE schema_name = 'main' AND NOT internal ORDER BY relation, column_index;
