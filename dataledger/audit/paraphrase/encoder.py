"""A sentence-embedding model in ONNX form, from the Hugging Face hub or a folder."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from dataledger import hub
from dataledger.engine.executor import grouped
from dataledger.errors import LedgerError
from dataledger.storage import files
from dataledger.text.kernel import Floats
from dataledger.text.tokens import Tokenizer

_MODEL_FILES = ("onnx/model.onnx", "model.onnx")
_MOST_TOKENS, _BATCH_TOKENS = 256, 2048


def _files(spec: str) -> tuple[str, Path, Path]:
    """The model's exact name, its tokenizer and its weights."""
    if (folder := Path(spec).expanduser()).is_dir():
        for path in (folder / name for name in _MODEL_FILES):
            if path.is_file():
                digest = files.sha256(path.read_bytes())[:12]
                return f"{folder.resolve().name}@{digest}", folder / "tokenizer.json", path
    else:
        repository, _, revision = spec.partition("@")
        tokenizer = hub.download(repository, "tokenizer.json", revision)
        commit = tokenizer.parent.name
        for name in _MODEL_FILES:
            with suppress(hub.NotOnHub):
                return f"{repository}@{commit}", tokenizer, hub.download(repository, name, commit)
    raise LedgerError(f"--paraphrase-model {spec} has no {' or '.join(_MODEL_FILES)}.")


class Encoder:
    """A text's vector is the mean of its tokens' last states."""

    def __init__(self, spec: str, threads: int) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise LedgerError("--paraphrase needs its extra: pip install onnxruntime") from None
        self.name, tokenizer, weights = _files(spec)
        self._tokenizer = Tokenizer(tokenizer.read_bytes())
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        try:
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no base.
            raise LedgerError(f"{weights} is no ONNX model that runs here ({error}).") from None

    def _pooled(self, batch: list[list[int]]) -> Floats:
        ids = np.zeros((len(batch), max(map(len, batch))), np.int64)
        mask = np.zeros_like(ids)
        for row, own in enumerate(batch):
            ids[row, : len(own)], mask[row, : len(own)] = own, 1
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        try:
            states = self._session.run(
                None, {i.name: known[i.name] for i in self._session.get_inputs()}
            )[0]
        except Exception as error:
            raise LedgerError(f"{self.name} is no sentence-embedding model ({error}).") from None
        return np.asarray((states * mask[..., None]).sum(1) if states.ndim == 3 else states)

    def vectors(self, texts: list[str]) -> Floats:
        """Of length 1. A long text is known by its start."""
        ids = [
            [*own[: _MOST_TOKENS - 1], own[-1]] if len(own) > _MOST_TOKENS else own
            for own in self._tokenizer.model_inputs(texts)
        ]
        order = np.argsort(list(map(len, ids)), kind="stable")
        batches = grouped((ids[place] for place in order), len, _BATCH_TOKENS)
        found = np.concatenate([self._pooled(batch) for batch in batches])[np.argsort(order)]
        return np.asarray(found / np.linalg.norm(found, axis=1, keepdims=True))
