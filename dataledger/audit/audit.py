"""An audit: gather the sets, search the split, judge each item, and record it all."""

import logging
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.audit import sets as eval_sets
from dataledger.audit.search import EXCERPT_BYTES, rows_by_shard, search
from dataledger.audit.sets import EvalSet
from dataledger.errors import InputError, LedgerError
from dataledger.execution import Execution
from dataledger.pipeline.derive import Cut, write_child
from dataledger.pipeline.executor import started
from dataledger.recipe import SPLITS
from dataledger.store import revisions
from dataledger.store.files import canonical, sha256
from dataledger.store.folder import Store
from dataledger.store.journal import Event
from dataledger.store.revisions import Ref
from dataledger.store.shards import Shelf
from dataledger.store.tables import put_table
from dataledger.text import overlap_index
from dataledger.text.batch import Texts
from dataledger.text.overlap import LEAKED_COVERAGE

log = logging.getLogger(__name__)
RULE_VERSION = 1
CAVEAT = "This check is lexical: paraphrases and translations are not checked."
_LEAK_COLUMNS = [
    *("item", "item_id", "field", "verdict", "coverage", "matched_words"),
    *("doc_id", "source_id", "evidence", "item_text"),
]


@dataclass(frozen=True)
class SetResult:
    """One evaluation set's verdicts. `hits` has each flagged item's best document, worst first."""

    audit_id: str
    eval_set: str
    sha256: str
    fields: list[str]
    items: int
    leaked: int
    partial: int
    unchecked: int
    clean: int
    changed: bool
    hits: list[dict[str, Any]]


@dataclass(frozen=True)
class Audit:
    """`passed` is whether every set is within the tolerance; with a `child`, in the child."""

    name: str
    revision: str
    split: str
    sets: list[SetResult]
    not_checked: list[str]
    passed: bool
    child: dict[str, Any] | None = None
    caveat: str = CAVEAT


@dataclass(frozen=True)
class Request:
    """`tolerance` is the share of a set's items that may leak; `splits` adds the held-out ones."""

    against: Sequence[str]
    fields: Sequence[str]
    encoding: str
    splits: bool
    tolerance: float
    purpose: str | None
    execution: Execution


def _gather(store: Store, ref: Ref, request: Request) -> tuple[list[EvalSet], list[str]]:
    """The sets to look for, and the held-out splits that are empty."""
    held_out = [s for s in SPLITS[1:] if request.splits and s != ref.split]
    own = {split: eval_sets.from_split(store, replace(ref, split=split)) for split in held_out}
    found = [each for each in own.values() if each]
    for spec in request.against:
        found += eval_sets.resolve(store, spec, request.fields, request.encoding)
    if not found:
        raise LedgerError(
            f"There is nothing to audit {ref.name} against: it has no validation or test document. "
            "Add a benchmark with --against FILE."
        )
    for field in request.fields:
        if not any(field in each.fields for each in found):
            raise InputError(f"No evaluation set has a field {field!r} (--field).")
    found = list({each.origin: each for each in found}.values())
    names = Counter(each.name for each in found)
    found = [replace(each, name=each.origin) if names[each.name] > 1 else each for each in found]
    return found, [split for split, each in own.items() if not each]


def _firsts(table: pa.Table, *columns: str) -> pa.Table:
    """The first row of each combination of some columns, in order."""
    numbered = table.select(columns).append_column("n", [np.arange(len(table))])
    return table.take(np.sort(numbered.group_by(columns).aggregate([("n", "min")])["n_min"]))


def _leaks(each: EvalSet, finds: pa.Table, checkable: Any) -> pa.Table:
    """A row for each item and document, under its best field; and one for each unchecked item."""
    texts = pc.utf8_slice_codeunits(each.table["text"], 0, EXCERPT_BYTES)
    fields = each.table.drop_columns("text").append_column("item_text", texts)
    leaked = pc.greater_equal(finds["coverage"], LEAKED_COVERAGE)
    found = finds.append_column("verdict", pc.if_else(leaked, "leaked", "partial"))
    for name in fields.schema.names:
        found = found.append_column(name, fields[name].take(finds["place"]))
    worst = [("coverage", "descending"), ("matched_words", "descending")]
    found = found.sort_by([*worst, *((n, "ascending") for n in ("place", "doc_id", "source_id"))])
    found = _firsts(found, "item", "shard", "row").select(_LEAK_COLUMNS)
    checked = np.append(each.table["item"].to_numpy()[checkable], found["item"].to_numpy())
    items = np.setdiff1d(np.arange(each.items), checked)
    unchecked = fields.take(pc.index_in(items, fields["item"].combine_chunks()))
    unchecked = unchecked.drop_columns("item").append_column("item", [items])
    unchecked = unchecked.append_column("verdict", pa.repeat("unchecked", len(items)))
    return pa.concat_tables([found, unchecked], promote_options="default")


def _judge(
    store: Store, ref: Ref, each: EvalSet, leaks: pa.Table, changed: bool
) -> tuple[SetResult, Event]:
    best = _firsts(leaks, "item")
    verdicts = Counter(best["verdict"].to_pylist())
    counts = {name: verdicts[name] for name in ("leaked", "partial", "unchecked")}
    counts |= {"clean": each.items - len(best), "items": each.items}
    identity = [ref.revision, ref.split, each.name, each.sha256, RULE_VERSION]
    audit_id = sha256(canonical(identity))[:16]
    documents = Counter(leaks["item"].to_pylist())
    hits = [
        row | {"documents": documents[row["item"]]} for row in best.to_pylist() if row["doc_id"]
    ]
    shared: dict[str, Any] = {
        "audit_id": audit_id,
        "eval_set": each.name,
        "fields": each.fields,
        **counts,
    }
    file = put_table(store, leaks)
    event = {"kind": "audit", "revision": ref.revision, "split": ref.split, **shared}
    event |= {"eval_sha256": each.sha256, "rule": RULE_VERSION, "files": [file]}
    return SetResult(**shared, sha256=each.sha256, changed=changed, hits=hits), event


def _check(
    store: Store, ref: Ref, found: list[EvalSet], request: Request
) -> tuple[list[SetResult], pa.Table]:
    """Search and record. Returns each set's result, and every document that was found."""
    if not (shards := revisions.shards(store, ref)):
        raise LedgerError(f"{ref} holds no document, so there is nothing to search.")
    sizes, items = [len(each.table) for each in found], [each.items for each in found]
    owners = np.repeat(np.arange(len(found)), sizes)
    table = pa.concat_tables([each.table for each in found])
    numbers = table["item"].to_numpy() + np.cumsum([0, *items])[owners]
    texts = Texts.of_arrow(table["text"].combine_chunks())
    index, checkable = overlap_index.build(texts, numbers, owners, items)
    for number, each in enumerate(found):
        own_split = each.ref and each.ref.revision == ref.revision and len(found) > 1
        if not checkable[owners == number].any() and not own_split:
            raise InputError(
                f"Nothing in {each.name} could be indexed: no text in {', '.join(each.fields)} "
                "has 8 words, or 4 words and 40 bytes, of its own. Choose another with --field."
            )
    size = sum(shard.text_bytes for shard in shards)
    with started(request.execution, size) as executor:
        finds = search(executor, Shelf.of(store), shards, index)
    changed = [eval_sets.has_changed(store, each) for each in found]
    for each in (e for e, differs in zip(found, changed, strict=True) if differs and not e.ref):
        log.warning("%s has changed since its last audit, or other fields are used.", each.name)

    def judge(number: int, each: EvalSet) -> tuple[SetResult, Event]:
        mine = finds.filter(owners[finds["place"].to_numpy()] == number)
        mine = mine.set_column(0, "place", pc.subtract(mine["place"], sum(sizes[:number])))
        leaks = _leaks(each, mine, checkable[owners == number])
        return _judge(store, ref, each, leaks, changed[number])

    with ThreadPoolExecutor(request.execution.processes) as threads:
        judged = list(threads.map(judge, range(len(found)), found))
    purpose = f"audit of {ref}" + (f": {request.purpose}" if request.purpose else "")
    uses = [revisions.access(each.name, purpose, each.ref, each.sha256) for each in found]

    def events() -> list[Event]:
        known = {event["audit_id"] for event in store.journal.events("audit")}
        frozen = [event for each in found for event in eval_sets.freezing(store, each)]
        return [*frozen, *(event for _, event in judged if event["audit_id"] not in known), *uses]

    store.journal.commit(events)
    return [result for result, _ in judged], finds


def audit(store: Store, ref: Ref, request: Request, drop_to: str | None) -> Audit:
    """Search the reference's split, train by default. With `drop_to`, audit the child too."""
    ref, child = replace(ref, split=ref.split or SPLITS[0]), None
    if drop_to is not None:
        revisions.check_name(drop_to)
    with store.writing():
        found, empty = _gather(store, ref, request)
        results, finds = _check(store, ref, found, request)
        final = results
        if drop_to:
            recipe = {"drop": sorted({each.sha256 for each in found}), "rule": RULE_VERSION}
            cut = Cut(rows_by_shard(finds), "contaminated", "it holds an evaluation item", recipe)
            made = replace(
                write_child(store, ref, drop_to, cut, request.execution), split=ref.split
            )
            if made.revision != ref.revision:
                renamed = [_inherited(each, ref, made) for each in found]
                final, _ = _check(store, made, renamed, request)
            count = revisions.counted(store, made.revision) or {}
            child = {
                "name": drop_to,
                "revision": made.revision,
                "dropped": sum(map(len, cut.rows.values())),
                "unique_tokens": count["stages"]["train"]["tokens"],
                "flagged": sum(result.leaked + result.partial for result in final),
            }
    passed = all(result.leaked / result.items <= request.tolerance for result in final)
    return Audit(ref.name, ref.revision, str(ref.split), results, empty, passed, child)


def _inherited(each: EvalSet, parent: Ref, child: Ref) -> EvalSet:
    """A held-out split of the parent is the child's too, and goes by the child's name."""
    if not each.ref or each.ref.revision != parent.revision or not each.ref.split:
        return each
    own = replace(child, split=each.ref.split)
    return replace(each, name=f"{own.name}:{own.split}", origin=str(own), ref=own)
