"""Numbers in the cells of a table, as spreadsheets in any locale write them."""

import re
import unicodedata
from collections.abc import Iterable

from dataledger import quantities
from dataledger.model.values import Json

_BLANK = ("", "-", "—", "–", "?", "na", "n/a", "#n/a", "none", "null")
_NUMBER = re.compile(r"([-+]?[\d.,]*\d[\d.,]*)(e[-+]?\d{1,3})?([kmbgt%]?)")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_FORMS = {
    ".": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?"),
    ",": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?"),
}


def _tidy(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).strip().lower().replace("−", "-")
    return re.sub(r"(?<=\d)[ '_](?=\d{3}(?!\d))| (?=[kmbgt%]$)", "", text)


def is_blank(cell: Json) -> bool:
    return cell is None or (isinstance(cell, str) and _tidy(cell) in _BLANK)


def decimal_mark(cells: Iterable[Json], separator: str | None) -> str | None:
    """The mark that the table's unambiguous numbers use. None if they do not settle it."""
    marks = set()
    for cell in cells:
        if isinstance(cell, str) and (found := _NUMBER.fullmatch(_tidy(cell))):
            fits = [mark for mark, form in _FORMS.items() if form.fullmatch(found[1])]
            marks |= set(fits) if len(fits) == 1 else set()
    if not marks and separator in (",", None):
        return "."
    return marks.pop() if len(marks) == 1 else None


def number(cell: Json, mark: str | None, power: int = 0, *, small: bool = False) -> int | float:
    """A cell's value times 10**power. Raises ValueError with the cause.

    `small` says that it is a quantity, such as a loss, that is never in the thousands.
    """
    if isinstance(cell, bool) or not isinstance(cell, str | int | float):
        cell = str(cell)
    if not isinstance(cell, str):
        scaled: float = cell * 10**power
        return scaled
    if re.fullmatch(r"[-+]?(nan|inf|infinity)", text := _tidy(cell)):
        return float(text)
    found = _NUMBER.fullmatch(text)
    fits = [each for each, form in _FORMS.items() if found and form.fullmatch(found[1])]
    if not found or not fits:
        raise ValueError(f"{cell!r} is not a number")
    digits, exponent, suffix = found.groups(default="")
    if _EITHER.fullmatch(digits):
        if not (mark := digits[-4] if small or exponent else mark):
            raise ValueError(f"{cell!r} may have a decimal or a thousands mark; write it without")
        fits = [mark]
    digits = digits.replace("," if fits[0] == "." else ".", "").replace(",", ".")
    size = quantities.exact(digits.lstrip("+-") + exponent + suffix.strip("%"), cell)
    value = size.scaleb(-2 if suffix == "%" else 0 if suffix else power)
    value = -value if digits.startswith("-") else value
    is_whole = "." not in digits and value == value.to_integral() and value.adjusted() < 30
    return int(value) if is_whole else float(value)
