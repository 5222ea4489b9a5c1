"""The methods on scaling laws. Quantities may be numbers, or text like "70B"."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from dataledger import quantities
from dataledger.errors import LedgerError, UsageError
from dataledger.ledger.base import Base, PathLike
from dataledger.model.manifest import Ref, RefLike, several
from dataledger.model.results import Report
from dataledger.model.scaling import Fit, MeasuredData, Plan, Prediction, Study
from dataledger.model.values import Row
from dataledger.public import public
from dataledger.quantities import Quantity
from dataledger.scaling import defaults
from dataledger.scaling.forms.form import Question

_BULKY = ("samples", "residuals")
_ENCODERS = {
    ".yaml": msgspec.yaml.encode,
    ".yml": msgspec.yaml.encode,
    ".toml": msgspec.toml.encode,
}


def _write_settings(path: Path, settings: Row) -> None:
    encode = _ENCODERS.get(path.suffix.lower())
    data = encode(settings) if encode else msgspec.json.format(msgspec.json.encode(settings))
    path.write_bytes(data)


def _amounts(**given: Quantity | None) -> dict[str, float]:
    return {
        name: quantities.amount(value, "--" + name.replace("_", "-"))
        for name, value in given.items()
        if value is not None
    }


def _name(law: str | Fit) -> str:
    return law.name if isinstance(law, Fit) else law


class Scaling(Base):
    def _measured(
        self, dataset: RefLike | None, tokenizer: str | None, declared: Quantity | None
    ) -> MeasuredData | None:
        from dataledger.forecast.plans import measured

        if not dataset:
            return None
        if declared:
            raise UsageError("Give --dataset or --unique-tokens, not both.")
        with self._changing():
            return measured(self._store, dataset, tokenizer, self.execution)

    @public
    def laws(self) -> list[Row]:
        """The published laws and the ledger's fits, each with its source, kind of N and range."""
        from dataledger.forecast.own_laws import own_laws, readable
        from dataledger.scaling.forms import FORMS
        from dataledger.scaling.laws import PUBLISHED

        return [
            {key: value for key, value in msgspec.structs.asdict(law).items() if key not in _BULKY}
            | {"constants": readable(law), "formula": FORMS[law.form].formula}
            for law in (PUBLISHED | own_laws(self._store)).values()
        ]

    @public
    def predict(
        self,
        law: str | Fit,
        params: Quantity | None = None,
        tokens: Quantity | None = None,
        *,
        dataset: RefLike | None = None,
        tokenizer: str | None = None,
        params_kind: str | None = None,
        record: str | None = None,
        unique_tokens: Quantity | None = None,
        batch_tokens: Quantity | None = None,
        loss: Quantity | None = None,
    ) -> Prediction:
        """A law's loss for a run.

        `record` names a run, to put the prediction on record for it.
        """
        from dataledger.forecast import plans
        from dataledger.forecast.own_laws import data_warning, find_law
        from dataledger.scaling.predicting import predict

        found = find_law(self._store, _name(law))
        data = self._measured(dataset, tokenizer, unique_tokens)
        sizes = _amounts(
            params=params,
            tokens=tokens,
            batch_tokens=batch_tokens,
            loss=loss,
            unique_tokens=data.unique_tokens if data else unique_tokens,
        )
        counted_in = data.tokenizer_revision if data else None
        prediction = predict(
            found, Question(**sizes, params_kind=params_kind, tokenizer=counted_in)
        )
        if doubt := data_warning(
            self._store, found, Ref(data.revision, data.name) if data else None
        ):
            prediction.warnings.append(doubt)
        if record:
            with self._changing():
                plans.record(self._store, record, prediction)
        return prediction

    @public
    def fit(
        self,
        name: str,
        method: str = "auto",
        where: str | None = None,
        *,
        pool: bool = False,
        base: str = defaults.BASE_LAW,
        bootstraps: int = defaults.BOOTSTRAPS,
        seed: int = defaults.SEED,
        novel: bool = False,
        flops: Quantity | None = None,
        metric: str | None = None,
        by: str | None = None,
        baseline: str | float | None = None,
    ) -> Fit:
        """Fit a law to the finished runs that meet a SQL condition.

        Its name then serves as a law. With `flops`, it advises the run that would most narrow the
        forecast for that budget. `by` names a column or a key of `config` whose values are the arms
        of an ablation, and `comparisons` then has each against the `baseline`.
        """
        from dataledger.forecast.fits import FitSpec, fit
        from dataledger.scaling.fitting import Resampling

        resampling = Resampling(
            quantities.count(bootstraps, "--bootstraps", 10), quantities.count(seed, "--seed", 0)
        )
        budget = _amounts(flops=flops).get("flops")
        spec = FitSpec(
            name,
            method,
            where,
            pool,
            base,
            resampling,
            novel,
            budget,
            metric,
            by,
            None if baseline is None else str(baseline),
        )
        with self._changing(), self._session() as sql:
            return fit(self._store, sql, spec)

    @public
    def plan(
        self,
        flops: Quantity | None = None,
        *,
        laws: str | Fit | Iterable[str | Fit] = (),
        dataset: RefLike | None = None,
        tokenizer: str | None = None,
        utilization: Quantity = defaults.UTILIZATION,
        gpus: Quantity | None = None,
        days: Quantity | None = None,
        gpu_flops: Quantity | None = None,
        price: Quantity | None = None,
        loss: Quantity | None = None,
        unique_tokens: Quantity | None = None,
        inference_tokens: Quantity | None = None,
        batch_tokens: Quantity | None = None,
        max_params: Quantity | None = None,
        novel: bool = False,
        context_length: Quantity = defaults.CONTEXT_LENGTH,
        vocab_size: Quantity | None = None,
        out: PathLike | None = None,
        record: str | None = None,
    ) -> Plan:
        """The run to spend `flops` on, or gpus × days × gpu_flops × utilization, and each law's.

        With `loss` in place of a budget, the cheapest way to reach it. `out` is a new file for the
        run's settings, and `record` names the run, to put the prediction on record for it.
        """
        from dataledger.forecast import plans
        from dataledger.scaling.planning import Budget
        from dataledger.scaling.recommending import Cluster

        path = Path(out).expanduser() if out else None
        if path:
            self.refuse_inside(path)
            if path.exists() or not path.parent.is_dir():
                raise UsageError(f"{path} exists, or its folder does not. Name another file.")
        given = _amounts(
            flops=flops,
            loss=loss,
            unique_tokens=unique_tokens,
            inference_tokens=inference_tokens,
            batch_tokens=batch_tokens,
            max_params=max_params,
        )
        cluster = _amounts(gpus=gpus, days=days, price=price, gpu_flops=gpu_flops)
        peak = cluster.get("gpu_flops", defaults.GPU_FLOPS)
        speed = peak * quantities.share(utilization, "--utilization")
        budgets = ["flops" in given, "loss" in given, bool(days)]
        if sum(budgets) != 1 or (days and not gpus) or not speed:
            raise UsageError("Give one budget: --flops, or --gpus with --days, or a target --loss.")
        if days:
            given["flops"] = cluster["gpus"] * cluster["days"] * 86_400 * speed
        data = self._measured(dataset, tokenizer, unique_tokens)
        if novel and not (data and data.novel_tokens):
            name = data.name if data else "REF"
            raise LedgerError(f"--novel needs a --dataset that `dataledger spans {name}` measured.")
        if data:
            given["unique_tokens"] = (novel and data.novel_tokens) or data.unique_tokens
        found = plans.plan(
            self._store,
            Budget(**given),
            [_name(law) for law in ([laws] if isinstance(laws, str | Fit) else laws)],
            data,
            Cluster(speed, cluster.get("gpus"), cluster.get("price")),
            quantities.count(context_length, "--context-length"),
            None if vocab_size is None else quantities.count(vocab_size, "--vocab-size"),
        )
        if (path or record) and not found.recommendation:
            raise LedgerError(found.notes[-1])
        if record and found.recommendation:
            with self._changing():
                plans.record(self._store, record, found.recommendation)
        if path:
            _write_settings(path, plans.trainer_settings(found))
        return found

    @public
    def study(
        self,
        dataset: RefLike | Iterable[RefLike],
        flops: Quantity | None = None,
        *,
        tokenizer: str | None = None,
        context_length: Quantity = defaults.CONTEXT_LENGTH,
        seeds: Quantity = defaults.SEEDS,
    ) -> Study:
        """A small scaling study that fits in the dataset, and in `flops` for all its runs.

        Several datasets are the arms of an ablation, and each gets the same runs.
        """
        from dataledger.forecast.plans import measured
        from dataledger.forecast.studies import design_study

        sizes = (
            quantities.count(context_length, "--context-length"),
            quantities.count(seeds, "--seeds"),
        )
        given = several(dataset)
        if not given:
            raise UsageError("Name a --dataset.")
        with self._changing():
            arms = [measured(self._store, given[0], tokenizer, self.execution)]
            counted_in = arms[0].tokenizer_revision
            arms += [measured(self._store, ref, counted_in, self.execution) for ref in given[1:]]
        return design_study(self._store, arms, _amounts(flops=flops).get("flops"), *sizes)

    @public
    def report(
        self,
        out: PathLike,
        *,
        dataset: RefLike | None = None,
        fit: str | Fit | None = None,
        flops: Quantity | None = None,
    ) -> Report:
        """Write the HTML report. With `flops`, its verdict says if the data is enough for that."""
        from dataledger.views.report import ReportSpec, write

        budget = _amounts(flops=flops).get("flops")
        spec = ReportSpec(
            Path(out).expanduser().absolute(), dataset, _name(fit) if fit else None, budget
        )
        with self._changing(), self._session() as sql:
            return write(self._store, sql, spec)
