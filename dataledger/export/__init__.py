"""A revision as files that a trainer reads."""
