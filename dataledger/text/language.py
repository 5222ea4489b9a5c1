"""The language of most of a document, and how much of the document speaks for it.

Windows from all over the text vote, each with the model's probabilities and by how much running
text it has. Few are read where they agree, and up to MOST_WINDOWS where they do not.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger.text import vectors
from dataledger.text.batch import Texts
from dataledger.text.kernel import Bytes, Codes, Floats, Indexes, kernel
from dataledger.text.language_model import CLASSES, NO_FEATURE, ROWS, STEPS_A_NAT, Model, load
from dataledger.text.utf8 import decoded
from dataledger.text.vectors import BELOW, BLOCK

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
_ROOM_BYTES = 2 * WINDOW_BYTES + BLOCK
_CACHE_LINE, _AT_ONCE = 64, 32
_GOLDEN = 0.6180339887498949
_SPACE, _SLASH, _COLON, _A, _Z = b" /:az"
_CASE_BIT, _LETTERS = 32, 26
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


@kernel
def _boundary(data: Bytes, place: int, end: int) -> int:
    """The start of the next word if that is near, and otherwise of a character."""
    for at in range(place, min(place + WINDOW_BYTES // 4, end)):
        if data[at] <= _SPACE:
            return at
    while place < end and data[place] & 0xC0 == 0x80:
        place += 1
    return place


@kernel
def _copy(data: Bytes, start: int, end: int, window: Bytes) -> int:
    """Copy a window less its links, which read as English. Text in capitals is made small."""
    size, capitals, small, at = 0, 0, 0, start
    while at < end:
        block = vectors.load(data, at, BLOCK)
        vectors.store(window, size, block)
        plain = min(np.int64(vectors.lowest_bit(vectors.bits(block == _COLON))).item(), end - at)
        copied = BELOW[plain]
        is_capital, is_small = block - (_A - _CASE_BIT) < _LETTERS, block - _A < _LETTERS
        capitals += int(np.int64(vectors.bit_count(vectors.bits(is_capital) & copied)))
        small += int(np.int64(vectors.bit_count(vectors.bits(is_small) & copied)))
        size, at = size + plain, at + plain
        if plain == BLOCK or at == end:
            continue
        if at + 2 < end and data[at + 1] == data[at + 2] == _SLASH:
            while size and _A <= window[size - 1] <= _Z:
                size -= 1
            while at < end and _SPACE < data[at] < _ONE_BYTE:
                at += 1
        else:
            size, at = size + 1, at + 1
    if capitals > 4 * small:
        for at in range(size):
            window[at] += _CASE_BIT * int(_A - _CASE_BIT <= window[at] <= _Z - _CASE_BIT)
    return size


@kernel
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


@kernel
def _by_script(window: Bytes, scripts: NDArray[np.int32]) -> int:
    """The language that has most of the window's bytes in its own script, or 0."""
    held, language, has_any = 0, 0, np.uint8(0)
    for at in range(len(window)):
        has_any = max(has_any, np.uint8((window[at] >= 0xDC) & (window[at] <= 0xE1)))
    for at in range(len(window) - 2 if has_any else 0):
        if 0xDC <= window[at] <= 0xE1:
            code, end = decoded(window, np.uint64(at))
            for row in range(len(scripts)):
                if scripts[row, 0] <= code <= scripts[row, 1]:
                    held, language = held + np.int64(end).item() - at, scripts[row, 2]
    return language if 2 * held > len(window) else 0


class _Room(NamedTuple):
    """Arrays to work in. `counts` is by feature, and all zero between two windows."""

    window: Bytes
    rows: Codes
    ending: Codes
    distinct: Codes
    repeated: Codes
    counts: Bytes
    sums: NDArray[np.int32]


@kernel
def _walk(model: Model, size: int, room: _Room) -> None:
    """Set `room.ending` to the feature that ends at each byte of the window.

    Each move waits for memory, so several lanes are walked at once. A state depends only on the
    last n-gram, so a lane goes on for that long into the next, and corrects its start.
    """
    moves, rows = model.moves, room.rows
    length = max(size - _LONGEST_NGRAM, 0) // _LANES + 1
    rows[:] = model.start[0]
    for step in range(length + _LONGEST_NGRAM - 1):
        for lane in range(_LANES):
            at = np.uint64(lane * length + step)
            move = moves[np.uint64(room.window[at]) * np.uint64(ROWS) + np.uint64(rows[lane])]
            room.ending[at], rows[lane] = divmod(np.uint64(move), np.uint64(ROWS))


@kernel
def _some_classes(likelihoods: Bytes, feature: np.uint32, first: int) -> vectors.Vector:
    own = vectors.load_inside(likelihoods, np.int64(feature) * CLASSES + first, _AT_ONCE)
    return vectors.converted(own, np.uint16)


@kernel
def _likelihoods(model: Model, size: int, room: _Room) -> bool:
    """Set `room.sums` to each class's log probability, and say if the window has any feature.

    Each feature is first added as if it stood once, which takes no product and only 16 bits.
    """
    likelihoods, counts = model.likelihoods, room.counts
    distinct = repeated = np.uint64(0)
    for feature in room.ending[:size]:
        for line in range(0, CLASSES, _CACHE_LINE):
            vectors.prefetch(likelihoods, np.int64(feature) * CLASSES + line)
        counts[feature] += 1
        room.distinct[distinct] = room.repeated[repeated] = feature
        distinct += np.uint64(counts[feature] == 1)
        repeated += np.uint64(counts[feature] == 2)
    for first in range(0, CLASSES, _AT_ONCE):
        singles = vectors.filled(np.uint16(0), _AT_ONCE)
        for each in range(distinct):
            singles += _some_classes(likelihoods, room.distinct[each], first)
        sums = vectors.load(model.priors, first, _AT_ONCE) * _UNIT
        sums += vectors.converted(singles, np.int32) * int(_WEIGHTS[1])
        for each in range(repeated):
            feature = room.repeated[each]
            more = np.int64(_WEIGHTS[counts[feature]]) - np.int64(_WEIGHTS[1])
            own = _some_classes(likelihoods, feature, first) * int(more)
            sums += vectors.converted(own, np.int32)
        vectors.store(room.sums, first, sums)
    has_any = counts[NO_FEATURE] < size
    for feature in room.distinct[:distinct]:
        counts[feature] = 0
    return bool(has_any)


@kernel
def _vote(room: _Room, languages: Codes, size: int, weight: float, votes: Floats) -> None:
    """Share the weight by the model's probabilities, tempered by the window's size as it does."""
    sums, likely, most = room.sums, room.distinct, 0
    for column in range(CLASSES):
        most = max(most, sums[column])
    scale = 1 / (STEPS_A_NAT * _UNIT * math.sqrt(size))
    least, total, found = int(most - _NEGLIGIBLE_NATS / scale), 0.0, 0
    for first in range(0, CLASSES, _AT_ONCE):
        above = vectors.bits(vectors.load(sums, first, _AT_ONCE) > least)
        while above:
            likely[found] = first + np.int64(vectors.lowest_bit(above))
            above, found = above & (above - np.uint64(1)), found + 1
    for column in likely[:found]:
        total += math.exp((np.int64(sums[column]) - most) * scale)
    for column in likely[:found]:
        share = math.exp((np.int64(sums[column]) - most) * scale)
        votes[languages[column]] += weight / total * share


@kernel
def _leader(votes: Floats) -> tuple[int, float]:
    """The language with the most votes, and by how many it leads the next."""
    best, most, second = 1, votes[1], 0.0
    for language in range(2, len(votes)):
        if votes[language] > most:
            best, most, second = language, votes[language], most
        elif votes[language] > second:
            second = votes[language]
    return best, most - second


@kernel
def _detect(
    data: Bytes,
    offsets: Indexes,
    model: Model,
    room: _Room,
    votes: Floats,
    best: Indexes,
    scores: Floats,
) -> None:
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
            following = start + (end - start) * ((number + stride) % windows) // windows
            for line in range(0, 2 * WINDOW_BYTES, _CACHE_LINE):
                vectors.prefetch(data, following + line)
            first = _boundary(data, start + (end - start) * number // windows, end)
            last = _boundary(data, start + (end - start) * (number + 1) // windows, end)
            window = room.window[: _copy(data, first if number else start, last, room.window)]
            weight = _running_text(window)
            of_script = _by_script(window, model.scripts)
            if of_script > 0:
                votes[of_script] += weight
            elif weight > (0 if turn < _NAME_WINDOWS else _LEAST_STRETCH - 1):
                _walk(model, len(window), room)
                if _likelihoods(model, len(window), room):
                    _vote(room, model.languages, len(window), weight, votes)
            if turn + 1 >= _LEAST_WINDOWS and _leader(votes)[1] >= _LEAD * WINDOW_BYTES:
                break
        language, total = _leader(votes)[0], 0.0
        for vote in votes:  # NumPy would add them in another order than Numba does.
            total += vote
        if votes[language] > LEAST_CONFIDENCE * total:
            best[row], scores[row] = language, votes[language] / total


def detect(texts: Texts) -> Detected:
    model, codes = load()
    window, sums = np.zeros(_ROOM_BYTES, np.uint8), np.zeros(CLASSES, np.int32)
    lists = np.zeros((3, _ROOM_BYTES), np.uint32)
    counts = np.zeros(len(model.likelihoods), np.uint8)
    room = _Room(window, np.zeros(_LANES, np.uint32), lists[0], lists[1], lists[2], counts, sums)
    best, scores = np.zeros(len(texts), np.int64), np.full(len(texts), np.nan)
    _detect(texts.data, texts.offsets, model, room, np.zeros(len(codes)), best, scores)
    return Detected([codes[each] if each else None for each in best.tolist()], scores.round(2))
