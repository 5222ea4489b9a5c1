"""Erase documents from the whole ledger, and refuse them from then on."""
