"""The methods that take work to another ledger: replay, bundle and pull."""

import inspect
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dataledger.errors import InputError, LedgerError
from dataledger.ledger.base import Base, PathLike
from dataledger.ledger.datasets import Datasets
from dataledger.model.manifest import Ref
from dataledger.model.results import Summary, Transfer
from dataledger.model.values import JsonObject
from dataledger.public import public
from dataledger.store import revisions

if TYPE_CHECKING:
    from dataledger.audit.sets import EvalSet
    from dataledger.datasets.replay.links import Link


class Sharing(Datasets):
    def _replay_audit(self, link: "Link", sets: "list[EvalSet]") -> Ref:
        from dataledger.audit.paraphrase.encoder import Encoder
        from dataledger.datasets.auditing import AuditSpec, audit

        how = link.derive or {}
        splits = [f"{a.revision}:{a.split or ''}" for a in link.against if a.revision]
        model = how.get("paraphrase_model")
        spec = AuditSpec(
            against=[*splits, *sets],
            execution=self.execution,
            splits=False,
            purpose="replay",
            encoder=Encoder(model, self.execution.processes) if model else None,
        )
        parent = self._ref(str(link.parent)).of(how.get("split"))
        return self._ref(audit(self._store, parent, spec, link.name))

    def _replay_link(self, link: "Link", sets: "list[EvalSet]") -> Ref:
        if link.against:
            return self._replay_audit(link, sets)
        if link.derive is not None:
            how: JsonObject = link.derive | {"spans": bool(link.derive.get("spans"))}
            if unknown := how.keys() - inspect.signature(self.derive).parameters.keys():
                raise InputError(f"{link} has a setting {min(unknown)!r} that derive lacks.")
            return self._ref(
                self.derive(str(link.parent), link.name, tokenizer=link.tokenizer, **how)
            )
        stated = {"name": link.name, "tokenizer": link.tokenizer, "parent": link.parent}
        spec, done = self._ingest(link.settings | stated | {"inputs": link.inputs})
        if spec.holdout or (spec.recipe.clean_splits and not spec.parent):
            self._audit_splits(done.ref)
        return done.ref

    def _differs(self, link: "Link", made: Ref, hashes: dict[str, str]) -> LedgerError:
        read = revisions.manifest(self._store, made.revision).own_inputs if hashes else []
        for each in read:
            if each.sha256 not in hashes.values():
                return InputError(f"{each.uri} differs from the input of {link}.")
        return LedgerError(
            f"Replayed, {link} gave {made}, which the ledger now holds. Its inputs are the same, so"
            " a setting was edited or a rule has changed since that release."
        )

    @public
    def replay(self, file: PathLike, *, inputs: PathLike | Iterable[PathLike] = ()) -> Summary:
        """Rebuild a lineage from what `show(ref).recipe_file` holds, and check every id.

        `inputs` are folders in which to look for the files that have moved.
        """
        from dataledger.datasets.replay.links import Finder, read_links

        path, before = Path(file).expanduser().absolute(), self._store.journal.last_number()
        folders = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        finder = Finder(path, [Path(folder).expanduser().absolute() for folder in folders])
        links, work = read_links(path), []
        for link in (link for link in links if not revisions.holds(self._store, link.revision)):
            hashes: dict[str, str] = {}
            for each in link.inputs:
                own = each.pop("sha256")
                each["paths"] = [finder.file(uri, sha256, link) for uri, sha256 in own.items()]
                hashes |= own
            link.tokenizer = finder.tokenizer(self._store, link)
            sets = [finder.eval_set(self._store, each, link) for each in link.against if each.path]
            work.append((link, sets, hashes))
        for link, sets, hashes in work:
            if (made := self._replay_link(link, sets)).revision != link.revision:
                raise self._differs(link, made, hashes)
        last = Ref(links[-1].revision, links[-1].name)
        revisions.check_name(last.name)
        self._store.journal.commit(lambda: revisions.naming(self._store, last.name, last.revision))
        return replace(self._summary(last), added=self._store.journal.last_number() > before)

    @public
    def bundle(self, out: PathLike, *, with_data: bool = False) -> Transfer:
        """Write one file for `pull`. It holds no document's text unless `with_data`."""
        from dataledger.store.exchange.bundles import write_bundle

        return write_bundle(self._store, Path(out).expanduser().absolute(), with_data)

    @public
    def pull(self, source: PathLike | Base, *, with_data: bool = False) -> Transfer:
        """Take what another ledger or a bundle has and this one lacks, in one commit."""
        from dataledger.store.exchange.pulling import pull

        path = source.path if isinstance(source, Base) else Path(source).expanduser().absolute()
        with self._changing():
            return pull(self._store, path, with_data)
