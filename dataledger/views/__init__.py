"""The report: one HTML file to decide from."""
