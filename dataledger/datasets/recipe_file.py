"""Recipe files: TOML that describes an ingest of many sources."""

import json
import tomllib
from dataclasses import fields
from pathlib import Path

import msgspec

from dataledger.errors import InputError
from dataledger.model.manifest import Manifest
from dataledger.model.values import Json, JsonObject
from dataledger.recipe import INPUT_SETTINGS, PROVENANCE, STEP_SETTINGS, Recipe
from dataledger.steps.step import strings

PER_INPUT = (*INPUT_SETTINGS, *PROVENANCE, "format")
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
)
_SINGULARS = {
    "text_field": "text_fields",
    "language": "languages",
    "allow_license": "allow_licenses",
    "path": "paths",
    "input": "inputs",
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
        stated = _keyed(tomllib.loads(path.read_text("utf-8-sig")), SETTINGS, path)
        inputs = [_keyed(each, ("paths", *PER_INPUT), path) for each in stated.get("inputs", ())]
        stated["inputs"] = [
            each | {"paths": list(map(placed, strings(each["paths"])))} for each in inputs
        ]
        if "tokenizer" in stated and Path(placed(stated["tokenizer"])).exists():
            stated["tokenizer"] = placed(stated["tokenizer"])
    except ValueError as error:
        raise InputError(f"{path}: it is not valid TOML in UTF-8 ({error}).") from None
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f'{path}: each input must be an [[inputs]] table with paths = ["..."].'
        ) from None
    return stated


def _line(key: str, value: Json) -> str:
    broken = 2 if isinstance(value, list) and len(value) > 2 else None
    return f"{key} = {json.dumps(value, ensure_ascii=False, indent=broken)}\n".replace(
        "\x7f", "\\u007f"
    )


def render(name: str, manifest: Manifest) -> str:
    """The recipe that repeats a revision from the same files."""
    if manifest.derivation:
        return (
            f"# Derived, by `derive` or `audit --drop-to`, from\n# {manifest.parent}\n# with"
            f" {json.dumps(manifest.derivation)}\n"
        )
    pin = manifest.tokenizer
    tokenizer = f"{pin.name}@{pin.hub_commit}" if pin.hub_commit else pin.revision
    top = {
        "name": name,
        "tokenizer": "bytes" if pin.name == "bytes" else tokenizer,
        "parent": manifest.parent,
        **manifest.recipe,
        "algorithm": None,
    }
    text = "".join(_line(key, value) for key, value in top.items() if value not in (None, []))
    groups: dict[str, list[str]] = {}
    for each in map(msgspec.structs.asdict, manifest.own_inputs):
        own = {key: each[key] for key in PER_INPUT if each[key] and each[key] != top.get(key)}
        groups.setdefault("".join(_line(*pair) for pair in own.items()), []).append(each["uri"])
    return text + "".join(
        f"\n[[inputs]]\n{_line('paths', sorted(uris))}{own}" for own, uris in groups.items()
    )
