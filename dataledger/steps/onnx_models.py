"""A model of text in ONNX form, from the Hugging Face hub or a folder."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from dataledger import hub
from dataledger.errors import LedgerError, UsageError
from dataledger.model.values import JsonObject
from dataledger.storage import files
from dataledger.text.encoders.hugging_face import HuggingFace
from dataledger.text.kernel import Floats, Indexes

_MODEL_FILES = ("onnx/model.onnx", "model.onnx")
_EXTERNAL_WEIGHTS = re.compile(rb"location\x12[\x01-\x7f](model\.onnx[._]data(?:_\d+)?)")
"""How a graph names the files beside it that hold its weights."""


class ModelFiles(NamedTuple):
    """`name` is exact, and `find` gives any other file of the model."""

    name: str
    weights: Path
    find: Callable[[str], Path]


def _external_weights(graph: Path) -> list[str]:
    return sorted({name.decode() for name in _EXTERNAL_WEIGHTS.findall(graph.read_bytes())})


def model_files(spec: str) -> ModelFiles:
    if (folder := Path(spec).expanduser()).is_dir():
        for path in (folder / name for name in _MODEL_FILES):
            if path.is_file():
                beside = [path.with_name(name) for name in _external_weights(path)]
                if missing := [file for file in beside if not file.is_file()]:
                    raise LedgerError(f"The model {spec} lacks its weights, {missing[0]}.")
                digest = files.sha256(b"".join(map(Path.read_bytes, [path, *beside])))[:12]
                return ModelFiles(f"{folder.resolve().name}@{digest}", path, folder.joinpath)
    else:
        repository, _, revision = spec.partition("@")
        commit = hub.download(repository, "tokenizer.json", revision).parent.name
        find = partial(hub.download, repository, commit=commit)
        for name in _MODEL_FILES:
            try:
                graph = find(name)
            except hub.NotOnHub:
                continue
            for weights in _external_weights(graph):
                find(str(PurePosixPath(name).with_name(weights)))
            return ModelFiles(f"{repository}@{commit}", graph, find)
    raise LedgerError(f"The model {spec} has no {' or '.join(_MODEL_FILES)}.")


class OnnxModel:
    def __init__(self, spec: str, threads: int, most_tokens: int) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise LedgerError("A model needs its extra: pip install onnxruntime") from None
        self.name, weights, self._find = model_files(spec)
        self.most_tokens = most_tokens
        self._configs: dict[str, JsonObject] = {}
        self._tokenizer = HuggingFace(self._find("tokenizer.json").read_bytes())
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

    def config(self, name: str) -> JsonObject:
        """One of the model's JSON files; empty if it has none of that name."""
        if name not in self._configs:
            try:
                self._configs[name] = json.loads(self._find(name).read_bytes())
            except (hub.NotOnHub, FileNotFoundError):
                self._configs[name] = {}
        return self._configs[name]

    def label_place(self, label: str | int) -> int:
        if isinstance(label, int):
            return label
        names = self.config("config.json").get("id2label", {})
        for place, name in names.items():
            if name.casefold() == label.casefold():
                return int(place)
        raise UsageError(f"{self.name} has no label {label!r}, but {', '.join(names.values())}.")
