"""Training runs: recording, importing and checking them. Importing this loads no DuckDB."""
