"""Whether a dataset is ready for a run, and what stands in the way."""

from collections.abc import Iterator

from dataledger import quantities
from dataledger.inspection.coverage import audit_gaps, opt_out_state, set_name
from dataledger.model.constants import HELD_OUT, USEFUL_EPOCHS
from dataledger.model.manifest import Ref
from dataledger.model.results import InFiles, Point, Summary
from dataledger.model.scaling import Plan
from dataledger.quantities import short
from dataledger.scaling.planning import ABSURD_EPOCHS
from dataledger.store import revisions
from dataledger.views.commands import Commands
from dataledger.views.data import Dataset

BLOCKS, CAUTION, FINE = "blocks", "caution", "fine"
_MOST_REPEATED = 0.01


def _leakage(data: Dataset, commands: Commands) -> Iterator[Point]:
    audits, stages = data.own_audits, data.summary.stages
    has_held_out = any(stages[split]["documents"] for split in HELD_OUT)
    of_benchmarks = commands.audit(data.ref, has_held_out=False)
    name_yours = (
        "" if of_benchmarks else " Name your benchmarks' files to an audit, with --against."
    )
    if not audits:
        any_audit = commands.audit(data.ref, has_held_out=has_held_out)
        yield Point(BLOCKS, f"Leakage was not checked.{name_yours}", any_audit)
        return
    flagged = [audit for audit in audits if audit["clean"] + audit["unchecked"] < audit["items"]]
    for level, how, counts in (
        (BLOCKS, "whole", [audit["leaked"] for audit in audits]),
        (CAUTION, "in part", [audit["partial"] for audit in audits]),
        (CAUTION, "in other words, it seems", [audit["paraphrase"] for audit in audits]),
    ):
        pairs = zip(counts, audits, strict=True)
        held = [f"{n:,} of {a['items']:,} in {set_name(a)}" for n, a in pairs if n]
        if listed := "; ".join(held):
            advice = commands.drop_leaks(data.ref, flagged)
            yield Point(level, f"Train holds evaluation items {how}: {listed}.", advice)
    if clean := [audit for audit in audits if audit not in flagged]:
        lexical = sum(audit["paraphrase"] is None for audit in clean)
        caveat = f" Paraphrases are not checked in {lexical} of these." if lexical else ""
        yield Point(
            FINE, f"No leak was found of {', '.join(a['eval_set'] for a in clean)}.{caveat}"
        )
    for gap in audit_gaps(audits):
        yield Point(CAUTION, gap)
    if all(audit["own_split"] for audit in audits):
        yield Point(CAUTION, f"No outside benchmark was checked.{name_yours}", of_benchmarks)
    if stages["validation"]["documents"] and not data.summary.split_audits["validation"]:
        yield Point(
            CAUTION, "The validation split was not checked.", commands.on("audit", data.ref)
        )


def _cleaned_copy(data: Dataset, commands: Commands) -> str:
    """Of a mixture, that of its first registered part."""
    parts = data.summary.mixture.parts if data.summary.mixture else []
    refs = (Ref(part.revision, part.dataset) for part in parts)
    registered = (r for r in refs if revisions.manifest(commands.store, r.revision).is_registered)
    return commands.derive(next(registered, data.ref), "copy")


def _in_files(held: InFiles, advice: str) -> Iterator[Point]:
    if held.refused_documents:
        finding = f"The files still hold {held.refused_documents:,} records that were taken down."
        yield Point(BLOCKS, finding, advice)
    if not held.duplicate_documents:
        yield Point(FINE, "The registered files hold no duplicate.")
        return
    finding = (
        f"Duplicates are still in the registered files: {held.duplicate_documents:,} documents,"
        f" with {held.duplicate_tokens / max(held.train_tokens, 1):.1%} of their train tokens."
        " The unique tokens leave them out, so a run on those files repeats them."
    )
    yield Point(CAUTION, finding, advice)


def _personal_data(data: Dataset, commands: Commands) -> Iterator[Point]:
    summary = data.summary
    [scan] = [each for each in summary.coverage if each.check == "pii"]
    found, again = summary.personal_data, "Ingest the files again with --pii redact."
    if summary.in_files:
        counted = f" {sum(found.kept.values()):,} values were found." * bool(found.kept)
        finding = f"Personal data is still in the registered files: none was redacted.{counted}"
        yield Point(CAUTION, finding, _cleaned_copy(data, commands))
        return
    if sum(found.kept.values()):
        yield Point(
            CAUTION, f"Personal data is kept in {sum(found.kept.values()):,} places. {again}"
        )
    if scan.unchecked == scan.documents:
        yield Point(CAUTION, f"Personal data was not looked for. {again}")
    elif scan.gaps:
        yield Point(CAUTION, " ".join([*scan.gaps, again]))
    elif not found.kept:
        count = sum(found.redacted.values())
        yield Point(FINE, f"Personal data redacted: {count:,} values. Names are not looked for.")


def _opt_outs(summary: Summary) -> Iterator[Point]:
    """Data that is not from the web has nobody to opt out, so it gets no caution."""
    states = "; ".join(f"{row['signal']}: {opt_out_state(row)}" for row in summary.opt_outs)
    is_from_web = any(each["value"] for each in summary.composition["domain"])
    if any(row["kept_documents"] for row in summary.opt_outs):
        advice = "An ingest with --opt-outs remove leaves them out."
        yield Point(CAUTION, f"Pages that opt out were kept. {states}. {advice}")
    elif all(row["checked_documents"] for row in summary.opt_outs):
        yield Point(FINE, f"Opt-outs were honoured. {states}.")
    elif is_from_web:
        advice = "An ingest takes the sites' own files with --site-rules."
        yield Point(CAUTION, f"Not all opt-outs were checked. {states}. {advice}")


def _passages(data: Dataset, commands: Commands) -> Point:
    summary = data.summary
    if summary.novel_tokens is None and data.cut_tokens is not None:
        return Point(FINE, f"Repeated passages were cut: {data.cut_tokens:,} tokens.")
    if summary.novel_tokens is None:
        return Point(
            CAUTION, "Repeated passages were not measured.", commands.on("spans", data.ref)
        )
    share = 1 - summary.novel_tokens / max(summary.unique_tokens, 1)
    finding = (
        f"Repeated passages are {share:.1%} of train; {summary.novel_tokens:,} tokens are novel."
    )
    if share > _MOST_REPEATED:
        return Point(CAUTION, finding, commands.derive(data.ref, "cut", "--spans"))
    return Point(FINE, finding)


def _contents(data: Dataset, commands: Commands) -> Iterator[Point]:
    summary, again = data.summary, "Ingest the files again with"
    recipe, rate = summary.manifest["recipe"], summary.manifest["deduplication"]["rate"]
    if data.retired:
        yield Point(BLOCKS, "It is retired, or was pulled without its documents.")
    if not summary.unique_tokens:
        yield Point(BLOCKS, f"The train split is empty. {again} --split 98/1/1.")
    if summary.in_files:
        yield from _in_files(summary.in_files, _cleaned_copy(data, commands))
    elif recipe["dedup"] == "near":
        yield Point(FINE, f"Duplicates were removed: {rate:.1%} of the documents.")
    else:
        level, kind = (BLOCKS, "Duplicates") if rate is None else (CAUTION, "Near duplicates")
        finding = f"{kind} were not looked for, so the unique tokens may be too many."
        yield Point(level, f"{finding} {again} --dedup near.")
    yield _passages(data, commands)
    if not summary.stages["validation"]["documents"]:
        yield Point(CAUTION, f"Validation is empty. {again} --split 90/5/5.")
    yield from _personal_data(data, commands)
    yield from _opt_outs(summary)
    for gap in (gap for each in summary.coverage if each.check != "pii" for gap in each.gaps):
        yield Point(CAUTION, f"{gap} Ingest all the files afresh.")
    for unknown in (each for each in summary.composition["license"] if not each["value"]):
        finding = f"Documents with no known licence: {unknown['documents']:,}."
        if unknown["documents"] < summary.documents:
            known = commands.derive(data.ref, "licensed", "--where", "license NOTNULL")
            yield Point(CAUTION, finding, known)
        else:
            yield Point(CAUTION, f"{finding} An ingest takes one with --license.")


def lacks_data(plan: Plan | None) -> bool:
    """Whether the plan's run repeats the data so often that this blocks it."""
    if not plan or not plan.data_limit:
        return False
    epochs = (plan.recommendation or plan.data_limit.choice).epochs or 0
    return epochs > (USEFUL_EPOCHS if plan.limit == "data" else ABSURD_EPOCHS)


def _size(data: Dataset, plan: Plan | None) -> Iterator[Point]:
    """It says what the plan says, of the run that the plan recommends."""
    if not plan or not (limit := plan.data_limit):
        tokens = data.summary.unique_tokens
        finding = f"Its size was not checked: {tokens:,} train tokens, and no budget to judge by."
        yield Point(CAUTION, f"{finding} Give the report yours with --flops.")
        return
    epochs = (plan.recommendation or limit.choice).epochs or 0
    budget = quantities.flops(limit.choice.flops)
    finding = f"The plan's run for {budget} FLOPs takes {short(epochs)} epochs over it."
    level = BLOCKS if lacks_data(plan) else CAUTION if plan.limit == "data" else FINE
    yield Point(level, plan.verdict if epochs > ABSURD_EPOCHS else f"{finding} {plan.verdict}")


def points(data: Dataset | None, plan: Plan | None, commands: Commands) -> list[Point]:
    """What blocks first, then the cautions. `plan` is of the user's own budget, if there is one."""
    if not data:
        finding = "The ledger has no dataset, so unique tokens, duplicates and leakage are unknown."
        return [Point(BLOCKS, f"{finding} Ingest or register your corpus.")]
    found = [*_leakage(data, commands), *_contents(data, commands), *_size(data, plan)]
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
