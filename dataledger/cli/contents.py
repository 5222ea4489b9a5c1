"""The commands as `--help` lists them, which needs none of their modules."""

MODULES = (
    "audit",
    "datasets",
    "export",
    "ingest",
    "mixing",
    "report",
    "runs",
    "scaling",
    "sharing",
    "spans",
    "sql",
    "steps",
    "upkeep",
)
"""Importing one adds its commands."""

SECTIONS = {
    "Make datasets": {
        "ingest": "Make a deduplicated, token-counted revision from files.",
        "register": "Measure text or token files where they lie, and store no text.",
        "derive": "Make a child revision with some of a revision's documents.",
        "mix": "Make a mixture of datasets.",
        "steps": "List the built-in steps.",
        "score": "Add scores to a revision's documents.",
        "export": "Write files that a trainer reads.",
    },
    "Measure them": {
        "datasets": "List every named revision.",
        "show": "Show a revision's funnel, composition and duplicates.",
        "why": "Say what became of a record.",
        "diff": "Show what changed between two revisions.",
        "count": "Count tokens under another tokenizer.",
        "spans": "Measure repeated passages.",
        "overlap": "Show what datasets have in common.",
        "audit": "Find evaluation items in a train split.",
    },
    "Runs and laws": {
        "study": "Design a small scaling study.",
        "run": "Record, import, compare and check training runs.",
        "fit": "Fit a law to the runs.",
        "laws": "List the published laws and your fits.",
        "predict": "Predict a run's loss or accuracy, by a law or from its curve.",
        "plan": "Recommend one run for a budget.",
    },
    "Look": {
        "ui": "Read the ledger in a browser.",
        "report": "Write one HTML file: is the data ready, and what do the runs say.",
        "sql": "Run read-only SQL, or a named query.",
        "log": "List the journal's events.",
    },
    "Share": {
        "card": "Describe a dataset, or a run's data, for publishing.",
        "replay": "Rebuild a lineage from its recipe.",
        "bundle": "Write the ledger's facts as one file.",
        "pull": "Take what another ledger or a bundle has.",
    },
    "Keep the ledger": {
        "verify": "Check the journal and every stored file.",
        "retire": "Give up a revision's documents.",
        "takedown": "Erase documents from the whole ledger.",
        "gc": "Free retired shards and dead scratch.",
        "rebuild": "Make ledger.duckdb again from the journal.",
    },
}
