"""What a person wants to know of a revision, and of one document in it."""

import difflib
import re
from dataclasses import dataclass, field
from typing import Any

from dataledger.errors import LedgerError
from dataledger.query import Row, Session
from dataledger.store import revisions
from dataledger.store.folder import Store
from dataledger.store.journal import Event
from dataledger.store.revisions import Ref

_CONTEXT_WORDS = 6
_MOST_WORDS_DIFFED = 20_000


@dataclass(frozen=True)
class Summary:
    """A revision under one tokenizer. `unique_tokens` is D: the tokens of the train split."""

    name: str
    revision: str
    parent: str | None
    documents: int
    unique_tokens: int
    unique_tokens_kind: str
    tokenizer: str
    tokenizer_revision: str
    stages: dict[str, dict[str, int | None]]
    removed: list[Row]
    clusters: list[Row]
    depleted_sources: list[Row]
    composition: dict[str, list[Row]]
    manifest: dict[str, Any]
    added: bool | None = None
    """From a command that writes: whether the ledger changed."""
    seconds: dict[str, float] = field(default_factory=dict)
    """From a command that writes: the time of each stage."""


def summarise(store: Store, sql: Session, ref: Ref, count: Event) -> Summary:
    manifest, pin = revisions.manifest(store, ref.revision), count["tokenizer"]
    key = {"revision": ref.revision, "tokenizer": pin["revision"]}
    composition: dict[str, list[Row]] = {}
    for row in sql.ask("summary.composition", **key):
        composition.setdefault(row.pop("facet"), []).append(row)
    order = ["raw", "filtered", "deduplicated", "train", "validation", "test"]
    return Summary(
        name=ref.name,
        revision=ref.revision,
        parent=manifest["parent"],
        documents=manifest["documents"],
        unique_tokens=count["stages"]["train"]["tokens"],
        unique_tokens_kind=revisions.unique_tokens_kind(manifest),
        tokenizer=pin["name"],
        tokenizer_revision=pin["revision"],
        stages={stage: count["stages"][stage] for stage in order},
        removed=sql.ask("summary.removed", **key),
        clusters=manifest["deduplication"]["clusters"],
        depleted_sources=sql.ask("summary.depleted", **key),
        composition=composition,
        manifest=manifest,
    )


def difference(removed: str, kept: str) -> list[dict[str, str]]:
    """Each place where two texts differ, with a few words on either side."""
    a, b = (
        re.findall(r"[\u0e00-\u0eff\u3040-\u9fff]\s*|[^\s\u3040-\u9fff]+\s*|\s+", t)
        for t in (removed, kept)
    )
    if max(len(a), len(b)) > _MOST_WORDS_DIFFED:
        a, b = removed.splitlines(keepends=True), kept.splitlines(keepends=True)
    return [
        {
            "before": "".join(a[max(i - _CONTEXT_WORDS, 0) : i])[-80:],
            "removed": "".join(a[i:j]),
            "kept": "".join(b[k:m]),
            "after": "".join(a[j : j + _CONTEXT_WORDS])[:80],
        }
        for change, i, j, k, m in difflib.SequenceMatcher(None, a, b).get_opcodes()
        if change != "equal"
    ]


def why(store: Store, sql: Session, ref: Ref, document: str) -> list[Row]:
    """What became of each record with this source_id, doc_id or doc_id prefix."""
    revisions.shards(store, ref)
    prefix = document.lower() if re.fullmatch("[0-9a-fA-F]{8,32}", document) else None
    revision: str | None = ref.revision
    while revision:
        if found := sql.ask("summary.why", revision=revision, id=document, prefix=prefix):
            break
        revision = revisions.manifest(store, revision)["parent"]
    else:
        raise LedgerError(f"{ref} has no record whose source_id or doc_id is {document!r}.")
    wanted = [row["kept_doc_id"] for row in found if row["kept_doc_id"]]
    texts = sql.ask("summary.texts", revision=revision, ids=wanted) if wanted else []
    kept = {row["doc_id"]: row["text"] for row in texts}
    for row in found:
        row["kept_text"] = other = kept.get(row["kept_doc_id"])
        row["difference"] = difference(row["text"], other) if other and row["text"] else None
    return found
