"""Scores: a number for each document, kept beside a revision and outside its id."""
