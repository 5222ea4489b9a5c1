"""Raw records into a revision."""
