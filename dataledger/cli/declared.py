"""Click's arguments and options, from the declarations of a command's settings."""

from collections.abc import Iterator, Mapping

import click

from dataledger.cli.root import Decorator
from dataledger.errors import flag_of
from dataledger.settings.declaring import REQUIRED, Setting


def _help(declared: Setting) -> str:
    """The default is only shown: the library applies it."""
    default, text = declared.default, str(declared.help)
    if default is REQUIRED or default is False or default in (None, (), ""):
        return text
    shown = "on" if default is True else f"{default:g}" if isinstance(default, float) else default
    return f"{text}  [default: {shown}]"


def _option(name: str, declared: Setting) -> Decorator:
    flag = declared.flag or flag_of(name)
    if declared.is_switch:
        flags = f"{flag}/--no-{flag[2:]}" if declared.default else flag
        return click.option(flags, name, is_flag=True, default=None, help=_help(declared))
    kind = click.Path(readable=False) if declared.metavar in ("FILE", "DIR") else click.STRING
    return click.option(
        flag,
        name,
        type=click.Choice(declared.choices, case_sensitive=False) if declared.choices else kind,
        metavar=declared.metavar,
        multiple=declared.default == (),
        required=declared.default is REQUIRED,
        help=_help(declared),
    )


def parameters(declared: Mapping[str, Setting]) -> Iterator[Decorator]:
    for name, each in declared.items():
        if each.help:
            yield _option(name, each)
        elif each.metavar:
            kind = click.Path(readable=False, allow_dash=True) if "PATH" in each.metavar else None
            count = -1 if each.metavar.endswith("...") else 1
            yield click.argument(
                name,
                nargs=count,
                type=kind,
                metavar=each.metavar,
                required=each.default is REQUIRED,
            )
