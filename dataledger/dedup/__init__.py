"""Which records and paragraphs are duplicates, and of what."""
