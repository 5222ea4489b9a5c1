"""A step's code as one text: its source, and that of all the user's code and values that it uses.

So an edit to a helper or a constant makes another step, and an edit elsewhere in the file does not.
Installed libraries are known by their names alone.
"""

import ast
import dis
import hashlib
import importlib.util
import inspect
import os
import re
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_LONGEST_VALUE = 2000
_SECRET = re.compile("key|token|secret|password", re.IGNORECASE)
_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def is_installed(file: str) -> bool:
    path = Path(file)
    homes = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1])
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or any(
        map(path.is_relative_to, homes)
    )


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


class Fingerprint:
    """`modules` are the user's that were met. `package` counts as theirs even if it is installed.

    `compiled` has the code as it is loaded, which differs from a file that was edited since.
    """

    def __init__(self, package: str | None = None) -> None:
        self.modules: dict[str, ModuleType] = {}
        self.compiled = hashlib.sha256()
        self._package = package
        self._pieces: dict[str, None] = {}
        self._met: dict[int, object] = {}

    @property
    def text(self) -> str:
        return "\n\n".join(self._pieces)

    def add(self, name: str, value: object) -> None:
        shown = self._described(value)
        if shown != name:
            is_hidden = len(shown) > _LONGEST_VALUE or (
                _SECRET.search(name) and isinstance(value, str)
            )
            self._pieces[f"{name} = {f'<sha256 {_digest(shown)}>' if is_hidden else shown}"] = None

    def _is_own(self, module_name: str | None) -> bool:
        module = sys.modules.get(module_name or "")
        if not module or module_name == "__main__":
            return True
        file = getattr(module, "__file__", None)
        if not file or (is_installed(file) and module.__name__.split(".")[0] != self._package):
            return False
        self.modules[module.__name__] = module
        return True

    def _is_new(self, value: object) -> bool:
        is_new = id(value) not in self._met
        self._met[id(value)] = value
        return is_new

    def _source(self, value: FunctionType | type | ModuleType) -> str:
        try:
            return textwrap.dedent(inspect.getsource(value)).strip()
        except (OSError, TypeError):
            return ""

    def _function(self, function: FunctionType) -> None:
        codes, source = list(_codes(function.__code__)), self._source(function)
        compiled = "".join(
            repr(
                [
                    code.co_code,
                    code.co_names,
                    [self._described(c) for c in code.co_consts if not isinstance(c, CodeType)],
                ]
            )
            for code in codes
        )
        self.compiled.update(compiled.encode())
        self._pieces[
            source or f"# {function.__name__} has no source: <sha256 {_digest(compiled)}>"
        ] = None
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            with suppress(ValueError):
                self.add(name, cell.cell_contents)
        for name in dict.fromkeys(
            each.argval
            for code in codes
            for each in dis.get_instructions(code)
            if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        ):
            if name in function.__globals__:
                self.add(name, function.__globals__[name])
        for name, each in inspect.signature(function, follow_wrapped=False).parameters.items():
            if each.default is not each.empty and not (source and repr(each.default) in source):
                self.add(f"{function.__name__}.{name}", each.default)
        with suppress(SyntaxError):
            self._inner_imports(ast.parse(source))

    def _inner_imports(self, tree: ast.AST) -> None:
        """The user's modules that a function imports as it runs."""
        for node in ast.walk(tree):
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names = [node.module]
            for name in names:
                found = importlib.util.find_spec(name.partition(".")[0])
                if found and found.has_location and not is_installed(str(found.origin)):
                    self._described(importlib.import_module(name))

    def _definition(self, value: FunctionType | type | ModuleType) -> None:
        if isinstance(value, FunctionType):
            self._function(value)
            return
        self._pieces[self._source(value) or f"# {value.__name__}"] = None
        for base in getattr(value, "__bases__", ()):
            self._described(base)
        for name, member in list(vars(value).items()):
            member = getattr(member, "__func__", None) or getattr(member, "fget", member)
            if isinstance(member, FunctionType | ModuleType | type):
                self._described(member)
            elif not name.startswith("_") and not inspect.isdatadescriptor(member):
                self.add(f"{value.__name__}.{name}", member)

    def _described(self, value: Any) -> str:
        """The same for equal values in any process."""
        if type(value) in _PLAIN:
            return repr(value)
        if isinstance(value, FunctionType | type | ModuleType):
            home = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if not self._is_own(home):
                if wrapped := isinstance(value, FunctionType) and vars(value).get("__wrapped__"):
                    self._described(wrapped)
                return home if home == value.__name__ else f"{home}.{value.__name__}"
            if self._is_new(value):
                self._definition(value)
            return value.__name__
        if isinstance(value, set | frozenset):
            return f"{{{', '.join(sorted(map(self._described, value)))}}}"
        if isinstance(value, re.Pattern):
            return f"re.compile({value.pattern!r}, {value.flags})"
        if hasattr(value, "cache_info") and hasattr(value, "__wrapped__"):
            return self._described(value.__wrapped__)
        if value is os.environ:
            return "os.environ"
        return self._contents(value)

    def _contents(self, value: Any) -> str:
        if id(value) in self._met:
            return "..."
        self._met[id(value)] = value
        try:
            if type(value) in (list, tuple):
                return f"[{', '.join(map(self._described, value))}]"
            if type(value) is dict:
                pairs = (f"{self._described(k)}: {self._described(v)}" for k, v in value.items())
                return f"{{{', '.join(pairs)}}}"
            try:
                reduced = value.__reduce_ex__(4)
            except (TypeError, ValueError, RuntimeError):  # Sending it to a worker will say so.
                return f"<{type(value).__name__}>"
            if isinstance(reduced, str):
                return reduced
            parts = [list(each) if isinstance(each, Iterator) else each for each in reduced]
            return self._described(parts)
        finally:
            del self._met[id(value)]
