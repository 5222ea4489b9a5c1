"""Scaling laws joined to the ledger: its runs go into fits, and its measured D into plans."""
