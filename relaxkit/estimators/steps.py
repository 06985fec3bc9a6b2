"""Kernels for the columns of a table, which are in different units and seldom all matter."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from relaxkit.estimators.kernels import Linear
from relaxkit.estimators.scaling import dense
from relaxkit.linalg.arrays import Floats, Ints

_STEPS = 24
"""Steps in each column. A few hundred labels cannot place a threshold much more finely."""

_MOST_WEIGHED = 100
"""Up to this many columns each has its own weight. More share one, to save time."""

_LINEAR_REACH = 2.0
"""In standard deviations. Beyond it, the long tail of an income or a count would decide a linear function."""


class Steps:
    """What a sum of decision stumps can express: k(x, x') = sum_j w_j min(F_j(x_j), F_j(x'_j)).

    F_j is the distribution function of column j, so that the kernel counts the random thresholds that leave
    both points on the upper side. It is blind to units and to monotone transformations. The features are
    ramps from each quantile to the next. This is the histogram intersection kernel, on ranks.
    """

    def __init__(self, X: Floats) -> None:
        ramps = []
        for number, values in enumerate(X.T):
            knots = np.unique(np.quantile(values, np.linspace(0, 1, _STEPS + 1), method="inverted_cdf"))
            ordered = np.sort(values)
            ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / (2 * len(X))
            ramps.append([np.full(len(knots) - 1, number), knots[:-1], np.diff(knots), np.diff(ranks) ** 0.5])
        columns, self._starts, self._widths, self._heights = np.hstack(ramps)
        self._X = X
        self._columns: Ints = columns.astype(np.int64)
        groups = self._columns * (X.shape[1] <= _MOST_WEIGHED)
        self._groups: Ints = np.unique(groups, return_inverse=True)[1]
        features = _ramps(self._columns, self._starts, self._widths, self._heights, X)
        self._centred = features - features.mean(axis=0)
        self.variances: Floats = np.bincount(self._groups, self._centred.var(axis=0)).astype(np.float64)

    def blocks(self, rows: Ints) -> list[Floats]:
        """For each weight, its kernel among these rows, centred and of unit variance."""
        parts = (self._centred[rows][:, self._groups == group] for group in range(len(self.variances)))
        return [F @ F.T / variance for F, variance in zip(parts, self.variances, strict=True)]

    def weighted(self, weights: Floats) -> Linear:
        """The sum of the kernels of `blocks`, with these weights."""
        heights = self._heights * np.sqrt(weights / self.variances)[self._groups]
        return Linear(self._X, partial(_ramps, self._columns, self._starts, self._widths, heights))


def _ramps(columns: Ints, starts: Floats, widths: Floats, heights: Floats, X: Any) -> Floats:
    return np.asarray(((dense(X)[:, columns] - starts) / widths).clip(0, 1) * heights)


def clipped_linear(X: Floats) -> Linear:
    """The linear kernel on standardised features, each cut off at some distance from its median."""
    medians = np.median(X, axis=0)
    return Linear(X, partial(_clipped, medians - _LINEAR_REACH, medians + _LINEAR_REACH))


def _clipped(lower: Floats, upper: Floats, X: Any) -> Floats:
    return dense(X).clip(lower, upper)
