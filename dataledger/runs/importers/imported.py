"""What every importer returns."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from dataledger.model.run import Curves, RunAccuracy
from dataledger.model.values import JsonObject
from dataledger.runs.metric_names import canonical, is_evaluation_loss

_LOSSES, _COUNTS = ("train_loss", "val_loss", "test_loss"), ("tokens", "batch_tokens")


@dataclass
class Imported:
    """One run. `name` is None if the file gives none; `settings` are those of `run add`.

    From another ledger come `facts` that are no settings, and the `revision` that it trained on.
    `origin` is where it was found, if that is not the path that the importer was given.
    """

    name: str | None = None
    settings: JsonObject = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    facts: JsonObject = field(default_factory=dict)
    revision: str | None = None
    origin: Path | None = None
    names_are_final: bool = False
    accuracies: list[RunAccuracy] = field(default_factory=list)
    """Of an evaluation, which adds them to the run that its model's path, the `name`, names."""

    def at(self, origin: Path) -> "Imported":
        self.origin = origin
        return self

    @property
    def logged_steps(self) -> list[int]:
        """Those of its longest curve."""
        return max((sorted(curve) for curve in self.curves.values()), key=len, default=[])

    @property
    def last_step(self) -> int:
        logged = (max(curve) for curve in self.curves.values() if curve)
        return int(self.settings.get("steps") or max(logged, default=0))

    def stopped_short_of(self, planned: int) -> bool:
        """Where S is not stated, the steps after the last logged one may still have been taken."""
        steps = self.logged_steps
        unlogged = 0 if self.settings.get("steps") or len(steps) < 2 else steps[-1] - steps[-2]
        reach = self.last_step + max(unlogged - 1, 0) + (steps[:1] == [0] and unlogged > 0)
        return self.last_step > 0 and reach < planned

    def add(self, step: int, name: str, value: float) -> None:
        """Where several ranks print a step, one that has no value does not hide another's."""
        curve = self.curves.setdefault(name, {})
        if value != -1 or step not in curve:
            curve[step] = float(value)

    def choose_validation(self, chosen: dict[str, str]) -> None:
        """With losses on several sets and none that is plainly `val_loss`, the first is that."""
        losses = [name for name in self.curves if is_evaluation_loss(name)]
        if losses and "val_loss" not in {*map(canonical, losses), *chosen}:
            self.curves["val_loss"], self.settings["eval_set"] = self.curves[losses[0]], losses[0]
            self.notes.append(f"val_loss is {losses[0]}; --map val_loss=COLUMN chooses another.")

    def drop_impossible(self) -> None:
        """A rank that has no loss may print -1 for it. No count is negative, or NaN."""
        for name in self.curves.keys() & {*_LOSSES, *_COUNTS}:
            curve, is_count = self.curves[name], name in _COUNTS
            wrong = [s for s, v in curve.items() if v < 0 or (is_count and not math.isfinite(v))]
            if wrong:
                self.notes.append(
                    f"Left out: values of {name} that it cannot have, such as {curve[wrong[0]]:g}."
                )
            for step in wrong:
                del curve[step]
        self.curves = {name: curve for name, curve in self.curves.items() if curve}

    def rename_curves(self, chosen: dict[str, str]) -> None:
        """Give the known metrics their usual names; `chosen` maps a name to the file's own."""
        if self.names_are_final and not chosen:
            return
        renamed = {name: self.curves[own] for name, own in chosen.items() if own in self.curves}
        for own in sorted(
            self.curves,
            key=lambda n: ("total" not in n.lower() or canonical(n) != "tokens", canonical(n) != n),
        ):
            if own not in chosen.values():
                name = own if canonical(own) in renamed else canonical(own)
                renamed[f"{name} (own)" if name in renamed else name] = self.curves[own]
        self.curves = renamed
