"""The library's front door. Each method is a command: it reads its settings and calls a feature."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from dataledger import lazy, quantities
from dataledger.errors import LedgerError, UnfinishedError, UsageError, option
from dataledger.execution import Execution
from dataledger.model.events import RevisionEvent
from dataledger.model.listings import BatchDocument, BuiltinStep, DatasetRow, Fate, JournalRow
from dataledger.model.manifest import Ref, RefLike
from dataledger.model.results import (
    Audit,
    Card,
    Collection,
    Diff,
    Export,
    Overlap,
    Preview,
    Report,
    Retirement,
    Scores,
    Spans,
    Summary,
    Takedown,
    Transfer,
    Verification,
)
from dataledger.model.run import Comparison, RunCheck, RunDetails, RunImport
from dataledger.model.run_row import RunRow
from dataledger.model.scaling import Fit, LawRow, Plan, Prediction, Study
from dataledger.model.values import Json, Row
from dataledger.quantities import Quantity
from dataledger.query import Result, Session, Values, session
from dataledger.runs.exported import with_export
from dataledger.runs.logger import Run, start_run
from dataledger.settings.datasets import (
    AuditSettings,
    CardSettings,
    DeriveSettings,
    ExportSettings,
    IngestSettings,
    Inputs,
    MixSettings,
    PathLike,
    RegisterSettings,
    ScoreSettings,
    SpansSettings,
    Steps,
)
from dataledger.settings.declaring import path as absolute
from dataledger.settings.declaring import texts
from dataledger.settings.keywords import takes, takes_run_settings
from dataledger.settings.recipe import Recipe, text_encoding
from dataledger.settings.scaling import (
    FitSettings,
    PlanSettings,
    PredictSettings,
    ReportSettings,
    StudySettings,
)
from dataledger.store import revisions, tokenizers
from dataledger.store.root import Store

with lazy.imports():
    import datasketch
    import duckdb
    import polars as pl

    from dataledger.cards import writing as cards
    from dataledger.dedup import overlap
    from dataledger.dedup.spans import measuring
    from dataledger.export import export
    from dataledger.forecast import asking, fits, studies
    from dataledger.inspection import frames, summary
    from dataledger.query import traps
    from dataledger.readers import in_memory
    from dataledger.revisions import decontaminating
    from dataledger.revisions.derive import deriving
    from dataledger.revisions.ingest import ingest, registering
    from dataledger.revisions.mixtures import making
    from dataledger.revisions.preview import previews
    from dataledger.revisions.replay import replaying
    from dataledger.revisions.scores import scoring
    from dataledger.revisions.takedown import refusals, takedown
    from dataledger.runs import details, importing, recording, step_documents, window_samples
    from dataledger.staging import counting
    from dataledger.steps import builtin
    from dataledger.store.catalogue import generations, signing
    from dataledger.store.exchange import bundles, pulling
    from dataledger.store.upkeep import collection, integrity, retirement
    from dataledger.views import report
    from dataledger.views.viewer import serving

_SAMPLE = 2000


class Ledger:
    """A ledger folder: `path`, else $DATALEDGER_HOME, else ./.dataledger.

    `execution` says how its passes over a corpus are run; it never changes their results.
    """

    def __init__(self, path: PathLike | None = None, execution: Execution | None = None) -> None:
        self._store = Store(Path(path or os.environ.get("DATALEDGER_HOME") or ".dataledger"))
        self.execution = execution or Execution()

    def __repr__(self) -> str:
        return f"Ledger({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self._store.root

    @property
    def commits(self) -> int:
        """How many journal records this object has written."""
        return self._store.journal.commits

    def _ref(self, ref: RefLike) -> Ref:
        return revisions.resolve(self._store, ref)

    @contextmanager
    def _session(self) -> Iterator[Session]:
        with session(self._store) as opened:
            yield opened

    @contextmanager
    def _changing(self) -> Iterator[Callable[[], bool]]:
        """Surrounds a command that may commit, and then brings ledger.duckdb up to date.

        It gives a function that says whether the command has committed.
        """
        before = self.commits
        try:
            yield lambda: self.commits > before
            if self.commits > before:
                generations.catch_up(self._store)
        except (OSError, LedgerError) as error:
            if self.commits == before:
                raise
            raise UnfinishedError.after(error) from error

    @contextmanager
    def _transaction(self) -> Iterator[Store]:
        self._store.require()
        with self._changing(), self._store.transaction() as store:
            yield store

    # Making revisions

    @takes(IngestSettings)
    def ingest(self, settings: IngestSettings) -> Summary:
        """Make a revision of files, folders, globs, URLs, "-" for standard input, or a table.

        An argument that is given wins over `recipe`, which is a Recipe or a TOML file.
        """
        return self._ingested(settings)

    @takes(RegisterSettings)
    def register(self, settings: RegisterSettings) -> Summary:
        """Make a revision of text or token files that stay where they are, and as they are."""
        return self._ingested(registering.as_ingest(settings))

    def _ingested(self, settings: IngestSettings) -> Summary:
        with self._changing() as added:
            made = ingest.ingest(self._store, settings, self.execution)
            shown = summary.summary_of(self._store, made.ref, made.tokenizer.revision)
            return replace(shown, added=added(), seconds=made.seconds)

    @takes(DeriveSettings)
    def derive(self, settings: DeriveSettings) -> Summary:
        """Make a child of the documents that pass some steps and a SQL condition."""
        with self._changing() as added:
            with self._transaction() as store:
                made = deriving.derive(store, settings, self.execution)
            shown = summary.summary_of(self._store, made.ref, made.tokenizer.revision)
            return replace(shown, added=added(), steps=summary.step_rows(made.steps))

    @takes(MixSettings)
    def mix(self, settings: MixSettings) -> Summary:
        """Make an immutable mixture, from weights by REF. `REF[condition]` is a slice."""
        with self._changing() as added:
            with self._transaction() as store:
                made = making.mix(store, settings, self.execution)
            return replace(summary.summary_of(self._store, made), added=added())

    def replay(
        self, file: PathLike, *, inputs: PathLike | Iterable[PathLike] = (), steps: Steps = ()
    ) -> Summary:
        """Rebuild a lineage from what `show(ref).recipe_file` holds, and check every id.

        `inputs` are folders in which to look for the files that have moved. `steps` are the user's
        own that it needs, or their files.
        """
        folders = [absolute(each, "inputs") for each in texts(inputs, option("--inputs"))]
        with self._changing() as added:
            made = replaying.replay(
                self._store, absolute(file, "file"), folders, steps, self.execution
            )
            return replace(summary.summary_of(self._store, made), added=added())

    def preview(
        self, paths: Inputs = (), documents: Quantity = _SAMPLE, **settings: Json
    ) -> Preview:
        """Run `ingest`'s settings on a sample of so many documents, and commit nothing."""
        sample = quantities.count(documents, option("--preview"))
        stated = IngestSettings(paths, settings.pop("name", None) or "preview", **settings)
        return previews.preview_ingest(self._store, stated, sample, self.execution)

    def preview_derive(
        self, ref: RefLike, documents: Quantity = _SAMPLE, **settings: Json
    ) -> Preview:
        """The same for `derive`'s steps and condition, on a sample of train."""
        sample = quantities.count(documents, option("--preview"))
        return previews.preview_derive(
            self._store, DeriveSettings(ref, **settings), sample, self.execution
        )

    def steps(self) -> list[BuiltinStep]:
        """The built-in steps, with their settings."""
        return builtin.described()

    # Measuring them

    @takes(AuditSettings)
    def audit(self, settings: AuditSettings) -> Audit:
        """Search a revision's train split for its held-out splits and for the `against` sets."""
        with self._transaction() as store:
            return decontaminating.audit(store, settings, self.execution)

    @takes(ScoreSettings)
    def score(self, settings: ScoreSettings) -> Scores:
        """Add scores to a revision, which stays as it is: by score steps, or from a `table`."""
        with self._transaction() as store:
            return scoring.score(store, settings, self.execution)

    @takes(SpansSettings)
    def spans(self, settings: SpansSettings) -> Spans:
        """Measure the words and tokens in windows that also stand at an earlier place."""
        with self._transaction() as store:
            return measuring.measure_spans(store, settings, self.execution)

    def count(self, ref: RefLike, tokenizer: PathLike) -> Summary:
        """Count a revision under another tokenizer. The revision stays as it is."""
        found = self._ref(ref)
        with self._transaction() as store:
            pin = tokenizers.pin(store, os.fspath(tokenizer))
            if not revisions.counted(store, found.revision, pin.revision):
                store.require_writable()
            counting.ensure_count(store, found, pin, self.execution)
        return summary.summary_of(self._store, found, pin.revision)

    def overlap(self, *refs: RefLike, tokenizer: PathLike | None = None) -> Overlap:
        """How many tokens of each revision, or split, are in each other one, or nearly so."""
        with self._transaction() as store:
            return overlap.overlap(store, refs, tokenizer, self.execution)

    @takes(ExportSettings)
    def export(self, settings: ExportSettings) -> Export:
        """Write files for a trainer."""
        with self._changing():
            return export.export(self._store, settings, self.execution)

    # Looking at them

    def datasets(self) -> list[DatasetRow]:
        """Every named revision."""
        with self._session() as sql:
            return sql.typed(DatasetRow, "summary.datasets")

    def show(self, ref: RefLike, tokenizer: PathLike | None = None) -> Summary:
        """A revision's funnel, composition and manifest."""
        return summary.show(self._store, self._ref(ref), tokenizer)

    def why(self, ref: RefLike, document: str) -> list[Fate]:
        """What became of a record, by source_id or doc_id; a duplicate shows its difference."""
        with self._session() as sql:
            return summary.why(self._store, sql, self._ref(ref), document)

    def diff(self, old: RefLike, new: RefLike) -> Diff:
        """What changed between two revisions, in documents, tokens and recipe."""
        with self._session() as sql:
            return summary.diff(self._store, sql, self._ref(old), self._ref(new), self.execution)

    def scan(self, ref: RefLike) -> pl.LazyFrame:
        """The documents of a revision, or of one split, with the columns of `documents`."""
        return frames.scan(self._store, self._ref(ref))

    def minhash(self, ref: RefLike) -> datasketch.MinHashLSH:
        """An index of a revision's signatures, by doc_id. Query it with `signature(text)`."""
        return frames.minhash_index(self._store, self._ref(ref))

    @takes(ReportSettings)
    def report(self, settings: ReportSettings) -> Report:
        """Write the HTML report. With `flops`, its verdict says if the data is enough for that."""
        with self._transaction() as store, self._session() as sql:
            return report.write(store, sql, settings)

    @takes(CardSettings)
    def card(self, settings: CardSettings) -> Card:
        """What a dataset holds, or what a run was trained on, in a form that can be published."""
        with self._session() as sql:
            return cards.write(self._store, sql, settings)

    def ui(self, port: int = 0, announce: Callable[[str], object] = print) -> None:
        """Serve the read-only viewer on loopback until interrupted. Port 0 is any free one."""
        serving.serve(self._store, port, announce)

    # Runs. Their `settings` are listed in docs/runs.md.

    @takes_run_settings
    def start_run(
        self, name: str, *, resume: bool = False, rank: int | None = None, **settings: Json
    ) -> Run:
        """Start logging a run, or go on with one that was cut off. It never opens DuckDB.

        `resume` also allows going on with a finished run. Only rank 0 writes; by default the rank
        comes from the launcher's environment.
        """
        stated = with_export(settings)
        return start_run(self._store, name, stated, self.execution, resume=resume, rank=rank)

    @takes_run_settings
    def add_run(self, name: str, **settings: Json) -> RunDetails:
        """Record a run that has been trained."""
        with self._changing():
            recording.record(self._store, name, with_export(settings), self.execution, amend=False)
            return self.show_run(name)

    @takes_run_settings
    def amend_run(self, name: str, **settings: Json) -> RunDetails:
        """Correct a run by a new record, which keeps whatever is not given."""
        with self._changing():
            recording.record(self._store, name, with_export(settings), self.execution, amend=True)
            return self.show_run(name)

    @takes_run_settings
    def import_runs(
        self,
        paths: Inputs,
        *,
        name: str | None = None,
        mapping: Mapping[str, str] | None = None,
        encoding: str = Recipe.encoding,
        replace: bool = False,
        **settings: Json,
    ) -> RunImport:
        """Import tables and logs. `mapping` gives a file's own name for a setting or a metric."""
        spec = importing.ImportSpec(
            name=name,
            mapping=dict(mapping or {}),
            encoding=text_encoding(encoding, option("--encoding")),
            replace=replace,
            given=with_export(settings),
            execution=self.execution,
        )
        with self._changing(), ExitStack() as copies:
            return importing.import_runs(
                self._store, in_memory.paths_and_tables(paths, copies), spec
            )

    def archive_run(self, *names: str, undo: bool = False) -> list[str]:
        """Hide runs from `runs`, its kin and later fits, or `undo` that. Returns those changed."""
        with self._changing():
            return recording.archive(self._store, names, undo=undo)

    def runs(self) -> list[RunRow]:
        """Every run."""
        with self._session() as sql:
            return list(map(details.decoded, sql.runs("FROM runs ORDER BY run")))

    def show_run(self, name: str) -> RunDetails:
        """A run with its datasets, epochs and curves."""
        with self._session() as sql:
            return details.details(sql, name)

    def compare_runs(self, *names: str) -> Comparison:
        """What differs between runs, and whether their losses are on one scale."""
        if len(names) < 2:
            raise UsageError("Name at least two runs to compare.")
        return details.compare(self._store, list(map(self.show_run, names)))

    def batch(
        self, run: str | Run, step: int | str, *, in_order: bool = False
    ) -> list[BatchDocument]:
        """The documents that a step saw, in order, for a run that read a packed export in order."""
        found = self.show_run(run if isinstance(run, str) else run.name)
        with self._session() as sql:
            number = quantities.count(step, "The step")
            return step_documents.batch(self._store, sql, found, number, in_order=in_order)

    def check_run(self, name: str) -> RunCheck:
        """What may be wrong with a run."""
        window_samples.ensure(self._store, name, self.execution)
        with self._session() as sql:
            return details.check(sql, details.details(sql, name))

    # Scaling laws. Quantities may be numbers, or text like "70B".

    def laws(self) -> list[LawRow]:
        """The published laws and the ledger's fits, each with its source, kind of N and range."""
        return asking.laws(self._store)

    @takes(PredictSettings)
    def predict(self, settings: PredictSettings) -> Prediction:
        """A law's loss or accuracy for a run to come, or the rest of the curve of a `run`."""
        with self._changing():
            return asking.predict(self._store, settings, self.execution)

    @takes(FitSettings)
    def fit(self, settings: FitSettings) -> Fit:
        """Fit a law to the finished runs that meet a SQL condition. Its name then names a law."""
        with self._transaction() as store, self._session() as sql:
            return fits.fit(store, sql, settings)

    @takes(PlanSettings)
    def plan(self, settings: PlanSettings) -> Plan:
        """The run to spend a budget on, or the cheapest that reaches a `loss`; and each law's."""
        with self._changing():
            return asking.plan(self._store, settings, self.execution)

    @takes(StudySettings)
    def study(self, settings: StudySettings) -> Study:
        """A small scaling study that fits in the dataset, and in `flops` for all its runs."""
        with self._transaction() as store:
            return studies.design_study(store, settings, self.execution)

    # SQL

    def sql(self, query: str, params: Values = None) -> list[Row]:
        """The rows of a read-only query, or of a named one, as dictionaries."""
        with self._session() as sql:
            return sql.rows(query, params)

    def frame(self, query: str, params: Values = None) -> pl.DataFrame:
        """Like `sql`, as a polars DataFrame."""
        with self._session() as sql:
            return sql.frame(query, params)

    @contextmanager
    def stream(self, query: str, params: Values = None) -> Iterator[Result]:
        """Like `sql`, for a result too large to hold."""
        with self._session() as sql:
            yield sql.stream(query, params)

    def sql_notes(self, query: str, params: Mapping[str, Json] | None = None) -> list[str]:
        """Why a query may not mean what it seems to: it spans revisions, or mistakes an id."""
        every = {event.revision for event in self._store.journal.events(RevisionEvent)}
        return traps.notes_on(query, params or {}, len(every))

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A read-only DuckDB connection to the ledger as it is now, for `.df()` and the like."""
        signing.allow(db := generations.connect(self._store))
        return db

    def log(self) -> list[JournalRow]:
        """The journal's events, oldest first."""
        return msgspec.convert(self.sql("FROM journal ORDER BY rowid"), list[JournalRow])

    # Sharing and upkeep

    def bundle(self, out: PathLike, *, with_data: bool = False) -> Transfer:
        """Write one file for `pull`. It holds no document's text unless `with_data`."""
        return bundles.write_bundle(self._store, absolute(out, option("--out")), with_data)

    def pull(self, source: PathLike | Ledger, *, with_data: bool = False) -> Transfer:
        """Take what another ledger or a bundle has and this one lacks, in one commit.

        It erases nothing. The result names the stored documents that a takedown refuses.
        """
        path = source.path if isinstance(source, Ledger) else absolute(source, "source")
        with self._changing():
            pulled = pulling.pull(self._store, path, with_data)
            return refusals.with_refused(self._store, pulled, self.execution)

    def takedown(
        self,
        where: str | None = None,
        reason: str | None = None,
        *,
        domain: str | Iterable[str] = (),
        yes: bool = False,
    ) -> Takedown:
        """Erase the documents that meet a SQL condition, and their duplicates, everywhere.

        Or those of a `domain`, whose later pages are then refused. Without `yes` it only says what
        that would touch.
        """
        request = takedown.request_of(where, reason, texts(domain, option("--domain")))
        with self._changing():
            return takedown.take_down(self._store, request, self.execution, confirmed=yes)

    def retire(
        self, ref: RefLike, *, force: bool = False, undo: bool = False, dry_run: bool = False
    ) -> Retirement:
        """Give up a revision's shards, under every name, for `gc` to free. Until then, `undo`."""
        if dry_run:
            return retirement.concerned(self._store, self._ref(ref))
        with self._transaction() as store:
            if undo:
                return retirement.restore(store, self._ref(ref))
            return retirement.retire(store, self._ref(ref), force=force)

    def gc(self, *, dry_run: bool = False) -> Collection:
        """Free retired shards and whatever killed commands left. A running one is not touched."""
        return collection.collect(self._store, dry_run=dry_run)

    def verify(self, ref: RefLike | None = None) -> Verification:
        """Check the journal's chain and the hash of every stored file, or of one revision's."""
        return integrity.verify(self._store, self._ref(ref).revision if ref else None)

    def rebuild(self) -> Path:
        """Make the catalogue again from the journal. Returns the path of ledger.duckdb."""
        generations.refresh(self._store, anew=True)
        return self.path / generations.PUBLIC

    def refuse_inside(self, path: PathLike) -> None:
        """Raise if writing this file would change the ledger or its store."""
        self._store.refuse_inside(Path(path))
