"""Tables in NumPy's and svmlight's formats."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pandas as pd

from relaxkit.control import require_memory
from relaxkit.errors import FormatError
from relaxkit.formats.cells import partial_classes
from relaxkit.formats.lines import Lines, read_text, shown
from relaxkit.formats.table import LABEL_NAMES, Table, find_column

_DAMAGE = (
    *(ValueError, TypeError, SyntaxError, TokenError, ArithmeticError, LookupError, MemoryError),
    *(EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
)
"""What NumPy raises for a damaged header, which it parses as Python, and for a damaged archive."""


def read_numpy(path: Path, label: str | None, ids: Sequence[str], unlabelled: str | None) -> Table:
    """One matrix whose column `label` holds the labels, or a matrix and the vector named `label`."""
    arrays = _arrays(path)
    vectors = {name: array for name, array in arrays.items() if array.ndim == 1}
    matrix, label_place = _matrix(path, arrays), None
    if vectors:
        name = _label_vector(path, vectors, label, len(matrix))
        if len(labels := vectors[name]) != len(matrix):
            raise FormatError(f"{path}: {shown(name)} has {len(labels)} labels for {len(matrix)} rows")
    else:
        label_place = find_column(path, _numbered(matrix), label)
        labels = matrix[:, label_place]
    cells = [
        cell.removesuffix(".0").replace("nan", "") if labels.dtype.kind == "f" else cell
        for cell in labels.astype(str)
    ]
    return _table(path, matrix, list(map(str, cells)), ids, unlabelled, label_place)


def _label_vector(path: Path, vectors: dict[str, Any], label: str | None, rows: int) -> str:
    """The vector that is asked for, or else the only one with a label's name, or with an entry for each row."""
    names = list(vectors)
    if label is not None:
        return names[find_column(path, dict(enumerate(names)), label)]
    found = [name for name in names if name.lower() in ("y", *LABEL_NAMES)]
    found = found or [name for name in names if len(vectors[name]) == rows] or names
    if len(found) > 1:
        raise FormatError(f"{path}: any of {', '.join(map(shown, found))} may hold the labels: give --label")
    return found[0]


def read_array_features(path: Path, format: str, names: Sequence[str]) -> Table:
    """The columns with these numbers."""
    if format == "svmlight":
        # The last columns go unmentioned if they are all 0.
        table = read_svmlight(path, ())
        present = {*table.frame, *filter(str.isdecimal, names)}
    else:
        matrix = _matrix(path, _arrays(path))
        table = _table(path, matrix, [""] * len(matrix), ())
        present = set(table.frame)
    if absent := [name for name in names if name not in present]:
        raise FormatError(f"{path}: there is no column {', '.join(map(shown, absent))}")
    return replace(table, frame=table.frame.reindex(columns=names, fill_value=0.0))


def _matrix(path: Path, arrays: dict[str, Any]) -> Any:
    matrices = [array for array in arrays.values() if array.ndim == 2]
    if len(matrices) != 1 or matrices[0].dtype.kind not in "biuf" or not matrices[0].size:
        found = ", ".join(f"{array.dtype} of shape {array.shape}" for array in arrays.values())
        raise FormatError(f"{path}: expected one matrix of real numbers, found {found or 'nothing'}")
    return matrices[0]


def _arrays(path: Path) -> dict[str, Any]:
    try:
        # Mapping checks a header's claim against the file's size before any memory is set aside.
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {path.stem: loaded}
        with loaded:
            size = sum(member.file_size for member in loaded.zip.infolist())
            require_memory(2 * size, f"{path}, unpacked,", "keep fewer rows")
            arrays = {name: np.asarray(array) for name, array in loaded.items()}
    except _DAMAGE:
        raise FormatError(
            f"{path}: not a whole NumPy file of numbers (pickled objects are not read)"
        ) from None
    # Beside a wider matrix, a single column is a vector.
    has_wider = any(array.ndim == 2 and array.shape[1] > 1 for array in arrays.values())
    return {
        name: array[:, 0] if has_wider and array.shape[1:] == (1,) else array
        for name, array in arrays.items()
    }


def read_svmlight(path: Path, ids: Sequence[str], unlabelled: str | None = None) -> Table:
    """Lines `label index:value ...`. Beside -1 and +1, the label 0 means none, as in SVMlight."""
    from sklearn.datasets import load_svmlight_file

    lines = Lines(path, read_text(path))
    rows = lines.take(max(lines.remaining, 1), "its first row")

    def parsed(part: list[str]) -> Any:
        try:
            matrix, values = load_svmlight_file(io.BytesIO("\n".join(part).encode()), zero_based=True)
        except (ValueError, OverflowError):
            return None
        return (matrix, values) if np.isfinite(values).all() else None

    if (content := parsed(rows)) is None:
        lines.refuse(
            np.array([parsed([row]) is None for row in rows]),
            "is not 'label index:value ...' with rising indices",
        )
        raise FormatError(f"{path}: some rows have a qid and some have none")
    matrix, values = content
    require_memory(
        16.0 * matrix.shape[0] * matrix.shape[1], f"{path}, as a dense table,", "keep fewer features"
    )
    zero_is_none = set(values) == {-1, 0, 1}
    cells = [
        "" if zero_is_none and not value else row.split()[0] for row, value in zip(rows, values, strict=True)
    ]
    # A column is named by its index, so that two files agree though only one of them mentions index 0.
    first = 0 if (matrix.indices == 0).any() else 1
    return _table(path, matrix[:, first:].toarray(), cells, ids, unlabelled, first=first)


def _numbered(matrix: Any, first: int = 1) -> dict[int, str]:
    return {place: str(place + first) for place in range(matrix.shape[1])}


def _table(
    path: Path,
    matrix: Any,
    cells: list[str],
    ids: Sequence[str],
    unlabelled: str | None = None,
    label_place: int | None = None,
    first: int = 1,
) -> Table:
    names = _numbered(matrix, first)
    carried = [find_column(path, names, name) for name in ids]
    used = [place for place in names if place != label_place and place not in carried]
    if not used:
        raise FormatError(f"{path}: the table has no column of features")
    features = np.array(matrix[:, used], dtype=np.float64)
    if np.isinf(features).any():
        row, column = np.argwhere(np.isinf(features))[0]
        raise FormatError(f"{path}: row {row + 1}, column {names[used[column]]}: the value is infinite")
    labels, classes, notes = partial_classes(cells, unlabelled)
    return Table(
        frame=pd.DataFrame(features, columns=[names[place] for place in used], copy=False),
        labels=labels,
        classes=classes,
        header=["row", *(f"column {names[place]}" for place in carried), "label"],
        rows=[[str(row + 1), *map(str, matrix[row, carried]), cell] for row, cell in enumerate(cells)],
        notes=tuple(notes),
    )
