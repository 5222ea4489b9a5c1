"""The journal's events. `kind` tags each, and `files` names the stored files that it needs."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from dataledger.model.manifest import Counts, Pin, Ref, Stages, StepRecord
from dataledger.model.run import RunFacts
from dataledger.model.scaling import CurvePoint, Fit
from dataledger.model.user_files import Move
from dataledger.model.values import JsonObject, storable


class OriginRecord(Struct, frozen=True):
    """Where an event that was pulled was first committed, by whom and when.

    `key` is the event's in every ledger. `thread` is the key of the first event of its run or fit,
    which holds under any name.
    """

    key: str
    thread: str
    ledger: str
    user: str
    time: str


class _Event(Struct, frozen=True, kw_only=True, tag_field="kind"):
    files: list[str] = []
    origin_record: OriginRecord | None = None


class RevisionEvent(_Event, frozen=True, tag="revision"):
    """`job` hashes what was asked, so that asking again needs no work.

    `profile` is the file of what each stage of its ingest cost.
    """

    revision: str
    manifest: str
    job: str | None
    profile: str | None = None


class NameEvent(_Event, frozen=True, tag="name"):
    name: str
    revision: str


class CountEvent(_Event, frozen=True, tag="count"):
    revision: str
    tokenizer: Pin
    stages: Stages
    tally: str
    parts: dict[str, Counts] = {}
    """Of a mixture: each part's train."""
    shared: list[str] = []
    """The files that, with `tally`, make up the revision's. Most are an ancestor's too."""

    @property
    def tally_files(self) -> list[str]:
        return [*self.shared, self.tally]

    @property
    def unique_tokens(self) -> int:
        return self.stages["train"]["tokens"] or 0


class SpansEvent(_Event, frozen=True, tag="spans"):
    """Its files are the rows of `repeated_spans`, and the passages that repeat most."""

    revision: str
    tokenizer: Pin
    window: int
    novel_tokens: int


class ScoresEvent(_Event, frozen=True, tag="scores"):
    """Its files have the rows of `scores`, which take the place of earlier ones of those names.

    `steps` made them, or they were read from the `inputs`, by path and hash. With neither, they are
    from the steps of the revision itself.
    """

    revision: str
    names: list[str]
    steps: list[StepRecord] = []
    inputs: dict[str, str] = {}
    job: str | None = None


class RetireEvent(_Event, frozen=True, tag="retire"):
    """`absent` marks a revision that was pulled without its shards."""

    revision: str
    manifest: str
    absent: bool = False


class RestoreEvent(_Event, frozen=True, tag="restore"):
    revision: str
    manifest: str


class InputNote(Struct, frozen=True):
    sha256: str
    collected_at: str | None = None
    permission: str | None = None


class ProvenanceEvent(_Event, frozen=True, tag="provenance"):
    revision: str
    inputs: list[InputNote]


class MovedEvent(_Event, frozen=True, tag="moved"):
    """Registered files were found in another place, or with another time."""

    moves: list[Move]


class SplitTextsEvent(_Event, frozen=True, tag="split_texts"):
    shards_sha256: str
    sha256: str


class OverlapEvent(_Event, frozen=True, tag="overlap"):
    """The identical train documents that some revisions hold more than once, and their tokens."""

    revisions: list[str]
    documents: int
    tokenizer_revision: str | None = None
    tokens: int | None = None


class EvalSetEvent(_Event, frozen=True, tag="eval_set"):
    eval_set: str
    sha256: str
    items: int
    fields: list[str]
    origin: str
    unchecked_fields: list[str] = []
    questions_sha256: str | None = None
    encoding: str = "utf-8"


class AuditEvent(_Event, frozen=True, tag="audit"):
    audit_id: str
    revision: str
    split: str
    eval_set: str
    eval_sha256: str
    fields: list[str]
    items: int
    leaked: int
    partial: int
    unchecked: int
    clean: int
    rule: int
    unchecked_fields: list[str] | None = None
    paraphrase: int | None = None
    paraphrase_model: str | None = None
    inherited_from: str | None = None


class AccessEvent(_Event, frozen=True, tag="access"):
    eval_set: str
    purpose: str
    revision: str | None = None
    sha256: str | None = None

    @classmethod
    def of(
        cls, name: str, purpose: str, ref: Ref | None = None, sha256: str | None = None
    ) -> "AccessEvent":
        """A use of an evaluation set, or of the held-out split `ref`."""
        return cls(name, purpose, ref.revision if ref else None, sha256)


class RunEvent(_Event, frozen=True, tag="run"):
    """It takes the place of the run's earlier ones. Its files are the sealed log, and `seen`."""

    run: str
    facts: RunFacts


class WindowsEvent(_Event, frozen=True, tag="windows"):
    """Its file is the sample of the token windows of some revisions, taken together."""

    revisions: list[str]
    tokenizer_revision: str


class Drawn(Struct, frozen=True):
    """What an export drew of a mixture, which is all that a run on it can read.

    `written` has each part's train with its repeats, and `distinct` without them. The file `tally`
    has the distinct ones by source and licence. `validation` is as it was drawn by the weights.
    The files `documents` have the doc_id of each train document.
    """

    tokenizer_revision: str
    written: dict[str, Counts]
    distinct: dict[str, Counts]
    tally: str
    validation: Counts | None
    documents: list[str] = []


class ExportEvent(_Event, frozen=True, tag="export"):
    """For a packed export, its files list train's documents in the order in which they stand."""

    export_id: str
    revision: str
    name: str
    path: str
    format: str
    tokens: int
    context_length: int | None
    index_starts: list[int] = []
    """The first token of each file, and the end of the last."""
    drawn: Drawn | None = None
    left_out: int = 0
    """The last tokens of train, which fill no sequence."""


class TakedownEvent(_Event, frozen=True, tag="takedown"):
    """Its first file has the hashes and signatures that are refused from here on.

    Its second, if it has one, has those of the evaluation items that it erased.
    `replaced` has the files of earlier events that held the text, and those that stand for them.
    The condition may quote the text, so only its hash is kept.
    """

    takedown_id: str
    condition_sha256: str
    reason: str
    documents: int
    successors: dict[str, str | None]
    runs: list[str]
    exports: list[str]
    replaced: dict[str, str] = {}
    domains: list[str] = []
    """Their pages, and those of their subdomains, are refused from here on."""


class FitEvent(_Event, frozen=True, tag="fit"):
    name: str
    fit: Fit


class PredictionEvent(_Event, frozen=True, tag="prediction"):
    run: str
    law: str
    loss: float
    loss_low: float | None
    loss_high: float | None
    params: float | None
    tokens: float | None
    before_run: bool
    metric: str | None = None
    curve: list[CurvePoint] = []
    """Of a run in progress: the rest of its `metric`."""


Event = (
    RevisionEvent
    | NameEvent
    | CountEvent
    | SpansEvent
    | ScoresEvent
    | RetireEvent
    | RestoreEvent
    | ProvenanceEvent
    | MovedEvent
    | SplitTextsEvent
    | OverlapEvent
    | EvalSetEvent
    | AuditEvent
    | AccessEvent
    | RunEvent
    | WindowsEvent
    | ExportEvent
    | TakedownEvent
    | FitEvent
    | PredictionEvent
)

HOLDING_TEXT = (RevisionEvent, AuditEvent, EvalSetEvent, SpansEvent, ExportEvent)
"""The events whose files hold documents' text, or that say where it was written.

A takedown works from this list. None of them is committed by a command that a takedown overtook.
"""


def encoded(record: Struct | Fit) -> JsonObject:
    """As it is stored. JSON has no NaN, so that is the text "nan", which `decoded` reads back."""
    stored = dict(storable(msgspec.to_builtins(record, order="sorted")))
    return {key: value for key, value in stored.items() if value or key != "origin_record"}


def decoded(stored: list[JsonObject]) -> list[Event]:
    return msgspec.convert([_repaired(event) for event in stored], list[Event], strict=False)


def _repaired(stored: JsonObject) -> JsonObject:
    """A stored event, with a run's model sizes as whole numbers.

    Releases up to format 2 recorded whatever a model's config.json added up to. A fraction is
    rounded, and what cannot be a size, such as NaN, is left out.
    """
    if stored.get("kind") != "run":
        return stored
    facts = dict(stored["facts"])
    for name in ("params", "params_total", "params_non_embedding"):
        size = facts.pop(name, None)
        if isinstance(size, int | float) and 1 <= size < 2**63:
            facts[name] = round(size)
    return stored | {"facts": facts}


def after_takedown(event: Event, replaced: Mapping[str, str]) -> Event:
    """The event with the files that stand for those which a takedown erased."""
    if replaced.keys().isdisjoint(event.files):
        return event
    return msgspec.structs.replace(event, files=[replaced.get(name, name) for name in event.files])
