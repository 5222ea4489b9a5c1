"""A fastText classifier, such as DCLM's."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from dataledger import hub
from dataledger.errors import LedgerError
from dataledger.model.values import JsonObject
from dataledger.steps.step import score

VERSION = 2
_LABEL = "__label__"


def _pin(settings: JsonObject) -> JsonObject:
    """A model on the hub is REPO/FILE, and is known from here on by its file's hash."""
    model = str(settings["model"])
    if not (found := re.fullmatch(r"hf://([^/]+/[^/@]+)(?:@([^/]+))?/(.+)", model)):
        return settings | {"model": Path(model)}
    return settings | {"model": hub.download(found[1], found[3], found[2])}


def _load(model: Path) -> Any:
    try:
        import fasttext
    except ImportError:
        raise LedgerError(
            "The step fasttext needs its extra: pip install fasttext-predict"
        ) from None
    return fasttext.load_model(str(model))


@score(load=_load)
def classifier(docs: pl.DataFrame, model: Any, label: str) -> list[float]:
    """A fastText model's probability of a label. The model is a file, or hf://REPO[@REV]/FILE."""
    wanted, found = _LABEL + label.removeprefix(_LABEL), []
    # The model reads one line, and parts its words itself, at ASCII white space alone.
    for text in docs["text"].str.replace_all("\n", " ", literal=True):
        chances = {
            name: chance for chance, name in model.f.predict(text + "\n", -1, -1.0, "strict")
        }
        if chances and wanted not in chances:
            raise ValueError(f"the model has no label {label}, but {', '.join(list(chances)[:20])}")
        found.append(min(chances.get(wanted, math.nan), 1.0))
    return found


STEP = replace(classifier, pin=_pin)
