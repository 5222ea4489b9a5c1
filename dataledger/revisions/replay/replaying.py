"""Replay: each link of a recipe, made again as it was first made."""

from collections.abc import Sequence
from pathlib import Path

from dataledger.audit.sets import EvalSet
from dataledger.errors import InputError, LedgerError
from dataledger.execution import Execution
from dataledger.model.constants import TAKEN_DOWN
from dataledger.model.events import TakedownEvent
from dataledger.model.manifest import Ref
from dataledger.model.values import JsonObject
from dataledger.revisions.decontaminating import audit
from dataledger.revisions.derive.deriving import derive
from dataledger.revisions.ingest.ingest import ingest
from dataledger.revisions.mixtures.making import mix
from dataledger.revisions.replay.links import Finder, Found, Link, read_links
from dataledger.revisions.scores.scoring import score
from dataledger.settings.datasets import (
    AuditSettings,
    DeriveSettings,
    IngestSettings,
    MixSettings,
    ScoreSettings,
    Steps,
)
from dataledger.steps.chain import offered_steps
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.version import __version__


def _audited(store: Store, link: Link, sets: list[EvalSet], execution: Execution) -> Ref:
    how = link.derive or {}
    settings = AuditSettings(
        f"{link.parent}:{how.get('split', '')}",
        [f"{each.revision}:{each.split or ''}" for each in link.against if each.revision],
        splits=bool(how.get("clean_splits")),
        purpose="replay",
        paraphrase_model=how.get("paraphrase_model"),
        drop_to=link.name,
    )
    return revisions.resolve(store, audit(store, settings, execution, sets))


def _made(store: Store, link: Link, found: Found, execution: Execution) -> Ref:
    for revision, steps, paths in found.scorings:
        score(store, ScoreSettings(revision, steps, table=paths), execution)
    if link.mix is not None:
        plan: JsonObject = {"clean_splits": False} | link.mix
        return mix(store, MixSettings(name=link.name, tokenizer=found.tokenizer, **plan), execution)
    if link.against:
        return _audited(store, link, found.sets, execution)
    if link.derive is not None:
        how: JsonObject = link.derive | {"steps": found.steps}
        how.pop("stored", None)  # Any `derive` of a registered revision makes that.
        how["spans"] = bool(how.get("spans"))
        settings = DeriveSettings(str(link.parent), link.name, tokenizer=found.tokenizer, **how)
        return derive(store, settings, execution).ref
    stated: JsonObject = link.settings | {
        "name": link.name,
        "tokenizer": found.tokenizer,
        "parent": link.parent,
    }
    inputs = [{"own_split": "none"} | each for each in found.inputs]
    return ingest(store, IngestSettings(**stated, inputs=inputs, steps=found.steps), execution).ref


def _refuse_takedown(store: Store, link: Link) -> None:
    takedowns = store.journal.events(TakedownEvent)
    if named := (link.derive or {}).get("takedown"):
        raise LedgerError(f"{link} was the takedown {named}, which no recipe can repeat.")
    for each in (each for each in takedowns if link.revision in each.successors):
        raise LedgerError(
            f"The takedown {each.takedown_id} ({each.reason}) erased documents of {link}, so it"
            " cannot be made again. Nothing was changed."
        )


def _difference(store: Store, link: Link, made: Ref) -> LedgerError:
    manifest = revisions.manifest(store, made.revision)
    hashes = {sha256 for each in link.inputs for sha256 in each["sha256"].values()}
    for each in manifest.own_inputs if hashes else ():
        if each.sha256 not in hashes:
            return InputError(f"{each.uri} differs from the input of {link}.")
    for step, table in zip(manifest.steps, link.steps, strict=False):
        if step.files != table.files:
            return InputError(f"A file of the step {step.name} differs from that of {link}.")
    cause = "its rules are the same, so a setting was edited"
    if refused := manifest.removed.get(TAKEN_DOWN):
        takedowns = ", ".join(each.takedown_id for each in store.journal.events(TakedownEvent))
        cause = f"a takedown ({takedowns}) refuses {refused:,} of its documents"
    elif corrected := link.corrected_rules():
        cause = f"release {__version__} has corrected {', '.join(corrected)}: see its changelog"
    return LedgerError(
        f"Replayed, {link} gave {made}. Its inputs are the same, and {cause}. Nothing was changed."
    )


def replay(
    store: Store, recipe: Path, folders: Sequence[Path], steps: Steps, execution: Execution
) -> Ref:
    """Every file is found before any work, and the whole lineage lands in one record."""
    links, finder = read_links(recipe), Finder(recipe, folders, offered_steps(steps))
    revisions.check_name(links[-1].name)
    lacking = [link for link in links if not revisions.holds(store, link.revision)]
    for link in lacking:
        _refuse_takedown(store, link)
    needs = [finder.everything(store, link) for link in lacking]
    with store.transaction() as changing:
        for link, found in zip(lacking, needs, strict=True):
            if (made := _made(changing, link, found, execution)).revision != link.revision:
                raise _difference(changing, link, made)
        return revisions.give_name(changing, links[-1].name, links[-1].revision)
