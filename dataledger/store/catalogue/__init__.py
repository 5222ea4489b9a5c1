"""The DuckDB catalogue: a disposable projection of the journal."""
