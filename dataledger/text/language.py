"""The language of most of a document, and how much of the document speaks for it.

Windows from all over the text vote, each with the model's probabilities and by how much running
text it has. Few are read where they agree, and up to MOST_WINDOWS where they do not.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger.text.batch import Texts
from dataledger.text.kernel import Bytes, Floats, Indexes, kernel, lean_kernel
from dataledger.text.language_model import STEPS_A_NAT, Model, load

WINDOW_BYTES = 128
MOST_WINDOWS = 256
LEAST_CONFIDENCE = 0.15
_LEAST_WINDOWS = 3
_LEAD = 2.0
"""Reading stops when one language leads by this many windows of running text."""
_NAME_WEIGHT = 0.02
_NAME_WINDOWS = 16
"""After this many windows, one with no running text is passed over."""
_LEAST_STRETCH = 24
_NEGLIGIBLE_NATS = 5
_LANES, _LONGEST_NGRAM = 8, 6
_GOLDEN = 0.6180339887498949
_SPACE, _SLASH, _COLON, _A, _Z = b" /:az"
_CASE_BIT = 32
_UNIT = 46
_WEIGHTS = np.rint(np.log1p(np.arange(256)) * _UNIT).astype(np.uint8)
"""The model weighs a feature by the log of its count."""
_OTHER, _SMALL, _CAPITAL, _BREAK = range(4)
_ONE_BYTE, _TWO_BYTES = 0x80, 0x800
_KINDS = np.array(
    [
        _CAPITAL if each.isupper() else _SMALL if each.isalpha() or each >= "\u0300" else _OTHER
        for each in map(chr, range(_TWO_BYTES))
    ],
    np.uint8,
)
"""By code point. A digit, or a sign of code or of a table, breaks a stretch of running text."""
_KINDS[list(b"0123456789_/\\=<>{}`@#$&|\t")] = _BREAK


class Detected(NamedTuple):
    """For each text: an ISO 639 code, and the share of the votes that it got, from 0 to 1.

    Both are missing, as None and NaN, where no language has LEAST_CONFIDENCE.
    """

    languages: list[str | None]
    confidences: Floats


@lean_kernel
def _boundary(data: Bytes, place: int, end: int) -> int:
    """The start of the next word if that is near, and otherwise of a character."""
    for at in range(place, min(place + WINDOW_BYTES // 4, end)):
        if data[at] <= _SPACE:
            return at
    while place < end and data[place] & 0xC0 == 0x80:
        place += 1
    return place


@lean_kernel
def _copy(data: Bytes, start: int, end: int, window: Bytes) -> int:
    """Copy a window less its links, which read as English. Text in capitals is made small."""
    size, capitals, small, at = 0, 0, 0, start
    while at < end:
        if data[at] == _COLON and at + 2 < end and data[at + 1] == data[at + 2] == _SLASH:
            while size and _A <= window[size - 1] <= _Z:
                size -= 1
            while at < end and _SPACE < data[at] < _ONE_BYTE:
                at += 1
            continue
        window[size] = data[at]
        capitals += _A - _CASE_BIT <= data[at] <= _Z - _CASE_BIT
        small += _A <= data[at] <= _Z
        size, at = size + 1, at + 1
    if capitals > 4 * small:
        for at in range(size):
            window[at] += _CASE_BIT * int(_A - _CASE_BIT <= window[at] <= _Z - _CASE_BIT)
    return size


@lean_kernel
def _running_text(window: Bytes) -> float:
    """Its bytes of letters. Those of names, code and short table cells count for little."""
    letters, running, stretch, is_name = 0, 0, 0, False
    for at, byte in enumerate(window):
        if byte < _ONE_BYTE:
            kind, size = _KINDS[byte], 1
        elif byte >= 0xE0:  # Punctuation and symbols begin with E2, EF or F0.
            kind, size = _OTHER if byte == 0xE2 or byte >= 0xEF else _SMALL, 3
        elif byte >= 0xC0:
            kind, size = _KINDS[np.int64(byte & 0x1F) << 6 | window[at + 1] & 0x3F], 2
        else:
            continue
        if kind == _BREAK:
            running, stretch = running + stretch * (stretch >= _LEAST_STRETCH), 0
        is_name = kind == _CAPITAL or (is_name and kind == _SMALL and size < 3)
        letters += size * (kind in (_SMALL, _CAPITAL))
        stretch += size * (kind == _SMALL and not is_name)
    running += stretch * (stretch >= _LEAST_STRETCH)
    return running + (letters - running) * _NAME_WEIGHT


@lean_kernel
def _by_script(window: Bytes, scripts: NDArray[np.int32]) -> int:
    """The language that has most of the window's bytes in its own script, or 0."""
    held, language, has_any = 0, 0, np.uint8(0)
    for at in range(len(window)):
        has_any = max(has_any, np.uint8((window[at] >= 0xDC) & (window[at] <= 0xE1)))
    for at in range(len(window) - 2 if has_any else 0):
        if 0xDC <= window[at] <= 0xE1:
            lead, second = int(window[at]), int(window[at + 1] & 0x3F)
            wide = (lead & 0xF) << 12 | second << 6 | int(window[at + 2] & 0x3F)
            code = wide if lead >= 0xE0 else (lead & 0x1F) << 6 | second
            for row in range(len(scripts)):
                if scripts[row, 0] <= code <= scripts[row, 1]:
                    held, language = held + 2 + (lead >= 0xE0), scripts[row, 2]
    return language if 2 * held > len(window) else 0


@lean_kernel
def _find_features(model: Model, window: Bytes, rows: Indexes, features: Indexes) -> int:
    """List the window's features, and return how many it has.

    Each move waits for memory, so several lanes are walked at once. A lane begins one n-gram
    early, which is all that a state depends on.
    """
    moves, states = model.moves, model.states
    found, length = 0, len(window) // len(rows) + 1
    rows[:] = states[0, 0]
    for step in range(1 - _LONGEST_NGRAM, length):
        for lane in range(_LANES):
            at = np.uint64(np.int64(lane * length + step))
            if at < np.uint64(len(window)):
                state = moves[np.uint64(rows[lane]), window[at]]
                rows[lane], features[np.uint64(found)] = states[state, 0], states[state, 1]
                found += (states[state, 1] >= 0) & (step >= 0)
    return found


@lean_kernel
def _likelihoods(
    model: Model,
    features: Indexes,
    counts: Bytes,
    singles: NDArray[np.uint16],
    sums: NDArray[np.int32],
) -> None:
    """Set `sums` to each class's log probability. `counts` is all zero before and after.

    Most features stand once, and are summed apart in `singles`, which is narrow and so quick.
    """
    priors, likelihoods = model.priors, model.likelihoods
    for column in range(len(sums)):
        sums[column], singles[column] = np.int64(priors[column]) * _UNIT, 0
    for feature in features:
        counts[feature] += 1
    for feature in features:
        count, own = counts[feature], likelihoods[feature]
        counts[feature] = 0
        if count == 1:
            for column in range(len(singles)):
                singles[column] += own[column]
        elif count:
            for column in range(len(sums)):
                sums[column] += np.uint16(np.int64(_WEIGHTS[count]) * own[column])
    for column in range(len(sums)):
        sums[column] += np.int64(singles[column]) * _WEIGHTS[1]


@lean_kernel
def _vote(
    sums: NDArray[np.int32], languages: NDArray[np.int32], size: int, weight: float, votes: Floats
) -> None:
    """Share the weight by the model's probabilities, tempered by the window's size as it does."""
    most = 0
    for column in range(len(sums)):
        most = max(most, sums[column])
    scale = 1 / (STEPS_A_NAT * _UNIT * math.sqrt(size))
    least, total = int(most - _NEGLIGIBLE_NATS / scale), 0.0
    for own in sums:
        total += math.exp((np.int64(own) - most) * scale) if own > least else 0
    for column, own in enumerate(sums):
        if own > least:
            votes[languages[column]] += weight / total * math.exp((np.int64(own) - most) * scale)


@lean_kernel
def _leader(votes: Floats) -> tuple[int, float]:
    """The language with the most votes, and by how many it leads the next."""
    best, second = 1, 0.0
    for language in range(2, len(votes)):
        if votes[language] > votes[best]:
            best, second = language, votes[best]
        else:
            second = max(second, votes[language])
    return best, votes[best] - second


@kernel
def _detect(data: Bytes, offsets: Indexes, model: Model, codes: int) -> tuple[Indexes, Floats]:
    best = np.zeros(len(offsets) - 1, np.int64)
    scores = np.full(len(best), np.nan)
    buffer = np.empty(2 * WINDOW_BYTES, np.uint8)
    features = np.empty(len(buffer), np.int64)
    counts, sums = np.zeros(len(model.likelihoods), np.uint8), np.empty(len(model.priors), np.int32)
    singles = np.empty(len(sums), np.uint16)
    votes, lanes = np.empty(codes), np.empty(_LANES, np.int64)
    for row in range(len(best)):
        start, end = offsets[row], offsets[row + 1]
        windows = max((end - start + WINDOW_BYTES // 2) // WINDOW_BYTES, 1)
        # A stride near the golden section spreads any number of windows evenly, and repeats none.
        stride = max(int(windows * _GOLDEN), 1)
        while math.gcd(stride, windows) > 1:
            stride += 1
        votes[:] = 0
        for turn in range(min(windows, MOST_WINDOWS)):
            number = (windows // 2 + turn * stride) % windows
            first = _boundary(data, start + (end - start) * number // windows, end)
            last = _boundary(data, start + (end - start) * (number + 1) // windows, end)
            window = buffer[: _copy(data, first if number else start, last, buffer)]
            weight = _running_text(window)
            of_script = _by_script(window, model.scripts)
            if of_script > 0:
                votes[of_script] += weight
            elif weight > (0 if turn < _NAME_WINDOWS else _LEAST_STRETCH - 1):
                found = _find_features(model, window, lanes, features)
                _likelihoods(model, features[:found], counts, singles, sums)
                _vote(sums, model.languages, len(window), weight * (found > 0), votes)
            if turn + 1 >= _LEAST_WINDOWS and _leader(votes)[1] >= _LEAD * WINDOW_BYTES:
                break
        language, total = _leader(votes)[0], 0.0
        for vote in votes:  # NumPy would add them in another order than Numba does.
            total += vote
        if votes[language] > LEAST_CONFIDENCE * total:
            best[row], scores[row] = language, votes[language] / total
    return best, scores


def detect(texts: Texts) -> Detected:
    model, codes = load()
    best, scores = _detect(texts.data, texts.offsets, model, len(codes))
    return Detected([codes[each] if each else None for each in best.tolist()], scores.round(2))
