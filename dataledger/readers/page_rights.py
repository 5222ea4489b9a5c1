"""What a page says of its own use: opt-outs in its headers and meta tags, and its licence.

They become fields of its record. `noai` lists its addressees, of whom `robots` is everyone.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from dataledger import lazy
from dataledger.model.constants import NOAI, TDM_RESERVATION
from dataledger.readers.html_markup import Node, Tree
from dataledger.readers.source import Record

with lazy.imports():
    import license_expression

EVERYONE = "robots"
_WITH_VALUES = ("unavailable_after", "max-snippet", "max-image-preview", "max-video-preview")
_LICENSE_NAMES = {"license", "dc.license", "dcterms.license", "dc.rights", "dcterms.rights"}
_META_TAG = re.compile(r"""<(?i:meta)(?:[^>"']++|"[^"<]*+"|'[^'<]*+'|["'])*+""")
_TELLING_TAGS = (
    "meta[content*=noai i], meta[name*=tdm i], meta[http-equiv*=tdm i], meta[name*=license i],"
    " meta[name*=rights i]"
)
_MEDIA = {"figure", "figcaption", "picture", "blockquote", "video", "audio"}
_CREDITS = re.compile(r"(?i)caption|credit|photo|image|comment")
_WHOLE_WORKS = re.compile(r"Article|Posting|WebPage|CreativeWork|Book|Report")
_ADDRESS = re.compile(r"(?i)(?:https?:)?//(?:www\.)?([^?#\s]*)(?:[?#]\S*)?")
_CREATIVE_COMMONS = re.compile(
    r"creativecommons\.org/licenses/(by(?:-nc)?(?:-nd|-sa)?)/(1\.0|2\.[05]|[34]\.0)"
    r"(?:/(?!deed|legalcode)([a-z]+))?(?:/(?:deed|legalcode)[\w.-]*)?"
)
_LISTED = re.compile(r"(?:spdx|opensource)\.org/licenses?/([\w.+-]+?)(?:\.html|\.php|\.txt)?")
_OTHERS = {
    r"creativecommons\.org/publicdomain/zero/1\.0(?:/[\w.-]*)?": "CC0-1.0",
    r"creativecommons\.org/publicdomain/mark/1\.0(?:/[\w.-]*)?": "CC-PDM-1.0",
    r"apache\.org/licenses/license-2\.0(?:\.html|\.txt)?": "Apache-2.0",
    r"nationalarchives\.gov\.uk/doc/open-government-licence/version/3": "OGL-UK-3.0",
}


@cache
def _listed_ids() -> dict[str, str]:
    return {key.lower(): key for key in license_expression.get_spdx_licensing().known_symbols}


def spdx_id(address: str) -> str | None:
    """None unless the address is that of one licence. GNU's do not say if later versions count."""
    if not (match := _ADDRESS.fullmatch(address.strip())):
        return None
    path = match[1].lower().rstrip("/")
    if commons := _CREATIVE_COMMONS.fullmatch(path):
        spelled = "-".join(filter(None, ["cc", *commons.groups()]))
        return _listed_ids().get(spelled) if commons[3] else spelled.upper()
    if listed := _LISTED.fullmatch(path):
        return _listed_ids().get(listed[1])
    return next((own for pattern, own in _OTHERS.items() if re.fullmatch(pattern, path)), None)


def _addressed(directives: str, addressee: str) -> Iterator[str]:
    """Whom `noai` is for. In a header, `bot:` addresses the directives that follow it."""
    for word, colon in re.findall(r"([\w-]+)\s*(:?)", directives.lower()):
        if colon and word not in _WITH_VALUES and not word.isdecimal():
            addressee = word
        elif word == NOAI:
            yield addressee


def _fields(addressees: Iterable[str], reservations: Iterable[str]) -> Record:
    fields: Record = {}
    if addressed := sorted(set(addressees)):
        fields[NOAI] = addressed
    if stated := {value.strip(" \t\"'") for value in reservations} & {"0", "1"}:
        fields[TDM_RESERVATION] = int(max(stated))
    return fields


def _license(addresses: Iterable[str]) -> Record:
    """A page that names several licences, or one that has no id, has no certain one."""
    ids = set(map(spdx_id, addresses))
    return {"license": ids.pop()} if len(ids) == 1 and None not in ids else {}


def of_headers(headers: Iterable[tuple[str, str]]) -> Record:
    addressees, reservations, licenses = list[str](), list[str](), list[str]()
    for name, value in headers:
        if (name := name.lower()) == "x-robots-tag":
            addressees += _addressed(value, EVERYONE)
        elif name == "tdm-reservation":
            reservations += value.split(",")
        elif name == "link":
            licenses += re.findall(r'(?i)<([^>]*)>[^,<]*rel="?license\b', value)
    return _fields(addressees, reservations) | _license(licenses)


def _is_of_a_part(link: Node) -> bool:
    """Whether a link stands in a picture's credit, a quotation or a comment."""
    node = link.parent
    while node and node.tag not in ("body", "article", "main", "html", "#document"):
        is_other_subject = node.hasattr("about") and node["about"] not in ("", "#")
        if node.tag in _MEDIA or is_other_subject or _CREDITS.search(node.class_name or ""):
            return True
        node = node.parent
    return False


def _structured_licenses(script: str) -> Iterator[str]:
    with suppress(ValueError, RecursionError, AttributeError, TypeError):
        data = json.loads(script)
        for item in data if isinstance(data, list) else data.get("@graph", [data]):
            if _WHOLE_WORKS.search(str(item.get("@type"))) and (own := item.get("license")):
                yield own if isinstance(own, str) else str(own.get("url") or own.get("@id"))


def _linked_licenses(tree: Tree, with_scripts: bool) -> Iterator[str]:
    selector = "[rel~=license i]" + ', script[type$="ld+json"]' * with_scripts
    for node in tree.document.query_selector_all(selector):
        if node.tag == "script":
            yield from _structured_licenses(node.text) if '"license"' in node.text else ()
        elif node.hasattr("href") and not _is_of_a_part(node):
            yield node["href"]


def of_markup(tree: Tree, markup: str) -> Record:
    """A node of the tree is slow to fetch, so the markup is first searched for what to fetch."""
    addressees, reservations, licenses = list[str](), list[str](), list[str]()
    tags = " ".join(_META_TAG.findall(markup)).lower()
    is_telling = any(word in tags for word in (NOAI, "tdm-reservation", "license", "rights"))
    for tag in tree.document.query_selector_all(_TELLING_TAGS) if is_telling else ():
        name = (tag.getattr("name") or tag.getattr("http-equiv") or "").strip().lower()
        content = tag.getattr("content") or ""
        if name == "tdm-reservation":
            reservations.append(content)
        elif name in _LICENSE_NAMES and _ADDRESS.fullmatch(content.strip()):
            licenses.append(content)
        elif NOAI in content.lower() and name not in ("", "description", "keywords"):
            addressees += _addressed(content, EVERYONE if name == "x-robots-tag" else name)
    if "icense" in markup or "LICENSE" in markup:
        licenses += _linked_licenses(tree, '"license"' in markup)
    return _fields(addressees, reservations) | _license(licenses)


def joined(of_response: Record, of_page: Record) -> Record:
    """A page's TDM reservation and its licence take the place of its headers'."""
    addressees = sorted({*of_response.get(NOAI, ()), *of_page.get(NOAI, ())})
    return of_response | of_page | ({NOAI: addressees} if addressees else {})
