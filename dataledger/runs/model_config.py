"""A model's shape and exact parameter count from its Hugging Face config.json."""

import json
from pathlib import Path

from dataledger import quantities
from dataledger.errors import InputError, option
from dataledger.model.values import JsonObject

_GATED = ("llama", "mistral", "qwen2", "qwen3", "gemma")
_COUNTED = ("gpt2", "gpt_neox", *_GATED)
_SHAPE = {
    "name": ("model_type",),
    "n_layer": ("num_hidden_layers", "n_layer"),
    "d_model": ("hidden_size", "n_embd"),
    "n_head": ("num_attention_heads", "n_head"),
    "d_ff": ("intermediate_size", "n_inner"),
    "vocab_size": ("vocab_size",),
}
_SIZES = (
    *(key for name, keys in _SHAPE.items() if name != "name" for key in keys),
    *("head_dim", "num_key_value_heads", "n_positions"),
)


def _with_whole_sizes(config: JsonObject, path: Path) -> JsonObject:
    """The configuration with its sizes as integers. A size that no model can have is refused."""
    sizes = {key: config[key] for key in _SIZES if config.get(key) is not None}
    for key, size in sizes.items():
        if type(size) not in (int, float) or not 1 <= size < 2**63 or size % 1:
            raise InputError(f"{path}: {key} must be a whole number above zero, not {size!r}.")
    return config | {key: int(size) for key, size in sizes.items()}


def shape_of(config: JsonObject) -> JsonObject:
    found = ((name, config.get(key)) for name, keys in _SHAPE.items() for key in keys)
    return {name: value for name, value in found if value is not None}


def _counts(config: JsonObject) -> tuple[int, int]:
    """The parameters outside the embeddings, and in them."""
    shape = shape_of(config)
    family, width = shape["name"], shape["d_model"]
    inner = shape.get("d_ff", 4 * width)
    tied = config.get("tie_word_embeddings", family in ("gpt2", "gemma"))
    embeddings = shape["vocab_size"] * width * (1 if tied else 2)
    if family in _GATED:
        head = config.get("head_dim") or width // shape["n_head"]
        queries = head * shape["n_head"]
        keys = head * (config.get("num_key_value_heads") or shape["n_head"])
        layer = 2 * width * (queries + keys) + 3 * width * inner + 2 * width
        layer += (queries + 2 * keys) * (family == "qwen2") + 2 * head * (family == "qwen3")
        layer += (queries + 2 * keys + width) * bool(config.get("attention_bias"))
        layer += (2 * inner + width) * bool(config.get("mlp_bias"))
        return shape["n_layer"] * layer + width, embeddings
    layer = 4 * width * width + 2 * width * inner + inner + 5 * width
    layer += 4 * width * bool(config.get("attention_bias", True))
    positions = config["n_positions"] * width if family == "gpt2" else 0
    return shape["n_layer"] * layer + 2 * width, embeddings + positions


def read_model_config(path: Path, *, counted: bool) -> JsonObject:
    """RunFacts of a run. A family that is not known is an error only if N must be `counted`."""
    path = path / "config.json" if path.is_dir() else path
    try:
        config = json.loads(path.read_bytes())
        facts: JsonObject = {"architecture": shape_of(config)}
        if config["model_type"] in _COUNTED:
            config = _with_whole_sizes(config, path)
            body, embeddings = _counts(config)
            total = quantities.count(body + embeddings, f"The parameters of {path}")
            return facts | {"params": total, "params_total": total, "params_non_embedding": body}
    except (ValueError, KeyError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise InputError(f"{path} is not a model's config.json ({error!r}).") from None
    if counted:
        raise InputError(
            f"{path}: N is worked out for {', '.join(_COUNTED)}, not for {config['model_type']!r}. "
            f"Give it with {option('--params')}."
        )
    return facts
