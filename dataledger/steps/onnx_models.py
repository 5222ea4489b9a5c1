"""A model of text in ONNX form, from the Hugging Face hub or a folder."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dataledger import hub
from dataledger.errors import LedgerError, UsageError
from dataledger.storage import files
from dataledger.text.kernel import Floats, Indexes
from dataledger.text.tokens import Tokenizer

_MODEL_FILES = ("onnx/model.onnx", "model.onnx")


class ModelFiles(NamedTuple):
    """`name` is exact, and `find` gives any other file of the model."""

    name: str
    weights: Path
    find: Callable[[str], Path]


def model_files(spec: str) -> ModelFiles:
    if (folder := Path(spec).expanduser()).is_dir():
        for path in (folder / name for name in _MODEL_FILES):
            if path.is_file():
                digest = files.sha256(path.read_bytes())[:12]
                return ModelFiles(f"{folder.resolve().name}@{digest}", path, folder.joinpath)
    else:
        repository, _, revision = spec.partition("@")
        commit = hub.download(repository, "tokenizer.json", revision).parent.name
        find = partial(hub.download, repository, commit=commit)
        for name in _MODEL_FILES:
            with suppress(hub.NotOnHub):
                return ModelFiles(f"{repository}@{commit}", find(name), find)
    raise LedgerError(f"The model {spec} has no {' or '.join(_MODEL_FILES)}.")


class OnnxModel:
    def __init__(self, spec: str, threads: int, most_tokens: int) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise LedgerError("A model needs its extra: pip install onnxruntime") from None
        self.name, weights, self._find = model_files(spec)
        self.most_tokens = most_tokens
        self._tokenizer = Tokenizer(self._find("tokenizer.json").read_bytes())
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        try:
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no base.
            raise LedgerError(f"{weights} is no ONNX model that runs here ({error}).") from None

    def ids(self, texts: list[str]) -> list[list[int]]:
        """A long text is known by its start."""
        most = self.most_tokens
        found = self._tokenizer.model_inputs(texts)
        return [[*own[: most - 1], own[-1]] if len(own) > most else own for own in found]

    def run(self, batch: list[list[int]]) -> tuple[Floats, Indexes]:
        """The first output, and the mask of the tokens that are no padding."""
        ids = np.zeros((len(batch), max(map(len, batch))), np.int64)
        mask = np.zeros_like(ids)
        for row, own in enumerate(batch):
            ids[row, : len(own)], mask[row, : len(own)] = own, 1
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        try:
            inputs = {each.name: known[each.name] for each in self._session.get_inputs()}
            return self._session.run(None, inputs)[0], mask
        except Exception as error:
            raise LedgerError(f"{self.name} is no model of text ({error}).") from None

    def label_place(self, label: str | int) -> int:
        if isinstance(label, int):
            return label
        names = json.loads(self._find("config.json").read_bytes()).get("id2label", {})
        for place, name in names.items():
            if name.casefold() == label.casefold():
                return int(place)
        raise UsageError(f"{self.name} has no label {label!r}, but {', '.join(names.values())}.")
