"""What each check covered of a revision. An append may have been checked less than its parent."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dataledger.model.manifest import Manifest
from dataledger.model.results import Coverage, PersonalData
from dataledger.model.rows import KnownAudit, OptOutRow
from dataledger.model.values import Json
from dataledger.query import Session
from dataledger.settings.recipe import AUDIT_RULE, RULES, Recipe
from dataledger.store import revisions
from dataledger.store.root import Store


class _Check(NamedTuple):
    """A flag's step. `done` ends the sentence "These documents were ...".

    `meets` says whether an earlier ingest's setting is as strict as a later one's.
    """

    rule: str
    setting: str
    done: str
    meets: Callable[[Json, Json], bool]


def _keeps_no_more(earlier: Json, newest: Json) -> bool:
    return bool(earlier) and set(earlier) <= set(newest)


_CHECKS = (
    _Check("pii", "pii", "scanned for personal data", lambda earlier, _: earlier != "off"),
    _Check("license", "allow_licenses", "filtered by licence", _keeps_no_more),
    _Check("language", "languages", "filtered by language", _keeps_no_more),
    _Check("quality", "quality", "filtered by quality", operator.eq),
)


def _ingests(lineage: list[Manifest]) -> list[Manifest]:
    """The stored copy of a registered revision redacted what the registrations left."""
    ingests = [manifest for manifest in lineage if manifest.operation != "derive"]
    copy = next((each for each in lineage if "stored" in (each.derivation or {})), None)
    return [
        replace(each, recipe=copy.recipe, pii=copy.pii) if copy and each.is_registered else each
        for each in ingests
    ]


def personal_data(lineages: list[list[Manifest]]) -> PersonalData:
    """A manifest's `pii` includes its parent's, so an ingest's own is the difference."""
    found = {mode: Counter[str]() for mode in ("redact", "report", "off")}
    own = {}
    for ingests in map(_ingests, lineages):
        for before, manifest in zip([None, *ingests], ingests, strict=False):
            added = Counter(manifest.pii) - Counter(before.pii if before else None)
            own[manifest.revision, manifest.recipe["pii"]] = added
    for (_, mode), counts in own.items():
        found[mode] += counts
    return PersonalData(dict(found["redact"]), dict(found["report"]))


def _documents_by_ingest(store: Store, sql: Session, lineage: list[Manifest]) -> list[int]:
    """What each ingest added; after a derive, how much of that is left, while that can be seen."""
    totals = [0, *(manifest.documents for manifest in lineage)]
    added = [
        totals[place + 1] - totals[place]
        for place, manifest in enumerate(lineage)
        if manifest.operation != "derive"
    ]
    revision = lineage[-1].revision
    if len(added) == 1:
        return totals[-1:]
    if len(added) == len(lineage) or not revisions.holds(store, revision):
        return added
    rows = sql.ask("summary.inputs", revision=revision)
    left = Counter({row["input"]: row["documents"] for row in rows})
    return [sum(left[each.label] for each in own.own_inputs) for own in _ingests(lineage)]


def _of_step(step: _Check, ingests: list[Manifest], documents: list[int]) -> Coverage | None:
    """The newest setting of a step is its standard. None if it is optional and was never on."""
    usual = getattr(Recipe, step.setting)
    values = [manifest.recipe.get(step.setting, usual) for manifest in ingests]
    if not (applied := [value for value in (usual, *values) if value and value != "off"]):
        return None
    total, unchecked, outdated = sum(documents), 0, 0
    for manifest, value, count in zip(ingests, values, documents, strict=True):
        if not step.meets(value, applied[-1]):
            unchecked += count
        elif manifest.rule_version(step.rule) < RULES[step.rule]:
            outdated += count
    ways = (
        (unchecked, f"were not {step.done}"),
        (outdated, f"were {step.done} by an earlier rule, which errs more"),
    )
    gaps = [f"{n:,} of {total:,} documents ({n / total:.1%}) {way}." for n, way in ways if n]
    return Coverage(step.rule, total, unchecked, outdated, gaps)


def _of_chains(ingests: list[Manifest], documents: list[int]) -> Iterator[Coverage]:
    """For each step of any ingest, the documents that did not meet its newest form."""
    total = sum(documents)
    for name, newest in {s.name: s.identity for each in ingests for s in each.steps}.items():
        own = zip(ingests, documents, strict=True)
        missed = sum(count for each, count in own if newest not in [s.identity for s in each.steps])
        gap = f"{missed:,} of {total:,} documents did not go through the step {name} as it now is."
        yield Coverage(f"step {name}", total, missed, 0, [gap] * bool(missed))


def coverage(store: Store, sql: Session, lineages: list[list[Manifest]]) -> list[Coverage]:
    """A mixture's parts may well be filtered in different ways, but all need the scan for PII."""
    ingests = [manifest for lineage in lineages for manifest in _ingests(lineage)]
    documents = [n for lineage in lineages for n in _documents_by_ingest(store, sql, lineage)]
    if len(lineages) > 1:
        return [found for found in [_of_step(_CHECKS[0], ingests, documents)] if found]
    flagged = [found for step in _CHECKS if (found := _of_step(step, ingests, documents))]
    return flagged + list(_of_chains(ingests, documents))


def opt_out_state(row: OptOutRow) -> str:
    """What is known of one signal, in words."""
    if row["documents"] is None:
        return "not checked"
    kept, among = row["kept_documents"] or 0, f"of {row['checked_documents']:,} pages checked"
    return f"{row['documents'] - kept:,} removed{f' and {kept:,} kept' * bool(kept)}, {among}"


def set_name(audit: KnownAudit) -> str:
    """An audit's set and, if its leak is carried from another revision, which one."""
    carried = f" (found in {audit['found_in']})" if audit["found_in"] else ""
    return f"{audit['eval_set']}{carried}"


def audit_gaps(audits: Sequence[KnownAudit]) -> list[str]:
    """A sentence for each way in which some rows of `audits` fall short of their sets."""
    gaps = []
    for audit in audits:
        name = audit["eval_set"]
        if count := audit["unchecked"]:
            gaps.append(f"{count:,} of {audit['items']:,} items of {name} were not checked.")
        if fields := audit["unchecked_fields"]:
            gaps.append(f"Fields of {name} were not checked: {', '.join(fields[:10])}.")
        if audit["rule"] < AUDIT_RULE:
            gaps.append(f"{name} was audited by an earlier rule, which errs more.")
    return gaps


def leaked_items(audits: Sequence[KnownAudit]) -> str:
    """What some audits found leaked, in words; empty if nothing."""
    leaking = (audit for audit in audits if audit["leaked"])
    return ", ".join(f"{a['leaked']:,} of {a['items']:,} items of {set_name(a)}" for a in leaking)
