"""The columns of the factor: the first ones, and those that are added.

Their number is always a power of two from 8 up, since the loop is compiled once for each width.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from relaxkit.conic import Floats, Settings, Solution
from relaxkit_backends.lowrank.structure import Structure

LOOSE_TOL = 2e-3
"""From this `tol` up, the usual number of columns is enough for a problem of any size."""

_NARROW, _USUAL, _WIDE, _WIDEST = 8, 16, 32, 256
_MOST_NARROW_ORDER, _MOST_USUAL_ORDER = 40, 1000
"""The rank of a solution grows with the order. These are the largest orders that start narrow, and as usual."""
_MOST_USUAL_DENSE_ORDER = 1600
"""Sweeps take most of the time on a dense cost, so there it pays to start as usual for longer."""

_NEW_COLUMN_SIZE = 0.03
"""The size of an entry in a new column: enough to leave a saddle point, and too little to undo the progress."""
_MOST_SHAKE = 0.02
"""The size of the noise that brings lost columns back, at a violation of 1 or more."""
_NEGLIGIBLE_DIRECTION, _SPARE_COLUMN_SIZE = 0.03, 3e-3
"""A start loses directions below this share of its largest, and gets spare columns with entries of this size."""


def is_solution(start: Solution | None) -> bool:
    """Whether the start is an earlier solution. A point has no multipliers."""
    return start is not None and bool(start.multipliers.any())


def is_large(structure: Structure, settings: Settings) -> bool:
    """Whether the usual number of columns may be too few, on a problem without couplings."""
    return structure.order > _MOST_USUAL_ORDER and settings.tol < LOOSE_TOL and not structure.is_coupled


def first_factor(
    structure: Structure,
    settings: Settings,
    start: Solution | None,
    has_field: bool,
    rng: np.random.Generator,
) -> Floats:
    """A random factor, or one made from the start. It is still to be projected on the bounds of its rows.

    `has_field` is that of the `Sweeper`. A field keeps the rank low at any order.
    """
    if start is not None and is_solution(start):
        return _resumed(start.factor, _USUAL if structure.is_coupled else _NARROW, rng)
    order, norms = structure.order, structure.norms
    is_convex = not ((norms.lower > 0) | np.isfinite(norms.upper))[1:].any()
    is_wide = is_large(structure, settings) and (
        order > _MOST_USUAL_DENSE_ORDER if structure.cost.is_dense else not has_field
    )
    by_size = _WIDE if is_wide else _USUAL
    usual = _NARROW if order <= _MOST_NARROW_ORDER or is_convex else by_size
    rank = _width(settings.options.get("rank", usual), _NARROW)
    # Uniform entries, for rows of about unit length.
    V: Any = rng.random((order, rank), np.float32)
    V -= 0.5
    V *= math.sqrt(12 / rank)
    if is_convex and structure.has_mean_bound.any():
        V[:, 1:] = 0  # The solution has rank one.
    if start is not None:
        V[:, 0] = start.factor @ _first_axis(start.factor)
        V[0, 1:] = 0
    return np.asarray(V)


def condition(V: Floats) -> float:
    """The condition number of V'V, or infinity if V can have no more columns."""
    return float(np.linalg.cond(V.T @ V)) if V.shape[1] < min(len(V), _WIDEST) else math.inf


def doubled(V: Floats, rng: np.random.Generator) -> Floats:
    """V with as many small random columns again."""
    return np.hstack([V, _NEW_COLUMN_SIZE * rng.standard_normal(V.shape)])


def shaken(V: Floats, violation: float, rng: np.random.Generator) -> Floats:
    """V with some noise. Under too soft a penalty it may have lost columns that it needs."""
    return V + _MOST_SHAKE * min(1.0, violation) * rng.standard_normal(V.shape)


def _width(columns: int, least: int) -> int:
    return max(least, 1 << math.ceil(math.log2(columns)))


def _first_axis(factor: Floats) -> Floats:
    length = np.linalg.norm(factor[0])
    return np.asarray(factor[0] / length if length else np.eye(1, factor.shape[1])[0])


def _resumed(factor: Floats, least_width: int, rng: np.random.Generator) -> Floats:
    """The leading directions of an earlier factor, with row 0 on the first axis, and at least one spare column."""
    axis = _first_axis(factor)
    directions, sizes, _ = np.linalg.svd(factor - np.outer(factor @ axis, axis), full_matrices=False)
    kept = min(int((sizes > _NEGLIGIBLE_DIRECTION * sizes[0]).sum()), _WIDEST - 2)
    V = _SPARE_COLUMN_SIZE * rng.standard_normal((len(factor), _width(kept + 2, least_width)))
    V[:, 0], V[:, 1 : kept + 1] = factor @ axis, directions[:, :kept] * sizes[:kept]
    return V
