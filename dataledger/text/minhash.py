"""MinHash signatures, equal to datasketch's `affine32` over the low 32 bits of each shingle."""

from functools import cache

import numpy as np

from dataledger import lazy
from dataledger.model.constants import PERMUTATION_SEED, PERMUTATIONS
from dataledger.text.batch import Texts
from dataledger.text.kernel import Codes, Hashes, Indexes, lean_kernel
from dataledger.text.words import Runs, shingles, words

with lazy.imports():
    import datasketch


@cache
def _permutations() -> tuple[Codes, Codes]:
    """Drawn as datasketch draws them; importing it would load SciPy into every worker."""
    random = np.random.RandomState(PERMUTATION_SEED)
    odd = random.randint(0, 1 << 31, PERMUTATIONS, dtype=np.uint32) * np.uint32(2) + np.uint32(1)
    return odd, random.randint(0, 1 << 32, PERMUTATIONS, dtype=np.uint32)


@lean_kernel
def _premix(hashes: Hashes, out: Codes) -> None:
    """MurmurHash3's 32-bit finaliser, which `affine32` applies before it permutes."""
    for index in range(len(hashes)):
        value = np.uint32(hashes[index])
        value = np.uint32(np.uint32(value ^ (value >> np.uint32(16))) * np.uint32(0x85EBCA6B))
        value = np.uint32(np.uint32(value ^ (value >> np.uint32(13))) * np.uint32(0xC2B2AE35))
        out[index] = value ^ (value >> np.uint32(16))


@lean_kernel
def _sign(mixed: Codes, starts: Indexes, a: Codes, b: Codes, out: Codes) -> None:
    """`out[text, k]` is the least `a[k] * h + b[k]` mod 2**32 over the text's shingles h.

    The loop over permutations vectorises; four shingles a pass quarter its loads and stores.
    """
    for index in range(len(starts) - 1):
        least, last = out[index], starts[index + 1] - 1
        for at in range(starts[index], last + 1, 4):
            h0, h1 = mixed[at], mixed[min(at + 1, last)]
            h2, h3 = mixed[min(at + 2, last)], mixed[min(at + 3, last)]
            for k in range(len(a)):
                low = min(np.uint32(a[k] * h0 + b[k]), np.uint32(a[k] * h1 + b[k]))
                high = min(np.uint32(a[k] * h2 + b[k]), np.uint32(a[k] * h3 + b[k]))
                least[k] = min(least[k], min(low, high))


def signatures(shingles: Runs) -> Codes:
    """One row of PERMUTATIONS values for each text."""
    mixed = np.empty(len(shingles.hashes), np.uint32)
    _premix(shingles.hashes, mixed)
    out = np.full((len(shingles), PERMUTATIONS), 0xFFFFFFFF, np.uint32)
    _sign(mixed, shingles.offsets, *_permutations(), out)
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
    return signatures(shingles(words(texts)))


def of_text(text: str) -> "datasketch.MinHash":
    """A text's signature, to query `Ledger.minhash` with."""
    return to_datasketch(of_texts(Texts.of([text]))[0].tobytes())
