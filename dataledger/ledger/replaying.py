"""Replay: each link of a recipe through the method that made it."""

import inspect
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dataledger.errors import InputError, LedgerError
from dataledger.ledger.base import PathLike
from dataledger.ledger.making import Steps
from dataledger.ledger.mixing import Mixing
from dataledger.model.manifest import Ref
from dataledger.model.results import Summary
from dataledger.model.values import JsonObject
from dataledger.public import public
from dataledger.store import revisions
from dataledger.version import __version__

if TYPE_CHECKING:
    from dataledger.audit.sets import EvalSet
    from dataledger.revisions.replay.links import Found, Link


class Replaying(Mixing):
    def _replay_audit(self, link: "Link", sets: "list[EvalSet]") -> Ref:
        from dataledger.audit.paraphrase.encoder import Encoder
        from dataledger.revisions.auditing import AuditSpec, audit

        how = link.derive or {}
        splits = [f"{a.revision}:{a.split or ''}" for a in link.against if a.revision]
        model = how.get("paraphrase_model")
        spec = AuditSpec(
            against=[*splits, *sets],
            execution=self.execution,
            splits=bool(how.get("clean_splits")),
            purpose="replay",
            encoder=Encoder(model, self.execution.processes) if model else None,
        )
        parent = self._ref(str(link.parent)).of(how.get("split"))
        return self._ref(audit(self._store, parent, spec, link.name))

    def _replay_link(self, link: "Link", found: "Found") -> Ref:
        for revision, steps, paths in found.scorings:
            self.score(revision, steps, table=paths or None)
        if link.mix is not None:
            return self._ref(self.mix(name=link.name, tokenizer=found.tokenizer, **link.mix))
        if link.against:
            return self._replay_audit(link, found.sets)
        if link.derive is not None:
            how: JsonObject = link.derive | {
                "spans": bool(link.derive.get("spans")),
                "steps": found.steps,
            }
            if "takedown" in how:
                raise LedgerError(f"{link} was a takedown, which no recipe can repeat.")
            if unknown := how.keys() - inspect.signature(self.derive).parameters.keys():
                raise InputError(f"{link} has a setting {min(unknown)!r} that derive lacks.")
            return self._ref(
                self.derive(str(link.parent), link.name, tokenizer=found.tokenizer, **how)
            )
        stated = {"name": link.name, "tokenizer": found.tokenizer, "parent": link.parent}
        inputs = [{"own_split": "none"} | each for each in found.inputs]
        spec, done = self._ingest(link.settings | stated | {"inputs": inputs, "steps": found.steps})
        if spec.holdout:
            self._audit_splits(done.ref)
        return done.ref

    def _differs(self, link: "Link", made: Ref) -> LedgerError:
        manifest = revisions.manifest(self._store, made.revision)
        hashes = {sha256 for each in link.inputs for sha256 in each["sha256"].values()}
        for each in manifest.own_inputs if hashes else ():
            if each.sha256 not in hashes:
                return InputError(f"{each.uri} differs from the input of {link}.")
        for step, table in zip(manifest.steps, link.steps, strict=False):
            if step.files != table.files:
                return InputError(f"A file of the step {step.name} differs from that of {link}.")
        cause = "its rules are the same, so a setting was edited"
        if corrected := link.corrected_rules():
            cause = f"release {__version__} has corrected {', '.join(corrected)}: see its changelog"
        return LedgerError(
            f"Replayed, {link} gave {made}, which the ledger now holds. Its inputs are the same,"
            f" and {cause}."
        )

    @public
    def replay(
        self, file: PathLike, *, inputs: PathLike | Iterable[PathLike] = (), steps: Steps = ()
    ) -> Summary:
        """Rebuild a lineage from what `show(ref).recipe_file` holds, and check every id.

        `inputs` are folders in which to look for the files that have moved. `steps` are the user's
        own that it needs, or their files.
        """
        from dataledger.revisions.replay.links import Finder, read_links
        from dataledger.steps.chain import offered_steps

        store, path = self._store, Path(file).expanduser().absolute()
        links, before = read_links(path), store.journal.last_number()
        folders = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        finder = Finder(
            path, [Path(each).expanduser().absolute() for each in folders], offered_steps(steps)
        )
        lacking = [link for link in links if not revisions.holds(store, link.revision)]
        for link, found in [(link, finder.everything(store, link)) for link in lacking]:
            if (made := self._replay_link(link, found)).revision != link.revision:
                raise self._differs(link, made)
        last = Ref(links[-1].revision, links[-1].name)
        revisions.check_name(last.name)
        store.journal.commit(lambda: revisions.naming(store, last.name, last.revision))
        return replace(self._summary(last), added=store.journal.last_number() > before)
