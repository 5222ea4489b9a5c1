"""The methods on several datasets at once."""

from dataclasses import replace

from dataledger import quantities
from dataledger.errors import UsageError
from dataledger.ledger.base import PathLike
from dataledger.ledger.making import Making
from dataledger.model.manifest import MixturePlan, RefLike
from dataledger.model.results import Overlap, Summary, Takedown
from dataledger.model.run import Mixture
from dataledger.public import public
from dataledger.quantities import Quantity
from dataledger.store import revisions, tokenizers


class Mixing(Making):
    @public
    def mix(
        self,
        parts: Mixture,
        name: str,
        *,
        tokens: Quantity | None = None,
        max_epochs: Quantity | None = None,
        temperature: Quantity | None = None,
        tokenizer: PathLike | None = None,
        audit: bool = True,
    ) -> Summary:
        """An immutable mixture, from weights by REF. `REF[condition]` is a slice of a dataset.

        With `audit`, every part's validation and test are then looked for in every part's train.
        """
        from dataledger.revisions.mixtures.making import mix
        from dataledger.revisions.mixtures.parts import named_parts

        store, before = self._store, self._store.journal.last_number()
        revisions.check_name(name)
        plan = MixturePlan(
            parts=named_parts(store, parts),
            asked_tokens=None if tokens is None else quantities.count(tokens, "--tokens"),
            max_epochs=None
            if max_epochs is None
            else quantities.amount(max_epochs, "--max-epochs"),
            temperature=None
            if temperature is None
            else quantities.amount(temperature, "--temperature"),
        )
        store.require_writable()
        with store.writing(), self._session() as sql:
            pin = tokenizers.chosen(store, plan.parts[0].revision, tokenizer)
            made = mix(store, sql, name, plan, pin, self.execution)
        if audit:
            self._audit_splits(made)
        return replace(self._summary(made), added=store.journal.last_number() > before)

    @public
    def overlap(self, *refs: RefLike, tokenizer: PathLike | None = None) -> Overlap:
        """How many tokens of each revision, or split, are in each other one, or nearly so."""
        from dataledger.dedup.overlap import overlap

        if len(found := [self._ref(ref) for ref in refs]) < 2:
            raise UsageError("Name at least two datasets.")
        with self._store.writing():
            pin = tokenizers.chosen(self._store, found[0].revision, tokenizer)
            return overlap(self._store, found, pin, self.execution)

    @public
    def takedown(self, where: str, reason: str, *, yes: bool = False) -> Takedown:
        """Erase the documents that meet a SQL condition, and their duplicates, everywhere.

        Without `yes` it only says what that would touch.
        """
        from dataledger.revisions.takedown.takedown import take_down

        if not (reason.strip() and where.strip()):
            raise UsageError("A takedown needs a condition and a --reason.")
        return take_down(self._store, where.strip(), reason, self.execution, confirmed=yes)
