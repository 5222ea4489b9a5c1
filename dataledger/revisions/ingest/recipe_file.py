"""Recipe files: TOML that describes an ingest of many sources."""

import tomllib
from dataclasses import fields
from pathlib import Path

from dataledger.errors import InputError
from dataledger.model.values import JsonObject
from dataledger.recipe import INPUT_SETTINGS, PROVENANCE, STEP_SETTINGS, Recipe
from dataledger.steps.step import strings

PER_INPUT = (*INPUT_SETTINGS, *PROVENANCE, "format", "own_split")
SETTINGS = (
    *(field.name for field in fields(Recipe)),
    *STEP_SETTINGS,
    *PER_INPUT,
    "name",
    "tokenizer",
    "append",
    "parent",
    "store",
    "inputs",
    "preset",
)
FOLDER = "steps_folder"
"""Beside the settings of a file with steps: where their relative paths start."""
OF_REPLAY = ("revision", "rules", "tokenizer_file", "scores", "earlier")
"""What `replay` reads of a recipe, and `ingest` passes over."""
_SINGULARS = {
    "text_field": "text_fields",
    "language": "languages",
    "allow_license": "allow_licenses",
    "path": "paths",
    "input": "inputs",
    "step": "steps",
}


def _keyed(table: JsonObject, allowed: tuple[str, ...], path: Path) -> JsonObject:
    """A flag's spelling serves too: `text-field` is `text_fields`."""
    keyed = {_SINGULARS.get(k := key.lower().replace("-", "_"), k): v for key, v in table.items()}
    if unknown := keyed.keys() - set(allowed):
        raise InputError(
            f"{path}: {min(unknown)!r} is no setting here. These are:"
            f" {', '.join(dict.fromkeys(allowed))}."
        )
    return keyed


def read(path: Path) -> JsonObject:
    """The settings of a recipe file, with its relative paths taken from its own folder."""

    def placed(given: str) -> str:
        return (
            given if given == "-" or "://" in given else str(path.parent / Path(given).expanduser())
        )

    try:
        whole = tomllib.loads(path.read_text("utf-8-sig"))
        if "derive" in whole or "mix" in whole:
            raise InputError(f"{path} is of no ingest: `dataledger replay` rebuilds it.")
        stated = _keyed({k: v for k, v in whole.items() if k not in OF_REPLAY}, SETTINGS, path)
        inputs = [
            _keyed({k: v for k, v in each.items() if k != "sha256"}, ("paths", *PER_INPUT), path)
            for each in stated.get("inputs", ())
        ]
        stated["inputs"] = [
            each | {"paths": list(map(placed, strings(each["paths"])))} for each in inputs
        ]
        if "steps" in stated:
            stated[FOLDER] = path.parent
        if "tokenizer" in stated and Path(placed(stated["tokenizer"])).exists():
            stated["tokenizer"] = placed(stated["tokenizer"])
    except ValueError as error:
        raise InputError(f"{path}: it is not valid TOML in UTF-8 ({error}).") from None
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f'{path}: each input must be an [[inputs]] table with paths = ["..."].'
        ) from None
    return stated
