"""The settings of the commands on datasets."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from dataledger import quantities
from dataledger.errors import UsageError, option
from dataledger.model.constants import DEFAULT_TOKENIZER, EXPORT_FORMATS, SPAN_WINDOW, SPLITS
from dataledger.model.manifest import HasRef, RefLike
from dataledger.model.run import Mixture
from dataledger.model.values import Json, JsonObject
from dataledger.settings.declaring import (
    REQUIRED,
    Settings,
    argument,
    as_given,
    as_in,
    choice,
    lower_case,
    path,
    setting,
    switch,
    text,
    texts,
    whole,
)
from dataledger.settings.recipe import (
    CLEAN_SPLITS_HELP,
    SPANS_HELP,
    Recipe,
    RecipeSettings,
    text_encoding,
)


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class _LazyFrame(Protocol):
    def collect_schema(self) -> object: ...


PathLike = str | os.PathLike[str]
Inputs = PathLike | _ArrowStream | _LazyFrame | Iterable[object]
"""Paths; a polars, pandas or Arrow table; a Hugging Face dataset; or an iterable of dicts."""
Steps = object
"""Functions marked by `dataledger.steps`, names as --step takes them, or datatrove filters."""
_STEP = "A built-in step, or FILE.py:NAME, with any (KEY=VALUE); repeat for more."
_PRESET = "A usual chain of steps, before any --step."
_HOLDOUT = "Take REF's validation and test as they are, and keep what leaks them out of train."
_TOKENIZER = "By default, the revision's first."
_ENCODING = "The files' text encoding."


def _extension(value: Json, what: str) -> str:
    return lower_case(value, what).lstrip(".")


@dataclass(frozen=True)
class IngestSettings(RecipeSettings):
    """What is given here wins over the `recipe`, and that over an append's parent."""

    paths: Inputs = argument("PATH...", ())
    name: str | None = setting(text, "NAME", "The dataset's name.", positional=True)
    recipe: Recipe | PathLike | None = setting(
        as_given, "FILE", "A TOML file of inputs and settings."
    )
    inputs: Iterable[JsonObject] = setting(as_given, None, None, ())
    """As a recipe file's: each with its own `paths` and settings."""
    append: bool = switch("Add to the name's latest revision.")
    parent: RefLike | None = setting(as_given, None, None)
    """The revision to add to, under whatever name."""
    format: str = setting(_extension, "EXT", "Read every file as if it had this extension.", "")
    tokenizer: str | None = setting(
        text,
        "REPO[@REV]|FILE|NAME",
        f"What counts tokens, and reads token files.  [default: {DEFAULT_TOKENIZER[:30]}]",
    )
    collected_at: str | None = setting(quantities.moment, "DATE", "When the files were collected.")
    url: str | None = setting(text, "URL", "The URL of records that name none.")
    permission: str | None = setting(text, "TEXT", "A note on why they may be used.")
    site_rules: Inputs = setting(
        as_given, "FILE", "A WARC, table or folder of sites' robots.txt and tdmrep.json.", ()
    )
    holds_rules: bool = switch(None)
    """Whether an input is one of those."""
    own_split: str | None = choice(
        (*SPLITS, "none"),
        "The files' split; none cuts them by --split.  [default: by their names or card]",
    )
    steps: Steps = setting(as_given, "S", _STEP, (), flag="--step")
    preset: str | None = setting(text, "fineweb", _PRESET)
    holdout: RefLike | None = setting(as_given, "REF", _HOLDOUT)
    store: str | None = setting(text, "URI", "A shared folder or s3:// for shards and scratch.")


@dataclass(frozen=True)
class RegisterSettings(Settings):
    """Those of an ingest that say how files are read, and what they are."""

    paths: Inputs = as_in(IngestSettings, "paths")
    name: str | None = as_in(IngestSettings, "name")
    append: bool = as_in(IngestSettings, "append")
    format: str = as_in(IngestSettings, "format")
    tokenizer: str | None = as_in(IngestSettings, "tokenizer")
    eod: str | None = as_in(IngestSettings, "eod")
    dtype: str | None = as_in(IngestSettings, "dtype")
    check_ids: bool = as_in(IngestSettings, "check_ids")
    text_fields: tuple[str, ...] = as_in(IngestSettings, "text_fields")
    id_field: str | None = as_in(IngestSettings, "id_field")
    url_field: str | None = as_in(IngestSettings, "url_field")
    encoding: str = as_in(IngestSettings, "encoding")
    on_error: str = as_in(IngestSettings, "on_error")
    threshold: float = as_in(IngestSettings, "threshold")
    source: str | None = as_in(IngestSettings, "source")
    license: str | None = as_in(IngestSettings, "license")
    collected_at: str | None = as_in(IngestSettings, "collected_at")
    url: str | None = as_in(IngestSettings, "url")
    permission: str | None = as_in(IngestSettings, "permission")
    pii: str = choice(("off", "report"), "Whether to count personal data. It stays anyway.", "off")
    own_split: str | None = choice(
        (*SPLITS, "none"), "The files' split; none is train.  [default: by their names or card]"
    )
    site_rules: Inputs = as_in(IngestSettings, "site_rules")
    agents: tuple[str, ...] = as_in(IngestSettings, "agents")
    store: str | None = as_in(IngestSettings, "store")


@dataclass(frozen=True)
class DeriveSettings(Settings):
    ref: RefLike = argument("REF")
    name: str | None = setting(text, "NAME", "The child's name.", positional=True)
    where: str | None = setting(
        text, "SQL", "Keep what meets this: on `documents`, scores, provenance and tokens."
    )
    tokens: int | None = setting(whole(), "N", "Keep at most this many train tokens; subsets nest.")
    tokenizer: str | None = setting(text, "T", f"What counts those. {_TOKENIZER}")
    minus: RefLike | Iterable[RefLike] = setting(
        as_given, "REF", "Remove what REF holds too, or nearly.", ()
    )
    top: str | None = setting(text, "SCORE", "Take the highest by a score; -SCORE for the lowest.")
    steps: Steps = setting(as_given, "S", _STEP, (), flag="--step")
    preset: str | None = setting(text, "fineweb", _PRESET)
    seed: int = setting(whole(0), "N", "Another seed gives another subset.", 0)
    holdout: RefLike | None = setting(as_given, "REF", _HOLDOUT)
    spans: bool = switch(SPANS_HELP)
    clean_splits: bool = switch(CLEAN_SPLITS_HELP)

    def check(self) -> None:
        if (self.seed or self.top) and not self.tokens:
            raise UsageError(
                f"{option('--seed')} and {option('--top')} choose which documents"
                f" {option('--tokens')} takes. Give that too."
            )

    @property
    def selects(self) -> bool:
        """Whether anything but steps, spans and cleaning chooses the child's documents."""
        return bool(self.where or self.tokens or self.holdout or self.minus)


@dataclass(frozen=True)
class MixSettings(Settings):
    parts: Mixture = argument("REF[=WEIGHT]...")
    name: str = setting(text, "NAME", "The mixture's name.", REQUIRED, positional=True)
    tokens: int | None = setting(
        whole(), "T", "Its train tokens.  [default: the most that repeat nothing]"
    )
    max_epochs: float | None = setting(
        quantities.amount, "E", "Cap each part's repeats, and spread the rest."
    )
    temperature: float | None = setting(
        quantities.amount, "X", "Raise the weights to 1/X; over 1 evens them out."
    )
    tokenizer: str | None = setting(text, "T", "By default, the first part's first.")
    clean_splits: bool = switch(CLEAN_SPLITS_HELP, True)
    audit: bool = switch("Look for every part's validation and test in every part's train.", True)


@dataclass(frozen=True)
class ScoreSettings(Settings):
    ref: RefLike = argument("REF")
    steps: Steps = setting(
        as_given, "S", "A score step; repeat for more.", (), flag="--step", positional=True
    )
    table: Inputs = setting(
        as_given,
        "FILE",
        "Or: a table of ids and numbers, or Dolma's attributes.",
        (),
        flag="--from",
    )
    encoding: str = setting(text_encoding, "E", _ENCODING, Recipe.encoding)


@dataclass(frozen=True)
class SpansSettings(Settings):
    ref: RefLike = argument("REF")
    window: int = setting(whole(2, 1000), "N", "Words in a window.", SPAN_WINDOW, positional=True)
    tokenizer: str | None = setting(text, "T", _TOKENIZER)


@dataclass(frozen=True)
class AuditSettings(Settings):
    ref: RefLike = argument("REF")
    against: Inputs | HasRef = setting(
        as_given,
        "FILE|REF",
        "A benchmark, a dataset, or hf://datasets/NAME[/CONFIG][:SPLIT].",
        (),
        positional=True,
    )
    suite: Path | None = setting(path, "FILE", "A TOML file that lists benchmarks.")
    fields: tuple[str, ...] = setting(texts, "F", "A field to check in files.", (), flag="--field")
    encoding: str = setting(text_encoding, "E", _ENCODING, Recipe.encoding)
    splits: bool = switch("Check REF's validation and test too.", True)
    tolerance: float = setting(
        quantities.share, "SHARE", "The share of a set that may leak, like 0.5%.", 0
    )
    drop_to: str | None = setting(text, "NAME", "Make a revision without the flagged documents.")
    paraphrase: bool = switch("Also look for reworded items, with a small model.")
    paraphrase_model: str | None = setting(text, "REPO[@REV]|DIR", "Another ONNX embedding model.")
    clean_items: Path | None = setting(
        path, "DIR", "A folder for each benchmark less its leaked items."
    )
    purpose: str | None = setting(text, "TEXT", "A note for the access log.")


@dataclass(frozen=True)
class ExportSettings(Settings):
    ref: RefLike = argument("REF")
    out: Path = setting(path, "DIR", "A new or empty folder.", REQUIRED, positional=True)
    format: str = choice(EXPORT_FORMATS, "bin is nanoGPT's.", REQUIRED, positional=True)
    tokenizer: str | None = setting(text, "T", _TOKENIZER)
    shuffle: bool = switch("Shuffle the documents.", True)
    seed: int = setting(whole(0), "N", "The shuffle's seed.", 0)
    eod: str | None = setting(text, "TOKEN|ID|none", "What follows each document in token files.")
    dtype: str | None = choice(
        ("uint32",), "For bin, where the vocabulary needs wider ids than nanoGPT reads."
    )
    context_length: int | None = setting(whole(), "N", "Pack the ids into sequences of this many.")
    by_part: bool = switch("For a mixture: a folder a part, and blend weights.")


@dataclass(frozen=True)
class CardSettings(Settings):
    ref: RefLike | None = argument("[REF]", None)
    run: str | None = setting(text, "RUN", "Or: all that a run and its earlier stages read.")
    format: str = choice(
        ("hf", "croissant", "eu"),
        "A Hugging Face card, MLCommons' JSON-LD, or a draft of the EU AI Act's public summary.",
        "hf",
    )
    out: Path | None = setting(path, "FILE", "Where to write it.  [default: standard output]")

    def check(self) -> None:
        if bool(self.ref) == bool(self.run):
            raise UsageError(f"Give either a dataset or a {option('--run')}.")
