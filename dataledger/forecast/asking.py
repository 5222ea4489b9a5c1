"""`predict`, `plan` and `laws`, from a user's settings to an answer and its record."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import msgspec

from dataledger.errors import LedgerError, UsageError, option
from dataledger.execution import Execution
from dataledger.forecast import live_runs, mixture_plans, plans
from dataledger.forecast.own_laws import data_warning, find_law, own_laws, readable
from dataledger.model.manifest import Ref
from dataledger.model.scaling import Law, LawRow, MeasuredData, Plan, Prediction
from dataledger.model.values import JsonObject
from dataledger.query import session
from dataledger.scaling import predicting
from dataledger.scaling.forms import FORMS
from dataledger.scaling.forms.form import Question
from dataledger.scaling.laws import PUBLISHED
from dataledger.scaling.planning import Budget
from dataledger.scaling.recommending import Cluster
from dataledger.settings.scaling import OnData, PlanSettings, PredictSettings
from dataledger.store.root import Store

_ENCODERS = {
    ".yaml": msgspec.yaml.encode,
    ".yml": msgspec.yaml.encode,
    ".toml": msgspec.toml.encode,
}


def _listed(law: Law) -> LawRow:
    own = {
        key: value
        for key, value in msgspec.structs.asdict(law).items()
        if key in LawRow.__annotations__
    }
    return cast(LawRow, own | {"constants": readable(law), "formula": FORMS[law.form].formula})


def laws(store: Store) -> list[LawRow]:
    return list(map(_listed, (PUBLISHED | own_laws(store)).values()))


def _data(store: Store, settings: OnData, execution: Execution) -> MeasuredData | None:
    if not settings.dataset:
        return None
    return plans.measured(store, settings.dataset, settings.tokenizer, execution)


def _by_law(store: Store, law: Law, settings: PredictSettings, execution: Execution) -> Prediction:
    if law.mixture:
        return mixture_plans.predict(law, law.mixture, settings.weights)
    if settings.weights:
        raise UsageError(f"{option('--weights')} needs a law of `fit --method mixture`.")
    data = _data(store, settings, execution)
    question = Question(
        params=settings.params,
        tokens=settings.tokens,
        batch_tokens=settings.batch_tokens,
        loss=settings.loss,
        unique_tokens=data.unique_tokens if data else settings.unique_tokens,
        params_kind=settings.params_kind,
        tokenizer=data.tokenizer_revision if data else None,
    )
    prediction = predicting.predict(law, question)
    if doubt := data_warning(store, law, Ref(data.revision, data.name) if data else None):
        prediction.warnings.append(doubt)
    return replace(prediction, metric=law.metric if law.samples else None)


def predict(store: Store, settings: PredictSettings, execution: Execution) -> Prediction:
    if settings.law:
        prediction = _by_law(store, find_law(store, settings.law), settings, execution)
    else:
        with session(store) as sql:
            prediction = live_runs.predict(sql, settings)
    if settings.record:
        plans.record(store, settings.record, prediction, prediction.metric)
    return prediction


def _trainer_settings(found: Plan) -> JsonObject:
    """The recommended run, under the names that `start_run` takes."""
    best, data = found.recommendation, found.dataset
    assert best
    settings = {
        "params": best.params,
        "params_kind": best.params_kind,
        **{key: getattr(best.shape, key) for key in ("n_layer", "d_model", "n_head")},
        "vocab_size": best.vocab_size,
        **vars(best.schedule),
        "dataset": data and data.ref,
        "tokenizer": data and data.tokenizer_revision,
    }
    return {key: value for key, value in settings.items() if value is not None}


def _write(path: Path, settings: JsonObject) -> None:
    encode = _ENCODERS.get(path.suffix.lower())
    path.write_bytes(
        encode(settings) if encode else msgspec.json.format(msgspec.json.encode(settings))
    )


def _plan_weights(store: Store, law: Law, settings: PlanSettings, execution: Execution) -> Plan:
    assert law.mixture
    unused = settings.given().keys() - {"laws", "tokens", "tokenizer", "params"}
    if not settings.tokens or unused or settings.laws[1:]:
        raise UsageError(
            f"{law.name} chooses a mixture's weights, for a run of so many {option('--tokens')}."
            " Give those, and no other budget, law or data."
        )
    return mixture_plans.plan(
        store, law, law.mixture, settings.tokens, settings.tokenizer, execution
    )


def plan(store: Store, settings: PlanSettings, execution: Execution) -> Plan:
    if of_mixtures := [law for name in settings.laws if (law := find_law(store, name)).mixture]:
        return _plan_weights(store, of_mixtures[0], settings, execution)
    if settings.tokens and not settings.params:
        raise UsageError(
            f"{option('--tokens')} goes with {option('--params')}, or with a {option('--law')} of"
            " `fit --method mixture`."
        )
    if out := settings.out:
        store.refuse_inside(out)
        if out.exists() or not out.parent.is_dir():
            raise UsageError(f"{out} exists, or its folder does not. Name another file.")
    data, unique_tokens = _data(store, settings, execution), settings.unique_tokens
    if data:
        unique_tokens = data.novel_tokens if settings.novel else data.unique_tokens
    if settings.novel and not (data and unique_tokens):
        raise LedgerError(
            f"{option('--novel', True)} needs a {option('--dataset')} that"
            f" `dataledger spans {data.name if data else 'REF'}` measured."
        )
    budget = Budget(
        flops=settings.compute,
        loss=settings.loss,
        unique_tokens=unique_tokens,
        inference_tokens=settings.inference_tokens or 0,
        batch_tokens=settings.batch_tokens,
        max_params=settings.max_params,
        chosen=settings.chosen,
    )
    cluster = Cluster(settings.speed, settings.gpus, settings.price)
    found = plans.plan(
        store, budget, settings.laws, data, cluster, settings.context_length, settings.vocab_size
    )
    if (out or settings.record) and not found.recommendation:
        raise LedgerError(found.notes[-1])
    if out:
        _write(out, _trainer_settings(found))
    if settings.record and found.recommendation:
        metric = find_law(store, found.recommendation.law).metric
        plans.record(store, settings.record, found.recommendation, metric)
    return found
