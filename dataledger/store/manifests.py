"""Manifests as stored. A child's file has, of each long list, only what its parent's lacks."""

import json
from collections.abc import Callable, Container, Iterator, Sequence

import msgspec
from msgspec import Struct

from dataledger.model.manifest import Manifest
from dataledger.model.values import JsonObject

LISTS = ("inputs", "shards", "index", "unindexed")
Runs = list[tuple[int, int]]


class Base(Struct, frozen=True):
    """Each list of a manifest begins with these runs, start and stop, of that in `file`."""

    file: str
    kept: dict[str, Runs]


class _Stored(Manifest, frozen=True, kw_only=True, omit_defaults=True):
    base: Base | None = None


def kept_runs(before: Sequence[object], after: Sequence[object]) -> Runs:
    """The runs of `before` that, joined, are the longest start of `after`."""
    runs: Runs = []
    matched = 0
    for place, item in enumerate(before):
        if matched < len(after) and (item is after[matched] or item == after[matched]):
            start = runs.pop()[0] if runs and runs[-1][1] == place else place
            runs.append((start, place + 1))
            matched += 1
    return runs


def length(runs: Runs) -> int:
    return sum(stop - start for start, stop in runs)


def stated(manifest: Manifest) -> JsonObject:
    """As plain values."""
    found: JsonObject = msgspec.to_builtins(manifest)
    for shard in found["shards"]:
        for name in [name for name in ("counted_in", "part", "mask", "files") if not shard[name]]:
            del shard[name]
    return found


class Manifests:
    """Reads each file once, with `read`."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._read = read
        self._whole: dict[str, Manifest] = {}
        self._bases: dict[str, str | None] = {}
        self._addresses: dict[str | None, frozenset[str]] = {None: frozenset()}

    def get(self, file: str) -> Manifest:
        chain: list[tuple[str, _Stored]] = []
        name: str | None = file
        while name and name not in self._whole:
            chain.append((name, stored := msgspec.json.decode(self._read(name), type=_Stored)))
            self._bases[name] = stored.base.file if stored.base else None
            name = self._bases[name]
        for name, stored in reversed(chain):
            fields = msgspec.structs.asdict(stored)
            if base := fields.pop("base"):
                for key, runs in base.kept.items():
                    before, kept = getattr(self._whole[base.file], key), []
                    for start, stop in runs:
                        kept += before[start:stop]
                    fields[key] = kept + fields[key]
            self._whole[name] = Manifest(**fields)
            own = {file.location for file in stored.data_files if file.location}
            self._addresses[name] = self._addresses[self._bases[name]] | own
        return self._whole[file]

    def base(self, file: str) -> str | None:
        self.get(file)
        return self._bases[file]

    def addresses(self, file: str) -> frozenset[str]:
        """Each --store that it names, or a file that it rests on."""
        self.get(file)
        return self._addresses[file]

    def needed(self, file: str, known: Container[str] = ()) -> Iterator[str]:
        """The file and those that it rests on, as far as one that is `known`."""
        name: str | None = file
        while name and name not in known:
            yield name
            name = self.base(name)

    def whole(self, file: str) -> JsonObject:
        """As plain values. One that rests on no other is given as it was written."""
        return stated(self.get(file)) if self.base(file) else dict(json.loads(self._read(file)))

    def encoded(self, manifest: Manifest, base: str | None) -> bytes:
        if not base:
            return json.dumps(stated(manifest), indent=1).encode()
        kept = {
            key: kept_runs(getattr(self.get(base), key), getattr(manifest, key)) for key in LISTS
        }
        own = {key: getattr(manifest, key)[length(runs) :] for key, runs in kept.items()}
        fields = stated(msgspec.structs.replace(manifest, **own))
        return msgspec.json.encode(fields | {"base": Base(base, kept)})
