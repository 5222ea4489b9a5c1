"""A tiktoken file, through `tiktoken`.

Such a file lists only byte strings and their ranks. Its split pattern and its special tokens are
those of its family, which is known from the file, or else named in a first line that we add.
"""

import base64
import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from dataledger import lazy
from dataledger.errors import LedgerError
from dataledger.storage import kept_arrays
from dataledger.text import counters
from dataledger.text.counters.patterns import CL100K, GPT2, LLAMA3, O200K, QWEN
from dataledger.text.encoders.encoder import Counter, Encoder, Ids

with lazy.imports():
    import tiktoken

    from dataledger.text.counters import byte_pairs

_END = "<|endoftext|>"


class Family(NamedTuple):
    """`specials` are by their place after the last rank, and ids go on for `extra` past that.

    A file is of the family if its hash starts with `sha256`, or if it has so many `ranks`.
    """

    pattern: str
    specials: dict[str, int]
    extra: int
    sha256: str | None = None
    ranks: int | None = None


FAMILIES = {
    "r50k_base": Family(GPT2, {_END: 0}, 1, "306cd27f03c1a714"),
    "p50k_base": Family(GPT2, {_END: -25}, 0, "94b5ca7dff4d0076"),
    "cl100k_base": Family(CL100K, {_END: 1, "<|endofprompt|>": 20}, 21, "223921b76ee99bde"),
    "o200k_base": Family(O200K, {_END: 1, "<|endofprompt|>": 20}, 21, "446a9538cb6c348e"),
    "llama3": Family(LLAMA3, {"<|begin_of_text|>": 0, "<|end_of_text|>": 1}, 256, ranks=128_000),
    "qwen": Family(QWEN, {_END: 0, "<|im_start|>": 1, "<|im_end|>": 2}, 208, ranks=151_643),
}
NAMES = [name for name, family in FAMILIES.items() if family.sha256]
"""Those that tiktoken fetches by name."""

_START = re.compile(rb"(?:# (?P<family>\w+)\n)?[A-Za-z0-9+/]+=* \d+\r?\n")


def is_tiktoken(file: bytes) -> bool:
    return bool(_START.match(file))


def _family_of(file: bytes) -> str | None:
    if (start := _START.match(file)) and start["family"]:
        return start["family"].decode()
    digest, ranks = hashlib.sha256(file).hexdigest()[:16], len(file.split()) // 2
    known = (name for name, own in FAMILIES.items() if digest == own.sha256 or ranks == own.ranks)
    return next(known, None)


def of_family(file: bytes, family: str) -> bytes:
    """The file as it is stored when a user names its family."""
    return file if _family_of(file) == family else f"# {family}\n".encode() + file


def fetched(name: str) -> bytes:
    """The file of one of tiktoken's own encodings, from its cache or its server."""
    try:
        encoding = tiktoken.get_encoding(name)
    except (OSError, ValueError) as error:
        raise LedgerError(f"tiktoken cannot fetch {name} ({type(error).__name__}).") from None
    ranked = sorted((encoding.encode_single_token(p), p) for p in encoding.token_byte_values())
    return b"".join(b"%s %d\n" % (base64.b64encode(piece), rank) for rank, piece in ranked)


class RankedBytes(Encoder):
    def __init__(self, file: bytes) -> None:
        if not (family := FAMILIES.get(_family_of(file) or "")):
            raise LedgerError(
                "a tiktoken file of no known family, and such a file does not say how a text is"
                f" split. Name its family after it, as in FILE#llama3. The families are"
                f" {', '.join(FAMILIES)}"
            )
        self._file, self._family = file, family

    @cached_property
    def _ranks(self) -> dict[bytes, int]:
        lines = (line.split() for line in self._file.splitlines() if line and line[:1] != b"#")
        try:
            ranks = {base64.b64decode(piece): int(rank) for piece, rank in lines}
        except ValueError:
            raise LedgerError("a tiktoken file with a damaged line") from None
        if any(bytes([byte]) not in ranks for byte in range(256)):
            raise LedgerError("a tiktoken file that lacks some single bytes")
        return ranks

    @cached_property
    def _after_ranks(self) -> int:
        return max(self._ranks.values()) + 1

    def _tables(self) -> kept_arrays.Arrays:
        with suppress(ValueError):
            return byte_pairs.of_ranks(self._ranks, self._family.pattern)
        return {}

    @cached_property
    def counter(self) -> Counter | None:
        tables = kept_arrays.kept(counters.__name__, xxh3_128_hexdigest(self._file), self._tables)
        return byte_pairs.BytePairCounter(tables) if tables else None

    @cached_property
    def _encoding(self) -> "tiktoken.Encoding":
        return tiktoken.Encoding(
            "pinned",
            pat_str=self._family.pattern,
            mergeable_ranks=self._ranks,
            special_tokens=self.added,
        )

    @property
    def vocabulary(self) -> dict[str, int]:
        return self.added

    @property
    def added(self) -> dict[str, int]:
        return {name: self._after_ranks + place for name, place in self._family.specials.items()}

    @property
    def size(self) -> int:
        return self._after_ranks + self._family.extra

    @cached_property
    def pieces(self) -> list[bytes]:
        known = {id: name.encode() for name, id in self.added.items()}
        known |= {rank: piece for piece, rank in self._ranks.items()}
        return [known.get(id, b"") for id in range(self.size)]

    def ids(self, texts: Sequence[str]) -> list[Ids]:
        try:
            return [self._encoding.encode_to_numpy(text, disallowed_special=()) for text in texts]
        except ValueError as error:
            raise LedgerError(f"The tokenizer cannot encode this text: {error}") from None

    def text(self, ids: Ids) -> str:
        return b"".join(self.pieces[id] for id in ids.tolist()).decode(errors="replace")
