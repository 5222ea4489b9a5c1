"""Ingest and the other passes over a corpus, and the executors that run their tasks."""
