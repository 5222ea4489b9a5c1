"""The root command."""

import importlib
from collections.abc import Callable, MutableMapping
from typing import Any

import click

from dataledger import lazy
from dataledger.cli.contents import MODULES, SECTIONS
from dataledger.version import __version__

with lazy.imports():
    from dataledger import execution
    from dataledger.cli import messages

Decorator = Callable[[Callable[..., Any]], Any]


class _Root(click.Group):
    """It imports the commands' modules when one of them is first needed."""

    @property
    def commands(self) -> MutableMapping[str, click.Command]:
        for module in MODULES:
            importlib.import_module(f"dataledger.cli.{module}")
        return self._commands

    @commands.setter
    def commands(self, commands: MutableMapping[str, click.Command]) -> None:
        self._commands = commands

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import only the module that is named for a command, if that defines it."""
        if cmd_name in MODULES:
            importlib.import_module(f"dataledger.cli.{cmd_name}")
        return self._commands.get(cmd_name) or self.commands.get(cmd_name)

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        self._commands[str(name or cmd.name)] = cmd

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, summaries in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<8}", text) for name, text in summaries.items()])

    def invoke(self, ctx: click.Context) -> Any:
        with messages.reported(ctx):
            return super().invoke(ctx)


def ledger_option() -> Decorator:
    return click.option(
        "--ledger",
        "folder",
        type=click.Path(file_okay=False),
        metavar="DIR",
        help="The ledger folder.  [default: $DATALEDGER_HOME, else ./.dataledger]",
    )


def json_option() -> Decorator:
    return click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


@click.group(
    cls=_Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="dataledger")
@ledger_option()
@json_option()
def main(folder: str | None, as_json: bool) -> None:
    """Measure pre-training data, and join it to runs and scaling laws in SQL.

    \b
    Example:
      dataledger ingest corpus/ --name web

    \b
    Shell completion (or zsh_source, fish_source):
      eval "$(_DATALEDGER_COMPLETE=bash_source dataledger)"
    """
    execution.tune_process()
