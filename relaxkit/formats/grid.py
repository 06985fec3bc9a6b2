"""Where a table lies in a file: its header, its rows and its columns, still as text."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from relaxkit.errors import FormatError
from relaxkit.formats.cells import is_missing, is_numeric
from relaxkit.formats.columns import Fault, Kind, Notation, typed
from relaxkit.formats.lines import error_at, read_text, shown
from relaxkit.formats.sheet import Sheet, as_given, filled, folded, split_sheet
from relaxkit.formats.table import ADDED, LABEL_NAMES, Table
from relaxkit.formats.workbooks import is_workbook, sheet_text
from relaxkit.linalg.arrays import Ints

_MOST_SHOWN = 5
"""Of the faults of one kind in one column, the rest are counted."""

_TOTAL = re.compile(r"(grand )?totals?:?|sum")


class Grid:
    """A table's cells. Faults are collected, so that one run reports them all.

    `columns` and `names` are by a column's place, from 0, and leave out those with neither name nor content.
    """

    def __init__(self, path: Path, sheet_name: str | None, known_column: str | None) -> None:
        if sheet_name is not None and not is_workbook(path):
            raise FormatError(f"{path} is not a workbook, so it has no sheet {shown(sheet_name)}")
        text, note = sheet_text(path, sheet_name) if is_workbook(path) else (read_text(path), None)
        sheet = self._sheet = split_sheet(path, text)
        top, has_header = _top(sheet, known_column)
        self._first_line = sheet.lines[top]
        self.notes = [note] if note else []
        self.notes += [f"the table starts at line {sheet.lines[top]}"] * bool(top)
        self._faults: dict[object, list[tuple[int, str]]] = defaultdict(list)
        width = max(len(sheet.rows[top]), 0 if has_header else sheet.width)
        self.header = sheet.rows[top] if has_header else []
        self._rows, self._lines = self._body(top + has_header, width)
        if not self._rows:
            self.raise_faults()
            raise sheet.error(top, "the table has no rows below its header")
        given = [as_given(name.strip()) for name in self.header] or [""] * width
        self.columns = {
            place: [as_given(cell) for cell in cells] if "'" in text else cells
            for place, cells in enumerate(zip(*self._rows, strict=True))
            if given[place] or any(map(str.strip, cells))
        }
        self.names = {place: given[place] or str(place + 1) for place in self.columns}
        self._dropped: set[int] = set()

    def _body(self, start: int, width: int) -> tuple[list[list[str]], list[int]]:
        """The rows at one length, and their lines. Programs leave out empty cells at the end of a row."""
        sheet, rows, lines = self._sheet, [], []
        stop = len(sheet.rows)
        while width > 2 and stop > start + 1 and _is_footnote(sheet, stop - 1):
            stop -= 1
        if stop < len(sheet.rows):
            self.notes.append(f"the text from line {sheet.lines[stop]} on is not part of the table")
        for row, line in zip(sheet.rows[start:stop], sheet.lines[start:stop], strict=True):
            if len(row) > width and filled(row[width:]):
                limit = "the header has" if self.header else "most rows have"
                self._faults["long"].append((line, f"this row has {len(row)} cells, and {limit} {width}"))
            elif row == self.header:
                self._faults["header"].append((line, "this row repeats the header: delete it"))
            else:
                rows.append(row if len(row) == width else (row + [""] * width)[:width])
                lines.append(line)
        if len(rows) > 1 and _is_total(rows):
            self._faults["total"].append(
                (lines.pop(), "the last row looks like a total, not a point: delete it")
            )
            rows.pop()
        return rows, lines

    def earlier_output(self) -> list[int]:
        """The places of the columns that `--out` added, if this may be such a file. The predicted class is first."""
        if not self.header:
            patterns = (r".+", r"-?\d+[.,]\d{4}|", r"[01][.,]\d{4}|", r"yes|no|")
            last = list(self.columns)[-len(ADDED) :]
            are_ours = len(self.columns) > len(ADDED) and all(
                re.fullmatch(pattern, self.columns[place][0])
                for pattern, place in zip(patterns, last, strict=True)
            )
            return last if are_ours and all(self.columns[place][0] for place in last) else []
        places = {folded(name): place for place, name in self.names.items()}
        found = [name for name in places if re.fullmatch(f"(new )*{ADDED[0]}", name)]
        if not found:
            return []
        wanted = [found[-1].removesuffix(ADDED[0]) + name for name in ADDED]
        return [places[name] for name in wanted if places.get(name, -1) >= places[found[-1]]]

    def drop(self, places: Sequence[int]) -> None:
        """Leave out the columns of an earlier run."""
        if places:
            self.notes.append(f"{self.listed(places)} of an earlier run: replaced, and not used")
        for place in places:
            del self.columns[place], self.names[place]
        self._dropped.update(places)

    def listed(self, places: Sequence[int]) -> str:
        return f"column{'s' * (len(places) > 1)} {', '.join(shown(self.names[place]) for place in places)}"

    def fault(self, message: str) -> None:
        """Record a fault of the table as a whole, at its first line."""
        self._faults[message].append((self._first_line, message))

    def table(
        self,
        names: Mapping[int, str],
        notation: Notation,
        kinds: Mapping[int, Kind],
        labels: Ints,
        classes: tuple[str, ...] = (),
    ) -> Table:
        """The table whose features are the columns at these places, under these names."""
        read = typed({place: self.columns[place] for place in names}, notation, kinds, self._sheet.delimiter)
        for fault in read.faults:
            self._record(fault)
        self.raise_faults()
        frame = pd.DataFrame({names[place]: values for place, values in read.columns.items()})
        for what, code in (("categories", "O"), ("dates", "M")):
            if places := [place for place, values in read.columns.items() if values.dtype.kind == code]:
                self.notes.append(f"read as {what}: {self.listed(places)}")
        gaps = frame.isna().sum()
        if places := [place for place, name in names.items() if gaps[name]]:
            self.notes.append(f"{gaps.sum():,} cell(s) have no value, in {self.listed(places)}")
        return Table(
            frame=frame,
            labels=labels,
            classes=classes,
            header=self._kept(self.header),
            rows=list(map(self._kept, self._rows)),
            notes=tuple(self.notes),
            delimiter=self._sheet.delimiter,
            decimal=read.notation.decimal or ".",
        )

    def _kept(self, row: list[str]) -> list[str]:
        return (
            [cell for place, cell in enumerate(row) if place not in self._dropped] if self._dropped else row
        )

    def _record(self, fault: Fault) -> None:
        earlier = self._faults[fault.column, fault.remedy]
        remedy = f": {fault.remedy}" if fault.remedy and not earlier else ""
        where = f"row {fault.row + 1}, column {shown(self.names[fault.column])}"
        earlier.append((self._lines[fault.row], f"{where}: {fault.complaint}{remedy}"))

    def raise_faults(self) -> None:
        """One error with a line for each fault, if there are any."""
        found = []
        for faults in self._faults.values():
            found += faults[:_MOST_SHOWN]
            if len(faults) > _MOST_SHOWN:
                found[-1] = (
                    found[-1][0],
                    f"{found[-1][1]} (and {len(faults) - _MOST_SHOWN:,} more such below)",
                )
        if found:
            raise FormatError("\n".join(str(error_at(self._sheet.path, *fault)) for fault in sorted(found)))


def _is_footnote(sheet: Sheet, number: int) -> bool:
    """Whether a row has only a first cell, with a rule such as ---, or with words unlike those of the full rows."""
    row = sheet.rows[number]
    if filled(row) == 1 and re.fullmatch(r"[^\w\s]{3,}", row[0].strip()):
        return True
    if filled(row) > 1 or " " not in row[0].strip():
        return False
    firsts = [other[0].strip() for other in sheet.rows[:number] if filled(other) > 1]
    return not any(" " in cell for cell in firsts[1:]) or len(row[0]) > 2 * max(map(len, firsts))


def _is_total(rows: list[list[str]]) -> bool:
    """Whether the last row says so, with a word that its column holds nowhere else."""
    return any(
        _TOTAL.fullmatch(folded(cell)) and all(row[place] != cell for row in rows[:-1])
        for place, cell in enumerate(rows[-1])
    )


def _top(sheet: Sheet, label: str | None) -> tuple[int, bool]:
    """The table's first row, and whether it is a header. Rows are skipped only above a header."""
    top = sheet.first_row()
    if label is not None and not is_numeric(label):
        for number, row in enumerate(sheet.rows[: top + 20]):
            could_be_data = number > top and any(map(is_numeric, row))
            is_wide = len(row) >= sheet.width and filled(row) > 1
            if is_wide and not could_be_data and folded(label) in map(folded, row):
                return number, True
    return (top, True) if _is_header(sheet.rows[top], sheet.rows[top + 1 : top + 50]) else (0, False)


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    for place, cell in enumerate(first):
        below = [row[place] for row in body if place < len(row) and not is_missing(row[place])]
        stands_over_numbers = 2 * sum(map(is_numeric, below)) > len(below)
        names_labels = folded(cell) in LABEL_NAMES and cell not in below
        if names_labels or (stands_over_numbers and not is_missing(cell) and not is_numeric(cell)):
            return True
    # pandas numbers the columns that have no names.
    numeric = [cell for cell in first if is_numeric(cell)]
    least = 3 if all(any("." in cell for cell in row) for row in body) else 6
    return not numeric or (len(numeric) >= least and numeric == list(map(str, range(len(numeric)))))
