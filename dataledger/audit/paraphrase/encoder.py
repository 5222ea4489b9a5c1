"""A sentence-embedding model in ONNX form, from the Hugging Face hub or a folder."""

import numpy as np

from dataledger.engine.executor import grouped
from dataledger.model.constants import PARAPHRASE_MODEL
from dataledger.steps.onnx_models import OnnxModel
from dataledger.text.kernel import Floats

_MOST_TOKENS, _BATCH_TOKENS = 256, 2048
_POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "lasttoken": "pooling_mode_lasttoken",
    "max": "pooling_mode_max_tokens",
}


class Encoder:
    """Tokens' last states are pooled as the model's `1_Pooling` says, or else by their mean."""

    def __init__(self, spec: str, threads: int) -> None:
        self._model = OnnxModel(spec, threads, _MOST_TOKENS)
        self.name = self._model.name
        is_usual = spec == PARAPHRASE_MODEL  # It has no such file, and the hub need not be asked.
        stated = {} if is_usual else self._model.config("1_Pooling/config.json")
        flagged = (mode for mode, flag in _POOLING_FLAGS.items() if stated.get(flag))
        self._pooling = stated.get("pooling_mode") or next(flagged, "mean")

    def _pooled(self, batch: list[list[int]]) -> Floats:
        states, mask = self._model.run(batch)
        if states.ndim == 2:
            return states
        if self._pooling == "cls":
            return states[:, 0]
        if self._pooling == "lasttoken":
            return np.asarray(states[np.arange(len(batch)), mask.sum(1) - 1])
        if self._pooling == "max":
            return np.asarray(np.where(mask[..., None], states, -np.inf).max(1))
        return np.asarray((states * mask[..., None]).sum(1))

    def vectors(self, texts: list[str]) -> Floats:
        """Of length 1."""
        ids = self._model.ids(texts)
        order = np.argsort(list(map(len, ids)), kind="stable")
        batches = grouped((ids[place] for place in order), len, _BATCH_TOKENS)
        found = np.concatenate([self._pooled(batch) for batch in batches])[np.argsort(order)]
        return np.asarray(found / np.linalg.norm(found, axis=1, keepdims=True))
