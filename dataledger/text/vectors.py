"""What a processor does in one step and Numba has no word for, such as comparing 64 bytes at once.

A vector is a short NumPy array here, and a value in registers once its kernel is compiled. Vectors
of one type and length take `+ - * & | ^ ~` and comparisons, with each other or with a Python
integer on the right. `vector_code` has the compiled form of all this.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[Any]
BLOCK = 64
"""The bytes of a text that are tested at once, which gives a bit for each in one integer."""
BELOW = np.array([(1 << place) - 1 for place in range(BLOCK + 1)], np.uint64)
"""By a place: the bits below it."""


def load(array: NDArray[Any], start: int | np.integer, length: int) -> Vector:
    """So many items of a contiguous array, with zeros for those past its end.

    Items count through all the rows. The length must be a constant, and a power of two.
    """
    vector, items = np.zeros(length, array.dtype), array.ravel()[start : int(start) + length]
    vector[: len(items)] = items
    return vector


def load_inside(array: NDArray[Any], start: int | np.integer, length: int) -> Vector:
    """As `load`, and quicker, where the items are known to be in the array."""
    return array.ravel()[int(start) + np.arange(length)]


def store(array: NDArray[Any], start: int | np.integer, vector: Vector) -> None:
    """Write a vector into a contiguous array, which must have room for it."""
    array.ravel()[start : int(start) + len(vector)] = vector


def filled(value: np.integer, length: int) -> Vector:
    """A vector of one value, and of that value's type."""
    return np.full(length, value)


def converted(vector: Vector, kind: type[np.integer]) -> Vector:
    """The same values in a wider type. The result of a comparison becomes ones and zeros."""
    return vector.astype(kind)


def minimum(first: Vector, second: Vector) -> Vector:
    """The lesser of each two items, which have no sign."""
    return np.where(first < second, first, second)


def as_number(eight_bytes: Vector) -> np.uint64:
    """The number whose lowest byte is the first of them."""
    return np.uint64(int.from_bytes(eight_bytes.tobytes(), "little"))


def bits(flags: Vector) -> np.uint64:
    """The result of a comparison of up to 64 items, with the first as the lowest bit."""
    return np.uint64(int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little"))


def bit_count(number: np.uint64) -> np.uint64:
    return np.uint64(number.bit_count())


def lowest_bit(number: np.uint64) -> np.uint64:
    """The place of the lowest bit that is set, or 64 if none is."""
    return bit_count(~number & (number - np.uint64(1)))


def chosen(condition: bool, first: np.uint64, second: np.uint64) -> np.uint64:
    """The first if the condition holds, with no branch for the processor to guess wrong."""
    return first if condition else second


def rotated(number: np.uint64, places: int) -> np.uint64:
    """The bits moved up, with those that leave at the top entering at the bottom."""
    return number << np.uint64(places) | number >> np.uint64(64 - places)


def prefetch(array: NDArray[Any], item: int | np.integer) -> None:
    """Start to bring an item into the processor's cache. Python has nothing to do for that."""
