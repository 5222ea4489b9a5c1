"""What can be said of a run, the same for `run add`, `run import` and the logger."""

import json

from dataledger import quantities
from dataledger.errors import UsageError
from dataledger.model.values import Json, storable
from dataledger.settings.declaring import Setting, one_of

PARAMS_KINDS = ("total", "non-embedding")
STATUSES = ("planned", "interrupted", "failed", "finished")


def _text(value: Json, what: str) -> str:
    plain = storable(getattr(value, "ref", value))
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


def literal(text: str) -> Json:
    """The number, boolean or JSON that a text spells, else the text."""
    try:
        return storable(json.loads(text))
    except (ValueError, RecursionError):
        return text


def is_number(name: str) -> bool:
    return SETTINGS[name].convert in (quantities.count, quantities.amount, _whole, _seconds, _loss)


SETTINGS = {
    "export": Setting(_text, "DIR", "An export that it read: its data, tokenizer and separators."),
    "init_from": Setting(
        _text, "RUN[@STEP]", "The run, and its step, whose weights it began with."
    ),
    "params": Setting(quantities.count, "N", "The model's parameters."),
    "params_kind": Setting(one_of(*PARAMS_KINDS), "|".join(PARAMS_KINDS), "Which N that is."),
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
    "status": Setting(one_of(*STATUSES), "|".join(STATUSES), "How it ended."),
}
KEYWORDS = ("dataset", *SETTINGS, "losses", "config", "checkpoints")
