"""Rows of cells as spreadsheets and scripts save them: tables, edge lists and label files."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from relaxkit.atomic import write_atomically
from relaxkit.errors import FormatError
from relaxkit.formats.lines import error_at, is_number

_DELIMITERS = "\t;|,"
"""In order of preference: a file with semicolons may hold as many decimal commas."""

_SAMPLE = 200


@dataclass(frozen=True)
class Sheet:
    """The rows that hold anything, each with its line number. `width` is their usual length."""

    path: Path
    delimiter: str
    width: int
    rows: list[list[str]]
    lines: list[int]

    def error(self, row: int, message: str) -> FormatError:
        return error_at(self.path, self.lines[row], message)

    def first_row(self) -> int:
        """Where the table starts: a title above it fills few cells, and holds words."""
        counts = [filled(row) for row in self.rows[:_SAMPLE]]
        usual = Counter(count for count in counts if count > 1).most_common(1) or [(1, 0)]
        for number, row in enumerate(self.rows[:_SAMPLE]):
            is_wide = len(row) >= self.width and counts[number] >= max(2, min(usual[0][0], self.width - 1))
            if is_wide or all(is_number(cell) for cell in row if cell.strip()):
                return number
        return 0


def filled(row: list[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def folded(name: str) -> str:
    """The form under which spellings of one name are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split())


def split_sheet(path: Path, text: str) -> Sheet:
    # Excel's own first line, which names the delimiter. The line end stays, so that line numbers do.
    text = re.sub(r'\A"?sep=."?(?=\n)', "", text)
    delimiter = _delimiter(text)
    if delimiter != " ":
        text = re.sub(rf'(?m)(?<=[^"\s{delimiter}])" +(?=[{delimiter}]|$)', '"', text)
    source = (line.expandtabs(1).strip() if delimiter == " " else line for line in io.StringIO(text))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, lines, line = [], [], 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                rows.append(row)
                lines.append(line)
            line = reader.line_num + 1
    except csv.Error:
        raise error_at(path, line, "a quotation mark is unmatched, or stands inside a quoted cell") from None
    if not rows:
        raise error_at(path, 1, "the file is empty")
    widths = Counter(len(row) for row in reversed(rows[:_SAMPLE]) if len(row) > 1)
    return Sheet(path, delimiter, max(widths, key=widths.__getitem__, default=1), rows, lines)


def _delimiter(text: str) -> str:
    """The first delimiter that every row has equally often or, failing that, that most rows have."""
    head = "".join(islice(filter(str.strip, io.StringIO(text)), _SAMPLE))
    sample = re.sub(r'"[^"]*"', "text", head).splitlines()
    if not re.search(r"[;|\t]|(?<!\d),|,(?!\d)", head) and all(len(line.split()) > 2 for line in sample):
        return " "
    counts = {delimiter: [line.count(delimiter) for line in sample] for delimiter in _DELIMITERS}
    even = [delimiter for delimiter, each in counts.items() if min(each) == max(each) > 0]
    common = [delimiter for delimiter, each in counts.items() if 2 * each.count(0) < len(each)]
    return [*even, *common, " "][0]


def write_sheet(path: Path, rows: list[list[str]], delimiter: str = ",") -> None:
    """Write rows that a spreadsheet shows as they are: text that looks like a formula gets an apostrophe."""
    delimiter = "\t" if path.suffix.lower() == ".tsv" else delimiter
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator="\n").writerows(map(inert, row) for row in rows)
    text = buffer.getvalue()
    # Without the mark, Excel takes UTF-8 for the local code page.
    write_atomically(path, text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def inert(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would run it as a formula. Signed amounts stay."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@"))
    is_amount = re.fullmatch(r"\s*[+-][$€£]?[\d.,\s]*([eE][+-]?\d+|[%€])?\s*", cell)
    return f"'{cell}" if is_formula and not is_amount else cell


def as_given(cell: str) -> str:
    """The cell without the apostrophe of `inert`."""
    return cell[1:] if re.match(r"'\s*[=+@-]", cell) else cell
