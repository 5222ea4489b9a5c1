"""Label every document with its language, and keep only the chosen ones."""

import importlib.util
import logging
import re
from typing import TYPE_CHECKING

from dataledger.errors import LedgerError, UsageError
from dataledger.steps.step import Setting, Step, listed, subset

if TYPE_CHECKING:
    from dataledger.steps.documents import Documents

log = logging.getLogger(__name__)
_MISSING = "Languages are not detected here: pycld2 is not installed (pip install pycld2==0.42)."


def _is_installed() -> bool:
    """pycld2 has no wheel for Linux on aarch64."""
    try:
        return importlib.util.find_spec("pycld2") is not None
    except ImportError:
        return False


def _codes(value: object) -> tuple[str, ...]:
    return listed([re.split("[-_]", code)[0].lower() for code in listed(value)])


def _check(codes: tuple[str, ...]) -> None:
    if not STEP.version and codes:
        raise LedgerError(f"{_MISSING} --language needs it.")
    if not STEP.version:
        log.warning(_MISSING)
    elif codes:
        from dataledger.text.language import KNOWN

        if unknown := set(codes) - KNOWN - {"unknown"}:
            raise UsageError(
                f"--language {min(unknown)!r} is no code that is detected. Use ISO 639-1 codes,"
                " like en or ko."
            )


def _apply(documents: "Documents", codes: tuple[str, ...]) -> None:
    from dataledger.text.language import detect

    found = documents.labels["language"] = list(map(detect, documents.strings))
    if codes:
        documents.remove(((code or "unknown") not in codes for code in found), "language")


STEP = Step(
    name="language",
    version=1 if _is_installed() else None,
    setting=Setting(
        "languages",
        "--language",
        "Keep only this language, like en; repeat for more.",
        default=(),
        metavar="L",
        parse=_codes,
    ),
    done="filtered by language",
    apply=_apply,
    reasons=("language",),
    always_runs=True,
    meets=subset,
    check=_check,
)
