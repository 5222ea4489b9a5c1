"""py3langid's naive Bayes model of 139 languages, as the arrays that the kernel reads.

Unpacking it takes a second, so the arrays are kept in the user's cache, and workers map them.
"""

import functools
from importlib.metadata import distribution
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger import lazy
from dataledger.storage import kept_arrays

with lazy.imports():
    from py3langid import modelio


STEPS_A_NAT = 20
"""Log probabilities are whole numbers of steps, so that every platform adds them up alike."""
NO_LANGUAGE = "zxx"
CLASSES = 160
"""The model's are padded, with ones that never win, to a multiple of what is added at once."""
ROWS = 38_346
"""The automaton has so many states that differ in their moves."""
NO_FEATURE = 0
"""Stands where no feature ends, and adds nothing to any class."""
_BROADER = {
    "wuu": "zh",
    "yue": "zh",
    "ary": "ar",
    "arz": "ar",
    "hbo": "he",
    "uzs": "uz",
    "pcm": "en",
}
"""Varieties that the model often sees in their standard language, and that go by its code."""
_RENAMED = {"dz": "bo", "kik": "ki", "gug": "gn", "fuv": "ff"}
"""ISO 639-1 codes. The model calls all of Tibetan's script Dzongkha, and most of it is Tibetan."""
_BY_SCRIPT = {
    "syr": (0x700, 0x74F),
    "dv": (0x780, 0x7BF),
    "chr": (0x13A0, 0x13FF),
    "iu": (0x1400, 0x167F),
}
"""Languages that the model lacks, each with the code points of a script that is its own."""


class Model(NamedTuple):
    """An automaton over bytes finds the features, which are n-grams. A class is a column."""

    moves: NDArray[np.uint32]
    """By byte and then by row: the feature that then ends, times ROWS, plus the next row."""
    start: NDArray[np.uint32]
    """The one row in which the automaton begins."""
    likelihoods: NDArray[np.uint8]
    """By feature and class: the log probability, above the least."""
    priors: NDArray[np.int32]
    languages: NDArray[np.uint32]
    """By class: its place in `codes`."""
    scripts: NDArray[np.int32]
    """A row of a first and a last code point, and their language's place in `codes`."""


def _unpacked() -> kept_arrays.Arrays:
    file = distribution("py3langid").locate_file("py3langid/data/model.npz.xz")
    likelihoods, priors, classes, moves, rows, features = modelio.load_model(file)
    named = [(_BROADER | _RENAMED).get(each, each) for each in classes]
    codes = [NO_LANGUAGE, *sorted({*named, *_BY_SCRIPT} - {NO_LANGUAGE})]
    padding = (0, CLASSES - len(classes))
    steps = np.rint(likelihoods.astype(np.float32) * STEPS_A_NAT)
    by_state = ((np.array(features, np.int64) + 1) * ROWS + rows).astype(np.uint32)
    model = Model(
        moves=by_state[np.array(moves, np.uint32).reshape(ROWS, 256).T.ravel()],
        start=np.array(rows[:1], np.uint32),
        likelihoods=np.pad(np.ascontiguousarray(steps - steps.min(), np.uint8), ((1, 0), padding)),
        priors=np.pad(np.rint(priors * STEPS_A_NAT).astype(np.int32), padding),
        languages=np.pad(np.array([codes.index(each) for each in named], np.uint32), padding),
        scripts=np.array([(*span, codes.index(c)) for c, span in _BY_SCRIPT.items()], np.int32),
    )
    return model._asdict() | {"codes": np.array(codes)}


@functools.cache
def load() -> tuple[Model, list[str]]:
    """The model, and the codes of its languages. The first stands for no language."""
    arrays = kept_arrays.kept(__name__, "py3langid 0.4.0", _unpacked)
    return Model(*(arrays[name] for name in Model._fields)), arrays["codes"].tolist()
