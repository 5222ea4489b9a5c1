"""Text and Markdown: a file is one document, with its line ends as \\n."""

from collections.abc import Iterator

from dataledger.errors import InputError
from dataledger.readers.source import MAX_RECORD_BYTES, TOO_LARGE, Block, Options, Source


def whole_text(source: Source, options: Options) -> str:
    if not source.compression and source.size > MAX_RECORD_BYTES:
        raise InputError(TOO_LARGE)
    with source.text(options) as stream:
        text = stream.read(MAX_RECORD_BYTES + 1)
    if len(text) > MAX_RECORD_BYTES:
        raise InputError(TOO_LARGE)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise InputError(f"line {line}: {options.undecodable}") from None
    return text


def blocks(source: Source, options: Options) -> Iterator[Block]:
    record = {"text": whole_text(source, options)}
    yield lambda: [record]
