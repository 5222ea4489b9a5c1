"""Build the Index of some evaluation sets, leaving out what their own items have in common."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger.model.constants import SHINGLE_WORDS
from dataledger.text import overlap
from dataledger.text.batch import Texts, offsets_of
from dataledger.text.kernel import Flags, Hashes, Indexes
from dataledger.text.overlap import LEAST_BYTES, LEAST_MATCHED_WORDS, LEAST_WORDS, Index
from dataledger.text.words import Runs, shingles, word_spans, words


def sharing_limit(items: int) -> float:
    """What this many of a set's items share is boilerplate."""
    return max(3, min(10, items / 2))


def changes(*columns: NDArray[np.integer]) -> Flags:
    """Where any of some sorted columns differs from the row before."""
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def _item_keys(field_keys: Hashes, items: Indexes) -> tuple[Hashes, Indexes]:
    """A key of all the fields of each item, and each field's place among those items."""
    _, firsts, owners, sizes = np.unique(
        items, return_index=True, return_inverse=True, return_counts=True
    )
    # Unmixed, two fields would have the same key if they swapped the words where they meet.
    return overlap.keys_at(field_keys ^ field_keys >> np.uint64(32), firsts, sizes), owners


def _repeats(
    found: Runs, items: Indexes, sets: Indexes, shareable: Flags, short: Flags
) -> tuple[Flags, Indexes]:
    """By field: if it counts as a sharer of its words, and how many sharers have them all.

    Of items that are the same throughout, and of copies of a shareable field, the first counts.
    """
    keys = _field_keys(found) + 2 * sets.astype(np.uint64)
    item_keys, owners = _item_keys(keys + short, items)
    of_first_item = np.isin(owners, np.unique(item_keys, return_index=True)[1])
    texts = np.unique(keys, return_inverse=True)[1]
    texts_and_items = np.unique((texts * len(item_keys) + owners)[of_first_item])
    holders = np.bincount(texts_and_items // len(item_keys), minlength=len(texts))
    counted, copies = of_first_item & ~shareable, np.flatnonzero(shareable)
    counted[copies[np.unique(texts[copies], return_index=True)[1]]] = True
    return counted, np.where(shareable, 1, holders[texts])


def stable_order(keys: Hashes) -> Indexes:
    """A stable argsort of hashes, quicker than NumPy's.

    A vectorised sort of their leading bits with their places leaves very few out of order.
    """
    low_bits = np.uint64((1 << len(keys).bit_length()) - 1)
    packed = keys & ~low_bits | np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    order = (packed & low_bits).view(np.int64)
    return order[np.argsort(keys[order], kind="stable")]


def empty_sieve(keys: int) -> Hashes:
    """A Bloom filter with room for so many keys."""
    return np.zeros(1 << max(10, (keys // 4).bit_length()) if keys else 0, np.uint64)


def _sieve(keys: Hashes) -> Hashes:
    overlap.fill_sieve(keys, sieve := empty_sieve(len(keys)))
    return sieve


def directory_of(keys: Hashes) -> Indexes:
    """Where the sorted keys with each value of their leading bits start."""
    leading = max(10, len(keys).bit_length() - 1)
    return offsets_of(np.bincount((keys >> (64 - leading)).view(np.int64), minlength=1 << leading))


@dataclass(frozen=True)
class Built:
    """By field: whether it can be found at all, and whether only together with its answer."""

    index: Index
    checkable: Flags
    needs_answer: Flags
    is_stock: Flags
    """So many items have this very field that it is boilerplate."""


class Entries(NamedTuple):
    """An entry is a shingle of a field, or all of a field that is short or has no shingle."""

    keys: Hashes
    fields: Indexes
    places: Indexes
    shingled: Flags
    """By field."""


def is_brief(texts: Texts, found: Runs) -> Flags:
    """Whether each text is too short to be looked for within others."""
    sized = (found.lengths >= LEAST_WORDS) & (np.diff(texts.offsets) >= LEAST_BYTES)
    return (found.lengths < LEAST_MATCHED_WORDS) & ~sized


def entries_of(found: Runs, short: Flags) -> Entries:
    lengths = found.lengths
    shingled = ~short & (lengths >= SHINGLE_WORDS)
    entries = np.where(shingled, lengths - SHINGLE_WORDS + 1, lengths > 0)
    fields = np.repeat(np.arange(len(found)), entries)
    places = np.arange(len(fields)) + (found.offsets[:-1] - offsets_of(entries)[:-1])[fields]
    keys = overlap.keys_at(found.hashes, places, np.where(shingled, SHINGLE_WORDS, lengths)[fields])
    return Entries(keys, fields, places, shingled)


def _field_keys(found: Runs) -> Hashes:
    """Inverted, so that a field's key is not also that of its one shingle."""
    return ~overlap.keys_at(found.hashes, found.offsets[:-1], found.lengths)


def sharings(texts: Texts, items: Indexes) -> tuple[Hashes, Hashes]:
    """For a set that is indexed in slices: the keys of its entries and fields, and their sharers.

    Items that are the same throughout are one sharer. They have no answers and no shareable field.
    """
    found = words(texts)
    short, whole = is_brief(texts, found), _field_keys(found)
    item_keys, owners = _item_keys(whole + short, items)
    sharers, entries = item_keys[owners], entries_of(found, short)
    return np.append(entries.keys, whole), np.append(sharers[entries.fields], sharers)


def _begins_plain_run(hashes: Hashes) -> Flags:
    """Where a shingle of small numbers and truth values starts.

    Test cases and grids are made of those, and so is any table of scores.
    """
    plain = " ".join([*map(str, range(100)), "true", "false"])
    known = np.sort(words(Texts.of([plain])).hashes)
    may_be_plain = np.zeros(1 << 16, bool)
    may_be_plain[known >> 48] = True
    places = np.flatnonzero(may_be_plain[(hashes >> 48).view(np.int64)])
    places = places[known[known.searchsorted(hashes[places]) % len(known)] == hashes[places]]
    firsts, lasts = places[: 1 - SHINGLE_WORDS], places[SHINGLE_WORDS - 1 :]
    begins = np.zeros(len(hashes), bool)
    begins[firsts[lasts - firsts == SHINGLE_WORDS - 1]] = True
    return begins


def build(
    texts: Texts,
    *,
    items: Indexes,
    sets: Indexes,
    set_sizes: list[int],
    shareable: Flags,
    answered: Flags,
    of_benchmark: Flags,
    boilerplate: Hashes | None = None,
) -> Built:
    """Index fields, given each one's item and set, both ascending.

    A `shareable` field is a passage that several questions are about: its copies count as one.
    Runs of small numbers alone do not make a field `of_benchmark` partial.
    For a slice of a set, `boilerplate` has those of its `sharings` that reach the set's limit.
    """
    found = words(texts)
    lengths, starts = found.lengths, found.offsets
    limits = np.array([sharing_limit(size) for size in set_sizes])[sets]
    brief = is_brief(texts, found)
    needs_answer = brief & answered & (lengths >= LEAST_WORDS)
    short = brief & ~needs_answer
    distinct, holders = _repeats(found, items, sets, shareable, short)
    is_stock = (
        holders >= limits if boilerplate is None else np.isin(_field_keys(found), boilerplate)
    )
    usable = (lengths > 0) & ~is_stock

    keys, fields, places, shingled = entries_of(found, short)
    order = stable_order(keys)
    keys, fields, places = keys[order], fields[order], places[order]

    signed = keys.view(np.int64)
    runs = np.cumsum(changes(signed, sets[fields])) - 1
    pairs = np.cumsum(changes(signed, items[fields])) - 1
    is_sharer = np.bincount(pairs, distinct[fields]) > 0
    sharers = np.bincount(runs[changes(pairs)], is_sharer).astype(np.int64)[runs]
    if boilerplate is not None:
        sharers = np.where(np.isin(keys, boilerplate), 1 << 20, 0)
    common = (sharers >= limits[fields]) & shingled[fields]
    counts = np.ones(len(found.hashes), bool)
    for step in range(SHINGLE_WORDS):
        counts[places[common] + step] = False
    countable = np.diff(offsets_of(counts)[starts])
    needed = np.ceil(np.maximum(overlap.PARTIAL_COVERAGE * countable, LEAST_MATCHED_WORDS))
    needed[countable < LEAST_MATCHED_WORDS] = 0

    rarest = np.full(len(found), np.iinfo(np.int64).max)
    ranks = np.minimum(sharers, 1 << 20) << 40 | places
    np.minimum.at(rarest, fields, ranks)
    anchor = ranks == rarest[fields]
    kept = usable[fields] & (anchor | (~common & (needed > 0)[fields]))
    keys, fields, places, anchor = keys[kept], fields[kept], places[kept], anchor[kept]
    firsts = np.flatnonzero(changes(keys.view(np.int64), fields))
    is_plain = of_benchmark[fields]
    if is_plain.any():
        is_plain &= _begins_plain_run(found.hashes)[places]
    distinct_keys = keys[firsts]
    index = Index(
        words=found.hashes.copy(),
        starts=starts,
        counts=counts,
        countable=countable,
        needed=needed.astype(np.int64),
        short=short,
        keys=distinct_keys,
        fields=fields[firsts],
        anchors=np.where(anchor[firsts], places[firsts], -1),
        telling=~is_plain[firsts],
        bounds=np.append(firsts, len(keys)),
        places=places,
        directory=directory_of(distinct_keys),
        sieve=_sieve(keys),
        narrow_sieve=_sieve(keys[lengths[fields] == LEAST_WORDS]),
    )
    return Built(index, usable & ~short, needs_answer, is_stock)


def highlighted(evidence: str, item: str) -> list[tuple[str, bool]]:
    """The evidence in pieces, each with whether it lies in a shingle that the item has too."""
    text, spans = word_spans(evidence.encode())
    both = shingles(words(Texts.of_bytes([text, item.encode()])))
    marked = np.zeros(len(text), bool)
    for first in np.flatnonzero(np.isin(both[0], both[1])).tolist():
        marked[spans[first, 0] : spans[min(first + SHINGLE_WORDS, len(spans)) - 1, 1]] = True
    cuts = [*np.flatnonzero(changes(marked.astype(np.int64))), len(text)]
    pieces = itertools.pairwise(cuts)
    return [(text[a:b].decode(), bool(marked[a] or not marked.any())) for a, b in pieces]
