"""A text classifier in ONNX form."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from dataledger.model.values import JsonObject
from dataledger.steps.onnx_models import OnnxModel, model_files
from dataledger.steps.step import score
from dataledger.text.kernel import Floats

VERSION = 2


def _pin(settings: JsonObject) -> JsonObject:
    model = str(settings["model"])
    if Path(model).expanduser().is_dir():
        return settings | {"model": Path(model)}
    return settings | {"model": model_files(model).name}


def _load(model: str, max_tokens: int = 512) -> OnnxModel:
    return OnnxModel(str(model), threads=1, most_tokens=max_tokens)


@score(load=_load)
def classifier(docs: pl.DataFrame, model: OnnxModel, label: str | int | None = None) -> Floats:
    """An ONNX model from the hub or a folder: a label's probability (the last's), or its value.

    Each text runs by itself, since padding would make its score depend on its batch.
    """
    starts = docs["text"].str.head(16 * model.most_tokens).to_list()
    logits = np.array([model.run([ids])[0][0] for ids in model.ids(starts)], float)
    if logits.ndim > 2:
        raise ValueError(f"{model.name} gives a vector for each token, and is no classifier")
    if (logits := logits.reshape(len(docs), -1)).shape[1] == 1:
        return logits[:, 0]
    place = model.label_place(-1 if label is None else label)
    problem = model.config("config.json").get("problem_type")
    if problem == "regression":
        return logits[:, place]
    if problem == "multi_label_classification":
        return np.asarray(np.exp(-np.logaddexp(0, -logits[:, place])))
    chances = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(chances[:, place] / chances.sum(1))


STEP = replace(classifier, pin=_pin)
