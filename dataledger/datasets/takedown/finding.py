"""Find what a takedown is of: the records that meet its condition, and all their duplicates."""

import glob
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import pyarrow as pa

from dataledger.datasets import blocklist, counting
from dataledger.datasets.selection import mentions
from dataledger.errors import UsageError
from dataledger.execution import Execution
from dataledger.model.events import RevisionEvent
from dataledger.model.manifest import Manifest, Shard
from dataledger.model.values import Row
from dataledger.query import Session
from dataledger.storage.folder import Folder
from dataledger.store import revisions, sql_files
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles, conformed
from dataledger.store.sql_files import literal
from dataledger.text.batch import Texts

_PROVENANCE = ("uri", "collected_at", "permission")


@dataclass(frozen=True)
class Targets:
    """`by_shard` counts the records that go, for each file that has any of their text."""

    doc_ids: list[str]
    matched: int
    entries: pa.Table
    by_shard: dict[str, int]
    examples: list[Row]


def held_manifests(store: Store) -> list[Manifest]:
    """Oldest first."""
    every = dict.fromkeys(event.revision for event in store.journal.events(RevisionEvent))
    return [revisions.manifest(store, each) for each in every if revisions.holds(store, each)]


def whole_shards(manifests: Iterable[Manifest]) -> dict[str, Shard]:
    """Each file once, with no mask."""
    every = (shard for manifest in manifests for shard in manifest.shards)
    return {s.sha256: msgspec.structs.replace(s, mask=None, part=None) for s in every}


def with_condition(sql: Session, name: str, where: str, **pieces: str) -> str:
    head, _, tail = sql_files.statements("takedown")[name].partition("{condition}")
    query = head.format(**pieces) + where + tail
    if len(sql.db.extract_statements(query)) > 1:
        raise UsageError("--where takes one condition, and no further statement.")
    return query


def _match(store: Store, sql: Session, shards: Iterable[Shard], where: str) -> None:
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
    sql.db.execute(
        with_condition(sql, "matching", where, joined=", ".join(joined), joins="\n".join(joins))
    )
    sql.db.execute(statements["links"])


def _spread(sql: Session) -> None:
    while sql.ask("takedown.spread")[0]["Count"]:
        pass


def _entries(sql: Session) -> pa.Table:
    reader = sql.db.sql(sql_files.statements("takedown")["texts"]).to_arrow_reader(1000)
    return pa.concat_tables(
        [blocklist.BLOCKED.empty_table(), *(blocklist.entries(b["text"]) for b in reader)]
    )


def _alike(task: tuple[ShardFiles, Shard, Folder, str]) -> list[str]:
    shard_files, shard, folder, name = task
    blocked, found = blocklist.loaded_blocklist(folder, name), list[str]()
    for _, rows in shard_files.read(shard, ["doc_id", "text"]):
        rows = rows.drop_null()
        found += (
            rows["doc_id"]
            .filter(blocked.holds(Texts.of_arrow(rows["text"].combine_chunks())))
            .to_pylist()
            if len(rows)
            else []
        )
    return found


def find(store: Store, sql: Session, where: str, execution: Execution) -> Targets | None:
    """None if the condition matches nothing. Otherwise every stored text is signed and compared."""
    manifests = held_manifests(store)
    if not (shards := list(whole_shards(manifests).values())):
        return None
    _match(store, sql, shards, where)
    if not (matched := len(sql.rows("SELECT doc_id FROM taken"))):
        return None
    _spread(sql)
    pin = manifests[0].tokenizer
    with counting.counting_pass(store, shards, pin, execution, __name__) as (executor, counter):
        name = str(blocklist.share_blocklist([_entries(sql)], counter.scratch))
        tasks = [(counter.shard_files, shard, counter.scratch, name) for shard in shards]
        alike = executor.map("find duplicates", _alike, tasks)
    sql.ask("takedown.add", ids=[doc_id for some in alike for doc_id in some])
    _spread(sql)
    doc_ids = [row["doc_id"] for row in sql.rows("SELECT doc_id FROM taken ORDER BY 1")]
    signed = _entries(sql)
    textless = sorted(set(doc_ids) - set(signed["doc_id"].to_pylist()))
    return Targets(
        doc_ids=doc_ids,
        matched=matched,
        entries=pa.concat_tables(
            [
                signed,
                conformed(pa.table({"doc_id": pa.array(textless, pa.string())}), blocklist.BLOCKED),
            ]
        ),
        by_shard={row["shard"]: row["records"] for row in sql.ask("takedown.by_shard")},
        examples=sql.ask("takedown.examples"),
    )
