"""The report and the viewer, and what they share: records, charts, words and templates."""
