"""Passages that a corpus has already said: finding, measuring and cutting them."""
