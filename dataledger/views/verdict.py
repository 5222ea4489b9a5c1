"""Whether a dataset is ready for a run, and what stands in the way."""

from collections.abc import Iterator

from dataledger import quantities
from dataledger.inspection.coverage import audit_gaps, opt_out_state, set_name
from dataledger.model.constants import USEFUL_EPOCHS
from dataledger.model.results import InFiles, Point, Summary
from dataledger.model.scaling import Plan
from dataledger.quantities import short
from dataledger.scaling.planning import ABSURD_EPOCHS
from dataledger.views.data import Dataset

BLOCKS, CAUTION, FINE = "blocks", "caution", "fine"
_MOST_REPEATED = 0.01


def _leakage(data: Dataset) -> Iterator[Point]:
    name, audits = data.summary.name, data.own_audits
    if not audits:
        yield Point(BLOCKS, "Leakage was not checked.", f"dataledger audit {name} --against FILE")
        return
    advice = f"dataledger audit {name} --against FILE --drop-to NAME"
    for level, how, counts in (
        (BLOCKS, "whole", [audit["leaked"] for audit in audits]),
        (CAUTION, "in part", [audit["partial"] for audit in audits]),
        (CAUTION, "in other words, it seems", [audit["paraphrase"] for audit in audits]),
    ):
        pairs = zip(counts, audits, strict=True)
        held = [f"{n:,} of {a['items']:,} in {set_name(a)}" for n, a in pairs if n]
        if listed := "; ".join(held):
            yield Point(level, f"Train holds evaluation items {how}: {listed}.", advice)
    if clean := [a for a in audits if a["clean"] + a["unchecked"] == a["items"]]:
        lexical = sum(audit["paraphrase"] is None for audit in clean)
        caveat = f" Paraphrases are not checked in {lexical} of these." if lexical else ""
        yield Point(
            FINE, f"No leak was found of {', '.join(a['eval_set'] for a in clean)}.{caveat}"
        )
    for gap in audit_gaps(audits):
        yield Point(CAUTION, gap)
    if all(audit["own_split"] for audit in audits):
        yield Point(CAUTION, "No outside benchmark was checked.", advice)
    has_validation = data.summary.stages["validation"]["documents"]
    if has_validation and not data.summary.split_audits["validation"]:
        yield Point(CAUTION, "The validation split was not checked.", f"dataledger audit {name}")


def _cleaned_copy(summary: Summary) -> str:
    return f"dataledger derive {'PART' if summary.mixture else summary.name} --name NAME"


def _in_files(summary: Summary, held: InFiles) -> Iterator[Point]:
    if held.refused_documents:
        finding = f"The files still hold {held.refused_documents:,} records that were taken down."
        yield Point(BLOCKS, finding, _cleaned_copy(summary))
    if not held.duplicate_documents:
        yield Point(FINE, "The registered files hold no duplicate.")
        return
    finding = (
        f"Duplicates are still in the registered files: {held.duplicate_documents:,} documents,"
        f" with {held.duplicate_tokens / max(held.train_tokens, 1):.1%} of their train tokens."
        " D leaves them out, so a run on those files repeats them."
    )
    yield Point(CAUTION, finding, _cleaned_copy(summary))


def _personal_data(summary: Summary) -> Iterator[Point]:
    [scan] = [each for each in summary.coverage if each.check == "pii"]
    advice, found = "dataledger ingest ... --pii redact", summary.personal_data
    if summary.in_files:
        counted = f" {sum(found.kept.values()):,} values were found." * bool(found.kept)
        finding = f"Personal data is still in the registered files: none was redacted.{counted}"
        yield Point(CAUTION, finding, _cleaned_copy(summary))
        return
    if sum(found.kept.values()):
        finding = f"Personal data is kept in {sum(found.kept.values()):,} places."
        yield Point(CAUTION, finding, advice)
    if scan.unchecked == scan.documents:
        yield Point(CAUTION, "Personal data was not looked for.", advice)
    elif scan.gaps:
        yield Point(CAUTION, " ".join(scan.gaps), advice)
    elif not found.kept:
        count = sum(found.redacted.values())
        yield Point(FINE, f"Personal data redacted: {count:,} values. Names are not looked for.")


def _opt_outs(summary: Summary) -> Iterator[Point]:
    """Data that is not from the web has nobody to opt out, so it gets no caution."""
    states = "; ".join(f"{row['signal']}: {opt_out_state(row)}" for row in summary.opt_outs)
    is_from_web = any(each["value"] for each in summary.composition["domain"])
    if any(row["kept_documents"] for row in summary.opt_outs):
        yield Point(
            CAUTION,
            f"Pages that opt out were kept. {states}.",
            "dataledger ingest ... --opt-outs remove",
        )
    elif all(row["checked_documents"] for row in summary.opt_outs):
        yield Point(FINE, f"Opt-outs were honoured. {states}.")
    elif is_from_web:
        yield Point(
            CAUTION,
            f"Not all opt-outs were checked. {states}.",
            "dataledger ingest ... --site-rules FILE",
        )


def _contents(data: Dataset) -> Iterator[Point]:
    summary = data.summary
    recipe, rate = summary.manifest["recipe"], summary.manifest["deduplication"]["rate"]
    if data.retired:
        yield Point(
            BLOCKS, "It is retired, or was pulled without its documents.", "dataledger ingest ..."
        )
    if not summary.unique_tokens:
        yield Point(BLOCKS, "The train split is empty.", "dataledger ingest ... --split 98/1/1")
    if summary.in_files:
        yield from _in_files(summary, summary.in_files)
    elif recipe["dedup"] == "near":
        yield Point(FINE, f"Duplicates were removed: {rate:.1%} of the documents.")
    else:
        level, kind = (BLOCKS, "Duplicates") if rate is None else (CAUTION, "Near duplicates")
        finding = f"{kind} were not looked for, so D may be too high."
        yield Point(level, finding, "dataledger ingest ... --dedup near")
    if summary.novel_tokens is None:
        yield Point(
            CAUTION, "Repeated passages were not measured.", f"dataledger spans {summary.name}"
        )
    else:
        share = 1 - summary.novel_tokens / max(summary.unique_tokens, 1)
        finding = (
            f"Repeated passages are {share:.1%} of D; {summary.novel_tokens:,} tokens are novel."
        )
        advice = f"dataledger derive {summary.name} --name NAME --spans"
        yield Point(CAUTION, finding, advice) if share > _MOST_REPEATED else Point(FINE, finding)
    if not summary.stages["validation"]["documents"]:
        yield Point(CAUTION, "Validation is empty.", "dataledger ingest ... --split 90/5/5")
    yield from _personal_data(summary)
    yield from _opt_outs(summary)
    for gap in (gap for each in summary.coverage if each.check != "pii" for gap in each.gaps):
        yield Point(CAUTION, gap, "dataledger ingest ... (all the files afresh)")
    for unknown in (each for each in summary.composition["license"] if not each["value"]):
        finding = f"Documents with no known licence: {unknown['documents']:,}."
        yield Point(CAUTION, finding, "dataledger ingest ... --license L, or --allow-license L")


def _size(data: Dataset, plan: Plan | None) -> Iterator[Point]:
    if not plan or not (limit := plan.data_limit):
        tokens = data.summary.unique_tokens
        finding = f"Its size was not checked: {tokens:,} train tokens, and no budget to judge by."
        yield Point(CAUTION, finding, "dataledger report ... --flops C")
        return
    epochs = (plan.recommendation or limit.choice).epochs or 0
    budget = quantities.flops(limit.choice.flops)
    finding = f"The best run for {budget} FLOPs takes {short(epochs)} epochs over it."
    if epochs > ABSURD_EPOCHS:
        yield Point(BLOCKS, plan.verdict)
    elif plan.limit != "data":
        yield Point(FINE, f"{finding} There is enough data.")
    else:
        yield Point(BLOCKS if epochs > USEFUL_EPOCHS else CAUTION, f"{finding} {plan.verdict}")


def points(data: Dataset | None, plan: Plan | None) -> list[Point]:
    """What blocks first, then the cautions. `plan` is of the user's own budget, if there is one."""
    if not data:
        finding = "The ledger has no dataset, so D, duplicates and leakage are not measured."
        return [Point(BLOCKS, finding, "dataledger ingest PATH --name NAME")]
    found = [*_leakage(data), *_contents(data), *_size(data, plan)]
    return sorted(found, key=lambda point: (BLOCKS, CAUTION, FINE).index(point.level))


def headline(name: str | None, found: list[Point], flops: float | None) -> str:
    """Ready is said only of a budget, and never without the count of cautions."""
    levels = [point.level for point in found]
    if BLOCKS in levels:
        return f"{name or 'the data'} is not ready" + (
            f" for {quantities.flops(flops)} FLOPs" if flops else ""
        )
    cautions = levels.count(CAUTION)
    if not flops:
        return f"nothing that was checked blocks {name}; its size was not checked"
    reserve = f", with {cautions} caution{'s' * (cautions > 1)}" if cautions else ""
    return f"{name} is ready for {quantities.flops(flops)} FLOPs{reserve}"
