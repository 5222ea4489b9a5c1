"""Find a registered file where it is now, and tell whether it is still the same."""

import functools
import itertools
from collections.abc import Iterator, Sequence

from dataledger.errors import LedgerError
from dataledger.model.user_files import Mark, Move
from dataledger.readers import remote
from dataledger.readers.source import Source
from dataledger.storage.folder import file_sha256


class FileGoneError(LedgerError):
    """A registered file is missing, or is no longer what it was."""

    @classmethod
    def changed(cls, uri: str) -> "FileGoneError":
        return cls(
            f"{remote.shown(uri)} has changed since it was registered. Put it back, or register it"
            " again as a new revision."
        )

    @classmethod
    def missing(cls, uri: str) -> "FileGoneError":
        return cls(
            f"{remote.shown(uri)} is missing. If it has moved, run `dataledger register` again on"
            " its new place, and every revision that has it will follow."
        )


def _parts(uri: str) -> tuple[str, str]:
    return remote.split_query(uri) if remote.is_remote(uri) else (uri, "")


def move_of(old: Mark, new: Mark) -> Move:
    """The widest move that takes one file to the other, so that one serves a whole folder."""
    address, query = _parts(new.uri)
    before, after = _parts(old.uri)[0].split("/"), address.split("/")
    pairs = zip(reversed(before), reversed(after), strict=False)
    shared = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
    shared = 1 if before == after else shared
    origin, target = ("/".join(names[: len(names) - shared]) for names in (before, after))
    return Move(origin, target, query, int(new.modified or 0))


def _places(mark: Mark, moves: Sequence[Move]) -> Iterator[tuple[str, int | None]]:
    """Where the file may be, each with the time up to which it is known to be right there."""
    address = _parts(mark.uri)[0]
    for move in reversed(moves):
        if address == move.old or address.startswith(f"{move.old}/"):
            yield move.new + address.removeprefix(move.old) + move.query, move.checked
    yield mark.uri, None


def _sha256(uri: str) -> str:
    with Source(uri, "", "", None, 0).raw() as file:
        return file_sha256(file)


@functools.lru_cache(maxsize=1 << 12)
def _sha256_then(uri: str, size: int, modified: str) -> str:
    return _sha256(uri)


def located(mark: Mark, moves: Sequence[Move], *, thorough: bool = False) -> Mark:
    """The file as it is now. It is hashed if its time has changed, or to be `thorough`."""
    others: list[str] = []
    places = list(_places(mark, moves))
    for uri, checked in places:
        if not (stamp := remote.stamp_if_there(uri)):
            continue
        size, modified = stamp
        is_known = modified == mark.modified or int(modified or 0) <= (checked or -1)
        if size == mark.size and (
            _sha256(uri) == mark.sha256
            if thorough
            else is_known or _sha256_then(uri, size, modified) == mark.sha256
        ):
            return Mark(uri, size, modified, mark.sha256)
        others.append(uri)
    raise FileGoneError.changed(others[0]) if others else FileGoneError.missing(places[0][0])
