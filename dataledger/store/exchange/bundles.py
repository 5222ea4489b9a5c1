"""A bundle: a ZIP of a parcel's files, each named by its hash, and of one that lists its events."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from dataledger.errors import InputError, LedgerError, UsageError
from dataledger.model.events import RevisionEvent, decoded, encoded
from dataledger.model.results import Transfer
from dataledger.storage import files
from dataledger.store.exchange.parcels import Parcel, by_kind, copy_checked, parcel_of
from dataledger.store.root import FORMAT_VERSION, Store

_NAME = re.compile(
    r"(shards|index|manifests|tokenizers|tables|evalsets|metrics|fits|records)/[0-9a-f]{64}\.[a-z]+"
)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


def write_bundle(store: Store, out: Path, with_data: bool) -> Transfer:
    """The file appears whole or not at all."""
    store.require()
    store.refuse_inside(out)
    if out.exists() and not zipfile.is_zipfile(out):
        raise UsageError(f"{out} exists, and is no bundle. Name another file.")
    with store.writing(), files.draft(out.parent) as draft:
        parcel = parcel_of(store, with_data)
        records = {
            "format_version": FORMAT_VERSION,
            "events": list(map(encoded, parcel.events)),
            "held": parcel.held,
        }
        parcel.add("records", files.canonical(records), "json")
        with zipfile.ZipFile(draft, "w") as archive:
            for name in parcel.openers:
                member = zipfile.ZipInfo(name)
                if not name.endswith(".parquet"):
                    member.compress_type = zipfile.ZIP_DEFLATED
                with archive.open(member, "w", force_zip64=True) as target:
                    copy_checked(parcel, name, target, store.root)
        files.sync(draft)
        draft.replace(out)
    return Transfer(
        path=out,
        records=by_kind(parcel.events),
        files=len(parcel.openers),
        bytes=out.stat().st_size,
        with_data=with_data,
        notes=parcel.notes,
    )


def _checked(archive: zipfile.ZipFile, path: Path) -> Parcel:
    names = [name for name in archive.namelist() if _NAME.fullmatch(name)]
    parcel = Parcel(openers={name: partial(archive.open, name) for name in names})
    for name in names:
        copy_checked(parcel, name, None, path)
    [listing] = (name for name in names if name.startswith("records/"))
    records = json.loads(parcel.read(listing))
    if records["format_version"] > FORMAT_VERSION:
        raise LedgerError(f"{path} is from a newer release. Upgrade dataledger.")
    parcel.events, parcel.held = decoded(records["events"]), records["held"]
    held = [e for e in parcel.events if isinstance(e, RevisionEvent) and e.revision in parcel.held]
    if missing := parcel.needed(parcel.events, held) - set(names):
        raise ValueError(f"it lacks {min(missing)}")
    return parcel


@contextmanager
def opened(path: Path) -> Iterator[Parcel]:
    """Every byte is checked before any is used."""
    with ExitStack() as stack:
        try:
            parcel = _checked(stack.enter_context(zipfile.ZipFile(path)), path)
        except (*_DAMAGE, OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is no bundle, or is damaged ({error}). Nothing was changed."
            ) from None
        yield parcel
