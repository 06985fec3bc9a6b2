"""Puts features on one scale if they are not on one already."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from relaxkit.errors import ModelError
from relaxkit.estimators.solving import require_choice
from relaxkit.linalg.arrays import Bools, Floats

_FEWEST_TAMED = 20
"""With fewer rows, no value can be called wild."""


class Scaler:
    """Standardises features in different units, and leaves a common unit, such as pixels or tf-idf, as it is.

    A common unit shows in the ranges: a pixel at the border is seldom lit, but then as brightly as any.
    A wild value, such as -999 for "unknown", has no part in this, and is clipped: see `_Bulk`.
    """

    _limits: tuple[Floats, Floats] | None = None

    def __init__(self, X: Any, scale: bool | str = "auto", shift: bool = True) -> None:
        require_choice("scale", scale, ("auto", True, False))
        self._is_sparse = sparse.issparse(X)
        bulk = _Bulk(X) if scale and not self._is_sparse and X.shape[0] >= _FEWEST_TAMED else None
        if bulk:
            # In a common unit, a value does harm only if it is far out by the measure of the widest column.
            X, self._limits = bulk.tamed(bulk.is_busy)[0], bulk.tamed(bulk.is_widest)[1]
        spans, filled = dense(X.max(axis=0) - X.min(axis=0)), dense((X != 0).mean(axis=0))
        if spans.any() and not 1e-100 < spans.max() < 1e100:
            raise ModelError(f"the widest feature spans {spans.max():g}, too extreme to square: rescale X")
        # Distances come from inner products, which a far origin would drown. Only full columns stay sparse.
        self._origin: Any = 0.0
        if shift:
            self._origin = X.mean(axis=0) * (filled > 1 - 1e-9) if self._is_sparse else np.median(X, axis=0)
        self._factors: Floats | None = None
        if not scale or not (varying := spans > 0).any():
            return
        common = np.flatnonzero(varying & (filled > 0.25))
        busy = spans[common][np.ptp(np.quantile(dense(X[:, common]), [0.25, 0.75], axis=0), axis=0) > 0]
        allowed = 10 if filled[varying].mean() > 0.25 else 100
        is_mixed = spans.max() > allowed * np.quantile(spans[varying], 0.25, method="lower")
        if not (scale is True or is_mixed or spans.max() > 30 * busy.min(initial=np.inf)):
            return
        if bulk:
            X, self._limits = bulk.tamed(bulk.widths > 0)
            spans = np.ptp(X, axis=0)
        # Rare words and counts are measured by their range, since their deviation would inflate them.
        units = np.where(spans > 0, spans / 4, 1.0)
        units[common] = dense(X[:, common]).std(axis=0)
        if not self._is_sparse:
            # Flags and one-hot categories step by 1.
            is_flag = ((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0)
            units[is_flag] = np.where(spans > 0, spans, 1.0)[is_flag]
        self._factors = 1 / units

    @property
    def is_standardising(self) -> bool:
        return self._factors is not None

    def __call__(self, X: Any) -> Any:
        """A scaled copy, dense or sparse as the training points were."""
        if not self._is_sparse:
            X = dense(X) if self._limits is None else dense(X).clip(*self._limits)
            return (X - self._origin) * (1.0 if self._factors is None else self._factors)
        X = sparse.csr_array(X, copy=True)
        if np.any(self._origin):
            X -= sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(self._origin[None])
        if self._factors is not None:
            X.data *= self._factors[X.indices]
        return X


class _Bulk:
    """Each column's values less the lowest and the highest 1%, and at least one of each.

    A value is wild if it lies further from the bulk than the bulk is wide.
    """

    def __init__(self, X: Floats) -> None:
        outer, count = max(1, len(X) // 100), len(X)
        places = [outer, count // 4, -1 - count // 4, -1 - outer]
        self._X = X
        self._low, first, third, self._high = np.sort(X, axis=0)[places]
        self.widths: Floats = self._high - self._low
        # A column that mostly holds one value tells little of its own width.
        self.is_busy: Bools = third > first
        self.is_widest: Bools = (self.widths == self.widths.max()) & self.is_busy.any()

    def tamed(self, is_own: Bools) -> tuple[Floats, tuple[Floats, Floats] | None]:
        """X with wild values at the edge of the bulk, and the limits for the columns that have any.

        The columns `is_own` are measured by their own width, and the others by the widest of those.
        """
        X, widths = self._X, np.where(is_own, self.widths, self.widths[is_own].max(initial=0) or np.inf)
        lower, upper = self._low - widths, self._high + widths
        is_wild = (lower > X) | (upper < X)
        if not (has_wild := is_wild.any(axis=0)).any():
            return X, None
        limits = np.where(has_wild, lower, -np.inf), np.where(has_wild, upper, np.inf)
        return np.where(is_wild, X.clip(self._low, self._high), X), limits


def dense(array: Any) -> Floats:
    return np.asarray(array.toarray() if sparse.issparse(array) else array)
