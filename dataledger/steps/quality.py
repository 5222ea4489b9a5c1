"""Remove the documents that fail a set of quality rules."""

from typing import TYPE_CHECKING

from dataledger.steps.step import Setting, Step

if TYPE_CHECKING:
    from dataledger.steps.documents import Documents


def _apply(documents: "Documents", _: str) -> None:
    from dataledger.text.quality import failures

    languages = documents.labels["language"]
    documents.remove(failures(documents.texts, documents.words, languages), "quality")


STEP = Step(
    name="quality",
    version=2,
    setting=Setting(
        "quality", "--quality", "Remove documents that fail these rules.", choices=("gopher",)
    ),
    done="filtered by quality",
    apply=_apply,
    reasons=("quality",),
)
