"""Numbers and dates as people in the field write them: 70B, 1.4T, 512k, 5.76e23, 2GB."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal

from dataledger import lazy
from dataledger.errors import UsageError

with lazy.imports():
    from dateutil import parser


Quantity = int | float | str

_NUMBER = r"((?:\d{1,3}(?:,\d{3})+|\d+(?:_\d+)*)(?:\.\d*)?|\.\d+)(e[+-]?\d{1,3})?\s*"
_POWERS = {"": 0, "k": 3, "m": 6, "b": 9, "g": 9, "t": 12, "p": 15}


def exact(value: Quantity, what: str) -> Decimal:
    """A number that is not negative, with no rounding."""
    found = re.fullmatch(_NUMBER + "([kmbgtp]?)", str(value).strip().lower())
    if not found:
        raise UsageError(
            f"{what}: {value!r} is not a quantity. Write it like 70B, 512k or 5.76e23."
        )
    digits, exponent, suffix = found.groups(default="")
    return Decimal(digits.replace(",", "") + exponent).scaleb(_POWERS[suffix])


def amount(value: Quantity, what: str) -> float:
    """A positive, finite number."""
    number = float(exact(value, what))
    if not 0 < number < float("inf"):
        raise UsageError(f"{what} must be above zero and finite, not {value}.")
    return number


def count(value: Quantity, what: str, least: int = 1) -> int:
    """A whole number that fits a BIGINT."""
    number = round(exact(value, what))
    if not least <= number < 2**63:
        raise UsageError(f"{what} must be between {least} and 9.2e18, not {value}.")
    return number


def byte_size(value: Quantity, what: str) -> int:
    """Bytes, from 2GB, 2G or 512MiB."""
    found = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]?)(i?)b?", str(value).strip().lower())
    if not found:
        raise UsageError(f"{what}: {value!r} is not a size. Write it like 2GB or 512MiB.")
    base = 1024 if found[3] else 1000
    return int(float(found[1]) * base ** (_POWERS[found[2]] // 3))


def short(value: float) -> str:
    """Three significant digits with the field's suffixes: 1.23B."""
    rounded = float(f"{value:.3g}")
    for suffix, size in (("T", 1e12), ("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if size <= rounded < 1e16:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:g}"


def flops(value: float) -> str:
    """As 1.2e21."""
    mantissa, _, exponent = f"{value:.2e}".partition("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}" if exponent else mantissa


def figures(value: float) -> str:
    """Four significant figures."""
    rounded = float(f"{value:.4g}")
    return (
        f"{rounded:,.0f}"
        if 1000 <= abs(rounded) < 1e7
        else re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.4g}")
    )


def change(share: float) -> str:
    """A rise as 4.2%, or as a factor once a share would pass 100%."""
    return f"{share:.1%}" if share < 1 else f"a factor of {1 + share:.3g}"


def moment(value: str | date, what: str) -> str:
    """A date or time in ISO form, UTC unless it names a zone. 01/02/2024 is refused."""
    text = str(value).strip()
    start = datetime(2000, 1, 1)
    try:
        if not re.search(r"\d{4}", text):
            raise ValueError
        orders = (False,) if re.match(r"\d{4}", text) else (False, True)
        readings = {parser.parse(text, default=start, dayfirst=order) for order in orders}
    except (ValueError, OverflowError):
        raise UsageError(f"{what}: {text!r} is not a date. Write it like 2024-01-31.") from None
    if len(readings) > 1:
        raise UsageError(f"{what}: {text!r} may be day or month first. Write it like 2024-01-31.")
    when = readings.pop()
    return when.replace(tzinfo=when.tzinfo or UTC).astimezone(UTC).isoformat()


def share(value: Quantity, what: str) -> float:
    """A share from 0 to 1, written as 0.005 or 0.5%."""
    text = str(value).strip()
    number = float(exact(text.removesuffix("%"), what) / (100 if text.endswith("%") else 1))
    if number > 1:
        raise UsageError(f"{what} is a share, like 0.005 or 0.5%, not {value}.")
    return number
