"""Write docs/commands.md and docs/sql.md from the commands' help and the schema's comments."""

import itertools
import tempfile
from pathlib import Path

import click

from dataledger import Ledger
from dataledger.cli import main
from dataledger.query import named_queries

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by scripts/make_reference.py. -->"
COMMANDS = """
Results go to standard output; progress and warnings go to standard error. Text is at most 100
columns wide, and a table has floats to four figures; CSV and JSON have every digit. Every command
takes `--json` and `--ledger DIR`. The default ledger is `$DATALEDGER_HOME`, else `./.dataledger`.

| exit code | meaning |
|---|---|
| 0 | fine |
| 1 | an error; the ledger is as it was |
| 2 | an argument makes no sense |
| 3 | `audit`, `verify` or `run check` found something; `takedown` was only shown |
| 4 | a change was recorded, and then the disk or the output failed; run it again to finish |

A REF is `name` (its latest revision), `name@idprefix` or an id prefix, and may end in `:train`,
`:validation` or `:test`. Quantities read `70B`, `1.4T`, `512k` or `5.76e23`.

Each command is also a [method in Python](python.md).
"""
SQL = """
```sql
SELECT source, count(*) FROM docs('web') GROUP BY 1;       -- a revision's documents
SELECT text FROM docs('web@3f9a:validation') LIMIT 5;      -- any REF serves
SELECT reason, count(*) FROM removed WHERE revision = rev('web') GROUP BY 1;
```

`documents`, `removed` and their kin span all revisions, and `revision` holds whole ids. So ask for
one with `docs(REF)` or `rev(REF)`, which also skips the others' files. `dataledger sql` adds a note
when a query seems to miss that. NULL means not measured. It
never stands for 0 or for clean.

Query with `dataledger sql`, `Ledger.sql` or `Ledger.connect`, or open `ledger.duckdb` in any DuckDB
client. That file is a disposable copy: holding it open blocks nothing, and changes to it are not
kept. It shows the ledger as of the last command, so open it again to see newer records. After a
move, run any command once, or `SET VARIABLE ledger_dir = '/new/place'`.

The loss laws are macros: `law_loss(name, params, tokens, u := unique_tokens)` for any law or fit,
and `kaplan_loss(n, d)`, `chinchilla_loss(n, d)`, `besiroglu_loss(n, d)` and
`muennighoff_loss(n, t, d)`.
"""


def table(columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    escaped = ([cell.replace("|", r"\|").replace("<", r"\<") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in escaped)


def command_sections(group, parent):
    for name, command in sorted(group.commands.items()):
        context = click.Context(command, parent, name)
        if isinstance(command, click.Group):
            yield from command_sections(command, context)
            continue
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        flags = (each.get_help_record(context) for each in command.params[:-2])
        rows = [[f"`{flag}`", text] for flag, text in filter(None, flags) if flag[0] == "-"]
        example = "\n".join(line.strip() for line in command.epilog.splitlines()[2:])
        yield f"## {context.command_path.partition(' ')[2]}\n\n`{usage}`\n"
        yield f"{command.help.strip()}\n\n```sh\n{example}\n```\n"
        if rows:
            yield table(["option", "meaning"], rows)


def relation_sections():
    named = (
        [f"`{q['name']}`", ", ".join(q["parameters"]), q["description"]] for q in named_queries()
    )
    yield "## Named queries\n\n`dataledger sql NAME --param KEY=VALUE`\n"
    yield table(["name", "parameters", "answers"], named)
    with tempfile.TemporaryDirectory() as folder:
        ledger = Ledger(folder)
        ledger.add_run("any")
        described = {row["relation"]: row["description"] for row in ledger.sql("relations")}
        for name, rows in itertools.groupby(ledger.sql("columns"), lambda row: row["relation"]):
            cells = ([f"`{row['column']}`", row["type"], row["description"]] for row in rows)
            yield f"## {name}\n\n{described[name]}\n\n{table(['column', 'type', 'meaning'], cells)}"


def pages():
    root = click.Context(main, info_name="dataledger")
    return {
        "commands.md": "\n".join(["# Commands", NOTICE, COMMANDS, *command_sections(main, root)]),
        "sql.md": "\n".join(["# SQL", NOTICE, SQL, *relation_sections()]),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, "utf-8")
