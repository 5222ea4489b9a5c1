"""What each column of a table of runs means, by the usual spellings of its header."""

import re

from dataledger.runs.metric_names import squeezed
from dataledger.settings.runs import SETTINGS, is_number

_SPELLINGS = {
    "run": "run runname name runid model modelname id",
    "step": "trainerglobalstep trainglobalstep globalstep step iter iteration",
    "params": "params n parameters nparams numparams numparameters modelsize paramcount size",
    "params_total": "paramstotal totalparams ntotal totalparameters",
    "params_non_embedding": "paramsnonembedding nonembeddingparams paramsnoembed nonembedparams",
    "tokens": (
        "totaltokens tokens processedtokens trainingtokens traintokens tokensprocessed ntokens"
        " numtokens"
    ),
    "unique_tokens": "uniquetokens u d datasetsize datasettokens",
    "flops": "flops c compute trainingflops trainingflop flop",
    "batch_tokens": "batchtokens b batchsizeintokens tokensperstep",
    "steps": "steps s numsteps trainsteps totalsteps",
    "val_loss": "valloss validationloss evalloss validloss finalvalloss lossval",
    "train_loss": "trainloss trainingloss losstrain",
    "loss": "loss finalloss l",
    "context_length": "contextlength seqlen seqlength sequencelength blocksize nctx",
    "learning_rate": "learningrate lr learningratepeak peaklr",
    "seconds": "seconds runtime",
    "dataset": "dataset",
    "n_layer": "nlayer nlayers numlayers",
    "d_model": "dmodel nembd hiddensize",
    "n_head": "nhead nheads",
}
_UNREAD = (
    "export",
    "init_from",
    "model_config",
    "config_file",
    "devices",
    "accumulation",
    "batch_sequences",
)
ROLES = {name: [squeezed(name)] for name in SETTINGS if name not in _UNREAD}
ROLES |= {role: spellings.split() for role, spellings in _SPELLINGS.items()}
SHAPE = ("n_layer", "d_model", "n_head")
LOSSES = ("loss", "val_loss", "train_loss", "test_loss")
WORDS = {"run", "dataset"} | {name for name in SETTINGS if not is_number(name)}
_UNIT = re.compile(
    r"(.+?)\s*(?:[(\[](?:in )?(k|m|b|t|millions?|billions?|nats)[)\]]|_(k|m|b|millions|billions))",
    re.I,
)
_UNIT_POWERS = {"k": 3, "m": 6, "b": 9, "t": 12, "n": 0}


def assigned(columns: list[str], chosen: dict[str, str]) -> dict[str, tuple[str, int]]:
    """Each role's column, and the power of ten that its header names, as in `tokens (B)`."""
    spelled: dict[str, tuple[str, int]] = {}
    for column in reversed(columns):
        if unit := _UNIT.fullmatch(column):
            spelled[squeezed(unit[1])] = column, _UNIT_POWERS[(unit[2] or unit[3])[0].lower()]
    spelled |= {squeezed(column): (column, 0) for column in reversed(columns)}
    powers = {column: power for column, power in spelled.values() if power}
    roles = {role: (own, powers.get(own, 0)) for role, own in chosen.items() if role in ROLES}
    for role, spellings in ROLES.items():
        free = (
            spelled[s] for s in spellings if s in spelled and spelled[s][0] not in chosen.values()
        )
        if role not in roles and (found := next(free, None)):
            roles[role] = found
    only_d = squeezed(roles.get("unique_tokens", ("",))[0]) == "d" and "unique_tokens" not in chosen
    if only_d and "tokens" not in roles and not {"batch_tokens", "steps"} <= roles.keys():
        roles["tokens"] = roles.pop("unique_tokens")  # As in the papers, where no data is repeated.
    if "loss" in roles:
        sized = "step" not in roles or any(role.startswith("params") for role in roles)
        meant = "val_loss" if sized and "val_loss" not in roles else "train_loss"
        roles.setdefault(meant, roles.pop("loss"))
    return roles
