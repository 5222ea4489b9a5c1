"""Run steps on a batch."""

import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dataledger import lazy
from dataledger.errors import LedgerError
from dataledger.steps.documents import Documents
from dataledger.steps.naming import users_line
from dataledger.steps.step import Step
from dataledger.text.kernel import Indexes

with lazy.imports():
    from dataledger.steps import answers


class LoadedStep:
    """A step with its settings and its model."""

    def __init__(self, step: Step) -> None:
        self.step = step
        try:
            self._function = step.bound()
        except LedgerError:
            raise
        except (Exception, SystemExit) as error:
            raise LedgerError(
                f"The step {step.name} cannot load its model. {users_line(error)}"
            ) from None

    def apply(self, documents: Documents) -> None:
        if self.step.in_place:
            self._function(documents)
        else:
            answers.apply(self.step, self._function, documents)


def unpacked(packed: bytes) -> list[LoadedStep]:
    folders, steps = pickle.loads(packed)
    sys.path += [folder for folder in folders if folder not in sys.path]
    try:
        found = pickle.loads(steps)
    except Exception as error:
        raise LedgerError(f"A worker cannot load the steps. {users_line(error)}") from None
    return [LoadedStep(step) for step in found]


@dataclass
class Outcome:
    """Each document's tokens after a chain, and the steps that rewrote it."""

    tokens: Indexes
    rewriters: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))


def run_chain(
    steps: Sequence[LoadedStep],
    documents: Documents,
    tokens: Indexes,
    count: Callable[[Sequence[str]], Indexes],
) -> Outcome:
    """Each step sees the documents that are left. Its counts go into `documents.found`."""
    outcome = Outcome(tokens.copy())

    def tally(number: int, side: str) -> list[int]:
        rows = documents.left()
        documents.found[f"step.{number}.documents_{side}"] += len(rows)
        documents.found[f"step.{number}.tokens_{side}"] += int(outcome.tokens[rows].sum())
        return list(rows.tolist())

    for number, loaded in enumerate(steps):
        rows, before = tally(number, "in"), list(documents.strings)
        if loaded.step.needs_url:
            urls = documents.labels["url"]
            documents.found[f"step.{number}.without_url"] += sum(not urls[row] for row in rows)
        loaded.apply(documents)
        if changed := [
            row for row, text in enumerate(before) if documents.strings[row] is not text
        ]:
            outcome.tokens[changed] = count([documents.strings[row] for row in changed])
        for row in changed:
            outcome.rewriters[row].append(loaded.step.name)
        tally(number, "out")
    for row in outcome.rewriters:
        if not documents.reasons[row] and not documents.strings[row].strip():
            documents.remove(row, "empty")
    return outcome
