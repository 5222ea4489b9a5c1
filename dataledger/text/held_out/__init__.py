"""Which held-out documents train leaks, from one pass over train.

An audit leaves out the boilerplate that a split's documents share, so removing the leaked ones
changes its verdict on the rest. The pass therefore keeps, for each document and each passage, the
most words that any one train document covers. Words that later stop being boilerplate count as
covered. That bounds what an audit of any subset can find, with no second pass.
"""
