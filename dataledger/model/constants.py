"""What format 1 fixes."""

SPLITS = ("train", "validation", "test")
HELD_OUT = SPLITS[1:]
REMOVED = "removed"
"""In place of a split: a shard of removed records."""
EXPORT_FORMATS = ("parquet", "jsonl", "megatron", "bin")
DEFAULT_TOKENIZER = "openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e"
UNICODE_VERSION = "18.0.0"
SHINGLE_WORDS = 5
PERMUTATIONS = 128
PERMUTATION_SEED = 1
SHORT_ID = 12
SPAN_WINDOW = 50
CUT_PARAGRAPHS, CUT_SPANS = "paragraph_duplicate", "span_duplicate"
"""The reasons on a row that is no record: a kept document's text before some was cut from it."""
REPEATED_SPANS = "repeated_spans"
"""The reason of a document that cutting its repeated spans left too short."""
DUPLICATES = ("exact_duplicate", "near_duplicate", CUT_PARAGRAPHS, CUT_SPANS, REPEATED_SPANS)
PARAPHRASE_MODEL = "Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9"

BY_STEP, REWRITTEN = "step", "rewritten"
"""The reason of a step's removal; and of a row that is no record, but a text before a rewrite."""
NO_RECORDS = (CUT_PARAGRAPHS, CUT_SPANS, REWRITTEN)
CONTAMINATED, LEAKS_TO_TRAIN = "contaminated", "train holds some of it"
"""The reason of a document that leaks or is leaked; and its detail, if it was held out."""
TAKEN_DOWN = "takedown"
OPTED_OUT, SITE_RULES = "opt_out", "site_rules"
"""The reason of a page whose owner reserves it; and of a robots.txt or a tdmrep.json."""
NOAI, TDM_RESERVATION, ROBOTS_TXT = OPT_OUT_SIGNALS = ("noai", "tdm_reservation", "robots_txt")
AI_CRAWLERS = (
    *("ai2bot", "amazonbot", "anthropic-ai", "applebot-extended", "bytespider", "ccbot"),
    *("claudebot", "cohere-ai", "cohere-training-data-crawler", "diffbot", "facebookbot"),
    *("google-extended", "gptbot", "meta-externalagent", "omgilibot", "pangubot"),
)
"""The agents by which sites refuse the training of models. No search engine's is among them."""
SIDE_FILE = "dataledger.json"
"""What an export says of itself."""
USEFUL_EPOCHS = 4
"""Past so many passes, repeated data is worth much less than new (Muennighoff et al. 2023)."""
