"""The results files of lm-evaluation-harness, as its versions 0.3 and 0.4 write them."""

import re
from collections.abc import Iterator, Mapping

from dataledger import readers
from dataledger.errors import InputError
from dataledger.model.run import RunAccuracy
from dataledger.model.values import Json
from dataledger.readers.discovery import local_source
from dataledger.runs.importers.imported import Imported
from dataledger.runs.importers.log_file import LogFile

_NAMES = {"acc": "acc", "acc_norm": "acc_norm", "exact_match": "acc", "em": "acc", "pass@1": "acc"}
_STEP = re.compile(r"(?:step|checkpoint|iter)[-_]?(\d+)")


def _scores(task: str, metrics: Mapping[str, Json], step: int | None) -> Iterator[RunAccuracy]:
    """A metric is written `acc,FILTER`. Of several filters the first is the task's own."""
    seen = set()
    for key, value in metrics.items():
        name = _NAMES.get(key.partition(",")[0])
        if name and name not in seen and type(value) in (int, float) and 0 <= value <= 1:
            seen.add(name)
            yield RunAccuracy(f"{task}_{name}", value, step)


def read(file: LogFile) -> list[Imported] | None:
    if not re.match(r'\{\s*"', file.head) or not re.search(r'"results":\s*\{', file.head):
        return None
    [report, *more] = readers.records(local_source(file.path, "json"), file.options)
    if more or not {"versions", "n-shot", "configs"} & report.keys():
        return None
    given = (report.get("config") or {}).get("model_args") or {}
    if isinstance(given, str):
        given = dict(pair.partition("=")[::2] for pair in given.split(","))
    model = str(given.get("pretrained") or report.get("model_name") or "")
    steps = _STEP.findall(f"{model} {given.get('revision', '')}")
    step = int(steps[-1]) if steps else None
    scores = [s for task, own in report["results"].items() for s in _scores(task, own, step)]
    if not scores:
        raise InputError("its results have no accuracy")
    name = "/".join(piece for piece in model.split("/") if piece and not _STEP.fullmatch(piece))
    return [Imported(name or None, accuracies=scores, origin=file.path)]


def read_folder(folder: LogFile) -> list[Imported] | None:
    paths = sorted(folder.path.glob("results_*.json"))
    files = (LogFile(path, folder.encoding, folder.mapping) for path in paths)
    return [run for file in files for run in read(file) or ()] or None
