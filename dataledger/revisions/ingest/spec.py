"""What a user asked of `ingest`, checked, with its files found."""

import logging
import re
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dataledger.errors import LedgerError, UsageError, option
from dataledger.model.constants import DEFAULT_TOKENIZER, HELD_OUT, SPLITS
from dataledger.model.manifest import InputFile, Manifest, Pin, Ref, RefLike
from dataledger.model.values import JsonObject
from dataledger.readers import Source, remote
from dataledger.readers.discovery import WITH_TOKENS, Found, discover
from dataledger.readers.in_memory import paths_and_tables
from dataledger.readers.own_splits import role_of
from dataledger.readers.tokens.layouts import Decoding
from dataledger.revisions.ingest import recipe_file, registering
from dataledger.revisions.ingest.inputs import Input
from dataledger.settings.datasets import IngestSettings
from dataledger.settings.recipe import INPUT_SETTINGS, PROVENANCE, Recipe
from dataledger.staging.counting import loaded
from dataledger.steps import flags
from dataledger.steps.chain import Chain, chain_of
from dataledger.storage.folder import Folder
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.text import site_rules

log = logging.getLogger(__name__)
_NOT_INHERITED = (*INPUT_SETTINGS, "on_error", "dtype", "in_place")
_SITE_FILE = re.compile(
    r"/((?:[\w-]+\.)+[\w-]{2,}(?::\d+)?/(?:robots\.txt|\.well-known/tdmrep\.json))$"
)


@dataclass(frozen=True)
class IngestSpec:
    """`skipped` holds the paths left unread, with the reasons. `location` is the --store."""

    name: str
    inputs: list[Input]
    skipped: dict[str, str]
    recipe: Recipe
    tokenizer: str
    parent: Ref | None
    holdout: Ref | None
    chain: Chain
    append: bool
    location: str | None

    def decoding(self, pin: Pin, scratch: Folder) -> Decoding:
        """How its token files are read, where `scratch` has the tokenizer."""
        recipe, load = self.recipe, partial(loaded, scratch, pin)
        return Decoding(pin, load, recipe.eod, recipe.dtype, recipe.check_ids)


def _with_recipe(given: IngestSettings) -> tuple[IngestSettings, Path]:
    """The settings over those of their recipe, and the folder from which its steps' paths start."""
    stated, folder = given.given(), Path()
    if isinstance(given.recipe, Recipe):
        stated = {k: v for k, v in given.recipe.given().items() if k != "steps"} | stated
    elif given.recipe:
        if "steps" not in stated:
            folder = Path(given.recipe).parent
        stated = recipe_file.read(Path(given.recipe)) | stated
    return IngestSettings(**stated), folder


def _recipe(stated: JsonObject, before: Manifest | None) -> Recipe:
    """An append starts from its parent's recipe, less what describes the parent's own files."""
    inherited = (
        {k: v for k, v in before.recipe.items() if k not in _NOT_INHERITED} if before else {}
    )
    recipe = Recipe.of(inherited | stated)
    flags.filters(recipe)  # A bad setting of one is an error before any work.
    for name in ("dedup", "threshold", "held_out_tokens"):
        if before and getattr(recipe, name) != inherited.get(name):
            raise LedgerError(
                f"An append must keep its parent's {name} ({inherited.get(name)}). Ingest all the"
                " files afresh to change it."
            )
    return recipe


def _holdout(
    store: Store, given: RefLike | None, parent: Ref | None, before: Manifest | None
) -> Ref | None:
    """The revision that has the held-out splits. For an append, that is its parent."""
    found = revisions.holdout(store, given) if given else None
    if not before:
        return found
    if found and found.revision != before.holdout:
        raise LedgerError(
            "An append keeps its parent's validation and test. Give the parent others first, with"
            f" `dataledger derive {parent} --holdout {found.name}`."
        )
    return parent if before.holdout else None


def _chain(store: Store, settings: IngestSettings, folder: Path, before: Manifest | None) -> Chain:
    """An append takes its parent's built-in steps. Stored code runs only if it is named again."""
    if settings.given().keys() & {"steps", "preset"} or not before:
        return chain_of(settings.steps, settings.preset, folder)
    ingests = [m for m in revisions.lineage(store, before.revision) if m.operation != "derive"]
    steps = ingests[-1].steps
    if own := [step.reference or step.name for step in steps if not step.version]:
        raise LedgerError(
            f"The parent was made with your own steps ({', '.join(own)}), and stored code is never"
            f" run. Name all its steps again with {option('--step')}, or pass"
            f" {option('--step', 'none')}."
        )
    return chain_of([{"step": step.reference, "settings": step.settings} for step in steps])


def _has_own_splits(inputs: Iterable[Input | InputFile]) -> bool:
    return any(each.own_split in HELD_OUT for each in inputs)


def _own_split(
    file: Source, given: str | None, found: Found, before: Manifest | None
) -> str | None:
    """In an append to a corpus that has its own splits, a file's name is enough."""
    if given:
        return None if given == "none" else given
    if file.uri not in found.own_splits and before and _has_own_splits(before.inputs):
        return role_of(remote.shown(file.uri).rpartition("/")[2]) or SPLITS[0]
    return found.own_splits.get(file.uri)


def _with_role(each: Input, holds_rules: bool) -> Input:
    """A site's file lies below a folder of its host's name, as `wget` saves it.

    Common Crawl keeps its files of them in folders called robotstxt.
    """
    uri = remote.shown(each.file.uri)
    if own := _SITE_FILE.search(uri):
        file = replace(each.file, format="text", reader="plain")
        return replace(each, file=file, url=f"https://{own[1]}", holds_rules=True, own_split=None)
    is_named = uri.endswith(("/robots.txt", "/tdmrep.json"))
    if is_named and holds_rules and not site_rules.file_at(each.url):
        raise UsageError(f"{uri} does not say whose it is. Put it in a folder such as example.org.")
    if holds_rules or ("/robotstxt/" in uri and each.file.reader == "warc"):
        return replace(each, holds_rules=True, own_split=None)
    return each


def _with_train_cut(inputs: list[Input], recipe: Recipe, before: Manifest | None) -> list[Input]:
    """Train files stay whole only beside held-out ones, and if no other split was asked for."""
    is_asked = recipe.split != Recipe.split or recipe.held_out_tokens
    if _has_own_splits([*inputs, *(before.inputs if before else ())]) and not is_asked:
        return inputs
    return [replace(e, own_split=None) if e.own_split == SPLITS[0] else e for e in inputs]


def ingest_spec(store: Store, given: IngestSettings, copies: ExitStack) -> IngestSpec:
    """Tables and standard input are written to files that last until `copies` closes."""
    settings, folder = _with_recipe(given)
    entries = list(settings.inputs)
    if paths := paths_and_tables(settings.paths, copies):
        entries.append({"paths": paths})
    if rules := paths_and_tables(settings.site_rules, copies):
        entries.append({"paths": rules, "holds_rules": True})
    if not settings.name or not entries:
        raise UsageError(
            "Give the files and a name, as in `ingest corpus/ --name web`, or a"
            f" {option('--recipe')} that does."
        )
    revisions.check_name(settings.name)
    extended = settings.parent or (settings.name if settings.append else None)
    parent = revisions.resolve(store, extended) if extended else None
    before = revisions.manifest(store, parent.revision) if parent else None
    if parent:
        revisions.refuse_mixture(store, parent, option("--append", True))
    holdout = _holdout(store, settings.holdout, parent, before)
    chain = _chain(store, settings, folder, before)
    stated = {key: value for key, value in settings.given().items() if key != "holdout"}
    if holdout and not before:
        stated["holdout"] = holdout.revision
    recipe = _recipe(stated | {"steps": chain.identity}, before)
    inputs: list[Input] = []
    skipped: dict[str, str] = {}
    for entry in entries:
        own = IngestSettings(
            **settings.given() | {key: entry[key] for key in entry if key != "sha256"}
        )
        found = discover(entry["paths"], copies, own.format, WITH_TOKENS)
        described = {name: getattr(own, name) for name in (*INPUT_SETTINGS, *PROVENANCE)}
        inputs += [
            _with_role(
                Input(file, **described, own_split=_own_split(file, own.own_split, found, before)),
                own.holds_rules,
            )
            for file in found.sources
        ]
        skipped |= found.skipped
    if holdout:
        theirs = [each for each in inputs if each.own_split in HELD_OUT]
        skipped |= {
            remote.shown(e.file.uri): f"{e.own_split}, which --holdout replaces" for e in theirs
        }
        inputs = [each for each in inputs if each.own_split not in HELD_OUT]
    registering.check(inputs, recipe.in_place, before)
    inputs = _with_train_cut(inputs, recipe, before)
    usual = before.tokenizer.revision if before else DEFAULT_TOKENIZER
    return IngestSpec(
        name=settings.name,
        inputs=inputs,
        skipped=skipped,
        recipe=recipe,
        tokenizer=settings.tokenizer or usual,
        parent=parent,
        holdout=holdout,
        chain=chain,
        append=settings.append,
        location=settings.store,
    )
