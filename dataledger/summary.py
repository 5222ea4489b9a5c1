"""What a person wants to know of a revision, and of one document in it."""

import difflib
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from dataledger import recipe_file
from dataledger.coverage import Coverage, PersonalData, coverage, personal_data
from dataledger.errors import LedgerError
from dataledger.query import Row, Session
from dataledger.store import revisions
from dataledger.store.folder import Store
from dataledger.store.journal import Event
from dataledger.store.revisions import Ref

_SAMPLED_SHARDS = 16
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
    recipe_file: str
    """The TOML that `ingest --recipe` repeats the revision from."""
    coverage: list[Coverage]
    personal_data: PersonalData
    distributions: dict[str, Any] = field(default_factory=dict)
    """From `show`: document lengths in words, and the Gopher rules on a sample."""
    added: bool | None = None
    """From a command that writes: whether the ledger changed."""
    seconds: dict[str, float] = field(default_factory=dict)
    """From a command that writes: the time of each stage."""


def summarise(store: Store, sql: Session, ref: Ref, count: Event) -> Summary:
    lineage = revisions.lineage(store, ref.revision)
    manifest, pin = lineage[-1], count["tokenizer"]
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
        recipe_file=recipe_file.render(ref.name, manifest),
        coverage=coverage(store, sql, lineage),
        personal_data=personal_data(lineage),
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


def distributions(store: Store, sql: Session, ref: Ref) -> dict[str, Any]:
    """The lengths of all documents, and the quality rules on the first rows of some shards."""
    from dataledger.store.shards import Shelf
    from dataledger.text import batch, quality, words

    shards, verdicts = revisions.shards(store, ref), Counter[str]()
    for shard in shards[:: 1 + len(shards) // _SAMPLED_SHARDS]:
        for _, rows in Shelf.of(store).read(shard, ["text", "language"], groups=slice(1)):
            texts = batch.Texts.of_arrow(rows["text"].combine_chunks())
            failed = quality.failures(texts, words.words(texts), rows["language"].to_pylist())
            verdicts.update(rule or "pass" for rule in failed)
    [found] = sql.ask("summary.lengths", revision=ref.revision)
    names = ("least", "p10", "median", "p90", "p99", "most")
    lengths = dict(zip(names, [found["least"], *found["quantiles"], found["most"]], strict=True))
    return {"words": lengths, "quality_sample": dict(verdicts.most_common())}


def diff(sql: Session, old: Summary, new: Summary) -> dict[str, Any]:
    """What changed from one revision to another, both under one tokenizer."""
    documents = Counter[str](dict.fromkeys(("added", "removed", "moved", "same"), 0))
    for row in sql.ask("summary.changes", old=old.revision, new=new.revision):
        stayed = "same" if row["old"] == row["new"] else "moved"
        documents["removed" if not row["new"] else stayed if row["old"] else "added"] += row[
            "documents"
        ]
    recipes = [
        s.manifest["recipe"] | {"derivation": s.manifest.get("derivation")} for s in (old, new)
    ]
    inputs, shards = (
        [{each["sha256"]: each for each in s.manifest[key]} for s in (old, new)]
        for key in ("inputs", "shards")
    )
    return {
        "old": old.revision,
        "new": new.revision,
        "tokenizer": old.tokenizer,
        "documents": dict(documents),
        "tokens": {stage: [s.stages[stage]["tokens"] for s in (old, new)] for stage in old.stages},
        "recipe": {
            k: [r.get(k) for r in recipes]
            for k in recipes[0] | recipes[1]
            if recipes[0].get(k) != recipes[1].get(k)
        },
        "inputs_added": [each["uri"] for key, each in inputs[1].items() if key not in inputs[0]],
        "inputs_removed": [each["uri"] for key, each in inputs[0].items() if key not in inputs[1]],
        "shared_shards": len(shards[0].keys() & shards[1].keys()),
    }
