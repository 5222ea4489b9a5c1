"""What can be said of a run, the same for `run add`, `run import` and the logger."""

import difflib
import json
import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dataledger import quantities
from dataledger.errors import UsageError
from dataledger.runs.model_config import read_model_config
from dataledger.store.files import canonical, sha256
from dataledger.store.runs import Facts

log = logging.getLogger(__name__)
PARAMS_KINDS = ("total", "non-embedding")
STATUSES = ("planned", "interrupted", "failed", "finished")


def storable(value: Any) -> Any:
    """A value in strict JSON's types; whatever has none becomes its text."""
    if isinstance(value, Mapping):
        return {str(key): storable(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [storable(inner) for inner in value]
    if (
        value is None
        or type(value) in (bool, int)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        return value
    if getattr(value, "shape", None) == ():
        return storable(value.item())
    return str(value).encode(errors="replace").decode()


def _text(value: Any, what: str) -> str:
    plain = storable(value)
    return plain if isinstance(plain, str) else json.dumps(plain, sort_keys=True)


def _whole(value: Any, what: str) -> int:
    return quantities.count(value, what, least=0)


def _seconds(value: Any, what: str) -> float:
    return 0.0 if value in (0, "0", "0.0") else quantities.amount(value, what)


def _loss(value: Any, what: str) -> Any:
    try:
        return storable(float(value))
    except (TypeError, ValueError):
        raise UsageError(f"{what}: {value!r} is not a number.") from None


def _shape(value: Any, what: str) -> Any:
    """A mapping, or text like `n_layer=12,d_model=768`."""
    if isinstance(value, str):
        pieces = [piece.strip().rpartition("=") for piece in value.split(",")]
        return {key or "name": literal(text) for key, _, text in pieces}
    return storable(dict(value))


def _one_of(*allowed: str) -> Callable[[Any, str], str]:
    def convert(value: Any, what: str) -> str:
        if (word := str(value).strip().lower().replace("_", "-")) not in allowed:
            raise UsageError(f"{what} must be {' or '.join(allowed)}, not {value!r}.")
        return word

    return convert


def literal(text: str) -> Any:
    """The number, boolean or JSON that a text spells, else the text."""
    try:
        return storable(json.loads(text))
    except (ValueError, RecursionError):
        return text


@dataclass(frozen=True)
class Setting:
    convert: Callable[[Any, str], Any]
    metavar: str
    help: str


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


def stated(settings: Mapping[str, Any]) -> Facts:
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
    return facts | ({"config": storable(config)} if config else {})


def overlaid(old: Facts, new: Facts) -> Facts:
    """New facts over old ones, with what follows from the two together."""
    facts = {**old, **new}
    for name in ("config", "architecture"):
        facts |= {name: old[name] | new[name]} if name in old and name in new else {}
    if "batch_sequences" in facts and new.keys() & set(_BATCH_FACTORS):
        if "context_length" not in facts:
            raise UsageError("--batch-sequences needs --context-length to give B in tokens.")
        product = math.prod(facts.get(name, 1) for name in _BATCH_FACTORS)
        if new.get("batch_tokens", product) != product:
            raise UsageError(
                f"--batch-tokens is {new['batch_tokens']:,}, but its factors give {product:,}."
            )
        facts["batch_tokens"] = product
    if facts.get("params_kind") and "params" in facts:
        if old.get("params_kind", facts["params_kind"]) != facts["params_kind"]:
            facts.pop("params_" + old["params_kind"].replace("-", "_"), None)
        facts["params_" + facts["params_kind"].replace("-", "_")] = facts["params"]
    batch, tokens, steps = (facts.get(name) for name in ("batch_tokens", "tokens", "steps"))
    if not tokens and not (batch and steps) and "flops" in facts and "params" in facts:
        facts["tokens"] = tokens = quantities.count(facts["flops"] / 6 / facts["params"], "tokens")
    if batch and tokens and steps is None and tokens % batch == 0:
        facts["steps"] = tokens // batch
    if (batch or 0) * (steps or 0) >= 2**63:
        raise UsageError("B×S is past the limit of 9.2e18 tokens.")
    if "config" in facts or "config_file_sha256" in facts:
        facts["config_sha256"] = facts.get("config_file_sha256") or sha256(
            canonical(facts["config"])
        )
    return facts
