"""Measures of text: arrays in, arrays out, and no knowledge of the ledger."""
