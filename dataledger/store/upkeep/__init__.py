"""Checking the ledger, retiring revisions and freeing their files."""
