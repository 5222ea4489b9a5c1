"""The .sql files that ship with the package."""

import re
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
FOLDER = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent / "sql"
"""Inside the package in a wheel, and beside it in a checkout."""


@cache
def texts(folder: str) -> dict[str, str]:
    """Every file of a folder by its stem, in name order."""
    return {path.stem: path.read_text("utf-8") for path in sorted((FOLDER / folder).glob("*.sql"))}


@cache
def statements(name: str) -> dict[str, str]:
    """The statements of sql/internal/NAME.sql, each under its `-- name:` line."""
    pieces = re.split(r"^-- name: (\w+)\n", texts("internal")[name], flags=re.MULTILINE)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


def literal(text: str) -> str:
    """A string constant, for the statements that take no bound values."""
    return "'" + text.replace("'", "''") + "'"


def comments(schema: str) -> str:
    """COMMENT statements from a schema file: the lines above a relation, and beside a column."""
    found, relation = [], ""
    above: list[str] = []
    for line in schema.splitlines():
        if created := re.match(r"CREATE (TABLE|VIEW) ([\w.]+)", line):
            relation = created[2]
            found.append(f"COMMENT ON {created[1]} {relation} IS {literal(' '.join(above))};")
        elif column := re.match(r"    (?:(?:(?! -- ).)* AS )?(\"?\w+\b\"?).*? -- (.+)", line):
            found.append(f"COMMENT ON COLUMN {relation}.{column[1]} IS {literal(column[2])};")
        above = [*above, line[3:]] if line.startswith("-- ") else []
    return "\n".join(found)


def quoted(name: str) -> str:
    """An identifier."""
    return '"' + name.replace('"', '""') + '"'
