"""Which of a revision's documents went through each check. An append may differ from its parent."""

from collections import Counter
from dataclasses import dataclass

from dataledger.query import Row, Session
from dataledger.recipe import AUDIT_RULE, RULES, strings
from dataledger.store import revisions
from dataledger.store.folder import Store
from dataledger.store.revisions import Manifest

_FILTERS = {"license": "allow_licenses", "language": "languages", "quality": "quality"}
_DONE = {
    "pii": "scanned for personal data",
    "license": "filtered by licence",
    "language": "filtered by language",
    "quality": "filtered by quality",
}


@dataclass(frozen=True)
class Coverage:
    """Of `documents`, `unchecked` skipped this check, and `outdated` met an earlier rule."""

    check: str
    documents: int
    unchecked: int
    outdated: int

    @property
    def gaps(self) -> list[str]:
        """A sentence for each way in which the check falls short of the whole revision."""
        ways = (
            (self.unchecked, f"were not {_DONE[self.check]}"),
            (self.outdated, f"were {_DONE[self.check]} by an earlier rule, which misses more"),
        )
        return [
            f"{count:,} of {self.documents:,} documents ({count / self.documents:.1%}) {way}."
            for count, way in ways
            if count
        ]


@dataclass(frozen=True)
class PersonalData:
    """The values that the lineage's ingests found, by kind."""

    redacted: dict[str, int]
    kept: dict[str, int]


def _ingests(lineage: list[Manifest]) -> list[Manifest]:
    return [manifest for manifest in lineage if manifest["operation"] != "derive"]


def personal_data(lineage: list[Manifest]) -> PersonalData:
    """A manifest's `pii` includes its parent's, so an ingest's own is the difference."""
    found = {mode: Counter[str]() for mode in ("redact", "report", "off")}
    before = Counter[str]()
    for manifest in _ingests(lineage):
        found[manifest["recipe"]["pii"]] += Counter(manifest["pii"]) - before
        before = Counter(manifest["pii"])
    return PersonalData(dict(found["redact"]), dict(found["report"]))


def _version(manifest: Manifest, rule: str) -> int:
    """Format 1's first manifests name no versions, and had the first of each."""
    return int(manifest.get("rules", {}).get(rule) or 1)


def _documents_by_ingest(store: Store, sql: Session, lineage: list[Manifest]) -> list[int]:
    """What each ingest added; after a derive, how much of that is left, while that can be seen."""
    totals = [0, *(manifest["documents"] for manifest in lineage)]
    added = [
        totals[place + 1] - totals[place]
        for place, manifest in enumerate(lineage)
        if manifest["operation"] != "derive"
    ]
    revision = lineage[-1]["revision"]
    if len(added) == 1:
        return totals[-1:]
    if len(added) == len(lineage) or not revisions.holds(store, revision):
        return added
    left = Counter(
        {row["input"]: row["documents"] for row in sql.ask("summary.inputs", revision=revision)}
    )
    return [
        sum(left[each["sha256"][:16]] for each in own["inputs"][own["inherited_inputs"] :])
        for own in _ingests(lineage)
    ]


def coverage(store: Store, sql: Session, lineage: list[Manifest]) -> list[Coverage]:
    """That of the scan for personal data, and of each filter that some ingest applied.

    The newest setting of a filter is its standard, which a looser one does not meet.
    """
    ingests, documents = _ingests(lineage), _documents_by_ingest(store, sql, lineage)
    met = {"pii": [manifest["recipe"]["pii"] != "off" for manifest in ingests]}
    for check, setting in _FILTERS.items():
        kept = [set(strings(manifest["recipe"][setting] or ())) for manifest in ingests]
        if applied := [each for each in kept if each]:
            met[check] = [bool(each) and each <= applied[-1] for each in kept]
    found = []
    for check, passed in met.items():
        unchecked = outdated = 0
        for manifest, count, was_checked in zip(ingests, documents, passed, strict=True):
            if not was_checked:
                unchecked += count
            elif _version(manifest, check) < RULES[check]:
                outdated += count
        found.append(Coverage(check, sum(documents), unchecked, outdated))
    return found


def audit_gaps(audits: list[Row]) -> list[str]:
    """A sentence for each way in which some audits fall short of their sets."""
    gaps = []
    for audit in audits:
        name = audit["eval_set"]
        if count := audit["unchecked"]:
            gaps.append(f"{count:,} of {audit['items']:,} items of {name} were not checked.")
        if fields := audit.get("unchecked_fields"):
            gaps.append(f"Fields of {name} were not checked: {', '.join(fields[:10])}.")
        if audit["rule"] < AUDIT_RULE:
            gaps.append(f"{name} was audited by an earlier rule, which misses more.")
    return gaps
