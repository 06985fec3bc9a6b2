"""What a column of text holds: numbers, dates or categories. Files and data frames are read by the same rules."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from relaxkit.errors import FormatError
from relaxkit.formats.cells import class_key, is_missing, is_numeric, readings_by_mark
from relaxkit.formats.lines import is_number, shown
from relaxkit.linalg.arrays import Floats

Kind = Literal["number", "date", "category"]

_GAPS = {"none", "unknown", "missing", "n.a.", "nat", ".", "..", "--", "\N{EN DASH}", "\N{EM DASH}"}
_GAPS |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
"""Among numbers or dates, these too mean that there is no value."""

_SYNONYMS = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR)"
_AMOUNT = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[+\N{{MINUS SIGN}}-])?\s*(?P<before>{_CURRENCY})?\s*"
    r"(?P<digits>[+\N{MINUS SIGN}-]?[.,]?\d(?:[\d.,'\s]*\d)?\.?(?:[eE][+-]?\d+)?)"
    rf"\s*(?P<after>{_CURRENCY}|%|(?!(?:st|nd|rd|th)$)°?[^\W\d_]{{1,4}}|°)?(?(bracket)\))"
)
_CLOCK = re.compile(r"(\d{1,3})[:.]([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(?:\d\d){1,2}\b")
_YEAR_FIRST = re.compile(r"\d{4}([-/.]\d\d?[-/.]\d|-\d\d$)")
_MONTH_NAME = re.compile(
    r"(?=.*\d\d)(.*[\W\d])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE
)

_FEW_LEVELS = 12
"""A column with at most this many values, such as 0, 1, 2 and 3+, may be a set of categories."""


class Notation(NamedTuple):
    """How a table writes its values. None is for what the cells must tell."""

    decimal: str | None = None
    dates: str | None = None


class Fault(NamedTuple):
    """A cell that cannot be read. `remedy` speaks of the command's options."""

    row: int
    column: int
    complaint: str
    remedy: str = ""


class Typed(NamedTuple):
    """Arrays of floats, of dates or of text, by column; the notation, as far as it is known; and the faults."""

    columns: dict[int, Any]
    notation: Notation
    faults: list[Fault]


class _Column(NamedTuple):
    """Each distinct cell that has a value, with its count, and each row's place among those, or -1."""

    values: list[str]
    counts: Any
    places: Any

    @classmethod
    def of(cls, cells: Sequence[str]) -> _Column:
        places, distinct = pd.factorize(np.array(cells, dtype=object))
        values = [cell.strip() for cell in distinct]
        kept = np.array([not is_missing(cell) and cell.casefold() not in _GAPS for cell in values])
        places = np.where(kept, kept.cumsum() - 1, -1)[places]
        values = [cell for cell, is_kept in zip(values, kept, strict=True) if is_kept]
        return cls(values, np.bincount(places[places >= 0], minlength=len(values)), places)

    def is_mostly(self, fits: Any) -> bool:
        """Whether the cells that do not fit are slips, as opposed to a part of what the column holds."""
        strays, total = self.counts[~np.array(fits, dtype=bool)], self.counts.sum()
        are_levels = strays.sum() >= 3 and len(self.values) <= _FEW_LEVELS
        are_codes = len(strays) > _FEW_LEVELS and 10 * strays.sum() > total
        return bool(2 * strays.sum() < total and not are_levels and not are_codes)

    def by_row(self, values: Any, gap: Any) -> Any:
        return np.append(values, gap)[self.places]

    def faults(
        self, number: int, faulty: Any, complaint: Callable[[str], str], remedy: str = ""
    ) -> list[Fault]:
        rows = np.flatnonzero(self.by_row(np.array(faulty, dtype=bool), False)).tolist()
        return [Fault(row, number, complaint(self.values[self.places[row]]), remedy) for row in rows]


class _Amounts(NamedTuple):
    """For each distinct cell, its digits, or "" if it has none or another unit; and the factor on them."""

    digits: list[str]
    factors: Floats
    unit: str = ""


def typed(
    cells: Mapping[int, Sequence[str]], notation: Notation, kinds: Mapping[int, Kind], delimiter: str = ","
) -> Typed:
    """Read columns of text. `kinds` holds those that are known already, and `delimiter` hints at the decimal mark."""
    if notation.dates not in (None, "dmy", "mdy"):
        raise FormatError(f"the order of dates must be 'dmy' or 'mdy', not {notation.dates!r}")
    columns: dict[int, Any] = {}
    amounts: dict[int, tuple[_Column, _Amounts]] = {}
    dates: dict[int, _Column] = {}
    faults: list[Fault] = []
    for number, texts in cells.items():
        if (kind := kinds.get(number)) == "number":
            texts = [_SYNONYMS.get(cell.casefold(), cell) for cell in texts]  # It may have been booleans.
        column = _Column.of(texts)
        if kind in (None, "number") and _is_clock(column):
            hours = np.array(list(map(_hours, column.values)))
            columns[number] = column.by_row(hours, np.nan)
            faults += column.faults(number, np.isnan(hours), lambda cell: f"{shown(cell)} is not a time")
        elif kind in (None, "number") and (found := _amounts(column, must=kind == "number")):
            amounts[number] = column, found
        elif kind == "date" or (kind is None and _is_dates(column)):
            dates[number] = column
        else:
            columns[number] = np.array([None if is_missing(cell) else cell.strip() for cell in texts], object)
    as_numbers, as_dates = _numbers(amounts, notation.decimal, delimiter), _dates(dates, notation.dates)
    columns |= as_numbers.columns | as_dates.columns
    return Typed(
        {number: columns[number] for number in cells},
        Notation(as_numbers.notation.decimal, as_dates.notation.dates),
        sorted(faults + as_numbers.faults + as_dates.faults),
    )


def category_key(cell: str) -> str:
    """The form under which spellings of one category are equal: Yes, TRUE and 1.0 are."""
    value, name = class_key(cell.strip())
    return f"{value:.0f}" if np.isfinite(value) else _SYNONYMS.get(name, name)


def is_free_text(cells: Sequence[str], is_named_so: bool = False) -> bool:
    """Whether a column holds names or remarks, which are too varied to be categories."""
    column = _Column.of(cells)
    count, distinct = column.counts.sum(), len(column.values)
    is_varied = distinct == len(cells) > 2 or (distinct > _FEW_LEVELS and 2 * distinct > count)
    return (is_named_so or is_varied) and not (_is_clock(column) or _amounts(column) or _is_dates(column))


def _is_clock(column: _Column) -> bool:
    return column.is_mostly([":" in cell and bool(_CLOCK.fullmatch(cell)) for cell in column.values])


def _hours(cell: str) -> float:
    if not (clock := _CLOCK.fullmatch(cell)):
        return np.nan
    hours = int(clock[1]) % 12 + 12 * (clock[4].lower() == "p") if clock[4] else int(clock[1])
    return hours + int(clock[2]) / 60 + float(clock[3] or 0) / 3600


def _amounts(column: _Column, must: bool = False) -> _Amounts | None:
    """Numbers, bare or with one unit, such as 5%, $1,200, (3.50) for a loss, or 7 kg. None for any other column."""
    if all(map(is_number, column.values)):
        return _Amounts(column.values, np.ones(len(column.values)))
    matches = [_AMOUNT.fullmatch(cell) for cell in column.values]
    units = [
        (m["before"] or "") + (m["after"] or "") if m and is_numeric(m["digits"]) else None for m in matches
    ]
    tally: Counter[str] = Counter()
    for each, count in zip(units, column.counts, strict=True):
        tally[each or ""] += count * (each is not None)
    unit = max(tally, key=tally.__getitem__, default="")
    currency = next((each for each, _ in tally.most_common() if re.fullmatch(_CURRENCY, each)), "")
    # A bare 5 beside $5 is $5, but beside 5% it could be 5% or 500%.
    allowed = {"", currency} if unit in ("", currency) else {unit} if unit == "%" else {"", unit}
    digits, factors = [""] * len(units), np.full(len(units), 0.01 if unit == "%" else 1.0)
    for place, match in enumerate(matches):
        if match and units[place] in allowed:
            digits[place] = match["digits"]
            factors[place] *= -1 if match["bracket"] or match["sign"] not in (None, "+") else 1
    return _Amounts(digits, factors, unit) if must or column.is_mostly(list(map(bool, digits))) else None


def _numbers(amounts: Mapping[int, tuple[_Column, _Amounts]], decimal: str | None, delimiter: str) -> Typed:
    """All the columns share one decimal mark: the one under which the most cells are numbers."""
    digits = [cell for _, found in amounts.values() for cell in found.digits]
    (mark, values), *others = readings_by_mark(digits, delimiter, decimal).items()
    # The countries of the dollar and the pound write $1,234 for an amount above a thousand.
    if delimiter != ";" and any(found.unit in ("$", "£") for _, found in amounts.values()):
        others = []
    rival = others[0][1] if others else values
    columns, faults, start = {}, [], 0
    for number, (column, found) in amounts.items():
        own, other = (each[start : start + len(found.digits)] * found.factors for each in (values, rival))
        columns[number], start = column.by_row(own, np.nan), start + len(own)

        def complaint(cell: str, unit: str = found.unit) -> str:
            like = f" in {unit} like the others" if unit else ""
            notation = f" with the decimal mark {mark!r} of the others" if is_numeric(cell) else ""
            return f"{shown(cell)} is not a number{like or notation}"

        faults += column.faults(
            number, np.isnan(own), complaint, "mend or empty it, or drop the column with --id"
        )
        if len(unsure := np.flatnonzero(np.abs(own - other) > 0)):
            place = unsure[0]
            either = f"{shown(column.values[place])} could be {own[place]:.10g} or {other[place]:.10g}"
            row = int((column.places == place).argmax())
            faults.append(Fault(row, number, either, "name the decimal mark (--decimal)"))
    is_told = not others and any("." in cell or "," in cell for cell in digits)
    return Typed(columns, Notation(decimal=mark if is_told else decimal), faults)


def _is_dates(column: _Column) -> bool:
    if not column.is_mostly(list(map(_looks_like_date, column.values))):
        return False
    sample = column.values[:: 1 + len(column.values) // 100]
    return bool(np.isnat(_parsed(sample, "mdy")).mean() < 0.5)


def _looks_like_date(cell: str) -> bool:
    return any(pattern.match(cell) for pattern in (_YEAR_FIRST, _DAY_AND_MONTH, _MONTH_NAME))


def _parsed(values: Sequence[str], order: str) -> Any:
    """Times with a zone are taken to UTC."""
    cells = pd.Series([cell if _looks_like_date(cell) else None for cell in values], dtype=object)
    has_order = np.array([bool(_DAY_AND_MONTH.match(cell)) for cell in values], dtype=bool)
    dates = np.empty(len(cells), "datetime64[s]")
    for rows, day_first in ((has_order, order == "dmy"), (~has_order, False)):
        found = pd.to_datetime(cells[rows], format="mixed", dayfirst=day_first, errors="coerce", utc=True)
        dates[rows] = found.dt.tz_localize(None).to_numpy()
    return dates


def _order_of(cell: str) -> str | None:
    """The order of day and month, if this date shows it. With full stops, the day comes first."""
    if not (parts := _DAY_AND_MONTH.match(cell)):
        return None
    return "mdy" if int(parts[3]) > 12 else "dmy" if int(parts[1]) > 12 or parts[2] == "." else None


def _dates(dates: Mapping[int, _Column], order: str | None) -> Typed:
    """All the columns share one order of day and month."""
    votes = Counter(_order_of(cell) for column in dates.values() for cell in column.values)
    order = order or next((each for each, _ in votes.most_common() if each), None)
    columns, faults = {}, []
    for number, column in dates.items():
        values = _parsed(column.values, order or "mdy")
        columns[number] = column.by_row(values, np.datetime64("NaT", "s"))
        faults += column.faults(number, np.isnat(values), lambda cell: f"{shown(cell)} is not a date")
        parts = [_DAY_AND_MONTH.match(cell) for cell in column.values]
        if order:
            first, month = ("day", 3) if order == "dmy" else ("month", 1)
            turned = np.array([bool(each and int(each[month]) > 12) for each in parts], dtype=bool)
            turned &= ~np.isnat(values)
            faults += column.faults(number, turned, f"{{!r}} is not a date with the {first} first".format)
        else:
            unsure = [bool(each and int(each[1]) != int(each[3])) for each in parts]
            complaint, remedy = "{!r} could have the day or the month first".format, "give --dates dmy or mdy"
            faults += column.faults(number, unsure, complaint, remedy)[:1]
    return Typed(columns, Notation(dates=order), faults)
