"""HTML: a page is one document, of its main text."""

from collections.abc import Iterator

from dataledger.errors import LedgerError
from dataledger.readers.plain import whole_text
from dataledger.readers.source import Block, Options, Record, Source

NEEDS_EXTRA = "Reading HTML pages needs the web extra: pip install resiliparse"


def page(markup: str | bytes, encoding: str | None = None) -> Record:
    """A page's text without its navigation and the like. Bytes are decoded as a browser would."""
    try:
        from resiliparse.extract.html2text import extract_plain_text
        from resiliparse.parse.encoding import bytes_to_str, detect_encoding
        from resiliparse.parse.html import HTMLTree
    except ImportError:
        raise LedgerError(NEEDS_EXTRA) from None
    if isinstance(markup, bytes):
        markup = bytes_to_str(markup, encoding or str(detect_encoding(markup, from_html_meta=True)))
    tree = HTMLTree.parse(markup)
    return {
        "text": extract_plain_text(tree, main_content=True, alt_texts=False),
        "title": tree.title,
    }


def plain_page(body: bytes, encoding: str | None) -> str:
    try:
        from resiliparse.parse.encoding import bytes_to_str
    except ImportError:
        raise LedgerError(NEEDS_EXTRA) from None
    return str(bytes_to_str(body, encoding or "utf-8"))


def blocks(source: Source, options: Options) -> Iterator[Block]:
    markup = whole_text(source, options)
    yield lambda: [page(markup)]
