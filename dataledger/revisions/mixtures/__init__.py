"""A mixture is a revision whose shards are its parts' own, with masks in place of copies."""
