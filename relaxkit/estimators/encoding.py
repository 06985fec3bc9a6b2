"""From a data frame with categories, dates and gaps to a matrix of numbers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array, get_tags
from sklearn.utils.validation import validate_data

from relaxkit.errors import ModelError
from relaxkit.formats.columns import Kind, Notation, category_key, is_free_text, typed
from relaxkit.linalg.arrays import Floats

_MOST_LEVELS = 30
"""A few labels say nothing about a column's rarer categories."""

_YEAR = 365.25


def validated(estimator: Any, X: Any, reset: bool = True, **checks: Any) -> Any:
    """X as a dense or compressed sparse array of floats. With `reset`, a fit begins, and the last is forgotten."""
    if reset:
        for name in [name for name in vars(estimator) if name.endswith("_") and not name.startswith("_")]:
            delattr(estimator, name)
        estimator._encoder = None
    tags, encoder = get_tags(estimator).input_tags, getattr(estimator, "_encoder", None)
    is_frame = isinstance(X, pd.DataFrame) and not X.empty and not tags.pairwise
    if is_frame:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif sparse.issparse(X) or not (tags.allow_nan or encoder):
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64, **checks)
        return sparse.csr_array(X) if sparse.issparse(X) else X
    else:
        dtype = object if encoder and not encoder.is_plain else np.float64
        X = pd.DataFrame(validate_data(estimator, X, reset=reset, dtype=dtype, ensure_all_finite=False))
    if reset:
        encoder = estimator._encoder = Encoder.of(X)
    return check_array(encoder(X) if encoder else X, dtype=np.float64, input_name="X", **checks)


def has_mixed_kinds(estimator: Any) -> bool:
    """Whether it is being fitted to categories or dates, which share no unit with anything."""
    return estimator._encoder is not None and not estimator._encoder.is_plain


def column_kinds(estimator: Any) -> dict[str, Kind | None]:
    """What a fitted estimator takes each column for, or None if it ignores it. Unnamed columns count from 1."""
    count = estimator.n_features_in_
    names = getattr(estimator, "feature_names_in_", map(str, range(1, count + 1)))
    encoder = estimator._encoder
    kinds: list[Kind | None] = [column.kind for column in encoder.columns] if encoder else ["number"] * count
    return dict(zip(names, kinds, strict=True))


class Column(NamedTuple):
    """How one column becomes features.

    A number is itself, a category is one-hot over `levels`, and a date is its time and its place in each of
    the `cycles`. A gap takes the median, or is a category of its own. With no `kind` the column is left out.
    """

    kind: Kind | None
    medians: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()
    cycles: tuple[float, ...] = ()

    @classmethod
    def of(cls, values: Any) -> Column:
        if values.dtype == object:
            counts = pd.Series(_keys(values)).value_counts().sort_index()
            levels = counts.sort_values(ascending=False, kind="stable").index[:_MOST_LEVELS]
            is_useful = len(counts) > 1 and not is_free_text([cell or "" for cell in values])
            return cls("category", levels=tuple(sorted(levels))) if is_useful else cls(None)
        known = values[~pd.isna(values)]
        if not len(known):
            return cls(None)
        if values.dtype.kind != "M":
            return cls("number", (float(np.median(known)),))
        days = _days(known)
        cycles = [_YEAR] * bool(np.ptp(days) >= _YEAR) + [1.0] * bool(np.ptp(days % 1))
        column = cls("date", cycles=tuple(cycles))
        return column._replace(medians=tuple(np.median(column._measures(known), axis=0).tolist()))

    def features(self, values: Any) -> Floats:
        """A category that is not among the levels is 0 in each."""
        if self.kind == "category":
            return np.asarray(
                pd.Index(self.levels).get_indexer(_keys(values))[:, None] == range(len(self.levels))
            )
        measures = self._measures(values)
        return np.where(np.isnan(measures), self.medians, measures)

    def _measures(self, values: Any) -> Floats:
        if self.kind == "number":
            return np.asarray(values[:, None])
        days = _days(values)
        # Counted from the year's own start, every 1 January has the same phase.
        phases = [
            days - _days(values.astype("datetime64[Y]")) if cycle > 1 else days % 1 for cycle in self.cycles
        ]
        angles = [2 * np.pi * phase / cycle for phase, cycle in zip(phases, self.cycles, strict=True)]
        return np.column_stack([days, *map(np.sin, angles), *map(np.cos, angles)])


class Encoder(NamedTuple):
    """The columns' encodings, and how text wrote its numbers and dates."""

    columns: tuple[Column, ...]
    decimal: str | None = None
    dates: str | None = None

    @classmethod
    def of(cls, frame: Any) -> Encoder:
        values, notation = _values(frame, Notation(), {})
        columns = tuple(map(Column.of, values.values()))
        if not any(column.kind for column in columns):
            raise ModelError("X has no column to learn from: each is empty, constant or free text")
        return cls(columns, *notation)

    @property
    def kinds(self) -> dict[int, Kind]:
        """By place, for the columns that are used."""
        return {place: column.kind for place, column in enumerate(self.columns) if column.kind}

    @property
    def is_plain(self) -> bool:
        return set(self.kinds.values()) == {"number"}

    def __call__(self, frame: Any) -> Floats:
        values, _ = _values(frame, Notation(self.decimal, self.dates), self.kinds)
        return np.hstack(
            [self.columns[place].features(each) for place, each in values.items()], dtype=np.float64
        )


def _values(frame: Any, notation: Notation, kinds: dict[int, Kind]) -> tuple[dict[int, Any], Notation]:
    """The columns that `kinds` has, or else all, as arrays of floats, of dates or of text."""
    values, texts, kinds = {}, {}, dict(kinds)
    for place in list(kinds) or range(frame.shape[1]):
        column, kind = frame.iloc[:, place], kinds.get(place)
        if column.dtype.kind in "biuf" and kind in (None, "number"):
            values[place] = column.to_numpy(np.float64, na_value=np.nan)
        elif column.dtype.kind == "m" and kind in (None, "number"):
            values[place] = column.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
        elif column.dtype.kind == "M" and kind in (None, "date"):
            values[place] = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy()
        else:
            if isinstance(column.dtype, pd.CategoricalDtype):
                kinds.setdefault(place, "category")
            values[place] = None
            texts[place] = column.astype(object).where(column.notna(), "").map(str).tolist()
    read = typed(texts, notation, kinds)
    if read.faults:
        first = {fault.column: fault for fault in reversed(read.faults)}.values()
        found = (
            f"column {frame.columns[f.column]!r}, row {frame.index[f.row]}: {f.complaint}" for f in first
        )
        raise ModelError(
            f"X cannot be read; give these columns a type with pandas: {'; '.join(sorted(found))}"
        )
    return values | read.columns, read.notation


def _keys(values: Any) -> list[str]:
    keys = {cell: category_key(cell or "") for cell in set(values)}
    return [keys[cell] for cell in values]


def _days(dates: Any) -> Floats:
    return np.asarray((dates.astype("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D"))
