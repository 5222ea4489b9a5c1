"""A chain of steps at work in a task: the counts around it, and the rows of what it rewrote."""

import functools
import uuid
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_hexdigest

from dataledger.model.constants import REWRITTEN, TAKEN_DOWN
from dataledger.settings.recipe import Recipe
from dataledger.staging.blocklist import loaded_blocklist
from dataledger.staging.counting import loaded
from dataledger.staging.parts import Job, SharedChain
from dataledger.staging.score_tables import Columns
from dataledger.steps import flags
from dataledger.steps.chain import Chain
from dataledger.steps.documents import Documents
from dataledger.steps.running import LoadedStep, Outcome, run_chain, unpacked
from dataledger.storage.folder import Folder
from dataledger.store.shards import REMOVALS, conformed
from dataledger.text.kernel import Indexes

REWRITES = pa.schema(
    [*REMOVALS, ("split", pa.string()), ("row", pa.int64()), ("tokens", pa.int64())]
)


def share_chain(chain: Chain, folder: Folder) -> SharedChain | None:
    """Under a new name each time, so that only what this command was given is ever loaded."""
    if not chain:
        return None
    folder.write(name := f"steps-{uuid.uuid4().hex}", chain.packed)
    return SharedChain(name, chain.has("rewrite"), chain.forgets)


@functools.lru_cache(maxsize=1)
def _steps(folder: Folder, chain: SharedChain) -> list[LoadedStep]:
    return unpacked(folder.read(chain.file))


@dataclass(frozen=True)
class Stepped:
    """A batch after its steps. `before` and `tokens_before` are as it came."""

    outcome: Outcome
    before: list[str]
    tokens_before: Indexes

    def rewrites(self, rows: pa.Table) -> pa.Table:
        """For each of the staged `rows` that was rewritten, one that stands for the difference."""
        reasons = rows["reason"].to_pylist()
        places = sorted(row for row in self.outcome.rewriters if reasons[row] != TAKEN_DOWN)
        after = rows.take(pa.array(places, pa.int64()))
        sizes = pc.binary_length(after["text"]).to_pylist()
        changes = {
            "doc_id": [xxh3_128_hexdigest(self.before[row].encode()) for row in places],
            "text": [self.before[row] for row in places],
            "kept_doc_id": after["doc_id"],
            "reason": [REWRITTEN] * len(places),
            "detail": [
                f"{', '.join(self.outcome.rewriters[row])}: {size}"
                for row, size in zip(places, sizes, strict=True)
            ],
            "tokens": self.tokens_before[places] - after["tokens"].to_numpy(),
        }
        whole = conformed(after, REWRITES)
        return pa.table(
            dict(zip(whole.schema.names, whole.columns, strict=True)) | changes, schema=REWRITES
        )


def refuse_taken_down(job: Job, documents: Documents) -> None:
    """This reason comes before any other, since the text of a record that has it is not kept."""
    if job.blocklist:
        refused, urls = loaded_blocklist(job.scratch, job.blocklist), documents.labels["url"]
        is_refused = refused.holds(documents.texts) | refused.on_domains(
            pa.array(urls, pa.string())
        )
        for row in np.flatnonzero(is_refused):
            documents.remove(int(row), TAKEN_DOWN)


def redact(recipe: Recipe, documents: Documents) -> None:
    for step in flags.redaction(recipe):
        LoadedStep(step).apply(documents)


def stepped(job: Job, documents: Documents, tokens: Indexes) -> Stepped:
    """Run the job's chain. What a rewrite returns is redacted like any text."""
    assert job.chain
    count, before = loaded(job.scratch, job.tokenizer).count, list(documents.strings)
    outcome = run_chain(_steps(job.scratch, job.chain), documents, tokens, count)
    if outcome.rewriters and job.recipe.pii == "redact":
        returned = list(documents.strings)
        redact(job.recipe, documents)
        again = [row for row, text in enumerate(documents.strings) if text is not returned[row]]
        outcome.tokens[again] = count([documents.strings[row] for row in again])
    if outcome.rewriters:
        refuse_taken_down(job, documents)
    return Stepped(outcome, before, tokens)


def as_documents(rows: pa.Table, scores: Columns, found: Counter[str]) -> Documents:
    """Rows of a shard, as steps take them."""
    names = ("source_id", "source", "license", "url", "meta", "input", "language")
    labels = rows.select(names).to_pydict() | {"detail": [None] * len(rows)}
    documents = Documents(rows["text"].to_pylist(), labels, found)
    documents.language_confidences = rows["language_confidence"].to_numpy()
    documents.scores = dict(scores)
    return documents
