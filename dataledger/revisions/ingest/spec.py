"""What a user asked of `ingest`, checked, with its files found."""

import logging
import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from dataledger import quantities
from dataledger.errors import LedgerError, UsageError
from dataledger.model.constants import DEFAULT_TOKENIZER, HELD_OUT, SPLITS
from dataledger.model.manifest import InputFile, Manifest, Ref, RefLike
from dataledger.model.values import JsonObject
from dataledger.readers import Source, remote
from dataledger.readers.discovery import Found, discover
from dataledger.readers.own_splits import role_of
from dataledger.recipe import INPUT_SETTINGS, Recipe, text_encoding
from dataledger.revisions.ingest import recipe_file
from dataledger.revisions.ingest.inputs import Input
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
    for name in ("dedup", "threshold", "held_out_tokens"):
        if before and getattr(recipe, name) != inherited.get(name):
            raise LedgerError(
                f"An append must keep its parent's {name} ({inherited.get(name)}). Ingest all the"
                " files afresh to change it."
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


def _has_own_splits(inputs: Iterable[Input | InputFile]) -> bool:
    return any(each.own_split in HELD_OUT for each in inputs)


def _own_split(file: Source, given: str, found: Found, before: Manifest | None) -> str | None:
    """In an append to a corpus that has its own splits, a file's name is enough."""
    if given not in ("", "none", *SPLITS):
        raise UsageError(f"--own-split must be one of: {', '.join(SPLITS)}, none.")
    if given:
        return None if given == "none" else given
    if file.uri not in found.own_splits and before and _has_own_splits(before.inputs):
        return role_of(remote.shown(file.uri).rpartition("/")[2]) or SPLITS[0]
    return found.own_splits.get(file.uri)


def _with_train_cut(inputs: list[Input], recipe: Recipe, before: Manifest | None) -> list[Input]:
    """Train files stay whole only beside held-out ones, and if no other split was asked for."""
    is_asked = recipe.split != Recipe.split or recipe.held_out_tokens
    if _has_own_splits([*inputs, *(before.inputs if before else ())]) and not is_asked:
        return inputs
    return [replace(e, own_split=None) if e.own_split == SPLITS[0] else e for e in inputs]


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
        given = own.pop("own_split", "").lower()
        found = discover(entry["paths"], copies, own.pop("format", "").lower().lstrip("."))
        inputs += [
            Input(file, **own, own_split=_own_split(file, given, found, before))
            for file in found.sources
        ]
        skipped |= found.skipped
    if holdout:
        theirs = [each for each in inputs if each.own_split in HELD_OUT]
        skipped |= {
            remote.shown(e.file.uri): f"{e.own_split}, which --holdout replaces" for e in theirs
        }
        inputs = [each for each in inputs if each.own_split not in HELD_OUT]
    inputs = _with_train_cut(inputs, recipe, before)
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
