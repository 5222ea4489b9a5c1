"""A query's result as an Excel workbook, in which text is never a formula, a number or a link."""

from __future__ import annotations

import io
import itertools
import logging
import math
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING

from dataledger import lazy
from dataledger.cli.output import cell
from dataledger.errors import LedgerError

with lazy.imports():
    import xlsxwriter


if TYPE_CHECKING:
    from dataledger.query import Result

log = logging.getLogger(__name__)
_MOST_ROWS, _MOST_CHARACTERS, _MOST_EXACT = 1_048_576, 32_767, 10**15
_OPTIONS = {"remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}


def workbook(result: Result) -> bytes:
    file, cut = io.BytesIO(), 0
    with xlsxwriter.Workbook(file, _OPTIONS) as book:
        sheet = book.add_worksheet()
        for row, values in enumerate(itertools.chain([tuple(result.columns)], result.rows)):
            if row == _MOST_ROWS:
                raise LedgerError(f"A sheet holds {_MOST_ROWS:,} rows. Use --format csv.")
            for column, value in enumerate(values):
                is_exact = isinstance(value, int) and abs(value) < _MOST_EXACT
                is_finite = isinstance(value, float | Decimal) and math.isfinite(value)
                if value is None or is_exact or is_finite or isinstance(value, date):
                    sheet.write(row, column, value)
                else:
                    text = str(value) if isinstance(value, int) else cell(value)
                    cut += len(text) > _MOST_CHARACTERS
                    sheet.write_string(row, column, text[:_MOST_CHARACTERS])
    if cut:
        log.warning("%d cells are cut to the %d characters that one holds.", cut, _MOST_CHARACTERS)
    return file.getvalue()
