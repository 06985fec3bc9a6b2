"""A table of features with a partly filled label column."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from relaxkit.errors import FormatError
from relaxkit.formats.lines import shown
from relaxkit.formats.sheet import folded
from relaxkit.linalg.arrays import Ints

LABEL_NAMES = ("label", "class", "target")

ADDED = ("predicted", "score", "probability", "far")
"""The columns that the commands add to a table."""


@dataclass(frozen=True, eq=False)
class Table:
    """Points, of which some have a class.

    Attributes
    ----------
    frame : pandas.DataFrame of shape (n, d)
        The features: numbers, dates and categories, with gaps where cells are empty.
    labels : array of shape (n,)
        Each row's place in `classes`, or -1 for no label.
    classes : tuple of str
        Spelled as in the file.
    header, rows : lists of str
        The cells as the file has them, less the columns that an earlier run added; for an array file, row
        numbers and labels. `header` may be empty.
    delimiter, decimal : str
        How the file separates cells, and its decimal mark.
    notes : tuple of str
        The choices that were made in reading it.
    """

    frame: Any
    labels: Ints
    classes: tuple[str, ...]
    header: list[str]
    rows: list[list[str]]
    notes: tuple[str, ...] = ()
    delimiter: str = ","
    decimal: str = "."

    @property
    def features(self) -> Any:
        """An array if all the features are numbers, and otherwise `frame`. The estimators take either."""
        is_numeric = all(dtype == np.float64 for dtype in self.frame.dtypes)
        return self.frame.to_numpy(copy=True) if is_numeric else self.frame

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(self.frame.columns)


def find_column(path: Path, names: dict[int, str], wanted: str | None, by_number: bool = True) -> int:
    """The column of this name or, failing that, number. None is the one named like a label, or the last."""
    if wanted is None:
        usual = [place for place, name in names.items() if folded(name) in LABEL_NAMES]
        return usual[0] if len(usual) == 1 else max(names)
    found = [place for place, name in names.items() if name == wanted.strip()]
    found = found or [place for place, name in names.items() if folded(name) == folded(wanted)]
    found = found or [place for place in names if by_number and str(place + 1) == wanted]
    if len(found) > 1:
        raise FormatError(f"{path}: {len(found)} columns are named {shown(wanted)}: give its number instead")
    if not found:
        listed = [*map(shown, names.values())]
        listed[8:-4] = ["..."] * (len(listed) > 12)
        raise FormatError(f"{path}: no column is named {shown(wanted)}; the columns are {', '.join(listed)}")
    return found[0]
