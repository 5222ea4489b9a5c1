"""Store the long lists of manifests, such as shards and inputs, without repeating their items.

A run of appends shares one history of each list, and each append is a version of it. An item is
stored once, with the versions that it is valid from and valid to.
"""

import json
from dataclasses import dataclass, field

import msgspec
from duckdb import DuckDBPyConnection as Connection

from dataledger.model.values import Row
from dataledger.store import sql_files
from dataledger.store.manifests import LISTS, Manifests, kept_runs, length, stated


@dataclass(frozen=True)
class _Version:
    history: str
    version: int


@dataclass
class _Latest:
    """A history's last version, and the places of the items that it holds."""

    version: int = 0
    places: list[int] = field(default_factory=list)
    next_place: int = 0


class ListHistories:
    """Gathers rows for `internal.lists`, `internal.items` and `internal.item_ends`."""

    def __init__(self, db: Connection, manifests: Manifests) -> None:
        self._db, self._manifests = db, manifests
        self._versions: dict[str, dict[str, _Version]] = {}
        self._latest: dict[str, _Latest] = {}
        self.rows: dict[str, list[Row]] = {"lists": [], "items": [], "item_ends": []}

    def _versions_of(self, file: str) -> dict[str, _Version]:
        if file not in self._versions:
            found = self._db.execute(sql_files.statements("project")["versions_of"], [file])
            self._versions[file] = {
                name: _Version(history, version) for name, history, version in found.fetchall()
            }
        return self._versions[file]

    def _latest_of(self, history: str) -> _Latest:
        if history not in self._latest:
            [found] = self._db.execute(
                sql_files.statements("project")["latest"], [history]
            ).fetchall()
            self._latest[history] = _Latest(*found)
        return self._latest[history]

    def add(self, file: str) -> None:
        if self._versions_of(file):
            return
        manifest, base = self._manifests.get(file), self._manifests.base(file)
        before, own = self._versions_of(base) if base else {}, dict[str, list[object]]()
        for name in LISTS:
            items, version = getattr(manifest, name), before.get(name)
            earlier = getattr(self._manifests.get(base), name) if base and version else []
            if version and items == earlier:
                own[name] = []
            elif (
                version
                and manifest.operation == "append"
                and self._latest_of(version.history).version == version.version
            ):
                runs = kept_runs(earlier, items)
                version, own[name] = self._advance(version.history, runs), items[length(runs) :]
            else:
                version, own[name] = _Version(f"{file} {name}", 0), items
                self._latest[version.history] = _Latest()
            self._versions[file][name] = version
            self.rows["lists"].append({"file": file, "list": name, **vars(version)})
        plain = stated(msgspec.structs.replace(manifest, **own))
        for name, version in self._versions[file].items():
            for item in plain.get(name, ()):
                latest = self._latest[version.history]
                place = {"list": name, "history": version.history, "place": latest.next_place}
                self.rows["items"].append(
                    place | {"valid_from": version.version, "item": json.dumps(item)}
                )
                latest.places.append(latest.next_place)
                latest.next_place += 1

    def _advance(self, history: str, kept: list[tuple[int, int]]) -> _Version:
        latest = self._latest_of(history)
        places = [place for start, stop in kept for place in latest.places[start:stop]]
        latest.version += 1
        for place in sorted(set(latest.places).difference(places)):
            self.rows["item_ends"].append(
                {"history": history, "place": place, "valid_to": latest.version}
            )
        latest.places = places
        return _Version(history, latest.version)
