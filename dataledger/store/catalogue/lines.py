"""The long lists of manifests as catalogue rows, each item once for a whole line of appends.

A list is a step of a line. It holds the items of that line that are born by then and not yet dead.
"""

import json
from dataclasses import dataclass, field

import msgspec
from duckdb import DuckDBPyConnection as Connection

from dataledger.model.values import Row
from dataledger.store import sql_files
from dataledger.store.manifests import LISTS, Manifests, kept_runs, length, stated


@dataclass(frozen=True)
class _Step:
    line: str
    step: int


@dataclass
class _Tip:
    """A line's last step, and the places of the items that it holds."""

    step: int = 0
    places: list[int] = field(default_factory=list)
    next_place: int = 0


class Lines:
    """Gathers rows for `internal.lists`, `internal.items` and `internal.deaths`."""

    def __init__(self, db: Connection, manifests: Manifests) -> None:
        self._db, self._manifests = db, manifests
        self._steps: dict[str, dict[str, _Step]] = {}
        self._tips: dict[str, _Tip] = {}
        self.rows: dict[str, list[Row]] = {"lists": [], "items": [], "deaths": []}

    def _steps_of(self, file: str) -> dict[str, _Step]:
        if file not in self._steps:
            found = self._db.execute(sql_files.statements("project")["steps_of"], [file])
            self._steps[file] = {name: _Step(line, step) for name, line, step in found.fetchall()}
        return self._steps[file]

    def _tip(self, line: str) -> _Tip:
        if line not in self._tips:
            [found] = self._db.execute(sql_files.statements("project")["tip"], [line]).fetchall()
            self._tips[line] = _Tip(*found)
        return self._tips[line]

    def add(self, file: str) -> None:
        if self._steps_of(file):
            return
        manifest, base = self._manifests.get(file), self._manifests.base(file)
        before, own = self._steps_of(base) if base else {}, dict[str, list[object]]()
        for name in LISTS:
            items, step = getattr(manifest, name), before.get(name)
            earlier = getattr(self._manifests.get(base), name) if base and step else []
            if step and items == earlier:
                own[name] = []
            elif step and manifest.operation == "append" and self._tip(step.line).step == step.step:
                runs = kept_runs(earlier, items)
                step, own[name] = self._advance(step.line, runs), items[length(runs) :]
            else:
                step, own[name] = _Step(f"{file} {name}", 0), items
                self._tips[step.line] = _Tip()
            self._steps[file][name] = step
            self.rows["lists"].append({"file": file, "list": name, **vars(step)})
        plain = stated(msgspec.structs.replace(manifest, **own))
        for name, step in self._steps[file].items():
            for item in plain.get(name, ()):
                tip = self._tips[step.line]
                place = {"list": name, "line": step.line, "place": tip.next_place}
                self.rows["items"].append(place | {"born": step.step, "item": json.dumps(item)})
                tip.places.append(tip.next_place)
                tip.next_place += 1

    def _advance(self, line: str, kept: list[tuple[int, int]]) -> _Step:
        tip = self._tip(line)
        places = [place for start, stop in kept for place in tip.places[start:stop]]
        tip.step += 1
        for place in sorted(set(tip.places).difference(places)):
            self.rows["deaths"].append({"line": line, "place": place, "died": tip.step})
        tip.places = places
        return _Step(line, tip.step)
