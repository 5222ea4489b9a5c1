"""The methods on datasets."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Any

from dataledger import quantities
from dataledger.errors import LedgerError
from dataledger.ledger.base import Base, PathLike, as_paths
from dataledger.recipe import DEFAULT_TOKENIZER, Recipe, strings, text_encoding
from dataledger.store import revisions, tokenizers

if TYPE_CHECKING:
    from dataledger.audit.audit import Audit
    from dataledger.query import Row
    from dataledger.summary import Summary


class Datasets(Base):
    def _summary(self, ref: revisions.Ref, tokenizer_revision: str | None = None) -> Summary:
        from dataledger.summary import summarise

        if not (count := revisions.counted(self._store, ref.revision, tokenizer_revision)):
            raise LedgerError(f"{ref} has no count under that tokenizer. Run `dataledger count`.")
        with self._session() as sql:
            return summarise(self._store, sql, ref, count)

    def ingest(
        self,
        paths: PathLike | Iterable[PathLike],
        name: str,
        *,
        tokenizer: PathLike = DEFAULT_TOKENIZER,
        recipe: Recipe | None = None,
        collected_at: str | date | None = None,
        **settings: Any,
    ) -> Summary:
        """Make a revision of files, folders and globs. `settings` are fields of Recipe."""
        from dataledger.pipeline.ingest import Request, ingest
        from dataledger.pipeline.inputs import Input
        from dataledger.readers.discovery import discover

        recipe = replace(recipe or Recipe(), **settings)
        when = quantities.moment(collected_at, "--collected-at") if collected_at else None
        found = discover(as_paths(paths))
        inputs = [Input(file, recipe.source, recipe.license, when) for file in found.sources]
        request = Request(name, inputs, found.skipped, recipe, os.fspath(tokenizer), self.execution)
        done = ingest(self._store, request)
        summary = self._summary(done.ref, done.tokenizer.revision)
        return replace(summary, added=done.added, seconds=done.seconds)

    def datasets(self) -> list[Row]:
        """Every named revision."""
        with self._session() as sql:
            return sql.ask("summary.datasets")

    def show(self, ref: str, tokenizer: PathLike | None = None) -> Summary:
        """A revision's funnel, composition and manifest."""
        found = revisions.resolve(self._store, ref)
        pin = tokenizers.pin(self._store, os.fspath(tokenizer)) if tokenizer else None
        return self._summary(found, pin.revision if pin else None)

    def why(self, ref: str, document: str) -> list[Row]:
        """What became of a record, by source_id or doc_id; a duplicate shows its difference."""
        from dataledger.summary import why

        found = revisions.resolve(self._store, ref)
        with self._session() as sql:
            return why(self._store, sql, found, document)

    def count(self, ref: str, tokenizer: PathLike) -> Summary:
        """Count a revision under another tokenizer. The revision stays as it is."""
        from dataledger.pipeline.counting import ensure_count

        found = revisions.resolve(self._store, ref)
        with self._store.writing():
            pin = tokenizers.pin(self._store, os.fspath(tokenizer))
            ensure_count(self._store, found, pin, self.execution)
        return self._summary(found, pin.revision)

    def audit(
        self,
        ref: str,
        against: PathLike | Iterable[PathLike] = (),
        *,
        fields: str | Iterable[str] = (),
        encoding: str = Recipe.encoding,
        splits: bool = True,
        tolerance: quantities.Quantity = 0,
        drop_to: str | None = None,
        purpose: str | None = None,
    ) -> Audit:
        """Search a revision's train split for its held-out splits and for the `against` sets."""
        from dataledger.audit.audit import Request, audit

        request = Request(
            against=as_paths(against),
            fields=strings(fields),
            encoding=text_encoding(encoding),
            splits=splits,
            tolerance=quantities.share(tolerance, "--tolerance"),
            purpose=purpose,
            execution=self.execution,
        )
        with self._changing():
            return audit(self._store, revisions.resolve(self._store, ref), request, drop_to)
