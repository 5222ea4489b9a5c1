"""Files into records, a module a format. Ingest, audit and run import all read through here.

A reader cuts a file into blocks and leaves the parsing of each until it is called, so that workers
can share one large file, and a resumed job can pass over what is done.
"""

import importlib
from collections.abc import Iterator
from types import ModuleType

from dataledger.errors import InputError
from dataledger.readers.formats import TOKEN_READER
from dataledger.readers.source import Block, Fault, Options, Record, Source

__all__ = ["Block", "Fault", "Options", "Record", "Source", "block_count", "blocks", "records"]


def _reader(source: Source) -> ModuleType:
    reader = TOKEN_READER if source.layout else source.reader
    return importlib.import_module(f"{__name__}.{reader}")


def blocks(source: Source, options: Options) -> Iterator[Block]:
    """The file's blocks: always the same ones for the same bytes.

    Damage that stops the reading, such as a cut in a compressed stream, is the last block's Fault.
    """
    try:
        source.refuse_pointer()
        source.refuse_expansion()
        yield from _reader(source).blocks(source, options)
    except InputError as error:
        fault = Fault(error.message)
        yield lambda: [fault]


def block_count(source: Source, options: Options) -> int | None:
    """How many blocks the file has, if each can be reached without reading those before it."""
    counter = getattr(_reader(source), "block_count", None)
    try:
        return counter(source, options) if counter and not source.compression else None
    except InputError:
        return None


def records(source: Source, options: Options) -> Iterator[Record]:
    """Every record of a file; the first fault is an error."""
    for block in blocks(source, options):
        for record in block():
            if isinstance(record, Fault):
                raise record.error(source)
            yield record
