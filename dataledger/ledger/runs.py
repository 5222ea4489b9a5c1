"""The methods on runs. Their `settings` are listed in docs/runs.md."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Unpack

from dataledger import quantities
from dataledger.errors import UsageError
from dataledger.ledger.base import Base, Inputs
from dataledger.model.run import Comparison, RunCheck, RunDetails, RunImport, RunSettings
from dataledger.model.values import Row
from dataledger.public import public
from dataledger.recipe import Recipe, text_encoding
from dataledger.runs.exported import with_export
from dataledger.runs.logger import Run, start_run


class Runs(Base):
    @public
    def start_run(
        self,
        name: str,
        *,
        resume: bool = False,
        rank: int | None = None,
        **settings: Unpack[RunSettings],
    ) -> Run:
        """Start logging a run, or go on with one that was cut off. It never opens DuckDB.

        `resume` also allows going on with a finished run. Only rank 0 writes; by default the rank
        comes from the launcher's environment.
        """
        return start_run(
            self._store, name, with_export(settings), self.execution, resume=resume, rank=rank
        )

    @public
    def add_run(self, name: str, **settings: Unpack[RunSettings]) -> RunDetails:
        """Record a run that has been trained."""
        from dataledger.runs.recording import record

        record(self._store, name, with_export(settings), self.execution, amend=False)
        return self.show_run(name)

    @public
    def amend_run(self, name: str, **settings: Unpack[RunSettings]) -> RunDetails:
        """Correct a run by a new record, which keeps whatever is not given."""
        from dataledger.runs.recording import record

        record(self._store, name, with_export(settings), self.execution, amend=True)
        return self.show_run(name)

    @public
    def import_runs(
        self,
        paths: Inputs,
        *,
        name: str | None = None,
        mapping: Mapping[str, str] | None = None,
        encoding: str = Recipe.encoding,
        replace: bool = False,
        **settings: Unpack[RunSettings],
    ) -> RunImport:
        """Import tables and logs. `mapping` gives a file's own name for a setting or a metric."""
        from dataledger.readers.in_memory import paths_and_tables
        from dataledger.runs.importing import ImportSpec, import_runs

        spec = ImportSpec(
            name,
            dict(mapping or {}),
            text_encoding(encoding),
            replace,
            with_export(settings),
            self.execution,
        )
        with self._changing(), ExitStack() as copies:
            return import_runs(self._store, paths_and_tables(paths, copies), spec)

    @public
    def archive_run(self, *names: str, undo: bool = False) -> list[str]:
        """Hide runs from `runs`, its kin and later fits, or `undo` that. Returns those changed."""
        from dataledger.runs.recording import archive

        with self._changing():
            return archive(self._store, names, undo=undo)

    @public
    def runs(self) -> list[Row]:
        """Every run."""
        from dataledger.runs.details import decoded

        return [decoded(row) for row in self.sql("FROM runs ORDER BY run")]

    @public
    def show_run(self, name: str) -> RunDetails:
        """A run with its datasets, epochs and curves."""
        from dataledger.runs.details import details

        with self._session() as sql:
            return details(sql, name)

    @public
    def compare_runs(self, *names: str) -> Comparison:
        """What differs between runs, and whether their losses are on one scale."""
        from dataledger.runs.details import compare, details

        if len(names) < 2:
            raise UsageError("Name at least two runs to compare.")
        with self._session() as sql:
            return compare(self._store, [details(sql, name) for name in names])

    @public
    def batch(self, run: str | Run, step: int | str) -> list[Row]:
        """The documents that a step saw, in order, for a run that read a packed export in order."""
        from dataledger.runs.details import details
        from dataledger.runs.exported import batch

        with self._session() as sql:
            found = details(sql, run if isinstance(run, str) else run.name)
            return batch(self._store, sql, found, quantities.count(step, "The step"))

    @public
    def check_run(self, name: str) -> RunCheck:
        """What may be wrong with a run."""
        from dataledger.runs.checks import check

        return check(self.show_run(name))
