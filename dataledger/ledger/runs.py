"""The methods on runs. Their `settings` are listed in docs/runs.md."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from dataledger.errors import UsageError
from dataledger.ledger.base import Base, PathLike, as_paths
from dataledger.recipe import Recipe, text_encoding

if TYPE_CHECKING:
    from dataledger.query import Row
    from dataledger.runs.checks import Checked
    from dataledger.runs.details import Comparison, Details
    from dataledger.runs.importing import Outcome
    from dataledger.runs.logger import Run


class Runs(Base):
    def start_run(
        self, name: str, *, resume: bool = False, rank: int | None = None, **settings: Any
    ) -> Run:
        """Start logging a run, or go on with one that was cut off. It never opens DuckDB.

        `resume` also allows going on with a finished run. Only rank 0 writes; by default the rank
        comes from the launcher's environment.
        """
        from dataledger.runs.logger import start_run

        return start_run(self._store, name, settings, self.execution, resume=resume, rank=rank)

    def add_run(self, name: str, **settings: Any) -> Details:
        """Record a run that has been trained."""
        from dataledger.runs.recording import record

        record(self._store, name, settings, self.execution, amend=False)
        return self.show_run(name)

    def amend_run(self, name: str, **settings: Any) -> Details:
        """Correct a run by a new record, which keeps whatever is not given."""
        from dataledger.runs.recording import record

        record(self._store, name, settings, self.execution, amend=True)
        return self.show_run(name)

    def import_runs(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        name: str | None = None,
        mapping: Mapping[str, str] | None = None,
        encoding: str = Recipe.encoding,
        replace: bool = False,
        **settings: Any,
    ) -> Outcome:
        """Import tables and logs. `mapping` gives a file's own name for a setting or a metric."""
        from dataledger.runs.importing import Request, import_runs

        request = Request(
            name, dict(mapping or {}), text_encoding(encoding), replace, settings, self.execution
        )
        with self._changing():
            return import_runs(self._store, as_paths(paths), request)

    def runs(self) -> list[Row]:
        """Every run."""
        from dataledger.runs.details import decoded

        return [decoded(row) for row in self.sql("FROM runs ORDER BY run")]

    def show_run(self, name: str) -> Details:
        """A run with its datasets, epochs and curves."""
        from dataledger.runs.details import details

        with self._session() as sql:
            return details(sql, name)

    def compare_runs(self, *names: str) -> Comparison:
        """What differs between runs, and whether their losses are on one scale."""
        from dataledger.runs.details import compare

        if len(names) < 2:
            raise UsageError("Name at least two runs to compare.")
        with self._session() as sql:
            return compare(self._store, sql, names)

    def check_run(self, name: str) -> Checked:
        """What may be wrong with a run."""
        from dataledger.runs.checks import check

        return check(self.show_run(name))
