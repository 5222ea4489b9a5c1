"""Other tools' records of runs, a module a kind, each told by its content."""
