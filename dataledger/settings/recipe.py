"""The recipe: every setting that decides what a revision holds, each default written once."""

import codecs
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from dataledger import quantities
from dataledger.errors import UsageError, option
from dataledger.model.constants import (
    AI_CRAWLERS,
    HELD_OUT,
    PERMUTATION_SEED,
    PERMUTATIONS,
    SHINGLE_WORDS,
    SPAN_WINDOW,
    SPLITS,
    UNICODE_VERSION,
)
from dataledger.model.values import Json, JsonObject
from dataledger.settings.declaring import (
    Settings,
    choice,
    names,
    setting,
    switch,
    text,
    texts,
    whole,
)

RULES = {
    "reading": 3,
    "dedup": 1,
    "paragraphs": 2,
    "spans": 2,
    "split": 2,
    "pii": 3,
    "license": 2,
    "language": 2,
    "quality": 2,
}
"""Each rule's version, which goes up whenever the same input and settings could give other rows.

A manifest records them, and an id leaves them out: it covers the rows themselves.
"""
AUDIT_RULE = 3
"""The version of the audit's rules, which each audit records."""
_FORMAT_1_SETTINGS = (
    *("text_fields", "id_field", "source", "license", "encoding", "on_error", "dedup"),
    *("threshold", "bucket_cap", "split", "split_by", "seed", "pii", "languages"),
    *("allow_licenses", "quality", "paragraphs"),
)
"""These are in every id. A later setting enters an id only when it is not at its default."""
_FORMAT_1_CONSTANT = {"language_model": "pycld2 0.42"}
"""Format 1 fixed these words in every id. They name nothing: an id covers each row's language."""
INPUT_SETTINGS = ("text_fields", "id_field", "url_field", "encoding", "source", "license")
"""The settings that one input may have for itself."""
PROVENANCE = ("collected_at", "url", "permission")
"""What is noted of an input. Of these only `url` reaches its rows, and so its revision's id."""
REGISTERING: JsonObject = {
    "in_place": True,
    "split": "100/0/0",
    "clean_splits": False,
    "opt_outs": "report",
    **dict.fromkeys(("paragraphs", "spans"), False),
    **dict.fromkeys(("held_out_tokens", "quality", "holdout"), None),
    **dict.fromkeys(("allow_licenses", "languages", "steps"), ()),
}
"""The recipe of a registration, which describes files as they are."""

_RECALL_AT_THRESHOLD = 0.995


SPANS_HELP = f"Cut passages of {SPAN_WINDOW} words or more that stand at an earlier place too."
CLEAN_SPLITS_HELP = "Remove from validation and test what train holds some of."


def text_encoding(value: Json, what: str) -> str:
    """The canonical name of a text encoding."""
    try:
        "a".encode(name := text(value, what))
    except LookupError:
        raise UsageError(f"{what} {value!r} is unknown. Try cp949, cp1252 or utf-16.") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _similarity(value: Json, what: str) -> float:
    if not 0.1 <= (number := float(quantities.exact(value, what))) <= 1:
        raise UsageError(f"{what} is a similarity from 0.1 to 1, not {value}.")
    return number


def _shares(split: str) -> list[float]:
    """Those of train, validation and test, which sum to 1. Raises ValueError for other text."""
    parts = [float(part) for part in re.split(r"[/,:]", split.replace("%", ""))]
    total = sum(parts)
    adds_up = math.isclose(total, 100) or math.isclose(total, 1)
    if not adds_up or len(parts) > len(SPLITS) or min(parts) < 0:
        raise ValueError(split)
    return [part / total for part in parts] + [0.0] * (len(SPLITS) - len(parts))


def _percentages(value: Json, what: str) -> str:
    try:
        return "/".join(f"{100 * share:.10g}" for share in _shares(str(value)))
    except ValueError:
        raise UsageError(
            f"{what} {value!r} must be train/validation/test shares that sum to 100, like 98/1/1."
        ) from None


def _language_codes(value: Json, what: str) -> tuple[str, ...]:
    """As they are detected: `en-US` and `EN` are both `en`, and Bokmål is `no`."""
    codes = (re.split("[-_]", code)[0].lower() for code in names(value, what))
    return names(["no" if code == "nb" else code for code in codes], what)


@dataclass(frozen=True, kw_only=True)
class RecipeSettings(Settings):
    """The settings that `ingest` takes as a user gives them, and a revision keeps."""

    text_fields: tuple[str, ...] = setting(
        texts, "F", "The text's field; repeat to join several.", (), flag="--text-field"
    )
    id_field: str | None = setting(text, "F", "The field with each record's own id.")
    url_field: str | None = setting(text, "F", "The field with each record's URL.")
    source: str | None = setting(text, "S", "The source of records that name none.")
    license: str | None = setting(text, "L", "The licence of records that name none.")
    encoding: str = setting(text_encoding, "E", "The files' text encoding.", "utf-8")
    eod: str | None = setting(
        text, "TOKEN|ID|none", "What ends a document in token files.  [default: the tokenizer's]"
    )
    dtype: str | None = choice(
        ("uint16", "uint32", "int32", "int64"), "The type of their ids, which is checked."
    )
    check_ids: bool = switch("Refuse token files whose ids the tokenizer turns into noise.", True)
    on_error: str = choice(
        ("fail", "skip"), "Stop at an unreadable record, or count it and go on.", "fail"
    )
    dedup: str = choice(("near", "exact", "off"), "Which duplicates to remove.", "near")
    threshold: float = setting(
        _similarity, "X", "The Jaccard similarity that makes a near duplicate.", 0.8
    )
    bucket_cap: int = setting(whole(), "N", "Kept documents compared in each LSH bucket.", 16)
    split: str = setting(_percentages, "T/V/T", "Shares of train, validation and test.", "98/1/1")
    held_out_tokens: int | None = setting(
        whole(), "N", "Make validation and test this large, each."
    )
    split_by: str | None = setting(
        text, "F", "Keep records with one value of this field in one split."
    )
    seed: int = setting(whole(0), "N", "The seed of the split.", 0)
    pii: str = choice(
        ("redact", "report", "off"), "What to do with personal data and secrets.", "redact"
    )
    opt_outs: str = choice(
        ("remove", "report"), "What to do with pages whose owners opt out of training.", "remove"
    )
    agents: tuple[str, ...] = setting(
        lambda value, what: names([name.lower() for name in names(value, what)], what),
        "NAME",
        "Honour what sites say to this crawler, in place of the usual AI ones; repeat for more.",
        (),
        flag="--agent",
    )
    allow_licenses: tuple[str, ...] = setting(
        names,
        "L",
        "Keep only this licence, or `unknown`; repeat for more.",
        (),
        flag="--allow-license",
    )
    languages: tuple[str, ...] = setting(
        _language_codes,
        "L",
        "Keep only this language, like en; repeat for more.",
        (),
        flag="--language",
    )
    quality: str | None = choice(("gopher",), "Remove documents that fail these rules.")
    paragraphs: bool = switch("Also cut paragraphs that repeat a kept one.")
    spans: bool = switch(SPANS_HELP)
    clean_splits: bool = switch(CLEAN_SPLITS_HELP, True)
    in_place: bool = switch(None)
    """Whether the documents stay in their files. `register` sets it."""


@dataclass(frozen=True)
class Recipe(RecipeSettings):
    """How raw records become documents. Spellings that mean the same compare equal."""

    holdout: str | None = setting(text, None, None)
    """The revision whose validation and test are this one's. Every other document is train."""
    steps: tuple[JsonObject, ...] = setting(lambda steps, _: tuple(steps), None, None, ())
    """The identity of each step that was named with --step. `ingest` fills it in."""

    def check(self) -> None:
        if self.paragraphs and self.dedup == "off":
            raise UsageError(
                f"{option('--paragraphs', True)} removes duplicates, so it cannot go with"
                f" {option('--dedup', 'off')}."
            )
        if self.held_out_tokens and (self.holdout or not any(_shares(self.split)[1:])):
            raise UsageError(
                f"{option('--held-out-tokens')} sizes the splits that {option('--split')} holds"
                f" out, so it goes neither with {option('--holdout')} nor with a"
                f" {option('--split')} that is all train."
            )

        differs = any(getattr(self, key) != own for key, own in REGISTERING.items())
        if self.in_place and (differs or self.pii == "redact"):
            raise UsageError("in_place is for `register`, which changes no file and no document.")

    @classmethod
    def of(cls, settings: Mapping[str, Json]) -> "Recipe":
        """From a manifest's settings, or any others among which these stand."""
        return cls(**{name: settings[name] for name in cls.declared() if name in settings})

    @property
    def shares(self) -> list[float]:
        """The shares of train, validation and test that a record's draw decides. They sum to 1."""
        return _shares("100" if self.holdout or self.held_out_tokens else self.split)

    @property
    def honoured_agents(self) -> tuple[str, ...]:
        return self.agents or AI_CRAWLERS

    @property
    def sized_splits(self) -> list[str]:
        """The splits that get `held_out_tokens` each."""
        shares = zip(HELD_OUT, _shares(self.split)[1:], strict=True)
        return [split for split, share in shares if share and self.held_out_tokens]

    @property
    def banding(self) -> tuple[int, int]:
        """LSH bands and rows: the most rows that still propose 99.5% of pairs at the threshold."""
        for rows in range(PERMUTATIONS, 1, -1):
            bands = PERMUTATIONS // rows
            if 1 - (1 - self.threshold**rows) ** bands >= _RECALL_AT_THRESHOLD:
                return bands, rows
        return PERMUTATIONS, 1

    def described(self) -> JsonObject:
        """The settings as the manifest holds them."""
        bands, rows = self.banding
        algorithm = {
            "rules": 1,
            "unicode": UNICODE_VERSION,
            "shingle_words": SHINGLE_WORDS,
            "minhash": f"affine32/{PERMUTATIONS}/seed {PERMUTATION_SEED}",
            "bands": bands,
            "rows": rows,
        }
        settings = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(self).items()
            if name in _FORMAT_1_SETTINGS or value != getattr(type(self), name, None)
        }
        return {**settings, "algorithm": algorithm}

    def identity(self) -> JsonObject:
        """The settings as a revision's id covers them."""
        described = self.described()
        return described | {"algorithm": described["algorithm"] | _FORMAT_1_CONSTANT}
