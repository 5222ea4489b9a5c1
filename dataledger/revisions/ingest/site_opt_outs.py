"""Apply sites' robots.txt and tdmrep.json to their pages, wherever in the input each stands.

Rules and pages are shuffled by their host, so a task holds only its share of the sites. An append's
pages meet its parent's rules, and if it brings rules, its parent's pages meet those.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, Partition, range_of
from dataledger.model.constants import (
    OPTED_OUT,
    REMOVED,
    ROBOTS_TXT,
    SITE_RULES,
    SPLITS,
    TDM_RESERVATION,
)
from dataledger.model.manifest import Shard
from dataledger.staging import opt_outs
from dataledger.staging.counting import ShardCounter
from dataledger.staging.parts import KEYS, ROWS, Homes, Job, Part, at_home, placed
from dataledger.staging.verdicts import RULINGS
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.store.shards import conformed, with_columns
from dataledger.text import site_rules

_STAGE = "honour opt-outs"
_SENT = pa.schema(
    {
        **dict.fromkeys(("url", "rules", "page_signal"), pa.string()),
        **dict.fromkeys(("uid", "tokens"), pa.int64()),
    }
)
"""A site's file has its `rules`, and a page its `uid`."""
_HITS = pa.schema({"uid": pa.int64(), "detail": pa.string()})
_GROWTH, _CHUNK_BYTES, _PARSED_SITES = 6, 4 << 20, 256
_BY_ROBOTS = opt_outs.key(ROBOTS_TXT, "checked")
_HOST = r"^[^/]*//(?:[^/?#]*@)?(?:www\.)?(?P<host>[^/:?#]*?)\.?(?:[/:?#]|$)"


class Honoured(NamedTuple):
    """`rulings` remove those of the parent's documents that have opted out."""

    parts: list[Part]
    rulings: pa.Table
    found: Counter[str]


def earlier_rules(store: Store, parent: str | None) -> list[Shard]:
    """The shards of a lineage that may hold sites' files."""
    lineage = revisions.lineage(store, parent) if parent else []
    holding = (m for m in lineage if SITE_RULES in m.removed and revisions.holds(store, m.revision))
    return list({s.sha256: s for m in holding for s in m.shards if s.split == REMOVED}.values())


def _with_sites(rows: pa.Table) -> pa.Table:
    """The rows whose URL has a host, each with a hash of that as its `site`."""
    hosts = pc.struct_field(pc.extract_regex(pc.utf8_lower(rows["url"]), _HOST), "host")
    rows, distinct = (
        rows.filter(hosts.is_valid()),
        hosts.drop_null().combine_chunks().dictionary_encode(),
    )
    names = (
        host if host.isascii() else getattr(site_rules.origin_of(f"//{host}"), "host", host)
        for host in distinct.dictionary.to_pylist()
    )
    hashes = np.fromiter((xxh3_64_intdigest(name.encode()) for name in names), np.uint64)
    return rows.append_column("site", [hashes[distinct.indices.to_numpy()]])


def _bound(rows: pa.Table, partitions: int) -> pa.Table:
    sited = _with_sites(conformed(rows, _SENT))
    return sited.append_column(PARTITION, [range_of(sited["site"].to_numpy(), partitions)])


def _rules_in(rows: pa.Table) -> pa.Table:
    own = rows.filter(pc.equal(rows["reason"], SITE_RULES))
    return pa.table({"url": own["url"], "rules": own["detail"].fill_null("")})


def _staged(job: Job, part: Part, partitions: int) -> Iterator[pa.Table]:
    columns = [
        "doc_id",
        "source_id",
        "input",
        "row",
        "url",
        "reason",
        "detail",
        "tokens",
        "page_signal",
    ]
    for rows in placed(part, job.scratch.batches(part.rows_file, columns)):
        yield _bound(_rules_in(rows), partitions)
        yield _bound(rows.filter(rows["reason"].is_null()), partitions)


def _stored_rules(job: Job, shard: Shard, partitions: int) -> Iterator[pa.Table]:
    for _, rows in job.shard_files.read(shard, ["url", "reason", "detail"]):
        yield _bound(_rules_in(rows), partitions)


def _stored_pages(job: Job, part: Part, partitions: int) -> Iterator[pa.Table | Counter[str]]:
    """They are counted afresh, with those that were kept though they say no themselves."""
    assert part.shard
    counter, found = ShardCounter(job.shard_files, job.scratch, job.tokenizer), Counter[str]()
    for first, rows in counter.read(part.shard, ["url", "meta"]):
        signals = opt_outs.stored_signals(rows, job.recipe)
        for signal, tokens in zip(signals, rows["tokens"].to_pylist(), strict=True):
            if signal and signal in opt_outs.BY_PAGE:
                opt_outs.count_kept(found, signal, tokens)
        own = {
            "uid": np.arange(len(rows)) + part.first + first,
            "page_signal": pa.array(signals, pa.string()),
        }
        yield _bound(with_columns(rows, own), partitions)
    yield found


def _judged(job: Job, partition: Partition, homes: Homes) -> Iterator[pa.Table | Counter[str]]:
    """The pages that have opted out, and then the counts."""
    files: defaultdict[int, list[tuple[str, str]]] = defaultdict(list)
    for rows in partition.tables(_CHUNK_BYTES):
        sent = rows.filter(rows["rules"].is_valid()).select(["site", "url", "rules"])
        for site, url, rules in zip(*sent.to_pydict().values(), strict=True):
            files[site].append((url, rules))

    @lru_cache(_PARSED_SITES)
    def site_of(site: int) -> site_rules.Site:
        return site_rules.Site(files[site], job.recipe.honoured_agents)

    found, known = Counter[str](), pa.array(list(files), pa.uint64())
    for rows in partition.tables(_CHUNK_BYTES):
        pages = rows.filter(pc.and_(rows["uid"].is_valid(), pc.is_in(rows["site"], known)))
        hits = []
        columns = pages.sort_by("site").select(["site", "url", "page_signal", "uid", "tokens"])
        for site, url, signal, uid, tokens in zip(*columns.to_pydict().values(), strict=True):
            own, detail = site_of(site).rules_for(url), None
            found[_BY_ROBOTS] += bool(own.robots)
            found[opt_outs.BY_TDMREP] += bool(own.tdmreps)
            if own.tdmreps and not signal and own.reserves(url):
                detail = f"{TDM_RESERVATION}: its tdmrep.json says so"
            elif signal not in opt_outs.BY_PAGE and (agent := own.barred_agent(url)):
                detail = f"{ROBOTS_TXT}: it disallows {agent}"
            if detail and job.recipe.opt_outs == "remove":
                hits.append({"uid": uid, "detail": detail})
            elif detail:
                opt_outs.count_kept(found, detail.partition(":")[0], tokens)
        yield homes.bound(pa.Table.from_pylist(hits, _HITS))
    yield found


def _without(job: Job, part: Part, hits: Partition) -> Part:
    made, gone = replace(part, cuts=part.cuts + 1), hits.table()
    with (
        job.scratch.writer(made.rows_file, ROWS) as rows,
        job.scratch.writer(made.keys_file, KEYS) as keys,
    ):
        for table in placed(part, job.scratch.batches(part.rows_file)):
            details = gone["detail"].take(pc.index_in(table["uid"], gone["uid"]))
            reasons = pc.if_else(details.is_valid(), OPTED_OUT, table["reason"])
            changes = {"reason": reasons, "detail": pc.coalesce(details, table["detail"])}
            changed = with_columns(table, changes)
            rows.write_table(changed.select(ROWS.names))
            keys.write_table(changed.select(KEYS.names))
    return made


def honoured(
    executor: Executor,
    job: Job,
    parts: Sequence[Part],
    earlier: Sequence[Shard],
    new_rules_bytes: int,
) -> Honoured:
    """A --holdout's validation and test stay as they are."""
    if not (earlier or new_rules_bytes):
        return Honoured(list(parts), RULINGS.empty_table(), Counter())
    splits = SPLITS[:1] if job.recipe.holdout else SPLITS
    staged = [part for part in parts if not part.pinned]
    stored = [p for p in parts if new_rules_bytes and p.shard and p.shard.split in splits]
    size = new_rules_bytes + sum(_GROWTH * shard.bytes for shard in earlier)
    partitions, homes = executor.partitions(_GROWTH * size), Homes(parts)
    sending = [
        *(partial(_staged, job, part, partitions) for part in staged),
        *(partial(_stored_pages, job, part, partitions) for part in stored),
        *(partial(_stored_rules, job, shard, partitions) for shard in earlier),
    ]
    by_site = executor.shuffle(_STAGE, sending, job.scratch, partitions)
    judging = [partial(_judged, job, each, homes) for each in by_site]
    judged = executor.shuffle(_STAGE, judging, job.scratch, len(homes))
    by_site.clear()
    hit = [(part, hits) for part, hits in zip(parts, at_home(parts, judged), strict=True) if hits]
    tasks = [partial(_without, job, part, hits) for part, hits in hit if not part.pinned]
    changed = {part.first: part for part in executor.map(_STAGE, tasks)}
    ruled = pa.concat_tables(
        [_HITS.empty_table(), *(hits.table() for part, hits in hit if part.pinned)]
    )
    rulings = conformed(ruled.append_column("reason", pa.repeat(OPTED_OUT, len(ruled))), RULINGS)
    return Honoured(
        [changed.get(p.first, p) for p in parts],
        rulings,
        sum((*by_site.notes, *judged.notes), Counter[str]()),
    )
