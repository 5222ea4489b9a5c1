"""What can be said of a run, the same for `run add`, `run import` and the logger."""

import difflib
import json
import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from dataledger import quantities
from dataledger.errors import UsageError
from dataledger.model.manifest import HasRef
from dataledger.model.run import RunFacts
from dataledger.model.values import Json, storable
from dataledger.runs.model_config import read_model_config
from dataledger.storage.files import canonical, sha256

log = logging.getLogger(__name__)
PARAMS_KINDS = ("total", "non-embedding")
STATUSES = ("planned", "interrupted", "failed", "finished")


def _text(value: Json, what: str) -> str:
    plain = value.ref if isinstance(value, HasRef) else storable(value)
    return plain if isinstance(plain, str) else json.dumps(plain, sort_keys=True)


def _whole(value: Json, what: str) -> int:
    return quantities.count(value, what, least=0)


def _seconds(value: Json, what: str) -> float:
    return 0.0 if value in (0, "0", "0.0") else quantities.amount(value, what)


def _loss(value: Json, what: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise UsageError(f"{what}: {value!r} is not a number.") from None


def _shape(value: Json, what: str) -> Json:
    """A mapping, or text like `n_layer=12,d_model=768`."""
    if isinstance(value, str):
        pieces = [piece.strip().rpartition("=") for piece in value.split(",")]
        return {key or "name": literal(text) for key, _, text in pieces}
    return storable(dict(value))


def _one_of(*allowed: str) -> Callable[[Json, str], str]:
    def convert(value: Json, what: str) -> str:
        if (word := str(value).strip().lower().replace("_", "-")) not in allowed:
            raise UsageError(f"{what} must be {' or '.join(allowed)}, not {value!r}.")
        return word

    return convert


def literal(text: str) -> Json:
    """The number, boolean or JSON that a text spells, else the text."""
    try:
        return storable(json.loads(text))
    except (ValueError, RecursionError):
        return text


@dataclass(frozen=True)
class Setting:
    convert: Callable[[Json, str], Json]
    metavar: str
    help: str

    @property
    def is_number(self) -> bool:
        return self.convert in (quantities.count, quantities.amount, _whole, _seconds, _loss)


SETTINGS = {
    "params": Setting(quantities.count, "N", "The model's parameters."),
    "params_kind": Setting(_one_of(*PARAMS_KINDS), "|".join(PARAMS_KINDS), "Which N that is."),
    "model_config": Setting(_text, "FILE", "A Hugging Face config.json, for N and the shape."),
    "batch_tokens": Setting(quantities.count, "B", "Tokens a step, over all devices."),
    "batch_sequences": Setting(quantities.count, "N", "Or: sequences a device and forward pass."),
    "context_length": Setting(quantities.count, "N", "Tokens in a sequence."),
    "accumulation": Setting(quantities.count, "N", "Forward passes a step."),
    "devices": Setting(quantities.count, "N", "Data-parallel devices."),
    "steps": Setting(_whole, "S", "Optimizer steps."),
    "planned_steps": Setting(quantities.count, "S", "The steps it set out to take."),
    "tokens": Setting(quantities.count, "T", "Tokens processed, where B or S is unknown."),
    "flops": Setting(quantities.amount, "C", "Training compute, where the tokens are unknown."),
    "unique_tokens": Setting(quantities.count, "D", "A declared D, for data outside the ledger."),
    "tokenizer": Setting(_text, "T", "Its tokenizer; by default, the dataset's first."),
    "special_tokens_per_doc": Setting(_whole, "N", "Tokens that the trainer adds to a document."),
    "train_loss": Setting(_loss, "X", "The final train loss."),
    "val_loss": Setting(_loss, "X", "The final validation loss."),
    "test_loss": Setting(_loss, "X", "The final test loss."),
    "eval_set": Setting(_text, "REF|LABEL", "What the validation loss is measured on."),
    "test_set": Setting(_text, "REF|LABEL", "What the test loss is measured on."),
    "seed": Setting(_whole, "N", "The random seed."),
    "architecture": Setting(_shape, "K=V,...", "Its shape, like n_layer=12,d_model=768."),
    "optimizer": Setting(_text, "TEXT", "The optimizer."),
    "learning_rate": Setting(quantities.amount, "X", "The peak learning rate."),
    "lr_schedule": Setting(_text, "TEXT", "The learning-rate schedule."),
    "regularization": Setting(_text, "TEXT", "Weight decay, dropout and the like."),
    "model_revision": Setting(_text, "TEXT", "The model's version."),
    "code_revision": Setting(_text, "TEXT", "The training code's version."),
    "config_file": Setting(_text, "FILE", "A config file, recorded by its hash."),
    "seconds": Setting(_seconds, "X", "Wall-clock time."),
    "hardware": Setting(_text, "TEXT", "What it ran on."),
    "status": Setting(_one_of(*STATUSES), "|".join(STATUSES), "How it ended."),
}
_BATCH_FACTORS = ("batch_sequences", "context_length", "accumulation", "devices")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def stated(settings: Mapping[str, Json]) -> RunFacts:
    """Check and convert what a user gave. A name that is no setting goes into `config`."""
    given = {name: value for name, value in settings.items() if value is not None}
    config = dict(given.pop("config", {}))
    for name in given.keys() - SETTINGS.keys():
        config[name] = given.pop(name)
        for meant in difflib.get_close_matches(name, SETTINGS, 1, 0.8):
            log.warning("%r is kept in `config`. Did you mean %r?", name, meant)
    facts = {name: SETTINGS[name].convert(value, flag(name)) for name, value in given.items()}
    if path := facts.pop("model_config", None):
        model = read_model_config(Path(path), counted="params" not in facts)
        facts = {
            **model,
            **facts,
            "architecture": model["architecture"] | facts.get("architecture", {}),
        }
        if facts.get("params_kind") == "non-embedding" and "params" not in given:
            facts["params"] = facts["params_non_embedding"]
    if path := facts.pop("config_file", None):
        facts["config_file_sha256"] = sha256(Path(path).read_bytes())
    return RunFacts(**facts, config=storable(config) if config else None)


def _with_batch(facts: RunFacts, new: RunFacts) -> RunFacts:
    if not facts.batch_sequences or not any(getattr(new, name) for name in _BATCH_FACTORS):
        return facts
    if not facts.context_length:
        raise UsageError("--batch-sequences needs --context-length to give B in tokens.")
    product = math.prod(getattr(facts, name) or 1 for name in _BATCH_FACTORS)
    if new.batch_tokens not in (None, product):
        raise UsageError(
            f"--batch-tokens is {new.batch_tokens:,}, but its factors give {product:,}."
        )
    return facts.but(batch_tokens=product)


def _sized(facts: RunFacts, kind: str, params: int | None) -> RunFacts:
    return (
        facts.but(params_total=params)
        if kind == "total"
        else facts.but(params_non_embedding=params)
    )


def overlaid(old: RunFacts, new: RunFacts) -> RunFacts:
    """New facts over old ones, with what follows from the two together."""
    facts = _with_batch(old.under(new), new)
    if old.config and new.config:
        facts.config = old.config | new.config
    if old.architecture and new.architecture is not None:
        facts.architecture = old.architecture | new.architecture
    if facts.params_kind and facts.params:
        if old.params_kind and old.params_kind != facts.params_kind:
            facts = _sized(facts, old.params_kind, None)
        facts = _sized(facts, str(facts.params_kind), facts.params)
    batch = facts.batch_tokens
    if not facts.tokens and not (batch and facts.steps) and facts.flops and facts.params:
        facts.tokens = quantities.count(facts.flops / 6 / facts.params, "tokens")
    if batch and facts.tokens and facts.steps is None and facts.tokens % batch == 0:
        facts.steps = facts.tokens // batch
    if (batch or 0) * (facts.steps or 0) >= 2**63:
        raise UsageError("B×S is past the limit of 9.2e18 tokens.")
    if facts.config or facts.config_file_sha256:
        facts.config_sha256 = facts.config_file_sha256 or sha256(canonical(facts.config))
    return facts
