"""What a trainer printed, by the table of `log_formats`. No other text is guessed at."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import click

from dataledger.model.values import JsonObject
from dataledger.readers import numbers
from dataledger.readers.discovery import local_source
from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.log_file import LogFile
from dataledger.runs.importers.log_formats import FORMATS, NUMBER, LogFormat
from dataledger.runs.metric_names import canonical

_PAIR = re.compile(rf"([A-Za-z][\w/()]*(?: [A-Za-z(][\w/()]*){{0,5}})(?:: *| +)({NUMBER})(?![\d.])")
_LONGEST_LINE, _MOST_OTHER_LINES = 4000, 20_000
_PLACES = ("step", "planned", "iter", "pairs", "name", "value")


def lines_of(file: LogFile) -> Iterator[str]:
    """Its lines without their colours, or what Slurm wrote into them."""
    with local_source(file.path, "txt").text(file.options) as lines:
        for line in lines:
            plain = click.unstyle(line[:_LONGEST_LINE]).replace("\N{NO-BREAK SPACE}", " ")
            yield plain.partition("slurmstepd")[0].rstrip()


def _format_of(lines: Iterable[str]) -> LogFormat | None:
    patterns = [(re.compile(pattern), each) for each in FORMATS for pattern in each.lines]
    return next((each for line in lines for own, each in patterns if own.search(line)), None)


def _settings(form: LogFormat, text: str) -> JsonObject:
    found = {}
    for name, pattern in form.settings.items():
        if match := re.search(pattern, text, re.MULTILINE):
            found[name] = next(filter(None, match.groups())).replace(",", "")
    shape = {name: int(found.pop(name)) for name in ("n_layer", "d_model") if name in found}
    ways = [found.pop(name, None) for name in ("tensor_parallel", "pipeline_parallel")]
    if (whole := found.pop("rank_params", None)) and ways == ["1", "1"]:
        found["params"] = whole
    if "context_length" not in found:
        found.pop("batch_sequences", None)
    kind = {"params_kind": "total"} if found.get("params", "").isdecimal() else {}
    return {**found, **kind, "architecture": shape or None}


class _Reader:
    def __init__(self, form: LogFormat) -> None:
        self.run, self._form = Imported(), form
        self._step, self._steps_an_iteration = 0, 1.0
        self._last: dict[str, str] = {}

    def _add(self, name: str, text: str) -> None:
        """A total that is printed to a few digits gives the run's tokens, and no curve."""
        name, step = self._form.names.get(name, name), self._step
        if name in self._form.stale:
            if self._last.get(name) == text:
                return
            self._last[name], step = text, step - 1
        if re.fullmatch("(?!train/|eval/).+/CE loss", name):  # OLMo-core leaves the prefix out.
            name = f"eval/{name}"
        with suppress(ValueError):
            value = numbers.number(text.replace(",", ""), ".")
            if canonical(name) == "tokens" and text[-1].isalpha():
                self.run.settings["tokens"] = value
            else:
                self.run.add(step, name, value)

    def read(self, match: re.Match[str]) -> None:
        found = {name: text for name, text in match.groupdict().items() if text}
        shift = 1 - self._form.first_step
        if "step" in found:
            self._step = int(found["step"]) + shift
            self._steps_an_iteration = self._step / (int(found.get("iter", 1)) or 1)
        elif "iter" in found:
            self._step = round(int(found["iter"]) * self._steps_an_iteration)
        if int(found.get("planned", 0)):
            self.run.settings["planned_steps"] = int(found["planned"]) + shift
        values = {name: text for name, text in found.items() if name not in _PLACES}
        values |= {n.replace(" ", "_"): v for n, v in _PAIR.findall(found.get("pairs", ""))}
        values |= {found["name"]: found["value"]} if "name" in found else {}
        for name, text in values.items():
            self._add(name, text)


def _count_tokens(run: Imported) -> None:
    """A batch may grow between two lines, so only the samples so far give the tokens."""
    if "tokens" in run.settings:  # The early totals, which had all their digits, end too soon.
        run.curves = {n: curve for n, curve in run.curves.items() if canonical(n) != "tokens"}
    sizes, samples = (run.curves.get(n, {}) for n in ("global_batch_size", "consumed_samples"))
    if not (length := int(run.settings.get("context_length", 0))) or not samples:
        return
    tokens = {step: count * length for step, count in samples.items()}
    run.curves.setdefault("consumed_tokens", tokens)
    if len(set(sizes.values())) > 1:
        run.settings.pop("batch_sequences", None)
        for (before, then), (step, now) in itertools.pairwise([(0, 0.0), *sorted(tokens.items())]):
            run.add(before + 1, "batch_tokens", (now - then) // max(step - before, 1))
    elif sizes:
        run.settings.setdefault("batch_sequences", next(iter(sizes.values())))


def read(file: LogFile) -> list[Imported] | None:
    if not file.is_plain_text:
        return None
    if not (form := _format_of(lines_of(file))):
        return None if file.is_table else []
    reader, others = _Reader(form), list[str]()
    patterns = list(map(re.compile, [*form.lines, *form.more]))
    for line in lines_of(file):
        if match := next(filter(None, (pattern.search(line) for pattern in patterns)), None):
            reader.read(match)
        elif len(others) < _MOST_OTHER_LINES:
            others.append(line)
    reader.run.settings = _settings(form, "\n" + "\n".join(others)) | reader.run.settings
    _count_tokens(reader.run)
    reader.run.choose_validation(file.mapping)
    return [reader.run]
