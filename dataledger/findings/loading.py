"""What a run's loader did, against what the run says of it."""

from collections.abc import Iterator

from dataledger.consumption.summary import Consumption, Part
from dataledger.findings.checked import Checked, Unknown
from dataledger.model.run import Finding
from dataledger.quantities import short

_BATCH_TOLERANCE, _WEIGHT_TOLERANCE = 0.05, 0.1
_DEVIATIONS = 4


def _measured(run: Checked) -> Consumption:
    if not run.consumption:
        raise Unknown("its batches, from run.saw or run.watch")
    return run.consumption


def _compared(run: Checked) -> list[Part]:
    if (parts := _measured(run).parts) is None:
        raise Unknown("a dataset in the ledger, and more tokens of it")
    return parts


def _passes(part: Part) -> str:
    return (
        f"{short(part.tokens)} tokens of {part.name} are only {short(part.unique_tokens)} distinct"
        f" ones, of the {short(part.available)} that it has"
    )


def replayed_data(run: Checked) -> Iterator[Finding]:
    parts = _compared(run)
    for part in parts:
        if part.replay and not part.replay.is_between_ranks:
            yield Finding(
                "replayed_data",
                f"From {part.replay_began} on, data was read again before the rest had been read:"
                f" {_passes(part)}.",
                "Restore the loader's place when the run resumes."
                if part.replay.follows_resume
                else "Give each worker its own shard, and sample without replacement.",
            )
    if not any(part.is_order_checked or part.replay for part in parts):
        raise Unknown("more tokens of its data, in parts that are not planned to repeat")


def ranks_overlap(run: Checked) -> Iterator[Finding]:
    advice = "Give each rank its own shard, as a DistributedSampler does."
    if copies := _measured(run).copies:
        yield Finding(
            "ranks_overlap",
            f"Ranks that were given the same batches as another: {copies:,}.",
            f"{advice} If they share a batch for tensor or pipeline parallelism, state how many"
            " are data-parallel, with `run amend --devices`.",
        )
        return
    for part in _compared(run):
        if part.replay and part.replay.is_between_ranks:
            evidence = (
                f"From {part.replay_began} on, ranks read each other's data: {_passes(part)}."
            )
            yield Finding("ranks_overlap", evidence, advice)


def held_out_seen(run: Checked) -> Iterator[Finding]:
    for part in _compared(run):
        if part.split != "train":
            share = min(part.unique_tokens / part.available, 1)
            size = f"{share:.0%}" if share >= 0.01 else "under 1%"
            yield Finding(
                "held_out_seen",
                f"It was trained on about {short(part.unique_tokens)} tokens of the {part.split}"
                f" split of {part.name} ({size} of it), from {part.first_seen} on.",
                "Look for those files in the train glob. This run's loss on them is too low.",
            )


def other_data(run: Checked) -> Iterator[Finding]:
    _compared(run)
    if other := (measured := _measured(run)).other_tokens:
        yield Finding(
            "other_data",
            f"About {other / measured.tokens:.0%} of its tokens are not in {run.run['dataset']},"
            f" under the tokenizer {run.run['tokenizer']}.",
            "Check the loader's files and its tokenizer, and correct the run with `run amend`.",
        )


def weights_differ(run: Checked) -> Iterator[Finding]:
    train = [part for part in _compared(run) if part.split == "train"]
    total, draws = sum(part.tokens for part in train), sum(part.draws for part in train)

    def differs(part: Part) -> bool:
        spread = (part.weight * (1 - part.weight) / max(draws, 1)) ** 0.5
        least = _WEIGHT_TOLERANCE * min(part.weight, 1 - part.weight)
        return abs(part.tokens / total - part.weight) > max(_DEVIATIONS * spread, least)

    if len(train) > 1 and total and any(map(differs, train)):
        shares = (f"{p.name} {p.tokens / total:.1%} for {p.weight:.1%}" for p in train)
        yield Finding(
            "weights_differ",
            f"The parts' shares of the tokens are not the planned ones: {', '.join(shares)}.",
            "Check the loader's weights. Chances of drawing a document are not shares of tokens.",
        )


def batch_differs(run: Checked) -> Iterator[Finding]:
    """A stated B may count padding, and take every batch to be full."""
    kind, steps, stated = run.run["processed_tokens_kind"], run.run["steps"], run.declared_tokens
    if not (stated and steps) or kind == "declared":
        raise Unknown("a stated B, and tokens that were logged or measured")
    least = most = (run.run["processed_tokens"] or 0) / steps
    if run.consumption:
        least = run.consumption.tokens_a_step or least
        most = max(least, run.consumption.places_a_step or 0)
    if not least * (1 - _BATCH_TOLERANCE) <= stated / steps <= most * (1 + _BATCH_TOLERANCE):
        yield Finding(
            "batch_differs",
            f"B is stated as {stated / steps:,.0f} tokens, but {least:,.0f} a step were {kind}.",
            "Check the accumulation, the devices and the rows' length. The run's tokens are the"
            f" {kind} ones.",
        )
