"""Records on their way between ledgers."""
