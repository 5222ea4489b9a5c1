"""Find what a takedown is of.

It follows each record that meets its condition through that record's own earlier and later forms,
and goes on to the near copies of those texts. It never passes through a remainder that other
documents share, such as the footer to which a step cut them all.
"""

import glob
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.errors import UsageError, option
from dataledger.execution import Execution
from dataledger.model.events import RevisionEvent
from dataledger.model.listings import TakedownExample
from dataledger.model.manifest import Manifest, Shard
from dataledger.query import Session
from dataledger.readers import remote
from dataledger.readers.finding import located
from dataledger.revisions.derive.selection import mentions
from dataledger.staging import blocklist, counting
from dataledger.storage.folder import Folder
from dataledger.store import revisions, sql_files, user_files
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles, conformed
from dataledger.store.sql_files import literal
from dataledger.text.batch import Texts

REFUSED = "refused"
"""In a condition: whether an earlier or a pulled takedown refuses the record's text."""
_PROVENANCE = ("uri", "collected_at", "permission")


@dataclass(frozen=True)
class Targets:
    """What goes: `records` by their keys, and `doc_ids`, the texts of which no record stays.

    `documents` counts texts, and `matched` those that meet the condition. `entries` are refused
    from now on. `by_shard` counts the records that go, for each file that has any of their text.
    `files` has the registered files that hold any, each with their source_ids.
    """

    records: list[str] = field(default_factory=list)
    doc_ids: list[str] = field(default_factory=list)
    source_ids: list[str] = field(default_factory=list)
    documents: int = 0
    matched: int = 0
    entries: pa.Table = field(default_factory=blocklist.BLOCKED.empty_table)
    by_shard: dict[str, int] = field(default_factory=dict)
    examples: list[TakedownExample] = field(default_factory=list)
    files: dict[str, list[str]] = field(default_factory=dict)


def manifests(store: Store) -> list[Manifest]:
    """Those of the revisions that no takedown has retired, oldest first."""
    every = dict.fromkeys(event.revision for event in store.journal.events(RevisionEvent))
    standing = (r for r in every if revisions.holds(store, r) or not revisions.taken_down(store, r))
    return [revisions.manifest(store, revision) for revision in standing]


def whole_shards(manifests: Iterable[Manifest]) -> dict[str, Shard]:
    """Each file once, with no mask."""
    every = (shard for manifest in manifests for shard in manifest.shards)
    return {s.sha256: msgspec.structs.replace(s, mask=None, part=None) for s in every}


def stored_shards(store: Store) -> list[Shard]:
    """Every shard that the ledger holds, and those of retired revisions that `gc` has not freed."""
    known, shard_files = manifests(store), ShardFiles.of(store)
    held = whole_shards(each for each in known if revisions.holds(store, each.revision))
    return [
        shard
        for key, shard in whole_shards(known).items()
        if key in held
        or (
            shard_files.home(shard).size(shard.name)
            and not any(user_files.problems(store, shard.files))
        )
    ]


def with_condition(sql: Session, name: str, where: str, **pieces: str) -> str:
    head, _, tail = sql_files.statements("takedown")[name].partition("{condition}")
    query = head.format(**pieces) + where + tail
    if len(sql.db.extract_statements(query)) > 1:
        raise UsageError(f"{option('--where')} takes one condition, and no further statement.")
    return query


def _agreeing_in(
    shard_files: ShardFiles, shard: Shard, folder: Folder, name: str
) -> list[tuple[str, str]]:
    blocked, pairs = blocklist.loaded_blocklist(folder, name), list[tuple[str, str]]()
    for _, stored in shard_files.read(shard, ["doc_id", "text", "url"]):
        if len(
            rows := stored.filter(pc.and_(stored["doc_id"].is_valid(), stored["text"].is_valid()))
        ):
            pages = rows.filter(blocked.on_domains(rows["url"])).filter(pc.field("text") != "")
            pairs += [(doc_id, doc_id) for doc_id in pages["doc_id"].to_pylist()]
            texts, doc_ids = Texts.of_arrow(rows["text"]), rows["doc_id"]
            pairs += [(entry, doc_ids[row].as_py()) for row, entry in blocked.matches(texts)]
    return pairs


def agreeing(
    store: Store, shards: Sequence[Shard], entries: Sequence[pa.Table], execution: Execution
) -> list[tuple[str, str]]:
    """Each blocklist entry's doc_id, with that of each stored text which is it or nearly.

    A page on a refused domain stands for its own entry.
    """
    if not shards or not sum(map(len, entries)):
        return []
    pin = manifests(store)[0].tokenizer
    with counting.counting_pass(store, shards, pin, execution, __name__) as (executor, counter):
        name = str(blocklist.share_blocklist(entries, counter.scratch))
        tasks = [
            partial(_agreeing_in, counter.shard_files, shard, counter.scratch, name)
            for shard in shards
        ]
        found = executor.map("find duplicates", tasks)
    return [pair for pairs in found for pair in pairs]


def refused_documents(store: Store, execution: Execution) -> list[str]:
    """The stored texts that the ledger's takedowns refuse, as after a pull."""
    pairs = agreeing(store, stored_shards(store), blocklist.refusals(store), execution)
    return sorted({doc_id for _, doc_id in pairs})


def _match(
    store: Store, sql: Session, shards: Iterable[Shard], where: str, execution: Execution
) -> None:
    statements, shard_files = sql_files.statements("takedown"), ShardFiles.of(store)
    paths = (literal(glob.escape(shard_files.home(each).shown(each.name))) for each in shards)
    sql.db.execute(statements["records"].replace("{files}", f"[{', '.join(paths)}]"))
    joined, joins = ["NULL AS unused"], []
    if mentions(where, "revision"):
        joined.append("revision")
        joins.append(statements["with_revisions"])
    if any(mentions(where, name) for name in _PROVENANCE):
        joined += _PROVENANCE
        joins.append(statements["with_provenance"])
    if mentions(where, REFUSED):
        sql.ask("takedown.refused", ids=refused_documents(store, execution))
        joined.append(f"doc_id IN (FROM refused_ids) AS {REFUSED}")
    sql.db.execute(
        with_condition(sql, "matching", where, joined=", ".join(joined), joins="\n".join(joins))
    )


def _follow(sql: Session, statement: str) -> None:
    """Repeat an insertion until it adds nothing."""
    while sql.ask(f"takedown.{statement}")[0]["Count"]:
        pass


def _values(sql: Session, query: str) -> list[str]:
    return [value for (value,) in sql.db.execute(query).fetchall()]


def _entries(sql: Session, table: str) -> pa.Table:
    """The blocklist entries of a table's texts. One whose text was not kept has its hash alone."""
    query = sql_files.statements("takedown")["texts"].format(table=table)
    reader = sql.db.sql(query).to_arrow_reader(1000)
    signed = [blocklist.entries(batch["text"]) for batch in reader]
    known = {doc_id for each in signed for doc_id in each["doc_id"].to_pylist()}
    textless = sorted(set(_values(sql, f"SELECT doc_id FROM {table}")) - known)
    hashes = pa.table({"doc_id": pa.array(textless, pa.string())})
    return pa.concat_tables([*signed, conformed(hashes, blocklist.BLOCKED)])


def _user_files(store: Store, sql: Session, shards: Iterable[Shard]) -> dict[str, list[str]]:
    """The last document of a token file may run on into the shards that follow it."""
    files = {(shard.sha256, file.label): file for shard in shards for file in shard.files}
    inputs = (each for manifest in manifests(store) if files for each in manifest.inputs)
    lasts = {f"{each.label}:{each.records - 1}" for each in inputs}
    found, moves = defaultdict[str, set[str]](set), ShardFiles.of(store).moves
    for row in sql.ask("takedown.in_user_files") if files else ():
        file = files[row["shard"], row["input"]]
        later = file.layout.following if file.layout and row["source_id"] in lasts else ()
        for mark in (file.mark, *(each.mark for each in later)):
            found[remote.shown(located(mark, moves).uri)].add(row["source_id"])
    return {uri: sorted(found[uri]) for uri in sorted(found)}


def find(store: Store, sql: Session, where: str, execution: Execution) -> Targets:
    """If the condition matches anything, every stored text is signed and compared."""
    if not (shards := stored_shards(store)):
        return Targets()
    _match(store, sql, shards, where, execution)
    if not _values(sql, "SELECT record FROM gone LIMIT 1"):
        return Targets()
    sql.ask("takedown.relations")
    _follow(sql, "earlier_forms")
    _follow(sql, "later_forms")
    sql.ask("takedown.originals")
    pairs = agreeing(store, shards, [_entries(sql, "gone")], execution)
    sql.ask("takedown.agreeing", ids=[own for own, _ in pairs], copies=[copy for _, copy in pairs])
    for statement in ("copies", "own_remainders"):
        sql.ask(f"takedown.{statement}")
        sql.ask("takedown.records_of_taken")
        _follow(sql, "later_forms")
    sql.ask("takedown.documents")
    [counts] = sql.rows("SELECT count(*) AS every, countif(matched) AS matched FROM documents_gone")
    return Targets(
        records=_values(sql, "SELECT DISTINCT record FROM gone ORDER BY 1"),
        doc_ids=_values(sql, sql_files.statements("takedown")["erased"]),
        source_ids=_values(
            sql, "SELECT DISTINCT source_id FROM records SEMI JOIN gone USING (record)"
        ),
        documents=counts["every"],
        matched=counts["matched"],
        entries=_entries(sql, "taken"),
        by_shard={row["shard"]: row["records"] for row in sql.ask("takedown.by_shard")},
        examples=sql.typed(TakedownExample, "takedown.examples"),
        files=_user_files(store, sql, shards),
    )
