"""The recipe: every setting that decides what a revision holds, each default written once."""

import codecs
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from dataledger import quantities
from dataledger.arguments import naming_arguments
from dataledger.errors import UsageError
from dataledger.model.constants import (
    HELD_OUT,
    PERMUTATION_SEED,
    PERMUTATIONS,
    SHINGLE_WORDS,
    SPLITS,
    UNICODE_VERSION,
)
from dataledger.model.values import Json, JsonObject
from dataledger.steps import STEPS, language, licenses, pii, quality
from dataledger.steps.step import strings

RULES = {
    "reading": 3,
    "dedup": 1,
    "paragraphs": 2,
    "spans": 2,
    "split": 2,
    **{step.name: step.version for step in STEPS},
}
"""Each rule's version, which goes up whenever the same input and settings could give other rows.

A manifest records them, and an id leaves them out: it covers the rows themselves.
"""
STEP_SETTINGS = {step.setting.name: step.setting for step in STEPS}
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

CHOICES = {
    "on_error": ("fail", "skip"),
    "dedup": ("near", "exact", "off"),
}
INPUT_SETTINGS = ("text_fields", "id_field", "url_field", "encoding", "source", "license")
"""The settings that one input may have for itself."""
PROVENANCE = ("collected_at", "url", "permission")
"""What is noted of an input. Of these only `url` reaches its rows, and so its revision's id."""
_RECALL_AT_THRESHOLD = 0.995


@dataclass(frozen=True)
class Recipe:
    """How raw records become documents. Spellings that mean the same compare equal."""

    text_fields: tuple[str, ...] = ()
    id_field: str | None = None
    source: str | None = None
    license: str | None = None
    encoding: str = "utf-8"
    on_error: str = "fail"
    dedup: str = "near"
    threshold: float = 0.8
    bucket_cap: int = 16
    split: str = "98/1/1"
    split_by: str | None = None
    seed: int = 0
    pii: str = pii.STEP.setting.default
    languages: tuple[str, ...] = language.STEP.setting.default
    allow_licenses: tuple[str, ...] = licenses.STEP.setting.default
    quality: str | None = quality.STEP.setting.default
    paragraphs: bool = False
    spans: bool = False
    clean_splits: bool = True
    holdout: str | None = None
    """The revision whose validation and test are this one's. Every other document is train."""
    steps: tuple[JsonObject, ...] = field(default=(), hash=False)
    """The identity of each step that was named with --step. `ingest` fills it in."""
    step_settings: Mapping[str, Json] = field(default_factory=dict, hash=False)
    """The settings of the steps that have no field above."""
    held_out_tokens: int | None = None
    """The size of each held-out split to which `split` gives a share, in place of that share."""
    url_field: str | None = None

    @naming_arguments()
    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in (*allowed, getattr(Recipe, name)):
                raise UsageError(f"{name} must be one of: {', '.join(allowed)}.")
        if not 0.1 <= self.threshold <= 1:
            raise UsageError(f"--threshold is a similarity from 0.1 to 1, not {self.threshold}.")
        if not 0 <= self.seed < 2**63 or self.bucket_cap < 1:
            raise UsageError("--seed must be from 0 to 2**63 - 1, and --bucket-cap at least 1.")
        if self.paragraphs and self.dedup == "off":
            raise UsageError("--paragraphs removes duplicates, so it cannot go with --dedup off.")
        if unknown := self.step_settings.keys() - STEP_SETTINGS.keys():
            raise UsageError(f"No step has a setting {min(unknown)!r}.")
        parsed = {name: each.parsed(self.setting(name)) for name, each in STEP_SETTINGS.items()}
        tidy = {
            **{name: value for name, value in parsed.items() if hasattr(self, name)},
            "step_settings": {
                name: value
                for name, value in parsed.items()
                if not hasattr(self, name) and value != STEP_SETTINGS[name].default
            },
            "text_fields": strings(self.text_fields),
            "steps": tuple(self.steps),
            "threshold": float(self.threshold),
            "encoding": text_encoding(self.encoding),
            "split": "/".join(f"{100 * share:.10g}" for share in _shares(self.split)),
        }
        if self.held_out_tokens is not None:
            tidy["held_out_tokens"] = quantities.count(self.held_out_tokens, "--held-out-tokens")
            if self.holdout or not any(_shares(self.split)[1:]):
                raise UsageError(
                    "--held-out-tokens sizes the splits that --split holds out, so it goes neither"
                    " with --holdout nor with a --split that is all train."
                )
        for name, value in tidy.items():
            object.__setattr__(self, name, value)

    @classmethod
    def of(cls, settings: Mapping[str, Json]) -> "Recipe":
        """From settings side by side, as a manifest or a recipe file has them, among others."""
        own = {key: value for key, value in settings.items() if key in cls.__dataclass_fields__}
        steps = {k: v for k, v in settings.items() if k in STEP_SETTINGS and k not in own}
        own["step_settings"] = {**steps, **own.get("step_settings", {})}
        return cls(**own)

    def setting(self, name: str) -> Json:
        """The value of a step's setting."""
        return self.step_settings.get(name, getattr(self, name, STEP_SETTINGS[name].default))

    @property
    def shares(self) -> list[float]:
        """The shares of train, validation and test that a record's draw decides. They sum to 1."""
        return _shares("100" if self.holdout or self.held_out_tokens else self.split)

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
        own = asdict(self)
        settings = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in (own.pop("step_settings") | own).items()
            if name in _FORMAT_1_SETTINGS or value != getattr(type(self), name, None)
        }
        return {**settings, "algorithm": algorithm}

    def identity(self) -> JsonObject:
        """The settings as a revision's id covers them."""
        described = self.described()
        return described | {"algorithm": described["algorithm"] | _FORMAT_1_CONSTANT}


def text_encoding(name: str) -> str:
    """The canonical name of a text encoding."""
    try:
        "a".encode(name)
    except LookupError:
        raise UsageError(f"--encoding {name!r} is unknown. Try cp949, cp1252 or utf-16.") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _shares(split: str) -> list[float]:
    try:
        parts = [float(part) for part in re.split(r"[/,:]", str(split).replace("%", ""))]
    except ValueError:
        parts = []
    total = sum(parts)
    adds_up = math.isclose(total, 100) or math.isclose(total, 1)
    if not adds_up or len(parts) > len(SPLITS) or min(parts) < 0:
        raise UsageError(
            f"--split {split!r} must be train/validation/test shares that sum to 100, like 98/1/1."
        )
    return [part / total for part in parts] + [0.0] * (len(SPLITS) - len(parts))
