"""A revision: how it is referred to, and all that its manifest says."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, NotRequired, Protocol, TypedDict, runtime_checkable

from msgspec import Struct, field

from dataledger.model.constants import HELD_OUT, REMOVED, SHORT_ID
from dataledger.model.user_files import UserFile
from dataledger.model.values import JsonObject


class Ref(Struct, frozen=True):
    """What a REF points at."""

    revision: str
    name: str
    split: str | None = None

    def __str__(self) -> str:
        return f"{self.name}@{self.revision[:SHORT_ID]}" + (f":{self.split}" if self.split else "")

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.revision}" + (f":{self.split}" if self.split else "")

    def of(self, split: str | None) -> "Ref":
        return Ref(self.revision, self.name, split)


@runtime_checkable
class HasRef(Protocol):
    @property
    def ref(self) -> str: ...


RefLike = str | HasRef | Mapping[str, object]
"""A REF, or a result or a row that has a revision."""


def several(given: RefLike | Iterable[RefLike]) -> list[RefLike]:
    return [given] if isinstance(given, str | HasRef | Mapping) else list(given)


def spelled(ref: RefLike) -> str:
    if isinstance(ref, Mapping):
        return f"{ref['name']}@{ref['revision']}" if "name" in ref else str(ref["revision"])
    return ref.ref if isinstance(ref, HasRef) else ref


class Shard(Struct, frozen=True):
    """`location` is the --store that holds it, or None for the ledger folder.

    With `counted_in`, it has a column of each document's tokens under that tokenizer revision.
    In a mixture it is of one `part`. A `mask` is the hash of a file beside it that lists the rows
    that count, and `rows` is then their number. `format_version` is None for formats 1 and 2.
    With `files`, it has no text and no `meta`, but the place of each record in one of those.
    """

    sha256: str
    split: str
    rows: int
    bytes: int
    text_bytes: int
    location: str | None = field(default=None, name="store")
    counted_in: str | None = None
    part: str | None = None
    mask: str | None = None
    format_version: int | None = None
    files: tuple[UserFile, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.sha256}.parquet"

    @property
    def names(self) -> list[str]:
        """Its files."""
        return [f"{each}.parquet" for each in (self.sha256, self.mask) if each]

    @property
    def key(self) -> str:
        """The same for two that hold the same rows of one file."""
        return self.mask[:16] + self.sha256[16:] if self.mask else self.sha256


class IndexFile(Struct, frozen=True, omit_defaults=True):
    """Some of a revision's band keys, from `first` to `last`, each with its document.

    It holds only the leading `key_bits` of a key, and the leading `id_bits` of a doc_id.
    """

    sha256: str
    rows: int
    bytes: int
    first: int
    last: int
    key_bits: int
    id_bits: int
    location: str | None = field(default=None, name="store")

    @property
    def name(self) -> str:
        return f"index/{self.sha256}.parquet"


class DataFile(NamedTuple):
    """A shard, a mask or an index file. `name` is within the --store, or else the ledger."""

    location: str | None
    name: str


class Pin(Struct, frozen=True, omit_defaults=True):
    """One exact tokenizer. `revision` is the SHA-256 of its file.

    `eos_token` is from the configuration beside that file.
    """

    name: str
    revision: str
    hub_commit: str | None
    eos_token: str | int | None = None
    extension: str = "json"

    @property
    def file(self) -> str:
        return f"tokenizers/{self.revision}.{self.extension}"


class InputFile(Struct, frozen=True, kw_only=True):
    """A file that was read, and what was said of it."""

    format: str
    size: int
    uri: str
    sha256: str
    records: int
    text_fields: list[str]
    id_field: str | None
    encoding: str
    source: str | None
    license: str | None
    collected_at: str | None
    url: str | None
    permission: str | None
    hub_commit: str | None = None
    url_field: str | None = None
    own_split: str | None = None
    """The split that the corpus gave the file's records."""
    reading_label: str | None = None
    """Its rows' `input`, if the revision had read the same bytes in another way before."""
    holds_rules: bool = False
    """Whether it was given for its robots.txt and tdmrep.json alone, and so has no document."""

    @property
    def label(self) -> str:
        """What its rows have as their `input`."""
        return self.reading_label or self.sha256[:16]


class Counts(TypedDict):
    """Tokens and bytes are None where some of the text is not kept."""

    documents: int
    tokens: int | None
    bytes: int | None


Stages = dict[str, Counts]
"""By raw, filtered, deduplicated, train, validation and test."""


class Cluster(TypedDict):
    kept_doc_id: str
    kept_source_id: str
    removed: int


class Deduplication(Struct, frozen=True):
    """`full_buckets` counts those in which the cap hid a member."""

    mode: str
    full_buckets: int | None
    clusters: list[Cluster]
    rate: float | None


class StepRecord(Struct, frozen=True, kw_only=True):
    """A step as it ran. A built-in one has a `version`; a user's has its `source` and its hash.

    `files` has each file's hash, by its setting or else its name. `reference` is how the command
    line names the step, if it can. The counts are under the revision's first tokenizer.
    """

    name: str
    kind: str
    reference: str | None
    version: int | None
    source: str | None
    sha256: str | None
    settings: JsonObject
    files: dict[str, str]
    forgets: bool = False
    documents_in: int = 0
    documents_out: int = 0
    tokens_in: int = 0
    tokens_out: int = 0

    @property
    def identity(self) -> JsonObject:
        """What of it enters a revision's id: no path does."""
        settings = {key: value for key, value in self.settings.items() if key not in self.files}
        code = self.sha256 or self.version
        return {"name": self.name, "code": code, "settings": settings, "files": self.files}


class OptOut(Struct, frozen=True):
    """What one signal came to in a lineage's ingests, with tokens under its first tokenizer.

    `checked` counts the records for which the signal could be seen. `kept` ones were only reported.
    """

    signal: str
    checked: int = 0
    removed: int = 0
    removed_tokens: int = 0
    kept: int = 0
    kept_tokens: int = 0


class Derivation(TypedDict):
    """What chose a child's documents. It enters the child's id as it stands."""

    where: NotRequired[str | None]
    tokens: NotRequired[int]
    tokenizer_revision: NotRequired[str]
    drop: NotRequired[list[str]]
    rule: NotRequired[int]
    spans: NotRequired[int]
    clean_splits: NotRequired[bool]
    seed: NotRequired[int]
    holdout: NotRequired[str]
    top: NotRequired[str]
    minus: NotRequired[list[str]]
    takedown: NotRequired[str]
    stored: NotRequired[bool]
    steps: NotRequired[list[JsonObject]]


class MixturePart(Struct, frozen=True, kw_only=True):
    """A dataset, or its slice by `where`. `weight` is its share of the mixture's tokens.

    `unique_tokens` is its train tokens less the `shared_tokens`, which other parts keep.
    """

    name: str
    dataset: str
    revision: str
    where: str | None
    given_weight: float | None
    weight: float = 0
    tokens: int = 0
    unique_tokens: int = 0
    shared_tokens: int = 0
    epochs: float = 0


class MixturePlan(Struct, frozen=True, kw_only=True):
    """`tokens` is the total, and `asked_tokens` the same if it was given."""

    parts: list[MixturePart]
    tokens: int = 0
    asked_tokens: int | None
    max_epochs: float | None
    temperature: float | None
    clean_splits: bool = False


class Lineage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where a revision comes from. An append's counts include its parent's."""

    revision: str
    content_digest: str
    parent: str | None
    operation: str
    recipe: JsonObject
    deduplication: Deduplication
    inputs: list[InputFile]
    text_fields: dict[str, int]
    pii: dict[str, int] | None
    derivation: Derivation | None = None
    rules: dict[str, int | None] | None = None
    inherited_inputs: int | None = None
    skipped_files: dict[str, str] | None = None
    replaced_surrogates: int | None = None
    steps: list[StepRecord] = []
    mixture: MixturePlan | None = None
    cleaned_splits: dict[str, int] | None = None
    """If its ingest cleaned the held-out splits: each one's documents too short to look for."""
    opt_outs: list[OptOut] = []


class Manifest(Lineage, frozen=True, kw_only=True, omit_defaults=True):
    format_version: int
    created_at: str
    documents: int
    removed: dict[str, int]
    tokenizer: Pin
    stages: Stages
    shards: list[Shard]
    tools: dict[str, str]
    index: list[IndexFile] = []
    unindexed: list[str] = []
    """If there is an index: the kept shards, by hash, whose documents it may lack."""

    @property
    def indexed_shards(self) -> set[str]:
        kept = {shard.sha256 for shard in self.shards if shard.split != REMOVED}
        return kept.difference(self.unindexed) if self.index else set()

    @property
    def data_files(self) -> list[DataFile]:
        shards = (DataFile(s.location, f"shards/{name}") for s in self.shards for name in s.names)
        return [*shards, *(DataFile(each.location, each.name) for each in self.index)]

    @property
    def own_inputs(self) -> list[InputFile]:
        return self.inputs[self.inherited_inputs :]

    @property
    def holdout(self) -> str | None:
        """The revision whose held-out splits it has. No later step touches those."""
        found: str | None = self.recipe.get("holdout")
        return found

    @property
    def is_registered(self) -> bool:
        """Whether its documents lie in the user's files, with all that it counts as removed."""
        return bool(self.recipe.get("in_place"))

    @property
    def user_files(self) -> list[UserFile]:
        return list(dict.fromkeys(file for shard in self.shards for file in shard.files))

    @property
    def held_out_shards(self) -> list[Shard]:
        return [shard for shard in self.shards if shard.split in HELD_OUT]

    @property
    def unique_tokens_kind(self) -> str:
        """A count is of unique tokens only if duplicates were looked for."""
        return "not_deduplicated" if self.deduplication.mode == "off" else "measured"

    def rule_version(self, rule: str) -> int:
        """The first release's manifests name no versions, and had the first of each."""
        return (self.rules or {}).get(rule) or 1
