"""Read a recipe's links, and find their files by their hashes before any work is done."""

import itertools
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from dataledger.audit import gathering
from dataledger.audit.sets import EvalSet
from dataledger.errors import InputError, LedgerError, option
from dataledger.model.manifest import Ref
from dataledger.model.values import JsonObject
from dataledger.readers import remote
from dataledger.settings.recipe import RULES, Recipe
from dataledger.steps import builtin
from dataledger.steps.chain import code_sha256, path_sha256
from dataledger.steps.step import Step
from dataledger.store import tokenizers
from dataledger.store.root import Store

_OPTIONAL = ("quality", "spans", "paragraphs")
"""The rules that run only if the setting of the same name is on."""
_RULES_BEFORE_RECIPES_NAMED_THEM = {"reading": 2, "paragraphs": 2, "pii": 2, "license": 2}
"""Those of release 0.1.0 that were past their first version."""


class Against(Struct, frozen=True):
    """An evaluation set: a file, or a revision's split."""

    sha256: str
    path: str | None = None
    fields: list[str] = []
    encoding: str = Recipe.encoding
    revision: str | None = None
    split: str | None = None


class StepTable(Struct, frozen=True):
    """A step. Only a user's has a `sha256`, of its code."""

    step: str
    version: int | None = None
    sha256: str | None = None
    settings: JsonObject = {}
    files: dict[str, str] = {}


class Scoring(Struct, frozen=True):
    """A `score` command: its steps, or its files and their hashes."""

    revision: str
    steps: list[StepTable] = []
    paths: list[str] = []
    sha256: list[str] = []


class Link(Struct):
    """One revision of a lineage. `settings` are an ingest's, and `derive` a derivation's."""

    name: str
    revision: str
    parent: str | None = None
    rules: dict[str, int] = {}
    tokenizer: str | None = None
    tokenizer_file: str | None = None
    inputs: list[JsonObject] = []
    derive: JsonObject | None = None
    mix: JsonObject | None = None
    against: list[Against] = []
    steps: list[StepTable] = []
    scores: list[Scoring] = []
    settings: JsonObject = {}

    def __str__(self) -> str:
        kind = "derive" if self.derive is not None else "append" if self.parent else "ingest"
        kind = "audit --drop-to" if self.against else "mix" if self.mix else kind
        return f"the `{kind}` that made {Ref(self.revision, self.name)}"

    def corrected_rules(self) -> list[str]:
        """The rules and built-in steps that the link used, and that this release has corrected."""
        then = self.rules or _RULES_BEFORE_RECIPES_NAMED_THEM
        settings = self.settings | (self.derive or {})
        used = [
            rule
            for rule in RULES
            if (settings.get(rule) if rule in _OPTIONAL else self.inputs or rule == "split")
        ]
        versions = [(f"the rule {rule}", then.get(rule, 1), RULES[rule]) for rule in used]
        for table in (table for table in self.steps if not table.sha256):
            now = builtin.named(table.step).version or 1
            versions.append((f"the step {table.step}", table.version or 1, now))
        return [f"{name} (version {old}, now {new})" for name, old, new in versions if old != new]


def read_links(path: Path) -> list[Link]:
    """In the order in which they are made."""
    try:
        top = tomllib.loads(path.read_text("utf-8-sig"))
        links = []
        for table in (*top.pop("earlier", ()), top):
            settings = {k: v for k, v in table.items() if k not in Link.__struct_fields__}
            links.append(msgspec.convert(table | {"settings": settings}, Link))
            for each in links[-1].inputs:
                each["sha256"] = dict(zip(each["paths"], each["sha256"], strict=True))
        return links
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not as `dataledger show REF --recipe` prints it ({error})."
        ) from None


class Found(NamedTuple):
    """What a link needs, as it is on this machine. A scoring has its revision, steps and files."""

    inputs: list[JsonObject]
    tokenizer: str | None
    sets: list[EvalSet]
    steps: list[Step]
    scorings: list[tuple[str, list[Step], list[str]]]


@dataclass(frozen=True)
class Finder:
    """Looks for a file where it was, then beside the recipe, and then below the `folders`.

    A user's step must be among those `offered`: a recipe alone never makes code run.
    """

    recipe: Path
    folders: Sequence[Path]
    offered: Sequence[Step]

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in (path for folder in self.folders for path in sorted(folder.rglob("*"))):
            found[path.name].append(path)
        return found

    def _places(self, uri: str) -> list[Path]:
        name = Path(uri).name
        places = [self.recipe.parent / uri, self.recipe.parent / name, *self._by_name.get(name, ())]
        return [path for path in dict.fromkeys(places) if path.exists()]

    def _failure(self, uri: str, link: Link) -> InputError:
        if places := self._places(uri):
            return InputError(f"{places[0]} differs from the input of {link}. Nothing was made.")
        return InputError(
            f"{uri}, an input of {link}, is not there. Name the folder that has it with"
            f" {option('--inputs')}."
        )

    def file(self, uri: str, sha256: str, link: Link) -> str:
        """A remote file is checked as it is ingested."""
        for path in self._places(uri):
            if path_sha256(path) == sha256:
                return str(path)
        if remote.is_remote(uri):
            return uri
        raise self._failure(uri, link)

    def tokenizer(self, store: Store, link: Link) -> str | None:
        if not link.tokenizer_file or tokenizers.known(store, str(link.tokenizer)):
            return link.tokenizer
        for path in (*self._places(link.tokenizer_file), *self._places("tokenizer.json")):
            if path_sha256(path) == link.tokenizer:
                return str(path)
        raise self._failure(link.tokenizer_file, link)

    def step(self, table: StepTable, link: Link) -> Step:
        files = {
            key: self.file(table.settings[key], own, link)
            for key, own in table.files.items()
            if key in table.settings
        }
        if not table.sha256:
            return replace(builtin.named(table.step), settings=table.settings | files)
        for step in self.offered:
            if code_sha256(step) == table.sha256:
                return replace(step, settings=table.settings | files)
        name = table.step.rpartition(":")[2]
        if any(
            name in (step.name, (step.reference or "").rpartition(":")[2]) for step in self.offered
        ):
            raise InputError(
                f"The code of the step {name} differs from that of {link}. Nothing was made."
            )
        raise LedgerError(
            f"{table.step} is a step of {link}, and code runs only if you name it."
            " Read it, and pass"
            f" {option('--step', 'FILE')}.py. The `steps` relation of its ledger has its source."
        )

    def eval_set(self, store: Store, against: Against, link: Link) -> EvalSet:
        """Its fields were either found or named, and the hashes tell which."""
        uri, keys = str(against.path), (link.derive or {}).get("drop", ())
        places = [uri] if remote.is_remote(uri) else [*map(str, self._places(uri)), against.sha256]
        for place, fields in itertools.product(places, ([], against.fields)):
            with suppress(InputError):
                for each in gathering.benchmarks(store, place, fields, against.encoding):
                    if (
                        each.sha256 == against.sha256
                        and (each.questions_sha256 or each.sha256) in keys
                    ):
                        return each
        raise self._failure(uri, link)

    def everything(self, store: Store, link: Link) -> Found:
        def files(hashes: Iterable[tuple[str, str]]) -> list[str]:
            return [self.file(uri, sha256, link) for uri, sha256 in hashes]

        def steps(tables: list[StepTable]) -> list[Step]:
            return [self.step(table, link) for table in tables]

        return Found(
            [each | {"paths": files(each["sha256"].items())} for each in link.inputs],
            self.tokenizer(store, link),
            [self.eval_set(store, each, link) for each in link.against if each.path],
            steps(link.steps),
            [
                (s.revision, steps(s.steps), files(zip(s.paths, s.sha256, strict=False)))
                for s in link.scores
            ],
        )
