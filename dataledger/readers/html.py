"""HTML: a page is one document, of its main text."""

import re
from collections.abc import Iterator

import webencodings

from dataledger.errors import InputError, LedgerError
from dataledger.readers import page_rights
from dataledger.readers.html_markup import PAD, Tree, padded, write_as_text
from dataledger.readers.plain import whole_text
from dataledger.readers.source import MAX_RECORD_BYTES, Block, Options, Record, Source

NEEDS_EXTRA = "Reading HTML pages needs the web extra: pip install resiliparse"
_DECLARED = re.compile(rb"""(?i)<meta[^>]+charset\s*=\s*["']?+(?!utf)""")
_AROUND_THE_TEXT = ["nav", "footer", "[role=navigation]"]


def decoded(body: bytes, label: str | None) -> str:
    """As a browser decodes it: by its byte order mark, or else by what WHATWG makes of a label."""
    encoding = webencodings.lookup(label or "") or webencodings.UTF8
    return str(webencodings.decode(body, "gb18030" if encoding.name == "gbk" else encoding)[0])


def _main_text(tree: Tree) -> str:
    """An article counts even within what looks like a sidebar, and so does a page's only text."""
    from resiliparse.extract.html2text import extract_plain_text

    text = extract_plain_text(tree, main_content=True, alt_texts=False)
    if not tree.body:
        return str(text)
    articles = tree.body.query_selector_all("article, main, [role=main]")
    longest = max(articles, key=lambda article: len(article.text), default=None)
    if longest and len(longest.text) > 2 * len(text):
        inner = "".join(child.html for child in longest.child_nodes)
        alone = extract_plain_text(inner, main_content=True, alt_texts=False)
        text = alone if len(alone) > 2 * len(text) else text
    if not text.strip() and tree.body.query_selector("p"):
        text = extract_plain_text(tree, alt_texts=False, skip_elements=_AROUND_THE_TEXT)
    return str(text)


def page(markup: str | bytes, label: str | None = None) -> Record:
    """A page's text without its navigation and the like. `label` is its header's charset."""
    try:
        from resiliparse.parse.encoding import detect_encoding
        from resiliparse.parse.html import HTMLTree
    except ImportError:
        raise LedgerError(NEEDS_EXTRA) from None
    if isinstance(markup, bytes):
        if not webencodings.lookup(label or ""):
            codec = str(detect_encoding(markup, from_html_meta=True))
            label = codec.replace("_", "-").replace("iso2022", "iso-2022").replace("16-", "16")
        markup = decoded(markup, label)
    tree = HTMLTree.parse(padded(markup))
    rights = page_rights.of_markup(tree, markup)
    write_as_text(tree)
    return rights | {
        "text": _main_text(tree).replace(PAD, ""),
        "title": tree.title and tree.title.replace(PAD, ""),
    }


def blocks(source: Source, options: Options) -> Iterator[Block]:
    """A file that is not UTF-8 is read by --encoding, or else by the charset that it declares."""
    with source.binary() as stream:
        data = stream.read(MAX_RECORD_BYTES + 1)
    is_named = options.encoding != "utf-8" and webencodings.lookup(options.encoding)
    if is_named and len(data) <= MAX_RECORD_BYTES:
        yield lambda: [page(data, options.encoding)]
        return
    try:
        markup: str | bytes = whole_text(source, options)
    except InputError:
        if len(data) > MAX_RECORD_BYTES or not _DECLARED.search(data, 0, 1024):
            raise
        markup = data
    yield lambda: [page(markup)]
