"""The methods that take work to another ledger: bundle and pull."""

from dataclasses import replace
from pathlib import Path

from dataledger.ledger.base import Base, PathLike
from dataledger.model.constants import SHORT_ID
from dataledger.model.events import TakedownEvent
from dataledger.model.results import Transfer
from dataledger.public import public

_NAMED = 10


class Sharing(Base):
    @public
    def bundle(self, out: PathLike, *, with_data: bool = False) -> Transfer:
        """Write one file for `pull`. It holds no document's text unless `with_data`."""
        from dataledger.store.exchange.bundles import write_bundle

        return write_bundle(self._store, Path(out).expanduser().absolute(), with_data)

    @public
    def pull(self, source: PathLike | Base, *, with_data: bool = False) -> Transfer:
        """Take what another ledger or a bundle has and this one lacks, in one commit.

        It erases nothing. The result names the stored documents that a takedown refuses.
        """
        from dataledger.store.exchange.pulling import pull

        path = source.path if isinstance(source, Base) else Path(source).expanduser().absolute()
        with self._changing():
            done = pull(self._store, path, with_data)
        if not self._store.journal.events(TakedownEvent) or not (
            with_data or "takedown" in done.records
        ):
            return done
        from dataledger.revisions.takedown.finding import refused_documents

        refused = refused_documents(self._store, self.execution)
        return replace(done, refused=refused, notes=[*done.notes, *self._notes_on(refused)])

    def _notes_on(self, refused: list[str]) -> list[str]:
        if not refused:
            return []
        with self._session() as sql:
            rows = sql.ask("takedown.named", ids=refused[:_NAMED])
        named = ", ".join(f"{row['source_id']} ({row['doc_id'][:SHORT_ID]})" for row in rows)
        more = f" and {len(refused) - _NAMED:,} more" if len(refused) > _NAMED else ""
        return [
            f"A takedown refuses {len(refused):,} of the texts that this ledger holds:"
            f" {named}{more}. A pull erases nothing. To erase them, run:",
            'dataledger takedown --where refused --reason "a pulled takedown" --yes',
        ]
