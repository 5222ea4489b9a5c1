"""MinHash signatures, equal to datasketch's `affine32` over the low 32 bits of each shingle."""

from functools import cache

import numpy as np

from dataledger import lazy
from dataledger.model.constants import PERMUTATION_SEED, PERMUTATIONS, SHINGLE_WORDS
from dataledger.text import vectors
from dataledger.text.batch import Texts
from dataledger.text.kernel import Codes, Hashes, Indexes, kernel
from dataledger.text.words import Runs, shingle, words

with lazy.imports():
    import datasketch

_AT_ONCE = 32
"""So many permutations stay in registers, with their least values."""
_STRETCH = 1024
"""So many shingles are made, and then permuted while they are in the nearest cache."""


@cache
def _permutations() -> tuple[Codes, Codes]:
    """Drawn as datasketch draws them; importing it would load SciPy into every worker."""
    random = np.random.RandomState(PERMUTATION_SEED)
    odd = random.randint(0, 1 << 31, PERMUTATIONS, dtype=np.uint32) * np.uint32(2) + np.uint32(1)
    return odd, random.randint(0, 1 << 32, PERMUTATIONS, dtype=np.uint32)


@kernel
def _premix(hashes: Hashes, out: Codes) -> None:
    """MurmurHash3's 32-bit finaliser, which `affine32` applies before it permutes."""
    for index in range(len(hashes)):
        value = np.uint32(hashes[index])
        value = np.uint32(np.uint32(value ^ (value >> np.uint32(16))) * np.uint32(0x85EBCA6B))
        value = np.uint32(np.uint32(value ^ (value >> np.uint32(13))) * np.uint32(0xC2B2AE35))
        out[index] = value ^ (value >> np.uint32(16))


@kernel
def _permute(mixed: Codes, a: Codes, b: Codes, least: Codes) -> None:
    """Lower `least[k]` to the least `a[k] * h + b[k]` mod 2**32 over the shingles h."""
    for k in range(0, PERMUTATIONS, _AT_ONCE):
        factors, terms = vectors.load(a, k, _AT_ONCE), vectors.load(b, k, _AT_ONCE)
        own = vectors.load(least, k, _AT_ONCE)
        for value in mixed:
            own = vectors.minimum(own, factors * int(value) + terms)
        vectors.store(least, k, own)


@kernel
def _sign(
    hashes: Hashes, starts: Indexes, a: Codes, b: Codes, shingles: Hashes, mixed: Codes, out: Codes
) -> None:
    """Sign each text, a stretch at a time. `shingles` and `mixed` are arrays to work in."""
    for index in range(len(starts) - 1):
        text = hashes[starts[index] : starts[index + 1]]
        for first in range(0, max(len(text) - SHINGLE_WORDS + 1, 1), _STRETCH):
            count = shingle(text[first : first + _STRETCH + SHINGLE_WORDS - 1], shingles)
            _premix(shingles[:count], mixed)
            _permute(mixed[:count], a, b, out[index])


def signatures(found: Runs) -> Codes:
    """One row of PERMUTATIONS values for each text with these words."""
    out = np.full((len(found), PERMUTATIONS), 0xFFFFFFFF, np.uint32)
    shingles, mixed = np.empty(_STRETCH, np.uint64), np.empty(_STRETCH, np.uint32)
    _sign(found.hashes, found.offsets, *_permutations(), shingles, mixed, out)
    return out


def band_keys(signed: Codes, bands: int, rows: int) -> Hashes:
    """One key for each text and band, equal where the band's rows are."""
    weights = np.random.RandomState(0).randint(0, 1 << 63, rows, np.uint64) * 2 + 1
    banded = signed[:, : bands * rows].reshape(len(signed), bands, rows)
    keys: Hashes = np.einsum("tbr,r->tb", banded, weights, dtype=np.uint64)
    return keys


def to_datasketch(stored: bytes) -> "datasketch.MinHash":
    """A value of `signatures.minhash` as a datasketch MinHash, which takes shingle hashes."""
    values = np.frombuffer(stored, "<u4")
    return datasketch.MinHash(
        seed=PERMUTATION_SEED, hashvalues=values, hashfunc=int, scheme="affine32"
    )


def of_texts(texts: Texts) -> Codes:
    return signatures(words(texts))


def of_text(text: str) -> "datasketch.MinHash":
    """A text's signature, to query `Ledger.minhash` with."""
    return to_datasketch(of_texts(Texts.of([text]))[0].tobytes())
