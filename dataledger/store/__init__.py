"""The ledger folder: the only code that knows its files. docs/ledger-format.md describes them."""
