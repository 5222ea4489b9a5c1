"""What a person wants to know of revisions that exist. Nothing here changes a ledger."""
