"""Count a tokenizer's tokens without making their ids, many times faster than its library.

A counter gives UNSURE for a text that it cannot count exactly, and the library then counts that.
"""

UNSURE = -1
