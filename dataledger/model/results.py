"""What the commands on datasets and on the ledger return. The TypedDicts are plain dictionaries."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NotRequired, TypedDict

from dataledger.model.listings import (
    DepletedSource,
    FacetValue,
    Hit,
    PreviewExample,
    Removal,
    RepeatedSlice,
    ScoreSpread,
    StepCounts,
    TakedownExample,
    TouchedRevision,
)
from dataledger.model.manifest import Cluster, MixturePlan, Stages
from dataledger.model.profile import StageCost
from dataledger.model.result import Result
from dataledger.model.rows import OptOutRow
from dataledger.model.values import Json, JsonObject


@dataclass(frozen=True, repr=False)
class Coverage(Result):
    """Of `documents`, `unchecked` skipped this check, and `outdated` met an earlier rule.

    `gaps` says so in sentences.
    """

    check: str
    documents: int
    unchecked: int
    outdated: int
    gaps: list[str]


@dataclass(frozen=True, repr=False)
class PersonalData(Result):
    """The values that the lineage's ingests found, by kind."""

    redacted: dict[str, int]
    kept: dict[str, int]


class Distributions(TypedDict, total=False):
    """Quantiles of the documents' words, and the first Gopher rule that each of a sample fails."""

    words: dict[str, int]
    quality_sample: dict[str, int]


class SplitAudit(TypedDict):
    items: int
    leaked: int
    partial: int
    unchecked: int


@dataclass(frozen=True)
class InFiles:
    """What registered files hold beside their unique documents.

    `train_tokens` has the duplicates' too. `refused_documents` are those that a takedown refuses.
    """

    train_tokens: int
    duplicate_documents: int
    duplicate_tokens: int
    refused_documents: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Summary(Result):
    """A revision under one tokenizer. `unique_tokens` is D: the tokens of the train split."""

    name: str
    revision: str
    parent: str | None
    documents: int
    unique_tokens: int
    unique_tokens_kind: str
    tokenizer: str
    tokenizer_revision: str
    stages: Stages
    removed: list[Removal]
    clusters: list[Cluster]
    depleted_sources: list[DepletedSource]
    composition: dict[str, list[FacetValue]]
    manifest: JsonObject
    recipe_file: str
    """The TOML that `replay` rebuilds the lineage from. `ingest --recipe` takes an ingest's."""
    coverage: list[Coverage]
    personal_data: PersonalData
    novel_tokens: int | None
    """D less the tokens of repeated passages; None until `spans` has measured them."""
    split_audits: dict[str, SplitAudit | None]
    """What an audit or the ingest found in each held-out split; None if it is unchecked."""
    opt_outs: list[OptOutRow] = field(default_factory=list)
    in_files: InFiles | None = None
    """For a registered revision, or for the registered parts of a mixture."""
    mixture: MixturePlan | None = None
    steps: list[StepCounts] = field(default_factory=list)
    distributions: Distributions = field(default_factory=Distributions)
    """From `show`."""
    added: bool | None = None
    """From a command that writes: whether the ledger changed."""
    seconds: dict[str, float] = field(default_factory=dict)
    """From a command that writes: the time of each stage."""
    profile: list[StageCost] = field(default_factory=list)
    """What each stage cost, if an ingest or an append made the revision."""
    _brief = ("name", "revision", "documents", "unique_tokens")
    _bulky = ("manifest", "recipe_file", "composition", "seconds", "profile")

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.revision}"


@dataclass(frozen=True, repr=False)
class Passage(Result):
    """A repeated passage: at how many places it stands, and the start of its text."""

    occurrences: int
    words: int
    kept_doc_id: str
    text: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Spans(Result):
    """`novel_tokens` is D less train's repeated tokens. The other totals are over all splits."""

    name: str
    revision: str
    tokenizer: str
    tokenizer_revision: str
    window: int
    unique_tokens: int
    novel_tokens: int
    words: int
    repeated_words: int
    tokens: int
    repeated_tokens: int
    slices: list[RepeatedSlice]
    passages: list[Passage]
    _brief = ("name", "revision", "unique_tokens", "novel_tokens")

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.revision}"


class Diff(TypedDict):
    """`tokens` and `recipe` have the old value and the new."""

    old: str
    new: str
    tokenizer: str
    documents: dict[str, int]
    tokens: dict[str, list[int | None]]
    recipe: dict[str, list[Json]]
    inputs_added: list[str]
    inputs_removed: list[str]
    shared_shards: int


@dataclass(frozen=True, kw_only=True, repr=False)
class SetResult(Result):
    """One evaluation set's verdicts. `hits` has each flagged item's best row of `leaks`."""

    audit_id: str
    eval_set: str
    sha256: str
    fields: list[str]
    items: int
    leaked: int
    partial: int
    unchecked: int
    clean: int
    changed: bool
    hits: list[Hit]
    unchecked_fields: list[str]
    paraphrase: int | None
    clean_file: Path | None = None
    _brief = ("eval_set", "items", "leaked", "partial", "unchecked")


class Child(TypedDict):
    """The revision that `drop_to` made, and the items that are still `flagged` in it."""

    name: str
    revision: str
    dropped: int
    unique_tokens: int
    flagged: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit(Result):
    """`passed` is whether every set is within the tolerance; with a `child`, in the child."""

    name: str
    revision: str
    split: str
    sets: list[SetResult]
    not_checked: list[str]
    passed: bool
    child: Child | None = None
    caveat: str
    _brief = ("name", "revision", "sets", "passed")

    @property
    def ref(self) -> str:
        """The child, if there is one."""
        if self.child:
            return f"{self.child['name']}@{self.child['revision']}"
        return f"{self.name}@{self.revision}"


class ExportedSplit(TypedDict):
    """`tokens` includes the `separators`."""

    documents: int
    tokens: int
    separators: int
    files: list[str]


class ExportedPart(TypedDict):
    """A part's train in an export of a mixture, without separators.

    `splits` has the files of its own held-out splits and, with --by-part, of its train.
    """

    revision: str
    weight: float
    documents: int
    tokens: int
    splits: dict[str, ExportedSplit]


class Blend(TypedDict):
    """Megatron's --data-path, and the `probabilities` of `interleave_datasets` for `data_dirs`.

    Paths start at the export's folder. A probability is of a document, and a weight of a token.
    """

    megatron_data_path: list[str]
    data_dirs: list[str]
    probabilities: list[float]


class Export(TypedDict):
    """What an export's dataledger.json says."""

    name: str
    revision: str
    format: str
    tokenizer: str
    tokenizer_revision: str
    hub_commit: str | None
    vocab_size: int
    dtype: str | None
    eod: int | None
    shuffle_seed: int | None
    tokens: int
    splits: dict[str, ExportedSplit]
    export_id: str
    context_length: int | None
    parts: NotRequired[dict[str, ExportedPart]]
    megatron_arguments: NotRequired[list[str]]
    blend: NotRequired[Blend]
    dataledger: str


class Retirement(TypedDict):
    """`names` all mean the revision now, and `runs` trained on it."""

    revision: str
    names: list[str]
    runs: list[str]
    retired: bool


class Collection(TypedDict):
    """`busy` says that another command was writing, so that only dead scratch was cleared."""

    files: int
    bytes: int
    busy: bool
    dry_run: bool


@dataclass(frozen=True, repr=False)
class Verification(Result):
    """How much was checked, and a line naming each file that is not as it should be."""

    records: int
    files: int
    bytes: int
    problems: list[str]
    ok: bool
    _brief = ("ok", "records", "files", "problems")


@dataclass(frozen=True, repr=False)
class Point(Result):
    """One reason for a verdict. `level` is blocks, caution or fine."""

    level: str
    finding: str
    next_step: str = ""


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Result):
    """`ready` is whether nothing that was checked blocks a run; `points` say what that was."""

    path: Path
    dataset: str | None
    ready: bool
    points: list[Point]
    headline: str
    size_checked: bool
    _brief = ("dataset", "ready", "size_checked", "path")


@dataclass(frozen=True, kw_only=True, repr=False)
class Transfer(Result):
    """What a pull took or a bundle holds: `records` by kind, and the files that go with them.

    `renamed` has the names that clashed, by kind, each with the name that it got here.
    """

    path: Path
    records: dict[str, int]
    files: int
    bytes: int
    with_data: bool
    renamed: dict[str, dict[str, str]] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)
    """After a pull: the doc_ids of the stored texts that a takedown refuses."""
    notes: list[str] = field(default_factory=list)

    _brief = ("path", "records", "with_data")


@dataclass(frozen=True, kw_only=True, repr=False)
class Scores(Result):
    """`scores` has a row for each name: its documents, and its least, median and most values.

    `unmatched` counts a file's records that name no document of the revision.
    """

    name: str
    revision: str
    documents: int
    scores: list[ScoreSpread]
    unmatched: int
    added: bool
    left_out: list[str]

    _brief = ("name", "revision", "scores")

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.revision}"


@dataclass(frozen=True, kw_only=True, repr=False)
class Effect(Result):
    """What one rule would remove or rewrite in the whole, with some of the sample's documents."""

    reason: str
    detail: str | None
    documents: int
    tokens: int
    examples: list[PreviewExample]


@dataclass(frozen=True, kw_only=True, repr=False)
class Match(Result):
    """A value that redaction would replace with a mark, and the text around it."""

    kind: str
    before: str
    value: str
    after: str

    _brief = ("kind",)


@dataclass(frozen=True, kw_only=True, repr=False)
class Preview(Result):
    """Estimates for the whole, from `sampled` documents of the `share_read` of the input.

    `unique_tokens` is D less the exact copies that were seen, but with the near duplicates.
    `personal_data` counts the matches of each kind, and `matches` has a few of each, unredacted:
    JSON and notebooks leave those out.
    """

    sampled: int
    share_read: float
    documents: int
    tokens: int
    filtered_documents: int
    filtered_tokens: int
    filtered_tokens_error: float
    """The relative half-width of a 90% interval, for the sampling within what was read."""
    unique_tokens: int
    effects: list[Effect]
    seconds: float
    disk_bytes: int
    not_estimated: list[str]
    personal_data: dict[str, int]
    matches: list[Match]

    _sensitive = ("matches",)
    _brief = ("sampled", "tokens", "filtered_tokens", "unique_tokens")


@dataclass(frozen=True, kw_only=True, repr=False)
class Overlap(Result):
    """`tokens[i][j]` is what of dataset i is in j too, or nearly; the diagonal has each whole."""

    datasets: list[str]
    tokens: list[list[int]]
    documents: list[list[int]]
    tokenizer: str
    tokenizer_revision: str
    threshold: float

    _brief = ("datasets", "tokens")


@dataclass(frozen=True, kw_only=True, repr=False)
class Takedown(Result):
    """What a takedown touches, and with `done`, touched. `examples` are some of the documents.

    `documents` counts distinct texts: those that `matched` the condition, and their duplicates.
    `revisions` has each one's names, its records that go, and its successor.
    """

    documents: int
    matched: int
    examples: list[TakedownExample]
    revisions: list[TouchedRevision]
    exports: list[str]
    runs: list[str]
    done: bool
    tables: int = 0
    """How many stored tables of leaks, evaluation items or repeated passages lose some text."""
    files: dict[str, list[str]] = field(default_factory=dict)
    """The registered files that hold the documents, with their source_ids. None is touched."""
    notes: list[str] = field(default_factory=list)
    domains: list[str] = field(default_factory=list)
    """Those whose pages are refused from then on."""

    _brief = ("documents", "revisions", "done")


@dataclass(frozen=True, repr=False)
class Card(Result):
    """`path` is None if the `text` was not written to a file."""

    format: str
    text: str
    path: Path | None

    _brief = ("format", "path")
