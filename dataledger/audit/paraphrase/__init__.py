"""Reworded items: candidates by their rare words, scored by a small sentence-embedding model."""
