"""Messages are written with the command line's flags. In Python they name the arguments instead."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from dataledger.errors import LedgerError

_RENAMED = {
    "text_field": "text_fields",
    "language": "languages",
    "allow_license": "allow_licenses",
    "field": "fields",
    "map": "mapping",
    "param": "params",
    "ledger": "path",
    "set": "config",
    "step": "steps",
    "from": "table",
    "preview": "documents",
}
_SWITCHES = ("force", "pool", "replace", "append", "paragraphs", "undo", "spans", "paraphrase")
_QUOTED = r"`[^`]*`|(?<!\w)'[^']*'(?!\w)"
_VALUE = r"(?: (?P<word>skip|bytes|none|off|near|redact|gopher)\b| (?P<stand_in>[A-Z]{2,})\b)?"
_FLAG = re.compile(rf"{_QUOTED}|(?<![\w/-])--(?P<flag>[a-z][a-z-]*){_VALUE}")


def _as_argument(found: re.Match[str], own: Collection[str]) -> str:
    """A quoted command, or a user's own text, stays as it is."""
    if not found["flag"]:
        return found[0]
    name = found["flag"].replace("-", "_")
    name = name if name in own else _RENAMED.get(name, name)
    if found["word"]:
        return f'{name}="{found["word"]}"'
    if found["stand_in"]:
        return f"{name}={found['stand_in']}"
    return f"{name}=True" if name in _SWITCHES else name


@contextmanager
def naming_arguments(own: Collection[str] = ()) -> Iterator[None]:
    """`own` are the parameters of the function that was called."""
    try:
        yield
    except LedgerError as error:
        error.args = (_FLAG.sub(lambda found: _as_argument(found, own), error.for_command_line),)
        raise
