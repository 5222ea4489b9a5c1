"""The ledger's terms in words that explain themselves, and users' text made safe to look at."""

import re

from dataledger.views.held_out import UNKNOWN_SPLIT

REASONS = {
    "kept": "kept",
    "exact_duplicate": "exact copy",
    "near_duplicate": "near duplicate",
    "repeated_spans": "mostly repeated passages",
    "empty": "empty",
    "unreadable": "unreadable",
    "opt_out": "its owner opted out",
    "site_rules": "a site's rules, and no page",
    "license": "licence not allowed",
    "language": "language not wanted",
    "quality": "failed a quality rule",
    "step": "removed by a step",
    "contaminated": "leakage",
    "derived": "not chosen",
    "overlap": "in another dataset",
    "takedown": "taken down",
    "paragraph_duplicate": "repeated paragraphs were cut",
    "span_duplicate": "repeated passages were cut",
    "rewritten": "rewritten by a step",
}
STAGES = {
    "raw": "read",
    "filtered": "after filters",
    "deduplicated": "after deduplication",
    "train": "in train",
    "validation": "in validation",
    "test": "in test",
}
FACETS = {
    "split": "Split",
    "reason": "Reason",
    "step": "Step or signal",
    "rule": "Rule",
    "source": "Source",
    "language": "Language",
    "license": "Licence",
    "part": "Part",
    "domain": "Domain",
}
RUN_FACTS = {
    "params": "parameters (N)",
    "params_kind": "parameters counted",
    "batch_tokens": "tokens a step (B)",
    "steps": "steps (S)",
    "unique_tokens": "unique tokens (D)",
    "unique_tokens_kind": "unique tokens were",
    "processed_tokens_kind": "processed tokens were",
    "flops": "FLOPs",
    "pf_days": "petaflop-days",
    "val_loss": "validation loss",
    "best_val_loss": "best validation loss",
    "eval_set": "evaluation set",
    "lr_schedule": "learning-rate schedule",
    "tokens_per_param": "tokens a parameter",
    "params_total": "parameters with embeddings",
    "params_non_embedding": "parameters without embeddings",
}
_HIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """Text with its control and direction-changing characters as escapes."""
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)


def reason(name: str, step: str | None = None) -> str:
    """Why records went. A filter whose one rule bears its own name is not named twice."""
    words = REASONS.get(name, name.replace("_", " "))
    return f"{words}: {step}" if step and step != name else words


def facet_value(facet: str, value: str | None) -> str:
    if facet == "reason":
        return reason(value or "")
    if facet == "split" and value in ("", UNKNOWN_SPLIT):
        return "perhaps held out" if value else "not held out"
    return value or (
        "(unknown)" if facet in ("source", "language", "license", "domain") else "(none)"
    )


def run_fact(name: str) -> str:
    return RUN_FACTS.get(name, name if "." in name else name.replace("_", " "))
