"""The methods that take work to another ledger: bundle and pull."""

from pathlib import Path

from dataledger.ledger.base import Base, PathLike
from dataledger.model.results import Transfer
from dataledger.public import public


class Sharing(Base):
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
