"""Making revisions and reading them: ingest, derive, count, describe and export."""
