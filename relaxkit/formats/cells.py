"""What the cells of a sheet mean: numbers in either decimal notation, and class names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from relaxkit.errors import FormatError
from relaxkit.formats.lines import is_number, shown
from relaxkit.formats.sheet import folded
from relaxkit.linalg.arrays import Floats, Ints

_MISSING = {"", "?", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "unlabeled", "unlabelled"}
_NO_LABEL = ("-1", "0", "unknown", "none", "missing", "unclassified", "tbd", "todo")
"""What people write for "no label" in place of an empty cell. Each can also be a class."""

_NOTATIONS = {
    mark: re.compile(rf"[+-]?([1-9]\d{{0,2}}([{group}'\s]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, group in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in _MISSING


def number(cell: str, mark: str) -> float:
    """The cell's value with this decimal mark, or NaN. Digits may be grouped in threes."""
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    if not _NOTATIONS[mark].fullmatch(cell):
        return np.nan
    plain = re.sub(rf"[^\deE{mark}+-]", "", cell).replace(mark, ".")
    return float(plain) if is_number(plain) else np.nan


def is_numeric(cell: str) -> bool:
    return is_number(cell) or any(not np.isnan(number(cell, mark)) for mark in _NOTATIONS)


def numbers(
    cells: Sequence[str], delimiter: str, decimal: str | None, error: Callable[[int, str], FormatError]
) -> tuple[Floats, str]:
    """The values of cells that share one decimal mark, and that mark.

    `error(position, complaint)` makes the error for a cell that is no number, or could be two.
    """
    (mark, values), *others = readings_by_mark(cells, delimiter, decimal).items()
    if np.isnan(values).any():
        position = int(np.isnan(values).argmax())
        cell = cells[position]
        notation = f" with the decimal mark {mark!r} of the others" if is_numeric(cell) else ""
        raise error(
            position,
            "the value is missing" if is_missing(cell) else f"{shown(cell)} is not a number{notation}",
        )
    for _, rival in others:
        if (differs := values != rival).any():
            position = int(differs.argmax())
            either = f"{values[position]:.10g} or {rival[position]:.10g}"
            raise error(
                position, f"{shown(cells[position])} could be {either}: name the decimal mark (--decimal)"
            )
    return values, mark


def readings_by_mark(cells: Sequence[str], delimiter: str, decimal: str | None) -> dict[str, Floats]:
    """The cells' values, or NaN, under the decimal mark that reads the most of them. In a tie, under both."""
    if decimal not in (None, *_NOTATIONS):
        raise FormatError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    marks = [decimal or "."]
    # Semicolons hint at a country where 1.234 is above a thousand.
    if decimal is None and (delimiter == ";" or any("," in cell for cell in cells)):
        marks.append(",")
    readings = {mark: _values(cells, mark) for mark in marks}
    faults = {mark: int(np.isnan(values).sum()) for mark, values in readings.items()}
    return {mark: values for mark, values in readings.items() if faults[mark] == min(faults.values())}


def _values(cells: Sequence[str], mark: str) -> Floats:
    joined = "\0".join(cells)
    if cells and "_" not in joined and (mark == "." or "." not in joined):
        try:
            values = np.array(
                cells if mark == "." else joined.replace(",", ".").split("\0"), dtype=np.float64
            )
            return np.where(np.isfinite(values), values, np.nan)
        except ValueError:
            pass
    known = {cell: number(cell, mark) for cell in set(cells)}
    return np.array([known[cell] for cell in cells], dtype=np.float64)


def classes_of(cells: Sequence[str]) -> tuple[Ints, tuple[str, ...], list[str]]:
    """Each cell's class number or -1, the sorted class names in their commonest spelling, and notes."""
    names = [" ".join(cell.split()) for cell in cells]
    counts = Counter(names)
    spellings: dict[tuple[float, str], list[str]] = {}
    for name, _ in counts.most_common():
        if not is_missing(name) or (name == "-" and "+" in counts):
            spellings.setdefault(class_key(name), []).append(name)
    groups = [spellings[key] for key in sorted(spellings)]
    codes = {name: code for code, group in enumerate(groups) for name in group}
    notes = [f"{' and '.join(map(shown, group))} are one class" for group in groups if len(group) > 1]
    if markers := [name for name in counts if name and name not in codes]:
        notes.append(f"read as no label: {', '.join(map(shown, markers))}")
    labels = np.array([codes.get(name, -1) for name in names], dtype=np.int64)
    return labels, tuple(group[0] for group in groups), notes


def partial_classes(cells: Sequence[str], marker: str | None) -> tuple[Ints, tuple[str, ...], list[str]]:
    """As `classes_of`, where `marker` too means no label. By default that is a usual word, if it is in most
    cells and no cell is empty."""
    keys, notes = {cell: class_key(cell.strip()) for cell in set(cells)}, []
    if marker is None and not any(map(is_missing, keys)):
        counts = Counter(keys[cell] for cell in cells)
        key, count = counts.most_common(1)[0]
        # Beside one other class, -1 is a class too. So is 0, unless the others are -1 and +1.
        is_class = {-1.0: len(counts) < 3, 0.0: {value for value, _ in counts} != {-1, 0, 1}}.get(key[0])
        if key in map(class_key, _NO_LABEL) and 2 * count > len(cells) and not is_class:
            marker = next(cell for cell in cells if keys[cell] == key).strip()
            notes = [
                f"most labels say {shown(marker)}, read as no label; if it is a class, give --unlabelled NA"
            ]
    key_of_marker = class_key((marker or "").strip())
    labels, classes, more = classes_of(["" if keys[cell] == key_of_marker else cell for cell in cells])
    return labels, classes, notes + more


def class_key(name: str) -> tuple[float, str]:
    """The form under which spellings of one class are equal, and by which classes are sorted."""
    # A column of whole numbers with gaps is often saved as 1.0, but 1.1 and 1.10 may be two codes.
    if whole := re.fullmatch(
        r"([+-]?(?:0|[1-9]\d{0,14}))(?:[.,]0{1,2})?", name.replace("\N{MINUS SIGN}", "-")
    ):
        return float(whole[1]), ""
    return np.inf, folded(name).removesuffix(".")
