"""Settings into a run's facts, and new facts over old ones."""

import difflib
import logging
import math
from collections.abc import Mapping
from pathlib import Path

from dataledger import quantities
from dataledger.errors import UsageError, flag_of, option
from dataledger.model.run import RunFacts, RunLoss
from dataledger.model.values import Json, storable
from dataledger.runs.model_config import read_model_config
from dataledger.settings.runs import SETTINGS
from dataledger.storage.files import canonical, sha256

log = logging.getLogger(__name__)
_BATCH_FACTORS = ("batch_sequences", "context_length", "accumulation", "devices")


def facts_of(settings: Mapping[str, Json]) -> RunFacts:
    """Check and convert what a user gave. A name that is no setting goes into `config`."""
    given = {name: value for name, value in settings.items() if value is not None}
    config = dict(given.pop("config", {}))
    losses = [
        RunLoss(
            SETTINGS["eval_set"].convert(name, ""),
            SETTINGS["val_loss"].convert(loss, option("--loss")),
        )
        for name, loss in given.pop("losses", {}).items()
    ]
    for name in given.keys() - SETTINGS.keys():
        config[name] = given.pop(name)
        for meant in difflib.get_close_matches(name, SETTINGS, 1, 0.8):
            log.warning("%r is kept in `config`. Did you mean %r?", name, meant)
    facts = {
        name: SETTINGS[name].convert(value, option(flag_of(name))) for name, value in given.items()
    }
    if path := facts.pop("model_config", None):
        model = read_model_config(Path(path), counted="params" not in facts)
        facts = {
            **model,
            **facts,
            "architecture": model["architecture"] | facts.get("architecture", {}),
        }
        if facts.get("params_kind") == "non-embedding" and "params" not in given:
            facts["params"] = facts["params_non_embedding"]
    facts["parent_run"] = facts.pop("init_from", None)  # `stages.with_parent` takes its step off.
    if path := facts.pop("config_file", None):
        facts["config_file_sha256"] = sha256(Path(path).read_bytes())
    return RunFacts(**facts, config=storable(config) if config else None, losses=losses or None)


def _with_batch(facts: RunFacts, new: RunFacts) -> RunFacts:
    if not facts.batch_sequences or not any(getattr(new, name) for name in _BATCH_FACTORS):
        return facts
    if not facts.context_length:
        raise UsageError(
            f"{option('--batch-sequences')} needs {option('--context-length')} to give B in tokens."
        )
    product = math.prod(getattr(facts, name) or 1 for name in _BATCH_FACTORS)
    if new.batch_tokens not in (None, product):
        raise UsageError(
            f"{option('--batch-tokens')} is {new.batch_tokens:,}, but its factors give {product:,}."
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
    if old.losses and new.losses:
        facts.losses = list({each.name: each for each in (*old.losses, *new.losses)}.values())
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
