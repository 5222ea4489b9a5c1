"""Read a recipe's links, and find their files by their hashes before any work is done."""

import itertools
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from dataledger.audit import gathering
from dataledger.audit.sets import EvalSet
from dataledger.errors import InputError
from dataledger.model.manifest import Ref
from dataledger.model.values import JsonObject
from dataledger.readers import remote
from dataledger.recipe import Recipe
from dataledger.storage.folder import file_sha256
from dataledger.store import tokenizers
from dataledger.store.root import Store


class Against(Struct, frozen=True):
    """An evaluation set: a file, or a revision's split."""

    sha256: str
    path: str | None = None
    fields: list[str] = []
    encoding: str = Recipe.encoding
    revision: str | None = None
    split: str | None = None


class Link(Struct):
    """One revision of a lineage. `settings` are an ingest's, and `derive` a derivation's."""

    name: str
    revision: str
    parent: str | None = None
    tokenizer: str | None = None
    tokenizer_file: str | None = None
    inputs: list[JsonObject] = []
    derive: JsonObject | None = None
    against: list[Against] = []
    settings: JsonObject = {}

    def __str__(self) -> str:
        kind = "derive" if self.derive is not None else "append" if self.parent else "ingest"
        kind = "audit --drop-to" if self.against else kind
        return f"the `{kind}` that made {Ref(self.revision, self.name)}"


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


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return file_sha256(file)


@dataclass(frozen=True)
class Finder:
    """Looks for a file where it was, then beside the recipe, and then below the `folders`."""

    recipe: Path
    folders: Sequence[Path]

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in (path for folder in self.folders for path in sorted(folder.rglob("*"))):
            found[path.name].append(path)
        return found

    def _places(self, uri: str) -> list[Path]:
        name = Path(uri).name
        places = [self.recipe.parent / uri, self.recipe.parent / name, *self._by_name.get(name, ())]
        return [path for path in dict.fromkeys(places) if path.is_file()]

    def _failure(self, uri: str, link: Link) -> InputError:
        if places := self._places(uri):
            return InputError(f"{places[0]} differs from the input of {link}. Nothing was made.")
        return InputError(
            f"{uri}, an input of {link}, is not there. Name the folder that has it with --inputs."
        )

    def file(self, uri: str, sha256: str, link: Link) -> str:
        """A remote file is checked as it is ingested."""
        for path in self._places(uri):
            if _sha256(path) == sha256:
                return str(path)
        if remote.is_remote(uri):
            return uri
        raise self._failure(uri, link)

    def tokenizer(self, store: Store, link: Link) -> str | None:
        if not link.tokenizer_file or tokenizers.known(store, str(link.tokenizer)):
            return link.tokenizer
        for path in (*self._places(link.tokenizer_file), *self._places("tokenizer.json")):
            if _sha256(path) == link.tokenizer:
                return str(path)
        raise self._failure(link.tokenizer_file, link)

    def eval_set(self, store: Store, against: Against, link: Link) -> EvalSet:
        """Its fields were either found or named, and the hashes tell which."""
        uri, keys = str(against.path), (link.derive or {}).get("drop", ())
        places = [uri] if remote.is_remote(uri) else [*map(str, self._places(uri)), against.sha256]
        for place, fields in itertools.product(places, ([], against.fields)):
            with suppress(InputError):
                for each in gathering.resolve(store, place, fields, against.encoding):
                    if (
                        each.sha256 == against.sha256
                        and (each.questions_sha256 or each.sha256) in keys
                    ):
                        return each
        raise self._failure(uri, link)
