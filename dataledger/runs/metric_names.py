"""The many spellings of the metrics that dataledger reasons about."""

import re
from collections.abc import Mapping

_SPELLINGS = {
    "train_loss": (
        "loss trainloss trainingloss losstrain trainlossstep lmloss trl traincrossentropyloss"
        " lmlosstraininglmloss reducedtrainloss lossmetricsglobalavgloss trainceloss learningloss"
        " trainlmloss"
    ),
    "val_loss": (
        "valloss validloss validationloss evalloss lossval lossvalid lossvalidation losseval tel"
        " devloss lmlossvalidation vallossepoch lmlossvalidationlmlossvalidation"
        " validationmetricsloss evalavgloss validationlmloss"
    ),
    "test_loss": "testloss losstest",
    "grad_norm": "gradnorm norm gradientnorm traingradnorm optimtotalgradnorm learninggradnorm",
    "lr": "lr learningrate trainlr trainlearningrate optimlearningrategroup0",
    "tokens": (
        "tokens totaltokens tokensseen consumedtokens numinputtokensseen throughputtotaltokens"
        " trainnuminputtokensseen ntokensseen"
    ),
    "batch_tokens": "batchtokens batchsizeintokens tokensperstep",
}
_NAMES = {spelling: name for name, found in _SPELLINGS.items() for spelling in found.split()}


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def canonical(name: str) -> str:
    """`eval/loss` is val_loss; a name that is not known stays as it is."""
    return _NAMES.get(squeezed(name), name.strip())


def is_evaluation_loss(name: str) -> bool:
    return bool(re.match(r"(eval|val)", name, re.IGNORECASE)) and name.lower().endswith("loss")


def metrics_of_trainer(entry: Mapping[str, object]) -> dict[str, float]:
    """The numbers of a Hugging Face log entry. The closing one has only a mean over the run."""
    if "train_runtime" in entry and "train_loss" in entry:
        return {}
    return {
        canonical(name): value
        for name, value in entry.items()
        if isinstance(value, int | float) and name not in ("step", "train_runtime")
    }
