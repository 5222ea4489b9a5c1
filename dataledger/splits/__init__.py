"""The held-out splits of a revision: how large they are, and what they must lose."""
