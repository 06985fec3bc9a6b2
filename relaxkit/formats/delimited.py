"""Tables in delimited text or a workbook: which column holds the labels, and which are features."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from relaxkit.errors import FormatError
from relaxkit.formats.cells import class_key, is_missing, partial_classes
from relaxkit.formats.columns import Kind, Notation, is_free_text
from relaxkit.formats.grid import Grid
from relaxkit.formats.sheet import folded
from relaxkit.formats.table import Table, find_column

_ID_NAME = re.compile(
    r"(.* )?id|id .*|(sample|row|case|record|serial|obs|observation) ?(number|no\.?|nr\.?|#)"
)
_INDEX_NAME = re.compile(r"index|row|rownames|#|unnamed: 0|")
_REMARK_NAME = re.compile(r"(.* )?(name|note|remark|comment|description)s?")

_FEWEST_COUNTED = 10
"""Fewer rows may rise by 1 by chance."""

_YEARS = (1800, 2100)


def read_delimited(
    path: Path,
    label: str | None,
    ids: Sequence[str],
    decimal: str | None,
    dates: str | None,
    sheet: str | None,
    unlabelled: str | None,
) -> Table:
    grid = Grid(path, sheet, label)
    label_place = _label_column(path, grid, label)
    carried = {label_place, *_found(path, grid, ids)}
    unused = [place for place in grid.columns if place not in carried and _is_id(grid, place)]
    grid.notes += [f"{grid.listed([place])} is carried along, not used as a feature" for place in unused]
    used = [place for place in grid.columns if place not in carried and place not in unused]
    if not used:
        grid.fault("the table has no column of features")
    labels, classes, notes = partial_classes(grid.columns[label_place], unlabelled)
    grid.notes += notes
    counts = Counter(folded(grid.names[place]) for place in used)
    names = {place: grid.names[place] for place in used}
    names |= {place: f"{name} ({place + 1})" for place, name in names.items() if counts[folded(name)] > 1}
    return grid.table(names, Notation(decimal, dates), {}, labels, classes)


def read_delimited_features(
    path: Path, kinds: Mapping[str, Kind], decimal: str | None, dates: str | None, sheet: str | None
) -> Table:
    """The columns of these names, in any order and among any others, each read as its kind."""
    grid = Grid(path, sheet, next(iter(kinds), None))
    if len(earlier := grid.earlier_output()) > 1 and not {grid.names[place] for place in earlier} & set(
        kinds
    ):
        grid.drop(earlier)
    # Columns of one name were told apart by their numbers.
    numbered = {f"{name} ({place + 1})": place for place, name in grid.names.items()}
    names: dict[int, str] = {}
    for name in kinds:
        places = [numbered[name]] if name in numbered else _found(path, grid, [name], by_number=False)
        names |= dict.fromkeys(places, name)
    labels = np.full(len(next(iter(grid.columns.values()))), -1)
    return grid.table(
        names, Notation(decimal, dates), {place: kinds[name] for place, name in names.items()}, labels
    )


def _found(path: Path, grid: Grid, names: Sequence[str | None], by_number: bool = True) -> list[int]:
    """The places of the columns that exist. The others become faults."""
    places = []
    for name in names:
        try:
            places.append(find_column(path, grid.names, name, by_number))
        except FormatError as error:
            grid.fault(str(error).removeprefix(f"{path}: "))
    return places


def _label_column(path: Path, grid: Grid, label: str | None) -> int:
    """Its place. The columns of an earlier run are dropped on the way: they show in predictions like its labels."""
    earlier = grid.earlier_output()
    others = {place: name for place, name in grid.names.items() if place not in earlier} or grid.names
    places = [find_column(path, others, None)] if label is None else _found(path, grid, [label])
    if not places:
        grid.raise_faults()
    place = places[0]
    if earlier and set(map(class_key, set(grid.columns[earlier[0]]))) & set(
        map(class_key, set(grid.columns[place]))
    ):
        grid.drop([other for other in earlier if other != place])
    elif label is None:
        place = find_column(path, grid.names, None)
    if label is None:
        grid.notes.append(f"the labels are {grid.listed([place])}")
    return place


def _is_id(grid: Grid, place: int) -> bool:
    """Whether a column is named as an id or a remark, has its own text in most rows, or counts the rows."""
    cells, name = grid.columns[place], grid.header[place] if grid.header else grid.names[place]
    words = folded(re.sub(r"(?<=[a-z])(?=I[Dd]$|N[ou])|[-.](?=.)", " ", name))
    if _ID_NAME.fullmatch(words) or (not place and _INDEX_NAME.fullmatch(words)):
        return True
    if all(map(is_missing, cells)) or is_free_text(cells, is_named_so=bool(_REMARK_NAME.fullmatch(words))):
        return True
    # Beside only the labels, a count is the feature.
    return not (place and len(grid.columns) == 2) and _counts_rows(cells)


def _counts_rows(cells: Sequence[str]) -> bool:
    """A count may skip deleted rows, or start again once or twice. The periods of a panel start again far
    more often, and they are a feature, as years are."""
    digits = [cell.strip().removesuffix(".0") for cell in cells]
    if len(cells) < _FEWEST_COUNTED or not all(map(str.isdecimal, digits)):
        return False
    counts = np.array(digits, dtype=float)
    are_years = _YEARS[0] <= counts.min() and counts.max() <= _YEARS[1]
    return bool((np.diff(counts) == 1).mean() >= 0.9 and 3 * len(set(digits)) >= len(cells) and not are_years)
