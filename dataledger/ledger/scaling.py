"""The methods on scaling laws. Quantities may be numbers, or text like "70B"."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dataledger import quantities
from dataledger.errors import UsageError
from dataledger.ledger.base import Base, PathLike
from dataledger.quantities import Quantity
from dataledger.recipe import strings
from dataledger.scaling import accounting

if TYPE_CHECKING:
    from dataledger.forecast.fits import Fit
    from dataledger.forecast.plans import Data, Plan, Study
    from dataledger.query import Row
    from dataledger.report.page import Report
    from dataledger.scaling.predicting import Prediction


def _amounts(**given: Quantity | None) -> dict[str, Any]:
    return {
        name: quantities.amount(value, "--" + name.replace("_", "-"))
        for name, value in given.items()
        if value is not None
    }


class Scaling(Base):
    def _measured(
        self, dataset: str | None, tokenizer: str | None, declared: Quantity | None
    ) -> Data | None:
        from dataledger.forecast.plans import measured

        if not dataset:
            return None
        if declared:
            raise UsageError("Give --dataset or --unique-tokens, not both.")
        with self._changing():
            return measured(self._store, dataset, tokenizer, self.execution)

    def laws(self) -> list[Row]:
        """The published laws and the ledger's fits, each with its source, kind of N and range."""
        from dataledger.forecast.fits import own_laws
        from dataledger.scaling.forms import FORMULAS
        from dataledger.scaling.laws import PUBLISHED

        return [
            {key: value for key, value in vars(law).items() if key != "samples"}
            | {"formula": FORMULAS[law.form]}
            for law in (PUBLISHED | own_laws(self._store)).values()
        ]

    def predict(
        self,
        law: str,
        params: Quantity | None = None,
        tokens: Quantity | None = None,
        *,
        dataset: str | None = None,
        tokenizer: str | None = None,
        params_kind: str | None = None,
        record: str | None = None,
        **more: Quantity | None,
    ) -> Prediction:
        """A law's loss for a run. `more` may give unique_tokens, batch_tokens or loss.

        `record` names a run, to put the prediction on record for it.
        """
        from dataledger.forecast import fits, plans
        from dataledger.scaling.predicting import Question, predict

        found = fits.find_law(self._store, law)
        sizes = _amounts(params=params, tokens=tokens, **more)
        if data := self._measured(dataset, tokenizer, more.get("unique_tokens")):
            sizes |= {"unique_tokens": data.unique_tokens, "tokenizer": data.tokenizer_revision}
        prediction = predict(found, Question(**sizes, params_kind=params_kind))
        if record:
            with self._changing():
                plans.record(self._store, record, prediction)
        return prediction

    def fit(
        self,
        name: str,
        method: str = "auto",
        where: str | None = None,
        *,
        pool: bool = False,
        base: str = "muennighoff",
        bootstraps: int = 400,
        seed: int = 0,
    ) -> Fit:
        """Fit a law to the finished runs that meet a SQL condition.

        Its name then serves as a law.
        """
        from dataledger.forecast.fits import Request, fit
        from dataledger.scaling.fitting import Resampling

        resampling = Resampling(
            quantities.count(bootstraps, "--bootstraps", 10), quantities.count(seed, "--seed", 0)
        )
        with self._changing(), self._session() as sql:
            return fit(self._store, sql, Request(name, method, where, pool, base, resampling))

    def plan(
        self,
        flops: Quantity | None = None,
        *,
        laws: str | Iterable[str] = (),
        dataset: str | None = None,
        tokenizer: str | None = None,
        utilization: Quantity = accounting.UTILIZATION,
        **more: Quantity | None,
    ) -> Plan:
        """How each law would spend `flops`, or gpus × days × gpu_flops × utilization, or reach
        `loss`.

        `more` may also give price, inference_tokens, batch_tokens, max_params or unique_tokens.
        """
        from dataledger.forecast.plans import plan
        from dataledger.scaling.planning import Budget

        given = _amounts(flops=flops, **more)
        gpus, days, price = (given.pop(name, None) for name in ("gpus", "days", "price"))
        peak = given.pop("gpu_flops", accounting.GPU_FLOPS)
        speed = peak * quantities.share(utilization, "--utilization")
        budgets = ["flops" in given, "loss" in given, bool(gpus or days)]
        if sum(budgets) != 1 or bool(gpus) != bool(days) or not speed:
            raise UsageError("Give one budget: --flops, or --gpus with --days, or a target --loss.")
        if gpus:
            given["flops"] = gpus * days * 86_400 * speed
        cost = price * given["flops"] / speed / 3600 if price and "flops" in given else None
        data = self._measured(dataset, tokenizer, more.get("unique_tokens"))
        return plan(self._store, Budget(**given), strings(laws), data, cost)

    def study(
        self,
        dataset: str,
        flops: Quantity | None = None,
        *,
        tokenizer: str | None = None,
        context_length: Quantity = 1024,
        seeds: Quantity = 2,
    ) -> Study:
        """A small scaling study that fits in the dataset, and in `flops` for all its runs."""
        from dataledger.forecast.plans import design_study, measured

        sizes = (
            quantities.count(context_length, "--context-length"),
            quantities.count(seeds, "--seeds"),
        )
        with self._changing():
            data = measured(self._store, dataset, tokenizer, self.execution)
        return design_study(self._store, data, _amounts(flops=flops).get("flops"), *sizes)

    def report(
        self,
        out: PathLike,
        *,
        dataset: str | None = None,
        fit: str | None = None,
        flops: Quantity | None = None,
    ) -> Report:
        """Write the HTML report. With `flops`, its verdict says if the data is enough for that."""
        from dataledger.report.page import Request, write

        budget = _amounts(flops=flops).get("flops")
        request = Request(Path(out).expanduser().absolute(), dataset, fit, budget)
        with self._changing(), self._session() as sql:
            return write(self._store, sql, request)
