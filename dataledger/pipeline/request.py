"""What a user asked of `ingest`, checked, with its files found."""

import logging
import os
from contextlib import ExitStack
from dataclasses import dataclass, fields
from typing import Any

from dataledger import quantities, recipe_file
from dataledger.errors import LedgerError, UsageError
from dataledger.pipeline.inputs import Input
from dataledger.readers.discovery import discover
from dataledger.recipe import DEFAULT_TOKENIZER, INPUT_SETTINGS, Recipe, strings, text_encoding
from dataledger.store import revisions
from dataledger.store.folder import Store
from dataledger.store.revisions import Ref
from dataledger.text import language

log = logging.getLogger(__name__)
_RECIPE = [field.name for field in fields(Recipe)]
_NOT_INHERITED = (*INPUT_SETTINGS, "on_error")


@dataclass(frozen=True)
class Request:
    """`skipped` holds the paths left unread, with the reasons."""

    name: str
    inputs: list[Input]
    skipped: dict[str, str]
    recipe: Recipe
    tokenizer: str
    parent: Ref | None
    append: bool
    store: str | None


def _recipe(stated: dict[str, Any], before: revisions.Manifest | None) -> Recipe:
    """An append starts from its parent's recipe, less what describes the parent's own files."""
    inherited = (
        {k: v for k, v in before["recipe"].items() if k not in _NOT_INHERITED} if before else {}
    )
    try:
        recipe = Recipe(**{k: v for k, v in (inherited | stated).items() if k in _RECIPE})
    except (TypeError, AttributeError) as error:
        raise UsageError(f"A setting has the wrong type ({error}).") from None
    if not language.MODEL:
        if recipe.languages:
            raise LedgerError(f"{language.MISSING} --language needs it.")
        log.warning(language.MISSING)
    if unknown := set(recipe.languages) - language.KNOWN - {"unknown"}:
        raise UsageError(
            f"--language {min(unknown)!r} is no code that is detected. Use ISO 639-1 codes, like en"
            " or ko."
        )
    for name in ("dedup", "threshold") if before else ():
        if recipe.described()[name] != inherited[name]:
            raise LedgerError(
                f"An append must keep its parent's {name} ({inherited[name]}). Ingest all the files"
                " afresh to change it."
            )
    return recipe


def _input_settings(stated: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    own = {name: getattr(recipe, name) for name in INPUT_SETTINGS}
    own |= {name: stated[name] for name in recipe_file.PER_INPUT if stated.get(name)}
    own |= {name: str(value) for name, value in own.items() if value and name != "text_fields"}
    own |= {"text_fields": strings(own["text_fields"]), "encoding": text_encoding(own["encoding"])}
    if "collected_at" in own:
        own["collected_at"] = quantities.moment(own["collected_at"], "--collected-at")
    return own


def request_of(store: Store, stated: dict[str, Any], copies: ExitStack) -> Request:
    if unknown := stated.keys() - set(recipe_file.SETTINGS):
        raise UsageError(f"ingest has no setting {min(unknown)!r}.")
    if "name" not in stated or not stated.get("inputs"):
        raise UsageError(
            "Give the files and a name, as in `ingest corpus/ --name web`, or a --recipe that does."
        )
    revisions.check_name(name := str(stated["name"]))
    extended = stated.get("parent") or (stated.get("append") and name)
    parent = revisions.resolve(store, extended) if extended else None
    before = revisions.manifest(store, parent.revision) if parent else None
    recipe, inputs = _recipe(stated, before), []
    skipped: dict[str, str] = {}
    for entry in stated["inputs"]:
        own = _input_settings(stated | entry, recipe)
        found = discover(entry["paths"], copies, own.pop("format", "").lower().lstrip("."))
        inputs += [Input(file, **own) for file in found.sources]
        skipped |= found.skipped
    usual = before["tokenizer"]["revision"] if before else DEFAULT_TOKENIZER
    tokenizer, address = (os.fspath(stated.get(key) or "") for key in ("tokenizer", "store"))
    return Request(
        name,
        inputs,
        skipped,
        recipe,
        tokenizer or usual,
        parent,
        bool(stated.get("append")),
        address or None,
    )
