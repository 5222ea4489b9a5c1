"""A module for each kind of tokenizer file, which works through that kind's own library."""
