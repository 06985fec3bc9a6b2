"""Starting points drawn from a relaxation's solution."""

from __future__ import annotations

import numpy as np

from relaxkit.linalg.arrays import Floats, row_dots
from relaxkit.modeling.data import FAR
from relaxkit.rounding.landscape import Landscape

_EIGENVECTORS = 3
"""The leading ones, which each give an order for a threshold sweep."""

_ORTHOGONAL = 1e-3
"""A direction is turned to agree with the constant, unless their product is below this and so says nothing."""

_SCATTER = 0.3
"""Enough to part points that coincide, and little enough to keep what the relaxation says of them."""


class Candidates:
    """Each variable has a vector; a direction turns the vectors into a point."""

    def __init__(self, landscape: Landscape, vectors: Floats) -> None:
        self._landscape, self._vectors, self._constant = landscape, vectors, vectors[0]
        self.mean = vectors @ vectors[0]
        middle = (landscape.hole_lower + landscape.hole_upper) / 2
        self._middle = np.where(landscape.has_hole, middle, self.mean)
        balanced = np.outer(-self._middle, vectors[0])
        balanced += vectors
        self._lengths = np.sqrt(row_dots(balanced, balanced)) * landscape.movable
        balanced *= np.divide(1, self._lengths, out=np.zeros(len(vectors)), where=self._lengths > 0)[:, None]
        self._leading = np.linalg.eigh(balanced.T @ balanced)[1][:, ::-1][:, :_EIGENVECTORS].T

    def _along(self, directions: Floats) -> Floats:
        """Each vector's part in each direction, measured from the middle of its hole or else from its mean."""
        parts = directions @ self._vectors.T
        parts -= np.outer(directions @ self._constant, self._middle)
        return parts

    def points(self, rng: np.random.Generator, count: int) -> Floats:
        """The first moments, the leading eigenvector both ways, and `count` random hyperplanes."""
        random = rng.normal(size=(count, len(self._constant)))
        directions = np.vstack([self._constant, self._leading[0], -self._leading[0], random])
        directions *= np.where(directions @ self._constant < -_ORTHOGONAL, -1, 1)[:, None]
        # A variable with a hole takes the side that its vector points to, at the vector's length.
        parts = self._along(directions)
        np.copysign(self._lengths, parts, out=parts, where=self._landscape.has_hole)
        parts += self._middle
        return self._landscape.placed(parts)

    def samples(self, rng: np.random.Generator, count: int) -> Floats:
        """The first moments, and `count` draws from the normal distribution with the relaxation's moments, as rows."""
        random = rng.normal(size=(count, len(self._constant)))
        random -= np.outer(random @ self._constant, self._constant)
        return np.asarray(np.vstack([self._constant, self._constant + random]) @ self._vectors.T)

    def scores(self) -> Floats:
        """Orderings of the variables for threshold sweeps, one per row: the first moments and eigenvectors."""
        return self._along(np.vstack([self._constant, self._leading]))


def scattered(landscape: Landscape, points: Floats, rng: np.random.Generator) -> Floats:
    """The points, moved part of the way to random places in the box."""
    lower, upper = landscape.program.lower, landscape.program.upper
    is_free = landscape.continuous & ~landscape.has_hole & (upper - lower < FAR)
    places = rng.uniform(lower[is_free], upper[is_free], (len(points), is_free.sum()))
    points = points.copy()
    points[:, is_free] += _SCATTER * (places - points[:, is_free])
    return points
