"""What every importer returns."""

from dataclasses import dataclass, field
from typing import Any

from dataledger.runs.metric_names import canonical
from dataledger.store.runs import Curves


@dataclass
class Imported:
    """One run. `name` is None if the file gives none; `settings` are those of `run add`."""

    name: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, step: int, name: str, value: float) -> None:
        self.curves.setdefault(name, {})[step] = float(value)

    def rename_curves(self, chosen: dict[str, str]) -> None:
        """Give the known metrics their usual names; `chosen` maps a name to the file's own."""
        renamed = {name: self.curves[own] for name, own in chosen.items() if own in self.curves}
        for own in sorted(self.curves, key=lambda name: canonical(name) != name):
            if own not in chosen.values():
                name = own if canonical(own) in renamed else canonical(own)
                renamed[f"{name} (own)" if name in renamed else name] = self.curves[own]
        self.curves = renamed
