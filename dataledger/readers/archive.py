"""tar and zip: each member is read as the file that its name says it is. Nothing is unpacked."""

import logging
import mmap
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO

from dataledger import readers
from dataledger.errors import InputError
from dataledger.readers.formats import FORMATS, kind_of
from dataledger.readers.source import (
    BLOCK_BYTES,
    TOO_PACKED,
    Block,
    Fault,
    Options,
    Record,
    Source,
    in_blocks,
)

log = logging.getLogger(__name__)
_RECORD_BYTES = 200


def _members(source: Source) -> Iterator[tuple[str, int, IO[bytes]]]:
    with source.binary() as stream:
        if source.format == "zip":
            with zipfile.ZipFile(stream) as zipped:
                if sum(info.file_size for info in zipped.infolist()) > source.most_bytes:
                    raise InputError(TOO_PACKED)
                yield from (
                    (i.filename, i.file_size, zipped.open(i))
                    for i in zipped.infolist()
                    if not i.is_dir()
                )
        else:
            with tarfile.open(fileobj=stream, mode="r|") as tarred:
                for entry in tarred:
                    if entry.size > source.most_bytes:
                        raise InputError(TOO_PACKED)
                    if entry.isfile() and (file := tarred.extractfile(entry)):
                        yield entry.name, entry.size, file
                    elif not entry.isdir():
                        log.warning(
                            "Not read (not a regular file): %s in %s", entry.name, source.uri
                        )


def _content(file: IO[bytes], size: int) -> bytes | mmap.mmap:
    """A member's bytes, seekable: in memory, or for a large one in a file that has no name."""
    if size <= BLOCK_BYTES:
        return file.read()
    with tempfile.TemporaryFile() as spool:
        while chunk := file.read(1 << 20):
            spool.write(chunk)
        spool.flush()
        return mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ)


def _records(source: Source, options: Options) -> Iterator[tuple[Record | Fault, int]]:
    try:
        for name, size, file in _members(source):
            extension, compression = kind_of(name)
            hidden = any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(name).parts)
            if hidden or not extension or FORMATS[extension][1] == "archive":
                log.warning(
                    "Not read (%s): %s in %s",
                    "hidden" if hidden else "unknown format",
                    name,
                    source.uri,
                )
                continue
            member = Source(
                f"{source.uri}/{name}",
                *FORMATS[extension],
                compression,
                size,
                content=_content(file, size),
            )
            for record in (
                record for block in readers.blocks(member, options) for record in block()
            ):
                if isinstance(record, Fault):
                    yield Fault(f"{name}: {record}"), 0
                else:
                    named = (
                        {**record, "path": name} if member.format in ("text", "html") else record
                    )
                    yield (
                        named,
                        sum(len(v) if type(v) is str else _RECORD_BYTES for v in record.values()),
                    )
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        ValueError,
    ) as error:
        raise InputError(f"it is not a whole, readable {source.format} archive ({error})") from None


def blocks(source: Source, options: Options) -> Iterator[Block]:
    return in_blocks(_records(source, options))
