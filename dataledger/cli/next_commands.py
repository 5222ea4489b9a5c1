"""The command that is likely to come after each, given its result."""

import shlex
from collections.abc import Callable
from typing import Any

from dataledger import lazy

with lazy.imports():
    from dataledger.model import results


def _after_making(made: Any) -> str:
    if isinstance(made, results.Preview):
        return "the same command without --preview"
    name = shlex.quote(made.name)
    if made.mixture:
        return f"dataledger export {name} --format parquet --out DIR"
    return f"dataledger audit {name} --against BENCHMARK"


def _after_audit(audit: Any) -> str:
    if audit.child:
        return f"dataledger study --dataset {shlex.quote(audit.child['name'])}"
    if audit.passed:
        return f"dataledger study --dataset {shlex.quote(audit.name)}"
    return "the same command with --drop-to NAME"


def _after_fit(fit: Any) -> str:
    if fit.comparisons:
        return "dataledger report --out report.html"
    name = shlex.quote(fit.name)
    if fit.accuracy:
        return f"dataledger predict --law {name} --params N --tokens T"
    return f"dataledger plan {'--tokens T' if fit.mixture else '--flops C'} --law {name}"


def _after_predict(prediction: Any) -> str:
    if prediction.run:
        return f"dataledger run check {shlex.quote(prediction.run)}"
    budget = "--tokens T" if prediction.set_losses else "--flops C"
    return f"dataledger plan {budget} --law {shlex.quote(prediction.law)}"


NEXT: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(("ingest", "register", "derive", "mix", "replay"), _after_making),
    "audit": _after_audit,
    "fit": _after_fit,
    "datasets": lambda rows: (
        "dataledger show NAME" if rows else "dataledger ingest PATH --name NAME"
    ),
    "count": lambda found: (
        f"dataledger plan --flops C --dataset {shlex.quote(found.name)} --tokenizer T"
    ),
    "score": lambda found: (
        f"dataledger derive {shlex.quote(found.name)} --name NAME --top SCORE --tokens N"
    ),
    "overlap": lambda _: "dataledger derive REF --minus OTHER --name NAME",
    "export": lambda _: "dataledger run add NAME --export DIR, or start_run(name, export=DIR)",
    "import": lambda _: "dataledger fit --name NAME",
    "add": lambda found: f"dataledger run check {shlex.quote(found.run['run'])}",
    "list": lambda _: "dataledger run show NAME",
    "batch": lambda _: "dataledger why REF DOC_ID",
    "predict": _after_predict,
    "plan": lambda plan: (
        "the mix command above" if plan.command else "dataledger report --out report.html --flops C"
    ),
    "report": lambda _: "dataledger ui",
    "bundle": lambda found: f"dataledger pull {shlex.quote(found.path.name)}, in the other ledger",
    "pull": lambda _: "dataledger datasets",
    "takedown": lambda found: "dataledger verify" if found.done else "the same command with --yes",
}
