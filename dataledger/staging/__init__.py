"""A job's rows between reading and writing: its parts, their verdicts, counts and ids."""
