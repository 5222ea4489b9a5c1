"""The methods that make revisions, and score them."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from dataledger import quantities
from dataledger.errors import InputError, UsageError
from dataledger.inspection import summary
from dataledger.ledger.base import Inputs, PathLike
from dataledger.ledger.datasets import Datasets, Strings
from dataledger.model.events import ScoresEvent
from dataledger.model.manifest import Ref, RefLike, several
from dataledger.model.results import Preview, Scores, Summary
from dataledger.model.values import Json, JsonObject, Row
from dataledger.public import public
from dataledger.quantities import Quantity
from dataledger.recipe import Recipe, text_encoding
from dataledger.revisions.ingest import recipe_file
from dataledger.steps.functions import FunctionStep
from dataledger.store import revisions
from dataledger.store.revisions import score_events

if TYPE_CHECKING:
    from dataledger.revisions.derive.selection import SelectionSpec
    from dataledger.revisions.ingest.ingest import Ingested
    from dataledger.revisions.ingest.spec import IngestSpec
    from dataledger.steps.chain import Chain

_SAMPLE = 2000
Steps = Iterable[object] | str | FunctionStep
"""Functions marked by `dataledger.steps`, names as --step takes them, and datatrove filters."""


def _stated(given: JsonObject, copies: ExitStack) -> JsonObject:
    """The settings of an ingest's recipe, with its arguments over them."""
    from dataledger.readers.in_memory import paths_and_tables

    recipe = given.get("recipe")
    if isinstance(recipe, str | os.PathLike):
        stated = recipe_file.read(Path(recipe))
    else:
        stated = {k: v for k, v in asdict(recipe).items() if k != "steps"} if recipe else {}
    if "steps" in given:
        stated.pop(recipe_file.FOLDER, None)
    stated |= {key: given[key] for key in recipe_file.SETTINGS if key in given}
    if listed := paths_and_tables(given.get("paths", ()), copies):
        stated["inputs"] = [*stated.get("inputs", ()), {"paths": listed}]
    return stated


class Making(Datasets):
    @public
    def ingest(
        self,
        paths: Inputs = (),
        name: str | None = None,
        *,
        recipe: Recipe | PathLike | None = None,
        tokenizer: PathLike | None = None,
        append: bool | None = None,
        parent: RefLike | None = None,
        store: PathLike | None = None,
        format: str | None = None,
        text_fields: Strings | None = None,
        id_field: str | None = None,
        url_field: str | None = None,
        source: str | None = None,
        license: str | None = None,
        collected_at: str | date | None = None,
        url: str | None = None,
        permission: str | None = None,
        encoding: str | None = None,
        on_error: str | None = None,
        dedup: str | None = None,
        threshold: float | None = None,
        bucket_cap: int | None = None,
        split: str | None = None,
        held_out_tokens: Quantity | None = None,
        own_split: str | None = None,
        split_by: str | None = None,
        seed: int | None = None,
        pii: str | None = None,
        languages: Strings | None = None,
        allow_licenses: Strings | None = None,
        quality: str | None = None,
        paragraphs: bool | None = None,
        spans: bool | None = None,
        clean_splits: bool | None = None,
        holdout: RefLike | None = None,
        steps: Steps | None = None,
        preset: str | None = None,
        step_settings: Mapping[str, Json] | None = None,
        inputs: Iterable[JsonObject] | None = None,
    ) -> Summary:
        """Make a revision of files, folders, globs, URLs, "-" for standard input, or a table.

        An argument that is given wins over `recipe`, which is a Recipe or a TOML file. The rest
        are as in Recipe. `inputs` are as a recipe file's, each with its own `paths` and settings.
        """
        given = {key: value for key, value in locals().items() if value is not None}
        with ExitStack() as copies:
            spec, done = self._ingest(_stated(given, copies))
        if spec.holdout:
            self._audit_splits(done.ref)
        made = self._summary(done.ref, done.tokenizer.revision)
        return replace(made, added=done.added, seconds=done.seconds)

    def _ingest(self, stated: JsonObject) -> "tuple[IngestSpec, Ingested]":
        from dataledger.revisions.ingest.ingest import ingest
        from dataledger.revisions.ingest.spec import ingest_spec

        with ExitStack() as copies:
            spec = ingest_spec(self._store, stated, copies)
            return spec, ingest(self._store, spec, self.execution)

    def _with_clean_splits(self, parent: Ref, name: str) -> Ref:
        from dataledger.revisions.derive.clean_splits import derive_clean_splits

        return derive_clean_splits(self._store, parent, name, self.execution)

    def _audit_splits(self, ref: Ref) -> None:
        """Put on record that the held-out splits are clean, if there is a split to compare."""
        found = self._summary(ref)
        if None in found.split_audits.values() and found.stages["train"]["documents"]:
            with suppress(InputError):  # Its documents are too short to check.
                self.audit(found, purpose="the check of its own splits")

    @public
    def derive(
        self,
        ref: RefLike,
        name: str,
        *,
        where: str | None = None,
        tokens: Quantity | None = None,
        spans: bool = False,
        clean_splits: bool = False,
        holdout: RefLike | None = None,
        tokenizer: PathLike | None = None,
        seed: Quantity = 0,
        top: str | None = None,
        steps: Steps = (),
        preset: str | None = None,
        minus: RefLike | Iterable[RefLike] = (),
    ) -> Summary:
        """A child of the documents that pass the `steps` and a SQL condition.

        Train is then cut to `tokens`, the best by the score `top`. `spans` cuts repeated passages,
        and `clean_splits` the held-out documents that leak. With a `holdout`, validation and test
        are that revision's, and only train is changed. `minus` removes what others hold too.
        """
        from dataledger.revisions.derive.selection import SelectionSpec
        from dataledger.steps.chain import Chain, chain_of

        made, before = self._ref(ref), self._store.journal.last_number()
        spec = SelectionSpec(
            where=where,
            tokens=None if tokens is None else quantities.count(tokens, "--tokens"),
            tokenizer=os.fspath(tokenizer) if tokenizer else None,
            seed=quantities.count(seed, "--seed", 0),
            top=top,
            minus=[self._ref(other) for other in several(minus)],
            holdout=revisions.holdout(self._store, holdout) if holdout else None,
        )
        revisions.check_name(name)
        revisions.refuse_mixture(self._store, made, "derive")
        chain = chain_of(steps, preset)
        if (spec.seed or top) and not spec.tokens:
            raise UsageError(
                "--seed and --top choose which documents --tokens takes. Give that too."
            )
        if not (spec or chain or spans or clean_splits) or made.split:
            raise UsageError(
                "Give a whole revision, and --where, --tokens, --step, --minus, --holdout, --spans"
                " or --clean-splits."
            )
        if clean_splits and (holdout or revisions.manifest(self._store, made.revision).holdout):
            raise UsageError("--clean-splits would change the --holdout set, which train avoids.")
        with self._store.writing():
            if chain:
                made = self._selected(made, name, SelectionSpec(holdout=spec.holdout))
                made, spec = self._rederived(made, name, chain), replace(spec, holdout=None)
            counted = (
                summary.step_rows(revisions.manifest(self._store, made.revision)) if chain else []
            )
            made = self._selected(made, name, spec)
            if spans:
                made = self._rederived(made, name, Chain())
            if clean_splits:
                made = self._with_clean_splits(made, name)
        if clean_splits or holdout:
            self._audit_splits(made)
        shown = self.count(str(made), tokenizer) if tokenizer else self._summary(made)
        return replace(shown, steps=counted, added=self._store.journal.last_number() > before)

    def _selected(self, parent: Ref, name: str, spec: "SelectionSpec") -> Ref:
        from dataledger.revisions.derive.selection import derive

        if not spec:
            return parent
        with self._session() as sql:
            return derive(self._store, sql, parent, name, spec, self.execution)

    def _rederived(self, parent: Ref, name: str, chain: "Chain") -> Ref:
        from dataledger.revisions.derive.restaging import rederive

        return rederive(self._store, parent, name, chain, self.execution)

    @public
    def preview(
        self, paths: Inputs = (), documents: Quantity = _SAMPLE, **settings: Json
    ) -> Preview:
        """Run `ingest`'s settings on a sample of so many documents, and commit nothing."""
        from dataledger.revisions.ingest.spec import ingest_spec
        from dataledger.revisions.preview.previews import preview_ingest

        sample = quantities.count(documents, "--preview")
        if unknown := settings.keys() - {*recipe_file.SETTINGS, "recipe"}:
            raise UsageError(f"ingest has no setting {min(unknown)!r}.")
        given = {key: value for key, value in settings.items() if value is not None}
        with ExitStack() as copies:
            stated = {"name": "preview"} | _stated(given | {"paths": paths}, copies)
            spec = ingest_spec(self._store, stated, copies)
            return preview_ingest(self._store, spec, sample, self.execution)

    @public
    def preview_derive(
        self,
        ref: RefLike,
        documents: Quantity = _SAMPLE,
        *,
        where: str | None = None,
        steps: Steps = (),
        preset: str | None = None,
    ) -> Preview:
        """The same for `derive`'s steps and condition, on a sample of train."""
        from dataledger.revisions.derive.selection import failing
        from dataledger.revisions.preview.previews import preview_derive
        from dataledger.steps.chain import chain_of

        parent, sample = self._ref(ref), quantities.count(documents, "--preview")
        revisions.refuse_mixture(self._store, parent, "derive")
        pin = revisions.manifest(self._store, parent.revision).tokenizer
        with self._session() as sql:
            rows = failing(self._store, sql, parent, where, pin, self.execution) if where else {}
        return preview_derive(
            self._store, parent, chain_of(steps, preset), rows, sample, self.execution
        )

    @public
    def score(
        self,
        ref: RefLike,
        steps: Steps = (),
        *,
        table: Inputs | None = None,
        encoding: str = Recipe.encoding,
    ) -> Scores:
        """Add scores to a revision, which stays as it is: by score steps, or from a `table`.

        That is files or a frame with an id and numbers, or Dolma's attributes.
        """
        from dataledger.readers.in_memory import paths_and_tables
        from dataledger.revisions.scores.computing import score_by_steps
        from dataledger.revisions.scores.importing import score_from_files
        from dataledger.steps.chain import chain_of

        store, found, chain = self._store, self._ref(ref), chain_of(steps)
        unmatched = 0
        left_out: list[str] = []
        if bool(chain) == (table is not None) or found.split:
            raise UsageError("Give a whole revision, and either --step or --from.")
        store.require_writable()
        revisions.refuse_mixture(store, found, "score")
        with store.writing(), ExitStack() as stack:
            if table is None:
                event = score_by_steps(store, found, chain, self.execution)
            else:
                sql, paths = stack.enter_context(self._session()), paths_and_tables(table, stack)
                event, unmatched, left_out = score_from_files(
                    store, sql, found, paths, text_encoding(encoding)
                )

            def events() -> list[ScoresEvent]:
                standing = score_events(store, found.revision)
                return [] if all(standing.get(name) == event for name in event.names) else [event]

            added = store.journal.commit(events)
        with self._session() as sql:
            return Scores(
                name=found.name,
                revision=found.revision,
                documents=revisions.manifest(store, found.revision).documents,
                scores=sql.ask("scores.spread", revision=found.revision, names=event.names),
                unmatched=unmatched,
                added=added,
                left_out=left_out,
            )

    @public
    def steps(self) -> list[Row]:
        """The built-in steps, with their settings."""
        from dataledger.steps import builtin

        return builtin.described()
