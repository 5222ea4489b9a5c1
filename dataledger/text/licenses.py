"""Whether a licence expression, such as `(MIT OR Apache-2.0) AND Zlib`, is met by some licences."""

import re
from functools import lru_cache

from license_expression import AND, OR, LicenseExpression, Licensing


def _key(name: str) -> str:
    return re.sub(r"[^\w.+:]+|_", "-", name.strip(" ()").casefold())


def _is_met(expression: LicenseExpression, keys: set[str]) -> bool:
    if isinstance(expression, AND | OR):
        met = [_is_met(inner, keys) for inner in expression.args]
        return all(met) if isinstance(expression, AND) else any(met)
    return _key(str(expression)) in keys


@lru_cache(maxsize=4096)
def is_allowed(stated: str | None, allowed: tuple[str, ...]) -> bool:
    """A record with no licence has the licence `unknown`. What cannot be parsed must match whole."""
    keys = set(map(_key, allowed))
    if _key(stated or "unknown") in keys:
        return True
    try:
        return _is_met(Licensing().parse(re.sub(r"[^\w.+:\s()]", "-", stated or "")), keys)
    except Exception:  # The parser lets IndexError and its kin through.
        return False
