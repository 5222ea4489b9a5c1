"""Token files: `layouts` finds out how one is laid out, and `documents` then reads it."""
