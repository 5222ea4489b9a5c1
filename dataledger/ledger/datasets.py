"""The methods on datasets."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from dataledger import quantities
from dataledger.errors import LedgerError, UsageError
from dataledger.inspection import summary
from dataledger.lazy import datasketch, pl
from dataledger.ledger.base import Base, Inputs, PathLike
from dataledger.model.constants import PARAPHRASE_MODEL, SPAN_WINDOW
from dataledger.model.manifest import HasRef, Ref, RefLike
from dataledger.model.results import Audit, Collection, Diff, Export, Retirement, Spans, Summary
from dataledger.model.values import Row
from dataledger.public import public
from dataledger.quantities import Quantity
from dataledger.recipe import Recipe, text_encoding
from dataledger.steps.step import strings
from dataledger.store import revisions, tokenizers

_LEAST_WINDOW, _MOST_WINDOW = 2, 1000
Strings = str | Iterable[str]


class Datasets(Base):
    def _ref(self, ref: RefLike) -> Ref:
        return revisions.resolve(self._store, ref)

    def _summary(self, ref: Ref, tokenizer_revision: str | None = None) -> Summary:
        if not (count := revisions.counted(self._store, ref.revision, tokenizer_revision)):
            raise LedgerError(f"{ref} has no count under that tokenizer. Run `dataledger count`.")
        with self._session() as sql:
            return summary.summarise(self._store, sql, ref, count)

    @public
    def spans(
        self, ref: RefLike, window: int = SPAN_WINDOW, *, tokenizer: PathLike | None = None
    ) -> Spans:
        """Measure the words and tokens in windows that also stand at an earlier place."""
        from dataledger.dedup.spans.measuring import measure_spans

        if not _LEAST_WINDOW <= window <= _MOST_WINDOW:
            raise UsageError(f"--window must be from {_LEAST_WINDOW} to {_MOST_WINDOW} words.")
        found = self._ref(ref)
        with self._changing(), self._store.writing():
            pin = tokenizers.chosen(self._store, found.revision, tokenizer)
            return measure_spans(self._store, found, pin, window, self.execution)

    @public
    def diff(self, old: RefLike, new: RefLike) -> Diff:
        """What changed between two revisions, in documents, tokens and recipe."""
        with self._session() as sql:
            return summary.diff(self._store, sql, self._ref(old), self._ref(new), self.execution)

    @public
    def export(
        self,
        ref: RefLike,
        out: PathLike,
        format: str,
        *,
        tokenizer: PathLike | None = None,
        shuffle: bool = True,
        seed: int = 0,
        eod: str | int | None = None,
        context_length: Quantity | None = None,
        by_part: bool = False,
    ) -> Export:
        """Write files for a trainer. `eod` is a token, an id or "none".

        `context_length` packs sequences, and `by_part` writes a mixture's parts one by one.
        """
        from dataledger.export.export import ExportSpec, export

        length = (
            None if context_length is None else quantities.count(context_length, "--context-length")
        )
        spec = ExportSpec(
            Path(out).expanduser().absolute(),
            format,
            tokenizer,
            shuffle,
            seed,
            eod,
            length,
            by_part,
        )
        with self._changing():
            return export(self._store, self._ref(ref), spec, self.execution)

    @public
    def retire(
        self, ref: RefLike, *, force: bool = False, undo: bool = False, dry_run: bool = False
    ) -> Retirement:
        """Give up a revision's shards, under every name, for `gc` to free. Until then, `undo`."""
        from dataledger.store.upkeep import retirement

        if dry_run:
            return retirement.concerned(self._store, self._ref(ref))
        with self._changing():
            if undo:
                return retirement.restore(self._store, self._ref(ref))
            return retirement.retire(self._store, self._ref(ref), force=force)

    @public
    def gc(self, *, dry_run: bool = False) -> Collection:
        """Free retired shards and whatever killed commands left. A running one is not touched."""
        from dataledger.store.upkeep.collection import collect

        return collect(self._store, dry_run=dry_run)

    @public
    def datasets(self) -> list[Row]:
        """Every named revision."""
        with self._session() as sql:
            return sql.ask("summary.datasets")

    @public
    def show(self, ref: RefLike, tokenizer: PathLike | None = None) -> Summary:
        """A revision's funnel, composition and manifest."""
        found = self._ref(ref)
        pin = tokenizers.pin(self._store, os.fspath(tokenizer), keep=False) if tokenizer else None
        shown = self._summary(found, pin.revision if pin else None)
        if not revisions.holds(self._store, found.revision):
            return shown
        with self._session() as sql:
            return replace(shown, distributions=summary.distributions(self._store, sql, found))

    @public
    def why(self, ref: RefLike, document: str) -> list[Row]:
        """What became of a record, by source_id or doc_id; a duplicate shows its difference."""
        found = self._ref(ref)
        with self._session() as sql:
            return summary.why(self._store, sql, found, document)

    @public
    def count(self, ref: RefLike, tokenizer: PathLike) -> Summary:
        """Count a revision under another tokenizer. The revision stays as it is."""
        from dataledger.staging.counting import ensure_count

        found = self._ref(ref)
        with self._store.writing():
            pin = tokenizers.pin(self._store, os.fspath(tokenizer))
            if not revisions.counted(self._store, found.revision, pin.revision):
                self._store.require_writable()
            ensure_count(self._store, found, pin, self.execution)
        return self._summary(found, pin.revision)

    @public
    def scan(self, ref: RefLike) -> "pl.LazyFrame":
        """The documents of a revision, or of one split, with the columns of `documents`."""
        from dataledger.inspection import frames

        return frames.scan(self._store, self._ref(ref))

    @public
    def minhash(self, ref: RefLike) -> "datasketch.MinHashLSH":
        """An index of a revision's signatures, by doc_id. Query it with `signature(text)`."""
        from dataledger.inspection import frames

        return frames.minhash_index(self._store, self._ref(ref))

    @public
    def audit(
        self,
        ref: RefLike,
        against: Inputs | HasRef = (),
        *,
        fields: Strings = (),
        encoding: str = Recipe.encoding,
        splits: bool = True,
        tolerance: Quantity = 0,
        drop_to: str | None = None,
        purpose: str | None = None,
        suite: PathLike | None = None,
        clean_items: PathLike | None = None,
        paraphrase: bool = False,
        paraphrase_model: PathLike | None = None,
    ) -> Audit:
        """Search a revision's train split for its held-out splits and for the `against` sets."""
        from dataledger.audit.paraphrase.encoder import Encoder
        from dataledger.readers.in_memory import paths_and_tables
        from dataledger.revisions.auditing import AuditSpec, audit

        found, encoder = self._ref(ref), None
        if paraphrase or paraphrase_model:
            model = os.fspath(paraphrase_model or PARAPHRASE_MODEL)
            encoder = Encoder(model, self.execution.processes)
        with self._changing(), ExitStack() as copies:
            spec = AuditSpec(
                against=paths_and_tables(against, copies),
                fields=strings(fields),
                encoding=text_encoding(encoding),
                splits=splits,
                tolerance=quantities.share(tolerance, "--tolerance"),
                purpose=purpose,
                execution=self.execution,
                suite=Path(suite).expanduser() if suite else None,
                clean_items=Path(clean_items).expanduser().absolute() if clean_items else None,
                encoder=encoder,
            )
            return audit(self._store, found, spec, drop_to)
