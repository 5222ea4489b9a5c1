"""A trainer's batch, in whatever form, as NumPy arrays. Taking one never waits for a device."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger.consumption.sampler import Batch
from dataledger.text.kernel import Flags

_ID_KEYS = ("input_ids", "tokens", "input", "inputs", "text", "ids")
_IGNORED_LABEL = -100


class Taken(NamedTuple):
    """Copies that the trainer cannot change. A GPU's are there once `copied` has passed."""

    ids: Any
    mask: Any
    labels: Any
    copied: Any


def _copy(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return array.copy()
    if isinstance(array, list | tuple):
        return [_copy(row) for row in array] if len(array) and np.ndim(array[0]) else list(array)
    if not hasattr(array, "is_cuda"):
        return array  # None, or an array that cannot be changed, as JAX's.
    tensor = array.to_local() if hasattr(array, "to_local") else array
    if tensor.is_cpu:
        return tensor.numpy().copy()  # PyTorch's own copy would wake its pool of threads.
    return tensor.to("cpu", non_blocking=True) if tensor.is_cuda else tensor.clone()


def take(batch: Any, mask: Any = None, labels: Any = None) -> Taken:
    """Of a mapping, its ids with any mask and labels; of inputs and targets, the inputs."""
    is_pair = isinstance(batch, list) and (isinstance(batch[0], Mapping) or np.ndim(batch[0]) > 1)
    if is_pair or isinstance(batch, tuple):
        batch = batch[0]
    if isinstance(batch, Mapping):
        if not (key := next((key for key in _ID_KEYS if key in batch), None)):
            raise ValueError(f"a batch has no input_ids, but only {', '.join(map(str, batch))}")
        batch, mask, labels = batch[key], batch.get("attention_mask"), batch.get("labels")
    if getattr(mask, "ndim", 0) > getattr(batch, "ndim", 2):  # Of each token on each other one.
        mask = None
    taken = Taken(_copy(batch), _copy(mask), _copy(labels if mask is None else None), None)
    if device := next((e.device for e in (batch, mask, labels) if getattr(e, "is_cuda", 0)), None):
        import torch

        return taken._replace(copied=torch.cuda.current_stream(device).record_event())
    return taken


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
