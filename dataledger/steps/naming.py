"""From what a user calls a step to the step: a built-in's name, FILE.py:NAME or MODULE:NAME."""

import ast
import importlib
import re
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType

from dataledger.errors import LedgerError, UsageError, option
from dataledger.model.values import Json, JsonObject
from dataledger.steps import builtin
from dataledger.steps.builtin.datatrove import adapted, is_datatrove_filter
from dataledger.steps.fingerprint import is_installed
from dataledger.steps.step import Step

StepLike = object
"""A step, `NAME` or `NAME(KEY=VALUE)`, a recipe's table, or a datatrove filter."""
NONE = "none"
_NAMED = re.compile(r"(?:(?P<home>.+?):)?(?P<name>[\w-]+)\s*(?P<settings>\(.*\))?", re.DOTALL)
_WORDS = {"true": True, "false": False, "null": None}


def users_line(error: BaseException) -> str:
    """The error, and the last line of the user's own code on its way."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame
        for frame in frames
        if not is_installed(frame.filename) and "frozen" not in frame.filename
    ]
    place = (
        f"\n  {own[-1].filename}, line {own[-1].lineno}, in {own[-1].name}\n    {own[-1].line}"
        if own
        else ""
    )
    return f"{type(error).__name__}: {str(error).strip()[:1000]}{place.rstrip()}"


def _settings(text: str, given: str) -> JsonObject:
    def literal(node: ast.expr) -> Json:
        if isinstance(node, ast.Name) and node.id.lower() in _WORDS:
            return _WORDS[node.id.lower()]
        return ast.literal_eval(node)

    with suppress(SyntaxError, ValueError, TypeError):
        call = ast.parse(f"step{text}", mode="eval").body
        if isinstance(call, ast.Call) and not call.args and all(each.arg for each in call.keywords):
            return {str(each.arg): literal(each.value) for each in call.keywords}
    raise UsageError(
        f"{option('--step')} {given!r}: settings are named literals, as in length(min_words=50),"
        " with quotes around text."
    )


class Modules:
    """Runs each file once a command, and afresh: a cached copy could be stale."""

    def __init__(self, folder: Path = Path()) -> None:
        self.folder = folder
        self._files: dict[Path, ModuleType] = {}

    def _file(self, path: Path) -> ModuleType:
        if not path.is_file():
            raise UsageError(f"There is no file {path} to take a step from.")
        if path not in self._files:
            module = self._files[path] = ModuleType(f"step_{path.stem}")
            module.__file__, sys.modules[module.__name__] = str(path), module
            if str(path.parent) not in sys.path:
                sys.path.append(str(path.parent))
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        return self._files[path]

    def load(self, home: str) -> tuple[str, ModuleType]:
        """The module, and how to name it from any folder."""
        try:
            if home.lower().endswith(".py") or "/" in home:
                path = (self.folder / Path(home).expanduser()).absolute()
                return str(path), self._file(path)
            if (here := str(self.folder.absolute())) not in sys.path:
                sys.path.append(here)
            return home, importlib.import_module(home)
        except LedgerError:
            raise
        except (Exception, SystemExit) as error:
            raise LedgerError(f"{home} cannot be loaded. {users_line(error)}") from None

    def steps_in(self, home: str) -> list[Step]:
        where, module = self.load(home)
        found = (
            name
            for name, each in vars(module).items()
            if isinstance(each, Step) or is_datatrove_filter(each)
        )
        return [self._named(f"{where}:{name}") for name in list(found)]

    def _named(self, given: str) -> Step:
        if not (parts := _NAMED.fullmatch(given.strip())):
            raise UsageError(
                f"{option('--step')} {given!r} is no built-in step, FILE.py:NAME or MODULE:NAME."
            )
        settings, name = _settings(parts["settings"] or "()", given), parts["name"]
        if not parts["home"]:
            step = builtin.named(name)
        else:
            where, module = self.load(parts["home"])
            if not hasattr(module, name):
                found = ", ".join(n for n, each in vars(module).items() if isinstance(each, Step))
                raise UsageError(f"{where} has no step {name!r}. It has: {found or 'none'}.")
            step = self.step(getattr(module, name))
            step = step if step.version else replace(step, reference=f"{where}:{name}")
        return replace(step, settings=step.settings | settings)

    def step(self, given: StepLike) -> Step:
        if isinstance(given, Step):
            return given
        if isinstance(given, str):
            return self._named(given)
        if isinstance(given, partial) and not given.args:
            step = self.step(given.func)
            return replace(step, settings=step.settings | given.keywords)
        if isinstance(given, Mapping):
            table = {
                key: value
                for key, value in given.items()
                if key not in ("sha256", "files", "version")
            }
            if "step" not in table:
                raise UsageError(
                    'Each [[steps]] table names its step, as in step = "mine.py:keep".'
                )
            step = self._named(str(table.pop("step")))
            return replace(step, settings=step.settings | table.pop("settings", {}) | table)
        if is_datatrove_filter(given):
            return adapted(given)
        raise UsageError(
            f"{getattr(given, '__name__', given)!r} is no step. Mark a function with @steps.keep,"
            " @steps.score or @steps.rewrite."
        )
