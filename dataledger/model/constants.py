"""What format 1 fixes."""

SPLITS = ("train", "validation", "test")
REMOVED = "removed"
"""In place of a split: a shard of removed records."""
EXPORT_FORMATS = ("parquet", "jsonl", "megatron", "bin")
DEFAULT_TOKENIZER = "openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e"
UNICODE_VERSION = "18.0.0"
SHINGLE_WORDS = 5
PERMUTATIONS = 128
PERMUTATION_SEED = 1
SHORT_ID = 12
