"""WARC and WET: a document for each response or conversion. One with no text counts as empty."""

from collections.abc import Iterator
from email.message import Message
from functools import partial
from typing import Any

from dataledger.errors import InputError, LedgerError
from dataledger.readers.html import NEEDS_EXTRA, page
from dataledger.readers.source import (
    MAX_RECORD_BYTES,
    TOO_LARGE,
    Block,
    Fault,
    Options,
    Record,
    Source,
    in_blocks,
)


def _payload(record: Any) -> tuple[Record | Fault, int]:
    header, http = record.rec_headers.get_header, record.http_headers
    kind = Message()
    kind["content-type"] = (
        http.get_header("Content-Type") if http else header("Content-Type")
    ) or ""
    found = {
        "id": header("WARC-Record-ID"),
        "url": header("WARC-Target-URI"),
        "date": header("WARC-Date"),
    }
    body = record.content_stream().read(MAX_RECORD_BYTES + 1)
    if len(body) > MAX_RECORD_BYTES:
        return Fault(f"record {found['id']}: {TOO_LARGE}"), 0
    while record.raw_stream.read(1 << 20):
        pass
    if record.raw_stream.limit:
        raise InputError(f"record {found['id']}: the file is cut short; fetch it again")
    if http and http.get_statuscode() != "200":
        return {**found, "text": "", "status": http.get_statuscode()}, 0
    return {**found, "body": (body, kind.get_content_type(), kind.get_content_charset())}, len(body)


def _payloads(source: Source) -> Iterator[tuple[Record | Fault, int]]:
    try:
        from warcio.archiveiterator import WARCIterator
        from warcio.exceptions import ArchiveLoadFailed
    except ImportError:
        raise LedgerError(NEEDS_EXTRA) from None
    with source.binary() as stream:
        try:
            yield from (
                _payload(r)
                for r in WARCIterator(stream)
                if r.rec_type in ("response", "conversion")
            )
        except (ArchiveLoadFailed, AttributeError, EOFError):
            raise InputError("it is not a whole WARC file") from None


def _extracted(block: Block) -> Iterator[Record | Fault]:
    for record in block():
        if isinstance(record, Fault) or "body" not in record:
            yield record
            continue
        rest = dict(record)
        body, kind, charset = rest.pop("body")
        if "html" in kind:
            yield rest | page(body, charset)
        elif kind == "text/plain":
            from resiliparse.parse.encoding import bytes_to_str

            yield rest | {"text": bytes_to_str(body, charset or "utf-8")}
        else:
            yield rest | {"text": "", "content_type": kind}


def blocks(source: Source, options: Options) -> Iterator[Block]:
    return (partial(_extracted, block) for block in in_blocks(_payloads(source)))
