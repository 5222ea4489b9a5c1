"""The methods on datasets."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dataledger import quantities
from dataledger.errors import LedgerError
from dataledger.ledger.base import Base, PathLike, as_paths
from dataledger.recipe import Recipe, strings, text_encoding
from dataledger.store import revisions, tokenizers

if TYPE_CHECKING:
    from dataledger.audit.audit import Audit
    from dataledger.query import Row
    from dataledger.store.collection import Collection
    from dataledger.store.retirement import Retirement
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
        paths: PathLike | Iterable[PathLike] = (),
        name: str | None = None,
        *,
        recipe: Recipe | PathLike | None = None,
        **settings: Any,
    ) -> Summary:
        """Make a revision of files, folders, globs, URLs, or "-" for standard input.

        `settings` are the fields of Recipe, and tokenizer, append, store, format, collected_at, url
        and permission. They win over `recipe`, which is a Recipe or a TOML file.
        """
        from dataledger import recipe_file
        from dataledger.pipeline.ingest import ingest
        from dataledger.pipeline.request import request_of

        if isinstance(recipe, str | os.PathLike):
            stated = recipe_file.read(Path(recipe))
        else:
            stated = asdict(recipe) if recipe else {}
        if listed := as_paths(paths):
            stated["inputs"] = [*stated.get("inputs", ()), {"paths": listed}]
        with ExitStack() as copies:
            request = request_of(
                self._store, stated | settings | ({} if name is None else {"name": name}), copies
            )
            done = ingest(self._store, request, self.execution)
        summary = self._summary(done.ref, done.tokenizer.revision)
        return replace(summary, added=done.added, seconds=done.seconds)

    def derive(
        self,
        ref: str,
        name: str,
        *,
        where: str | None = None,
        tokens: quantities.Quantity | None = None,
    ) -> Summary:
        """A child of the documents that meet a SQL condition, or of at most `tokens` in train."""
        from dataledger.pipeline.selection import derive

        parent, before = revisions.resolve(self._store, ref), self._store.journal.last_number()
        most = None if tokens is None else quantities.count(tokens, "--tokens")
        with self._session() as sql:
            made = derive(self._store, sql, parent, name, where, most, self.execution)
        return replace(self._summary(made), added=self._store.journal.last_number() > before)

    def diff(self, old: str, new: str) -> dict[str, Any]:
        """What changed between two revisions, in documents, tokens and recipe."""
        from dataledger.summary import diff

        refs = [revisions.resolve(self._store, ref) for ref in (old, new)]
        for ref in refs:
            revisions.shards(self._store, ref)
        first = self._summary(refs[0])
        second = self.count(refs[1].revision, first.tokenizer_revision)
        with self._session() as sql:
            return diff(sql, first, second)

    def export(self, ref: str, out: PathLike, format: str, **settings: Any) -> dict[str, Any]:
        """Write files for a trainer. `settings` may give tokenizer, shuffle, seed and eod."""
        from dataledger.export.export import Request, export

        request = Request(Path(out).expanduser().absolute(), format, **settings)
        with self._changing():
            return export(self._store, revisions.resolve(self._store, ref), request, self.execution)

    def retire(
        self, ref: str, *, force: bool = False, undo: bool = False, dry_run: bool = False
    ) -> Retirement:
        """Give up a revision's shards, under every name, for `gc` to free. Until then, `undo`."""
        from dataledger.store import retirement

        found = revisions.resolve(self._store, ref)
        if dry_run:
            return retirement.concerned(self._store, found)
        with self._changing():
            if undo:
                return retirement.restore(self._store, found)
            return retirement.retire(self._store, found, force=force)

    def gc(self, *, dry_run: bool = False) -> Collection:
        """Free retired shards and whatever killed commands left. A running one is not touched."""
        from dataledger.store.collection import collect

        return collect(self._store, dry_run=dry_run)

    def datasets(self) -> list[Row]:
        """Every named revision."""
        with self._session() as sql:
            return sql.ask("summary.datasets")

    def show(self, ref: str, tokenizer: PathLike | None = None) -> Summary:
        """A revision's funnel, composition and manifest."""
        from dataledger.summary import distributions

        found = revisions.resolve(self._store, ref)
        pin = tokenizers.pin(self._store, os.fspath(tokenizer)) if tokenizer else None
        summary = self._summary(found, pin.revision if pin else None)
        if not revisions.holds(self._store, found.revision):
            return summary
        with self._session() as sql:
            return replace(summary, distributions=distributions(self._store, sql, found))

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
