"""A trainer's batch, in whatever form, as NumPy arrays. Taking one never waits for a device."""

from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from dataledger import lazy
from dataledger.consumption.sampler import Batch
from dataledger.text.kernel import Flags

with lazy.imports():
    import torch

_ID_KEYS = ("input_ids", "tokens", "input", "inputs", "text", "ids")
_IGNORED_LABEL, _MOST_SPARES = -100, 8


class Taken(NamedTuple):
    """Copies that the trainer cannot change. A GPU's are there once `copied` has passed."""

    ids: Any
    mask: Any
    labels: Any
    copied: Any


def _is_a_batch(item: Any) -> bool:
    return isinstance(item, Mapping) or np.ndim(item) > 1


class Copier:
    """Takes batches from the trainer. It reuses its arrays, since fresh memory is slow to touch."""

    def __init__(self) -> None:
        self._spares: deque[NDArray[np.int32]] = deque(maxlen=_MOST_SPARES)

    def _of_array(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype.kind not in "iub":
            return array.copy()
        spare = self._spares.pop() if self._spares else None
        if spare is None or spare.size < array.size:
            spare = np.empty(array.size, np.int32)
        np.copyto(copy := spare[: array.size].reshape(array.shape), array, "unsafe")
        return copy

    def _copy(self, array: Any) -> Any:
        if array is None:
            return None
        if isinstance(array, np.ndarray):
            return self._of_array(array)
        if isinstance(array, list | tuple):
            return list(map(self._copy, array)) if array and np.ndim(array[0]) else list(array)
        if not hasattr(array, "is_cuda"):
            return array  # An array that cannot be changed, as JAX's.
        tensor = array.to_local() if hasattr(array, "to_local") else array
        if tensor.is_cpu:
            return self._of_array(tensor.numpy())
        return tensor.to("cpu", non_blocking=True) if tensor.is_cuda else tensor.clone()

    def take(self, batch: Any, mask: Any = None, labels: Any = None) -> Taken:
        """Of a mapping, its ids with any mask and labels; of inputs and targets, the inputs."""
        if isinstance(batch, tuple) or (isinstance(batch, list) and _is_a_batch(batch[0])):
            batch = batch[0]
        if isinstance(batch, Mapping):
            if not (key := next((key for key in _ID_KEYS if key in batch), None)):
                raise ValueError(f"a batch has no input_ids, only {', '.join(map(str, batch))}")
            batch, mask, labels = batch[key], batch.get("attention_mask"), batch.get("labels")
        if getattr(mask, "ndim", 0) > getattr(batch, "ndim", 2):  # Of each token on each other one.
            mask = None
        arrays: tuple[Any, ...] = batch, mask, labels if mask is None else None
        ids, mask, labels = map(self._copy, arrays)
        device = next((each.device for each in arrays if getattr(each, "is_cuda", False)), None)
        copied = torch.cuda.current_stream(device).record_event() if device else None
        return Taken(ids, mask, labels, copied)

    def give_back(self, taken: Taken) -> None:
        own = (each for each in taken if isinstance(each, np.ndarray) and each.base is not None)
        self._spares.extend(cast(NDArray[np.int32], each.base) for each in own)


def _rows(array: Any) -> Batch:
    """Rows of unequal lengths are padded."""
    if isinstance(array, list) and np.ndim(array[0]):
        lengths = np.array([len(row) for row in array])
        mask = np.arange(lengths.max()) < lengths[:, None]
        padded = np.zeros(mask.shape, np.int64)
        padded[mask] = np.concatenate([_rows(row).ids[0] for row in array])
        return Batch(padded, mask)
    array = np.asarray(array.cpu() if hasattr(array, "cpu") else array)
    return Batch(array.reshape(-1, array.shape[-1]))


class Unpacker:
    """It learns the id that pads, for batches whose padding only their labels show."""

    def __init__(self) -> None:
        self._padding: int | None = None

    def _by_labels(self, ids: NDArray[np.integer], labels: NDArray[np.integer]) -> Flags | None:
        """Padding is one id, over and over at an end of a row, with no label. A prompt has none
        either, but its ids differ.
        """
        is_ignored = labels == _IGNORED_LABEL
        for end, next_to_it in ((-1, -2), (0, 1)):
            is_run = is_ignored[:, end] & is_ignored[:, next_to_it]
            if len(runs := ids[is_run & (ids[:, end] == ids[:, next_to_it]), end]):
                self._padding = int(runs[0])
        if self._padding is None:
            return None
        may_pad = is_ignored & (ids == self._padding)
        leading = np.logical_and.accumulate(may_pad, 1)
        is_token: Flags = ~(leading | np.logical_and.accumulate(may_pad[:, ::-1], 1)[:, ::-1])
        return is_token

    def unpacked(self, taken: Taken) -> Batch:
        if taken.copied:
            taken.copied.synchronize()
        batch = _rows(taken.ids)
        if batch.ids.dtype.kind not in "iu":
            raise ValueError(f"token ids are whole numbers, and these are {batch.ids.dtype}")
        if taken.mask is not None:
            return Batch(batch.ids, _rows(taken.mask).ids.reshape(batch.ids.shape) != 0)
        if taken.labels is not None and batch.mask is None and batch.ids.shape[1] > 1:
            labels = _rows(taken.labels).ids.reshape(batch.ids.shape)
            return Batch(batch.ids, self._by_labels(batch.ids, labels))
        return batch
