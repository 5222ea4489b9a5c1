"""What a user asked of `ingest`, checked, with its files found."""

import logging
import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from dataledger import quantities
from dataledger.datasets import recipe_file
from dataledger.datasets.ingest.inputs import Input
from dataledger.errors import LedgerError, UsageError
from dataledger.model.constants import DEFAULT_TOKENIZER
from dataledger.model.manifest import Manifest, Ref, RefLike
from dataledger.model.values import JsonObject
from dataledger.readers.discovery import discover
from dataledger.recipe import INPUT_SETTINGS, Recipe, text_encoding
from dataledger.steps import STEPS
from dataledger.steps.chain import Chain, chain_of
from dataledger.steps.step import strings
from dataledger.store import revisions
from dataledger.store.root import Store

log = logging.getLogger(__name__)
_NOT_INHERITED = (*INPUT_SETTINGS, "on_error")


@dataclass(frozen=True)
class IngestSpec:
    """`skipped` holds the paths left unread, with the reasons. `location` is the --store."""

    name: str
    inputs: list[Input]
    skipped: dict[str, str]
    recipe: Recipe
    tokenizer: str
    parent: Ref | None
    holdout: Ref | None
    chain: Chain
    append: bool
    location: str | None


def _recipe(stated: JsonObject, before: Manifest | None) -> Recipe:
    """An append starts from its parent's recipe, less what describes the parent's own files."""
    inherited = (
        {k: v for k, v in before.recipe.items() if k not in _NOT_INHERITED} if before else {}
    )
    try:
        recipe = Recipe.of(inherited | stated)
    except (TypeError, AttributeError) as error:
        raise UsageError(f"A setting has the wrong type ({error}).") from None
    for step in STEPS:
        step.check(recipe.setting(step.setting.name))
    for name in ("dedup", "threshold"):
        if before and getattr(recipe, name) != inherited[name]:
            raise LedgerError(
                f"An append must keep its parent's {name} ({inherited[name]}). Ingest all the files"
                " afresh to change it."
            )
    return recipe


def _holdout(
    store: Store, given: RefLike | None, parent: Ref | None, before: Manifest | None
) -> Ref | None:
    """The revision that has the held-out splits. For an append, that is its parent."""
    found = revisions.holdout(store, given) if given else None
    if not before:
        return found
    if found and found.revision != before.holdout:
        raise LedgerError(
            "An append keeps its parent's validation and test. Give the parent others first, with"
            f" `dataledger derive {parent} --holdout {found.name}`."
        )
    return parent if before.holdout else None


def _chain(store: Store, stated: JsonObject, before: Manifest | None) -> Chain:
    """An append takes its parent's built-in steps. Stored code runs only if it is named again."""
    if "steps" in stated or "preset" in stated or not before:
        folder = stated.get(recipe_file.FOLDER, Path())
        return chain_of(stated.get("steps", ()), stated.get("preset"), folder)
    ingests = [m for m in revisions.lineage(store, before.revision) if m.operation != "derive"]
    steps = ingests[-1].steps
    if own := [step.reference or step.name for step in steps if not step.version]:
        raise LedgerError(
            f"The parent was made with your own steps ({', '.join(own)}), and stored code is never"
            " run. Name all its steps again with --step, or pass --step none."
        )
    return chain_of([{"step": step.reference, "settings": step.settings} for step in steps])


def _input_settings(stated: JsonObject, recipe: Recipe) -> JsonObject:
    own = {name: getattr(recipe, name) for name in INPUT_SETTINGS}
    own |= {name: stated[name] for name in recipe_file.PER_INPUT if stated.get(name)}
    own |= {name: str(value) for name, value in own.items() if value and name != "text_fields"}
    own |= {"text_fields": strings(own["text_fields"]), "encoding": text_encoding(own["encoding"])}
    if "collected_at" in own:
        own["collected_at"] = quantities.moment(own["collected_at"], "--collected-at")
    return own


def ingest_spec(store: Store, stated: JsonObject, copies: ExitStack) -> IngestSpec:
    if unknown := stated.keys() - {*recipe_file.SETTINGS, recipe_file.FOLDER}:
        raise UsageError(f"ingest has no setting {min(unknown)!r}.")
    if "name" not in stated or not stated.get("inputs"):
        raise UsageError(
            "Give the files and a name, as in `ingest corpus/ --name web`, or a --recipe that does."
        )
    revisions.check_name(name := str(stated["name"]))
    extended = stated.get("parent") or (stated.get("append") and name)
    parent = revisions.resolve(store, extended) if extended else None
    before = revisions.manifest(store, parent.revision) if parent else None
    if parent:
        revisions.refuse_mixture(store, parent, "--append")
    holdout = _holdout(store, stated.get("holdout"), parent, before)
    stated = {key: value for key, value in stated.items() if key != "holdout"}
    if holdout and not before:
        stated["holdout"] = holdout.revision
    chain = _chain(store, stated, before)
    recipe, inputs = _recipe(stated | {"steps": chain.identity}, before), []
    skipped: dict[str, str] = {}
    for entry in stated["inputs"]:
        own = _input_settings(stated | entry, recipe)
        found = discover(entry["paths"], copies, own.pop("format", "").lower().lstrip("."))
        inputs += [Input(file, **own) for file in found.sources]
        skipped |= found.skipped
    usual = before.tokenizer.revision if before else DEFAULT_TOKENIZER
    tokenizer, address = (os.fspath(stated.get(key) or "") for key in ("tokenizer", "store"))
    return IngestSpec(
        name=name,
        inputs=inputs,
        skipped=skipped,
        recipe=recipe,
        tokenizer=tokenizer or usual,
        parent=parent,
        holdout=holdout,
        chain=chain,
        append=bool(stated.get("append")),
        location=address or None,
    )
