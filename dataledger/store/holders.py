"""The copies of a ledger that use a --store. Each says so there, so that `gc` harms no other."""

import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from dataledger import lazy
from dataledger.errors import LedgerError
from dataledger.storage import files
from dataledger.store.root import Store

with lazy.imports():
    from dataledger.storage import folder


if TYPE_CHECKING:
    from dataledger.storage.folder import Folder

_ANNOUNCED = "announced"


class Holder(msgspec.Struct, frozen=True):
    """`token` tells one copy from another: moving a ledger keeps it, and copying does not."""

    token: str
    host: str
    root: str


def holder_of(store: Store) -> Holder:
    status = store.format_path.stat()
    return Holder(f"{status.st_ino}-{status.st_ctime_ns}", socket.gethostname(), str(store.root))


def _notes(address: str) -> "Folder":
    return folder.Folder(address) / "holders"


def register(store: Store, address: str) -> None:
    holder = holder_of(store)
    _notes(address).write(f"{holder.token}.json", msgspec.json.encode(holder))


def _copy_at(store: Store, root: str) -> Store | None:
    other = Store(Path(root))
    return other if other.exists and other.identity() == store.identity() else None


def announce(store: Store, earlier_root: str | None) -> None:
    """After a move or a copy, register this ledger, and the one at the place that it came from."""
    path, holder = store.lock_path(_ANNOUNCED), holder_of(store)
    note = f"{holder.token} {holder.root}".encode()
    with suppress(OSError, LedgerError):  # A store that is out of reach is tried again next time.
        if store.writable and not (path.exists() and path.read_bytes() == note):
            source = _copy_at(store, earlier_root) if earlier_root else None
            for address in store.addresses():
                register(store, address)
                register(source or store, address)
            files.overwrite(path, note)


def other_copies(store: Store, address: str) -> tuple[list[Store], list[str]]:
    """The other holders that can be read from here, and the notes of those that cannot."""
    notes, me = _notes(address), holder_of(store)
    copies, unreachable = [], []
    for name in (name for name in notes.listing() if name.endswith(".json")):
        holder = msgspec.json.decode(notes.read(name), type=Holder)
        try:
            copy = _copy_at(store, holder.root)
            is_known = holder.host == me.host or (copy and holder_of(copy).token == holder.token)
        except OSError:
            copy, is_known = None, False
        if not is_known and holder.token != me.token:
            unreachable.append(notes.shown(name))
        elif copy and copy.root != store.root:
            copies.append(copy)
    return copies, unreachable
