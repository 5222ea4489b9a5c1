"""A sentence-embedding model in ONNX form, from the Hugging Face hub or a folder."""

import numpy as np

from dataledger.engine.executor import grouped
from dataledger.steps.onnx_models import OnnxModel
from dataledger.text.kernel import Floats

_MOST_TOKENS, _BATCH_TOKENS = 256, 2048


class Encoder:
    """A text's vector is the mean of its tokens' last states."""

    def __init__(self, spec: str, threads: int) -> None:
        self._model = OnnxModel(spec, threads, _MOST_TOKENS)
        self.name = self._model.name

    def _pooled(self, batch: list[list[int]]) -> Floats:
        states, mask = self._model.run(batch)
        return np.asarray((states * mask[..., None]).sum(1) if states.ndim == 3 else states)

    def vectors(self, texts: list[str]) -> Floats:
        """Of length 1."""
        ids = self._model.ids(texts)
        order = np.argsort(list(map(len, ids)), kind="stable")
        batches = grouped((ids[place] for place in order), len, _BATCH_TOKENS)
        found = np.concatenate([self._pooled(batch) for batch in batches])[np.argsort(order)]
        return np.asarray(found / np.linalg.norm(found, axis=1, keepdims=True))
