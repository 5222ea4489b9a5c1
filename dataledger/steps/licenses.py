"""Keep the documents whose licence expression, such as `MIT OR Zlib`, the allowed ones meet."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from dataledger.steps.step import Setting, Step, listed, subset

if TYPE_CHECKING:
    from license_expression import LicenseExpression

    from dataledger.steps.documents import Documents


def _key(name: str) -> str:
    return re.sub(r"[^\w.+:]+|_", "-", name.strip(" ()").casefold())


def _is_met(expression: "LicenseExpression", keys: set[str]) -> bool:
    from license_expression import AND, OR

    if isinstance(expression, AND | OR):
        met = [_is_met(inner, keys) for inner in expression.args]
        return all(met) if isinstance(expression, AND) else any(met)
    return _key(str(expression)) in keys


@lru_cache(maxsize=4096)
def _is_allowed(stated: str | None, allowed: tuple[str, ...]) -> bool:
    """No licence is the licence `unknown`. What cannot be parsed must match whole."""
    from license_expression import Licensing

    keys = set(map(_key, allowed))
    if _key(stated or "unknown") in keys:
        return True
    try:
        return _is_met(Licensing().parse(re.sub(r"[^\w.+:\s()]", "-", stated or "")), keys)
    except Exception:  # The parser lets IndexError and its kin through.
        return False


def _apply(documents: "Documents", allowed: tuple[str, ...]) -> None:
    documents.remove((not _is_allowed(s, allowed) for s in documents.labels["license"]), "license")


STEP = Step(
    name="license",
    version=2,
    setting=Setting(
        "allow_licenses",
        "--allow-license",
        "Keep only this licence, or `unknown`; repeat for more.",
        default=(),
        metavar="L",
        parse=listed,
    ),
    done="filtered by licence",
    apply=_apply,
    reasons=("license",),
    meets=subset,
)
