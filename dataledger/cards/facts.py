"""The facts of a card. Each is a query's result, and every label is made safe to publish."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple, TypedDict

from dataledger.errors import LedgerError
from dataledger.inspection.coverage import coverage, personal_data
from dataledger.model.constants import SPLITS
from dataledger.model.manifest import Manifest, Ref
from dataledger.model.rows import KnownAudit, OptOutRow
from dataledger.query import Session
from dataledger.settings.recipe import Recipe
from dataledger.store import revisions, sources
from dataledger.store.root import Store
from dataledger.text.pii import without_personal_data

MOST_SLICES = 30
_LOCAL = re.compile(
    r"(?i)^\s*(?:[/~\\]|\.{1,2}[/\\]|[a-z]:[/\\]|(?:file|s3|gs):)|(?:^|[/\\])(?:home|users)[/\\]"
)


def public(label: str | None) -> str:
    """A label without its personal data. Of a path, only a file's name is left."""
    if label and _LOCAL.search(label):
        name = re.split(r"[/\\]", label)[-1]
        label = (
            name
            if re.search(r"\.\w+$", name) and len(re.split(r"[/\\]+", label)) > 3
            else "(a local path)"
        )
    label = label and re.sub(r"(?<=://)[^/@\s]*@|(?<=\S)\?\w+=\S*", "", label)
    return (without_personal_data([label])[0] or "unknown")[:200]


class Slice(NamedTuple):
    name: str
    documents: int
    tokens: int | None


class Part(NamedTuple):
    """`tokens` counts repeats. `documents` is known only of an export."""

    name: str
    weight: float
    documents: int | None
    tokens: int
    unique_tokens: int


class Takedowns(TypedDict):
    requests: int
    domains: int


@dataclass
class DatasetFacts:
    """`facets` has the kept documents by source, language, license and domain."""

    name: str
    revision: str
    tokenizer: str
    tokenizer_revision: str
    is_registered: bool
    splits: list[Slice]
    parts: list[Part]
    facets: dict[str, list[Slice]]
    removed: list[Slice]
    hub_datasets: list[str]
    dates: tuple[date, date] | None
    undated: int | None
    deduplication: list[str]
    filters: list[str]
    gaps: list[str]
    redacted: dict[str, int]
    kept_personal_data: dict[str, int]
    opt_outs: list[OptOutRow]
    agents: list[str]
    takedowns: Takedowns
    audits: list[KnownAudit]

    @property
    def train_tokens(self) -> int:
        """Of a mixture, as planned."""
        in_parts = sum(part.tokens for part in self.parts)
        return in_parts or sum(each.tokens or 0 for each in self.splits if each.name == SPLITS[0])


class Stage(NamedTuple):
    name: str
    data: str | None
    tokens: int | None


class Holding(NamedTuple):
    source: str
    license: str
    processed_tokens: int | None


@dataclass
class Facts:
    """Of a dataset or, with `stages`, of a run."""

    name: str
    datasets: list[DatasetFacts]
    stages: list[Stage] = field(default_factory=list)
    holdings: list[Holding] = field(default_factory=list)
    params: int | None = None


def _pooled(slices: list[Slice]) -> list[Slice]:
    """Labels that are the same once they are public are one, and the smallest are pooled."""
    documents, tokens = Counter[str](), Counter[str]()
    for place, each in enumerate(slices):
        name = public(each.name) if place < MOST_SLICES and each.name != "(other)" else "(other)"
        documents[name] += each.documents
        tokens[name] += each.tokens or 0
    return [Slice(name, documents[name], tokens[name]) for name in documents]


def _filters(lineages: list[list[Manifest]]) -> list[str]:
    """A condition or a step's setting may quote anything, so only its kind or its name is given."""
    told = []
    for manifest in (manifest for lineage in lineages for manifest in lineage):
        recipe, how = Recipe.of(manifest.recipe), manifest.derivation or {}
        kinds = {
            f"only the languages {', '.join(recipe.languages)}": recipe.languages,
            f"only the licences {public(', '.join(recipe.allow_licenses))}": recipe.allow_licenses,
            f"the quality rules of {recipe.quality}": recipe.quality,
            "repeated paragraphs cut": recipe.paragraphs,
            "repeated passages cut": recipe.spans or how.get("spans"),
            "a selection by a condition": how.get("where"),
            "a subset of a set size": how.get("tokens"),
            "documents that leak a benchmark removed": how.get("drop"),
            "the documents of another dataset removed": how.get("minus"),
        }
        told += [text for text, applies in kinds.items() if applies]
        told += [f"the step {public(step.name)}" for step in manifest.steps]
    return list(dict.fromkeys(told))


def _deduplication(recipe: Recipe) -> str:
    near = f"exact and near duplicates, from a Jaccard similarity of {recipe.threshold:g}"
    return {"near": near, "exact": "exact duplicates alone", "off": "not looked for"}[recipe.dedup]


def is_readable(store: Store, revision: str) -> bool:
    """Whether the ledger's own shards have the documents' fields."""
    shards = revisions.manifest(store, revision).shards
    return revisions.holds(store, revision) and not any(shard.files for shard in shards)


def of_dataset(store: Store, sql: Session, ref: Ref, tokenizer: str | None = None) -> DatasetFacts:
    """`tokenizer` is a revision that it was counted with; by default its first."""
    manifest, lineages = revisions.manifest(store, ref.revision), sources.of(store, ref).lineages()
    count = revisions.counted(store, ref.revision, tokenizer or manifest.tokenizer.revision)
    if not count:
        raise LedgerError(f"{ref} has no count under that tokenizer. Run `dataledger count`.")
    key = {"revision": ref.revision, "tokenizer": count.tokenizer.revision}
    facets: dict[str, list[Slice]] = {}
    for row in sql.ask("summary.composition", **key):
        facets.setdefault(row["facet"], []).append(
            Slice(row["value"], row["documents"], row["tokens"])
        )
    made_from = [each.revision for lineage in lineages for each in lineage]
    ingests = [each for lineage in lineages for each in lineage if each.operation != "derive"]
    dated = "cards.document_dates" if is_readable(store, ref.revision) else "cards.input_dates"
    [dates] = sql.ask(
        dated, revisions=[each[-1].revision for each in lineages], revision=ref.revision
    )
    inputs = (each.uri for lineage in lineages for each in lineage[-1].inputs if each.hub_commit)
    personal, audits = (
        personal_data(lineages),
        sql.typed(KnownAudit, "report.audits", revision=ref.revision),
    )
    for audit in audits:
        audit["eval_set"] = audit["own_split"] or public(audit["eval_set"].rpartition("/")[2])
    every = [ref.revision, *made_from]
    removals = sql.ask("cards.removed", revisions=made_from)
    return DatasetFacts(
        name=public(ref.name),
        revision=ref.revision,
        tokenizer=public(count.tokenizer.name),
        tokenizer_revision=count.tokenizer.revision,
        is_registered=any(lineage[-1].is_registered for lineage in lineages),
        splits=[
            Slice(s, count.stages[s]["documents"], count.stages[s]["tokens"])
            for s in SPLITS
            if count.stages[s]["documents"]
        ],
        parts=[
            Part(public(part.name), part.weight, None, part.tokens, part.unique_tokens)
            for part in (manifest.mixture.parts if manifest.mixture else ())
        ],
        facets={facet: _pooled(slices) for facet, slices in facets.items()},
        removed=[Slice(row["reason"], row["documents"], row["tokens"]) for row in removals],
        hub_datasets=sorted({"/".join(uri.split("/")[3:5]).partition("@")[0] for uri in inputs}),
        dates=(dates["first"], dates["last"]) if dates["first"] else None,
        undated=dates["undated"],
        deduplication=sorted({_deduplication(Recipe.of(each.recipe)) for each in ingests}),
        filters=_filters(lineages),
        gaps=[gap for each in coverage(store, sql, lineages) for gap in each.gaps],
        redacted=personal.redacted,
        kept_personal_data=personal.kept,
        opt_outs=sql.typed(OptOutRow, "summary.opt_outs", revision=ref.revision),
        agents=sorted(
            {public(a) for each in ingests for a in Recipe.of(each.recipe).honoured_agents}
        ),
        takedowns=sql.typed(Takedowns, "cards.takedowns", revisions=every)[0],
        audits=audits,
    )


def of_run(store: Store, sql: Session, name: str) -> Facts:
    if not (stages := sql.ask("cards.stages", run=name)):
        raise LedgerError(f"There is no run {name!r}. `dataledger run list` lists them.")
    held = Counter[tuple[str, str]]()
    for place, row in enumerate(sql.ask("cards.holdings", run=name)):
        labels = (
            (public(row["source"]), public(row["license"]))
            if place < MOST_SLICES
            else ("(other)",) * 2
        )
        held[labels] += row["processed_tokens"] or 0
    used = sql.ask("cards.revisions", run=name)
    return Facts(
        name=public(name),
        datasets=[
            of_dataset(store, sql, Ref(row["revision"], row["name"]), row["tokenizer"])
            for row in used
        ],
        stages=[
            Stage(public(row["stage"]), row["dataset"] and public(row["dataset"]), row["tokens"])
            for row in stages
        ],
        holdings=[Holding(*labels, tokens) for labels, tokens in held.items()],
        params=stages[-1]["params"],
    )
