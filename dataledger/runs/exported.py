"""Runs that read an export: what its side file pins."""

import json
from collections.abc import Mapping
from pathlib import Path

from dataledger.errors import InputError, UsageError, option
from dataledger.model.constants import SIDE_FILE
from dataledger.model.values import Json, JsonObject


def with_export(given: Mapping[str, Json]) -> JsonObject:
    """The settings with those of the export that they name. Its folder gives way to its id."""
    if not given.get("export"):
        return dict(given)
    path = Path(given["export"]).expanduser()
    path = path / SIDE_FILE if path.is_dir() else path
    try:
        facts = json.loads(path.read_bytes())
        ref = f"{facts['name']}@{facts['revision']}"
        fixed = {
            "dataset": ref,
            "tokenizer": facts["tokenizer_revision"],
            "special_tokens_per_doc": int(facts["eod"] is not None) if facts["dtype"] else None,
        }
        usual = {
            "context_length": facts.get("context_length"),
            "eval_set": f"{ref}:validation" if "validation" in facts["splits"] else None,
        }
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not the {SIDE_FILE} of an export.") from None
    stated = {key: value for key, value in given.items() if value is not None}
    if twice := [
        key for key, value in fixed.items() if value is not None and stated.get(key, value) != value
    ]:
        raise UsageError(f"{option('--export')} says what {twice[0]} is. Leave out one of the two.")
    return usual | fixed | stated | {"export": facts.get("export_id")}
