"""Keeps users' SQL from writing in the ledger. DuckDB's read-only mode covers only its own file."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from dataledger import lazy
from dataledger.errors import LedgerError
from dataledger.store.root import Store

with lazy.imports():
    import duckdb


_LOGGING = ("enable_logging", "enable_profiling")
_SETTING = ("attach", "export", "set", "pragma", "call", "execute")
MAY_WRITE = re.compile(rf"\b({'|'.join(('copy', *_SETTING, *_LOGGING))})\b", re.IGNORECASE)


@dataclass(frozen=True)
class Token:
    """`depth` counts the parentheses around it."""

    text: str
    is_string: bool
    depth: int

    @property
    def word(self) -> str:
        return "" if self.is_string else re.split(r"\s|--|/\*", self.text)[0].lower()


def tokens_of(query: str) -> Iterator[Token]:
    found, data, depth = duckdb.tokenize(query), query.encode(), 0
    ends = [start for start, _ in found[1:]] + [len(data)] * bool(found)
    for (start, kind), end in zip(found, ends, strict=True):
        text = data[start:end].decode(errors="replace")
        depth -= text.startswith(")")
        yield Token(text, kind == duckdb.token_type.string_const, depth)
        depth += text.startswith("(")


def _expression(tokens: list[Token]) -> str:
    """The literal, parameter or parenthesis that the tokens begin with, as SQL."""
    first = tokens[0]
    if first.word == "(":
        end = next(i for i, token in enumerate(tokens) if i and token.depth == first.depth)
        return "".join(token.text for token in tokens[: end + 1])
    if first.word == "$":
        return first.text + tokens[1].text
    if first.is_string or first.word.startswith(("$", "?")):
        return first.text
    bare = re.split(r"[\s(;]", "".join(token.text for token in tokens))[0]
    name = first.text.strip()[1:-1] if first.text.startswith('"') else bare
    return "'" + name.replace("'", "''") + "'"


def _copied_to(tokens: list[Token]) -> Iterator[str]:
    """The target of each COPY, which may also stand within a WITH."""
    open_copies = set[int]()
    for place, token in enumerate(tokens):
        open_copies = {depth for depth in open_copies if depth <= token.depth}
        if token.word == "copy":
            open_copies.add(token.depth)
        elif token.word == "to" and token.depth in open_copies and tokens[place + 1 :]:
            yield _expression(tokens[place + 1 :])


def _targets(tokens: list[Token]) -> Iterator[str]:
    """Each expression that may name a file that the statement writes."""
    words = [token.word for token in tokens]
    outer = [token.word for token in tokens if not token.depth]
    if copies := list(_copied_to(tokens)):
        yield from copies
    elif words[:2] == ["set", "variable"] or (
        words[:1] == ["attach"] and "read_only" in words and not {"false", "0"} & set(words)
    ):
        return
    elif set(outer[:3]) & set(_SETTING) or set(words) & set(_LOGGING):
        for place, token in enumerate(tokens):
            computed = token.word == "(" and words[place - 1] in ("attach", "database", "=", "to")
            if token.is_string or computed:
                yield _expression(tokens[place:])


def refuse_writes(
    store: Store, db: "duckdb.DuckDBPyConnection", statement: str, values: object
) -> None:
    """Raise if one statement would write inside the ledger or its store, or clear their parent."""
    tokens = list(tokens_of(statement))
    clears = {"overwrite", "filename_pattern"} & {token.word for token in tokens}
    for target in _targets(tokens):
        if isinstance(values, Mapping):
            used = {key: value for key, value in values.items() if f"${key}" in target}
            candidates = [db.execute(f"SELECT {target}", used).fetchall()[0][0]]
        elif isinstance(values, list | tuple) and target.startswith(("$", "?")):
            candidates = list(values)
        else:
            candidates = [db.execute(f"SELECT {target}").fetchall()[0][0]]
        for candidate in map(str, candidates):
            bare = re.sub(r"^(file://(localhost)?|file:|duckdb:|sqlite:)", "", candidate)
            path = Path(bare).expanduser().resolve()
            for folder in store.folders():
                if path.is_relative_to(folder) or (clears and folder.is_relative_to(path)):
                    raise LedgerError(
                        f"SQL may not write to {candidate}: that would change the ledger or its"
                        " store. Write elsewhere, or attach with (READ_ONLY)."
                    )
