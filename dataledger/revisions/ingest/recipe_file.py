"""Recipe files: TOML that describes an ingest of many sources."""

import tomllib
from collections.abc import Collection
from pathlib import Path

from dataledger.errors import InputError, UsageError, flag_of, keyword_of
from dataledger.model.values import JsonObject
from dataledger.settings.datasets import IngestSettings
from dataledger.settings.declaring import texts
from dataledger.settings.recipe import INPUT_SETTINGS, PROVENANCE

PER_INPUT = (*INPUT_SETTINGS, *PROVENANCE, "format", "own_split", "holds_rules")
_SETTINGS = [name for name in IngestSettings.declared() if name not in ("paths", "recipe")]
_OF_REPLAY = ("revision", "rules", "tokenizer_file", "scores", "earlier", "sha256")
"""What `replay` reads of a recipe, and `ingest` passes over."""


def _checked(table: JsonObject, allowed: Collection[str], path: Path) -> JsonObject:
    """A key may be spelled as its flag is: `text-field` is `text_fields`."""
    keyed = {keyword_of(flag_of(key.lower())): table[key] for key in table if key not in _OF_REPLAY}
    if unknown := keyed.keys() - set(allowed):
        raise InputError(
            f"{path}: {min(unknown)!r} is no setting here. These are: {', '.join(allowed)}."
        )
    try:
        return IngestSettings(**keyed).given()
    except UsageError as error:
        raise InputError(f"{path}: {error}") from None


def read(path: Path) -> JsonObject:
    """The settings of a recipe file, with its relative paths taken from its own folder."""

    def placed(given: str) -> str:
        is_local = given != "-" and "://" not in given
        return str(path.parent / Path(given).expanduser()) if is_local else given

    try:
        whole = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path}: it is not valid TOML in UTF-8 ({error}).") from None
    if "derive" in whole or "mix" in whole:
        raise InputError(f"{path} is of no ingest: `dataledger replay` rebuilds it.")
    stated = _checked(whole, _SETTINGS, path)
    try:
        inputs = [_checked(each, ("paths", *PER_INPUT), path) for each in stated.get("inputs", ())]
        stated["inputs"] = [
            each | {"paths": list(map(placed, texts(each["paths"], "paths")))} for each in inputs
        ]
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f'{path}: each input must be an [[inputs]] table with paths = ["..."].'
        ) from None
    if "site_rules" in stated:
        stated["site_rules"] = list(map(placed, texts(stated["site_rules"], "site_rules")))
    if "tokenizer" in stated and Path(placed(stated["tokenizer"])).exists():
        stated["tokenizer"] = placed(stated["tokenizer"])
    return stated
