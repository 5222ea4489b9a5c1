"""What Megatron, nanoGPT, its descendants and llm.c print."""

import re
from collections.abc import Iterable
from contextlib import suppress

from dataledger.model.values import JsonObject
from dataledger.readers.discovery import local_source
from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.log_file import LogFile

_NUMBER = r"[-+]?(?:\d[\d,]*\.?\d*(?:[eE][-+]?\d+)?|(?i:nan|inf))"
_PAIR = re.compile(
    rf"([A-Za-z][\w/()]*(?: [A-Za-z(][\w/()]*){{0,5}})(?:: *| +)({_NUMBER})(?![\d.])"
)
_STEP = re.compile(r"(?<!\w)(?:iteration|iter|step|s)[: ] *(\d+)(?:/ *(\d+))?(?=[ :|])")
_COLUMNS = re.compile(rf"(\d+) (train|val|hella) ({_NUMBER})")
_BARE_VALIDATION = re.compile(rf"(?:val|validation) loss:? ({_NUMBER})")
_EVALUATION = re.compile(
    rf"loss at (?:iteration (\d+)|the end of training)(.*?)\| *lm loss value: *({_NUMBER})"
)
_STATED = {
    "params": r"num_parameters[ |:]+(\d+)|number of parameters: ([\d.]+M)",
    "batch_tokens": (
        r"total batch size[ |]+(\d+)|(?:tokens per iteration will be|total desired batch size):"
        r" ([\d,]+)"
    ),
    "context_length": r"sequence length T[ |]+(\d+)|\sseq_length \.+ (\d+)",
    "batch_sequences": r"\sglobal_batch_size \.+ (\d+)",
    "learning_rate": r"learning rate \(LR\)[ |]+(\S+)|\slr \.+ ([\d.e-]+)",
    "lr_schedule": r"LR scheduler[ |]+(\w+)|\slr_decay_style \.+ (\S+)",
    "optimizer": r"\soptimizer \.+ (\w+)",
    "seed": r"\sseed \.+ (\d+)",
    "hardware": r"^\| device +\| (.*?) *\|",
    "n_layer": r"num_layers L[ |]+(\d+)|\snum_layers \.+ (\d+)",
    "d_model": r"channels C[ |]+(\d+)|\shidden_size \.+ (\d+)",
    "tensor_parallel": r"\stensor_model_parallel_size \.+ (\d+)",
    "pipeline_parallel": r"\spipeline_model_parallel_size \.+ (\d+)",
    "rank_params": r"number of parameters on \(tensor, pipeline\).*?: (\d+)",
}
_LONGEST_LINE = 4000


def _settings(lines: list[str]) -> JsonObject:
    text, found = "\n".join(lines), {}
    for name, pattern in _STATED.items():
        if match := re.search(pattern, text, re.MULTILINE):
            found[name] = next(filter(None, match.groups()))
    shape = {name: int(found.pop(name)) for name in ("n_layer", "d_model") if name in found}
    ways = [found.pop(name, None) for name in ("tensor_parallel", "pipeline_parallel")]
    if (whole := found.pop("rank_params", None)) and ways == ["1", "1"]:
        found["params"] = whole
    if "context_length" not in found:
        found.pop("batch_sequences", None)
    kind = {"params_kind": "total"} if found.get("params", "").isdecimal() else {}
    return {**found, **kind, "architecture": shape or None}


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def _parsed(lines: Iterable[str]) -> Imported:
    run, preamble, step = Imported(), [], 0
    for line in (line[:_LONGEST_LINE].strip() for line in lines):
        if found := _COLUMNS.fullmatch(line):
            run.add(
                int(found[1]),
                {"hella": "hellaswag"}.get(found[2], f"{found[2]}_loss"),
                _number(found[3]),
            )
        elif found := _BARE_VALIDATION.fullmatch(line):
            run.add(step, "val_loss", _number(found[1]))
        elif found := _EVALUATION.search(line):
            name = "test_loss" if "test" in found[2] else "val_loss"
            run.add(int(found[1] or step), name, _number(found[3]))
        elif (found := _STEP.search(line)) and re.search(r"loss|\bt[re]l:", line[found.end() :]):
            step = int(found[1])
            run.settings |= {"planned_steps": found[2]} if found[2] and int(found[2]) else {}
            pairs = dict(_PAIR.findall(line[found.end() :].partition("slurmstepd")[0]))
            if {"train loss", "val loss"} <= pairs.keys():  # nanoGPT's estimate, beside its steps'.
                pairs["train_loss_estimate"] = pairs.pop("train loss")
            for name, value in pairs.items():
                with suppress(ValueError):
                    run.add(step, name.replace(" ", "_"), _number(value))
        elif not run.curves:
            preamble.append(f" {line}" if "..." in line else line)
    run.settings |= _settings(preamble)
    if (sizes := run.curves.get("global_batch_size")) and "context_length" in run.settings:
        for at, size in sizes.items():
            run.add(at, "batch_tokens", size * int(run.settings["context_length"]))
    return run


def read(file: LogFile) -> list[Imported] | None:
    if not file.is_plain_text:
        return None
    with local_source(file.path, "txt").text(file.options) as lines:
        run = _parsed(lines)
    may_be_table = re.search("[,;\t]", file.head)
    return [run] if run.curves else None if may_be_table else []
