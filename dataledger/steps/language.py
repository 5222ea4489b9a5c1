"""Label every document with its language, and keep only the chosen ones."""

import re
from typing import TYPE_CHECKING

from dataledger.errors import UsageError
from dataledger.steps.step import Setting, Step, listed, subset

if TYPE_CHECKING:
    from dataledger.steps.documents import Documents

UNKNOWN = "unknown"
_DETECTED_AS = {"nb": "no"}


def codes_of(value: object) -> tuple[str, ...]:
    """Language codes as they are detected: `en-US` and `EN` are both `en`."""
    codes = (re.split("[-_]", code)[0].lower() for code in listed(value))
    return listed([_DETECTED_AS.get(code, code) for code in codes])


def check_codes(codes: tuple[str, ...]) -> None:
    if not codes:
        return
    from dataledger.text import language_model

    if unknown := set(codes) - {*language_model.load()[1][1:], UNKNOWN}:
        raise UsageError(
            f"--language {min(unknown)!r} is no code that is detected. Use ISO 639-1 codes,"
            " like en or ko."
        )


def _apply(documents: "Documents", codes: tuple[str, ...]) -> None:
    from dataledger.text.language import detect

    languages, documents.language_confidences = detect(documents.texts)
    documents.labels["language"] = languages
    if codes:
        documents.remove(((code or UNKNOWN) not in codes for code in languages), "language")


STEP = Step(
    name="language",
    version=2,
    setting=Setting(
        "languages",
        "--language",
        "Keep only this language, like en; repeat for more.",
        default=(),
        metavar="L",
        parse=codes_of,
    ),
    done="filtered by language",
    apply=_apply,
    reasons=("language",),
    always_runs=True,
    meets=subset,
    check=check_codes,
)
