"""Which rows are far from every labelled one."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.neighbors import NearestNeighbors

from relaxkit.linalg.arrays import Bools

_QUANTILE, _MARGIN = 0.9, 1.1
"""These mark most of a class that has no label, and up to a tenth of other rows: see docs/tables.md."""

_ROUNDING = 1e-6
"""A distance that comes from inner products is this inexact, relative to the points' size."""


class Vicinity(NamedTuple):
    """The points within `radius` of a labelled point.

    If the labelled rows are like the others, a row is as far from them as each of them is from the rest. The
    radius is a little more than most of those distances.
    """

    points: Any
    radius: float

    @classmethod
    def of(cls, points: Any) -> Vicinity:
        distances = NearestNeighbors(n_neighbors=1).fit(points).kneighbors()[0]
        return cls(points, float(_MARGIN * np.quantile(distances, _QUANTILE) + _ROUNDING * abs(points).max()))

    def excludes(self, X: Any) -> Bools:
        return np.asarray(pairwise_distances_argmin_min(X, self.points)[1] > self.radius)
