"""A cursor over the lines of a text file, whose errors say where they are."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Sequence
from fileinput import hook_compressed
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from relaxkit.errors import FormatError, TooLargeError
from relaxkit.formats.workbooks import is_workbook, sheet_text
from relaxkit.linalg.arrays import Bools, Floats, Ints

MOST_ITEMS = 10_000_000
"""The most nodes, variables or constraints that a file may declare."""

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BYTES_PER_ITEM = 1000
LARGEST = 1e300
"""Files write infinity as a number above this, and sums of such numbers overflow."""


def read_text(path: Path) -> str:
    """The text of a file or a workbook, unpacked if its name ends in .gz or .bz2, with newlines as line ends."""
    if is_workbook(path):
        return sheet_text(path)[0]
    with hook_compressed(path, "rb") as file:
        # No threshold, and our own order: the library judges text as prose, which numbers and symbols are not.
        readings = from_bytes(
            file.read(), cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
    decoded = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if decoded is None or "\0" in (text := str(decoded)):
        raise error_at(path, 1, "this is not text in UTF-8, UTF-16 or Windows-1252")
    # Ctrl-Z ends the files of old Windows programs.
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    # A name is the same whether its accents are separate characters or not.
    return unicodedata.normalize("NFC", text)


def error_at(path: Path, line: int, message: str) -> FormatError:
    return FormatError(f"{path}, line {line}: {message}")


def shown(text: str) -> str:
    """A piece of the file, short and with its control characters escaped."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def printable(text: str) -> str:
    """Text that may quote the file, made safe for one line of a terminal."""
    return "".join(character if character.isprintable() else "?" for character in " ".join(text.split()))


def number_lines(*columns: Ints | Floats) -> list[str]:
    """The columns side by side. Python prints the shortest digits that read back as the same number."""
    template = " ".join(["%r"] * len(columns))
    return [template % line for line in zip(*(column.tolist() for column in columns), strict=True)]


def require_size(count: int, what: str, where: str) -> None:
    if count > MOST_ITEMS:
        raise TooLargeError(
            f"{where}: {count:,} {what} would need about {count * _BYTES_PER_ITEM // 10**9:,} GB, and the "
            f"limit is {MOST_ITEMS:,}: check this number, or split the problem"
        )


def is_number(text: str) -> bool:
    """Whether `text` is a finite number as programs write it."""
    try:
        return abs(float(text)) <= LARGEST and "_" not in text
    except ValueError:
        return False


class Lines:
    """The lines of a file, without blank ones and those that start with a character of `comments`.

    `what`, in each method, names the expected content for the error message.
    """

    def __init__(self, path: Path, text: str, comments: str = "#%", keep_blank: bool = False) -> None:
        self.path = path
        lines = list(map(str.strip, text.removesuffix("\n").split("\n")))
        self._lines = lines
        self._numbers: Sequence[int] = range(1, len(lines) + 1)
        if any(mark in text for mark in comments) or not (keep_blank or all(lines)):
            self._numbers = [
                number
                for number, line in enumerate(lines, 1)
                if (line[0] not in comments if line else keep_blank)
            ]
            self._lines = [lines[number - 1] for number in self._numbers]
        self._last = len(lines)
        self._start = self._stop = 0

    @property
    def remaining(self) -> int:
        return len(self._lines) - self._stop

    def _line_number(self, offset: int = 0) -> int:
        position = self._start + offset
        return self._numbers[position] if position < len(self._numbers) else self._last

    def error(self, message: str, offset: int = 0) -> FormatError:
        """An error in line `offset` of those taken last."""
        return error_at(self.path, self._line_number(offset), message)

    def refuse(self, faulty: Bools, message: str) -> None:
        """Raise for the first of the lines taken last that is marked."""
        if faulty.any():
            offset = int(faulty.argmax())
            raise self.error(f"{shown(self._lines[self._start + offset])} {message}", offset)

    def take(self, count: int, what: str) -> list[str]:
        if count > self.remaining:
            found = f" after {self.remaining:,} of {count:,}" if count > 1 else " before"
            raise error_at(self.path, self._last, f"the file ends{found} {what}")
        self._start, self._stop = self._stop, self._stop + count
        return self._lines[self._start : self._stop]

    def words(self, what: str) -> list[str]:
        return self.take(1, what)[0].split() or [""]

    def field(self, what: str) -> str:
        """The number at the start of a line. Free text may follow it, but a second number means an entry."""
        words = self.words(what)
        if any(map(is_number, words[1:2])):
            raise self.error(f"expected {what}, not {shown(' '.join(words))}")
        return words[0].partition("#")[0]

    def exactly(self, count: int, what: str) -> list[str]:
        """The words of a line that must have `count` of them."""
        if len(words := self.words(what)) != count:
            raise self.error(f"expected {what}, not {shown(' '.join(words))}")
        return words

    def whole(self, word: str, what: str, least: int = 0) -> int:
        """`word`, which is from the line taken last, as a whole number."""
        if not is_number(word) or float(word) % 1 or float(word) < least:
            raise self.error(f"{what} must be a whole number of at least {least:,}, not {shown(word)}")
        return int(float(word))

    def size(self, word: str, items: str, least: int = 1) -> int:
        """As `whole`, for a number that decides how much memory is set aside."""
        count = self.whole(word, f"the number of {items}", least)
        require_size(count, items, f"{self.path}, line {self._line_number()}")
        return count

    def numbers(self, count: int, what: str) -> Floats:
        """The next `count` numbers, over as many lines as they take."""
        parts, missing = [np.zeros(0)], count
        while missing:
            words = self.words(f"the last {missing:,} of {what}")
            if len(words) > missing:
                raise self.error(f"{len(words):,} numbers, where {missing:,} complete {what}")
            try:
                parts.append(np.array(words, dtype=np.float64))
            except ValueError:
                parts.append(np.array([np.nan]))
            if not (np.abs(parts[-1]) <= LARGEST).all():
                word = next(word for word in words if not is_number(word))
                raise self.error(f"{shown(word)} in {what} is not a finite number")
            missing -= len(words)
        return np.concatenate(parts)

    def entries(
        self, count: int, what: str, sizes: Sequence[int], first: int | Sequence[int] = 1, finite: bool = True
    ) -> tuple[Ints, Floats]:
        """`count` lines of indices, each from `first` to its entry of `sizes`, and one value.

        Returns one row per index, counted from 0, and the values.
        """
        width = len(sizes) + 1
        table = self._table(self.take(count, what), width, what)
        index, values = table[:, :-1], table[:, -1]
        self.refuse(~(np.abs(values) <= (LARGEST if finite else np.inf)), "has no finite value")
        for column, low, high in zip(index.T, np.broadcast_to(first, len(sizes)), sizes, strict=True):
            valid = (low <= column) & (column <= high) & (column == np.floor(column))
            self.refuse(~valid, f"has an index that is not one of {low} to {high}")
        return (index - first).T.astype(np.int64), values

    def _table(self, lines: list[str], width: int, what: str, offset: int = 0) -> Floats:
        if not lines:
            return np.zeros((0, width))
        try:
            table = np.loadtxt(lines, ndmin=2, comments="#")
            if table.shape == (len(lines), width):
                return table
        except ValueError:
            pass
        if len(lines) == 1:
            raise self.error(f"expected {width} numbers in the {what}, not {shown(lines[0])}", offset)
        # NumPy's message is not meant to be parsed, so the faulty line is found by halving.
        half = len(lines) // 2
        return np.vstack(
            [
                self._table(lines[:half], width, what, offset),
                self._table(lines[half:], width, what, offset + half),
            ]
        )

    def finish(self, after: str) -> None:
        """Insist that nothing is left."""
        if self.remaining:
            self.refuse(
                np.array([bool(line) for line in self.take(self.remaining, "")]), f"comes after {after}"
            )


def repeats(*columns: Ints) -> Bools:
    """Which rows equal an earlier row."""
    order = np.lexsort(columns)
    repeated = np.zeros(len(order), dtype=bool)
    repeated[order[1:]] = (np.diff(np.stack(columns)[:, order]) == 0).all(axis=0)
    return repeated
