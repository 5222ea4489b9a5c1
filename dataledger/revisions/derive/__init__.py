"""Children of a revision: subsets, and those whose texts go through steps again."""
