"""WARC and WET: a document for each response or conversion. One with no text counts as empty."""

import io
from collections.abc import Iterator
from email.message import Message
from functools import partial

import urllib3
from warcio.archiveiterator import WARCIterator
from warcio.bufferedreaders import ChunkedDataReader
from warcio.exceptions import ArchiveLoadFailed
from warcio.recordloader import ArcWarcRecord

from dataledger.errors import InputError
from dataledger.readers import page_rights
from dataledger.readers.html import decoded, page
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
from dataledger.text import site_rules

_UNDECODED = {"compress", "x-compress", "dcb", "dcz", "sdch", "lzma", "xz", "bzip2", "exi"}
"""Content codings that no library here undoes. Any other is ignored, as by a browser."""


def _decoded(body: bytes, coding: str) -> bytes | None:
    """None if it cannot be. Some crawlers store a page decoded, and leave the header."""
    if _UNDECODED.isdisjoint(name.strip() for name in coding.split(",")):
        response = urllib3.HTTPResponse(
            io.BytesIO(body), {"content-encoding": coding}, preload_content=False
        )
        try:
            if (content := response.read(MAX_RECORD_BYTES + 1)) or not body:
                return content
        except urllib3.exceptions.DecodeError:
            pass
    return body if body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<") else None


def _payload(record: ArcWarcRecord) -> tuple[Record | Fault, int]:
    header, http = record.rec_headers.get_header, record.http_headers
    kind = Message()
    kind["content-type"] = (
        http.get_header("Content-Type") if http else header("Content-Type")
    ) or ""
    found: Record = {
        "id": header("WARC-Record-ID"),
        "url": header("WARC-Target-URI"),
        "date": header("WARC-Date"),
    }
    is_chunked = http and "chunked" in (http.get_header("Transfer-Encoding") or "").lower()
    stream = ChunkedDataReader(record.raw_stream) if is_chunked else record.raw_stream
    body = stream.read(MAX_RECORD_BYTES + 1)
    while record.raw_stream.read(1 << 20):
        pass
    if record.raw_stream.limit:
        raise InputError(f"record {found['id']}: the file is cut short; fetch it again")
    if http and http.get_statuscode() != "200":
        return {**found, "text": "", "status": http.get_statuscode()}, 0
    headers = http.headers if http else ()
    found |= page_rights.of_headers(headers)
    coding = ",".join(v.lower() for name, v in headers if name.lower() == "content-encoding")
    if coding and len(body) <= MAX_RECORD_BYTES and (body := _decoded(body, coding)) is None:
        return Fault(f"record {found['id']}: its Content-Encoding {coding} cannot be undone"), 0
    if len(body) > MAX_RECORD_BYTES:
        return Fault(f"record {found['id']}: {TOO_LARGE}"), 0
    if record.rec_type == "conversion" and kind.get_content_type() == "text/plain":
        return {**found, "text": body.decode("utf-8-sig", "replace")}, len(body)
    return {**found, "body": (body, kind.get_content_type(), kind.get_content_charset())}, len(body)


def _payloads(source: Source) -> Iterator[tuple[Record | Fault, int]]:
    with source.binary() as stream:
        try:
            for record in WARCIterator(stream):
                if record.rec_type in ("response", "conversion"):
                    yield _payload(record)
        except (ArchiveLoadFailed, AttributeError, EOFError):
            raise InputError("it is not a whole WARC file") from None


def _extracted(block: Block) -> Iterator[Record | Fault]:
    for record in block():
        if isinstance(record, Fault) or "body" not in record:
            yield record
            continue
        rest = dict(record)
        body, kind, charset = rest.pop("body")
        if "html" in kind and not site_rules.file_at(rest["url"]):
            yield page_rights.joined(rest, page(body, charset))
        elif kind == "text/plain" or site_rules.file_at(rest["url"]):
            yield rest | {"text": decoded(body, charset)}
        else:
            yield rest | {"text": "", "content_type": kind}


def blocks(source: Source, options: Options) -> Iterator[Block]:
    return (partial(_extracted, block) for block in in_blocks(_payloads(source)))
