"""The typed records that the ledger stores and returns. Nothing here does I/O."""
