"""A primal-dual interior-point method for a local optimum of a large, sparse quadratic program.

For `min f(x)` with `g(x) = 0` and `h(x) = s >= 0`, each step is Newton's on

    f' - G' y - H' z = 0,    g = 0,    h - s = 0,    s * z = mu,

with s and z eliminated (Wang, Murillo-Sánchez, Zimmerman and Thomas, On computational issues of market-based optimal
power flow, 2007). The Hessian is shifted until the step sees positive curvature (Chiang and Zavala, 2016).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse

from relaxkit.linalg.arrays import Floats, Sparse
from relaxkit.linalg.quadratics import Quadratics, add, stack

MOST_UNKNOWNS = 8000
"""With more variables and equalities, even one factorisation that fills in could take minutes."""

_MOST_FILL, _DENSE_SHARE, _SMALL_FACTOR = 2_000_000, 0.05, 100_000
"""The problem is not sparse after all if a factor has more entries than the first number, or than this share of
a dense one's and the third number."""

_MOST_STEPS = 80
_JAMMED_LENGTH, _MOST_JAMMED = 1e-3, 8
"""After so many steps in a row that the boundary cuts to this share, the start is given up."""
_TO_BOUNDARY, _CENTRING = 0.995, 0.1
"""The share of the way to the boundary that a step may go, and that of the mean of `s * z` which it aims at."""

_FIRST_SLACK, _FIRST_MU = 1e-1, 1e-2
"""Small enough to stay in the start's valley, for rows and a cost of unit size."""

_FEASIBLE, _OPTIMAL = 1e-9, 1e-7
_SHIFTS = (1e-9, 1e-4, 1e-2, 1.0, 1e2, 1e4)
_SHIFT_PER_MISS = 1e-2
"""The least shift. Without it the steps along a flat direction are long, and each misses the equalities anew."""
_DEPENDENCE = 1e-11
"""On the diagonal of the equalities, so that dependent ones leave the system regular."""


def by_barrier(
    cost: Quadratics,
    rows: Quadratics,
    zero: int,
    box: tuple[Floats, Floats],
    x: Floats,
    must_stop: Callable[[], bool],
) -> Floats | None:
    """A local optimum near x, or None if the method fails.

    Parameters
    ----------
    cost, rows : Quadratics
        Functions of (1, x) with no factors. The first `zero` rows are equalities, and the others nonnegative.
    zero : int
    box : pair of (n,) arrays
    x : (n,) array
    must_stop : function
    """
    functions = stack([cost, rows, _bounds(box[0], 1.0), _bounds(box[1], -1.0)])
    equal, unequal = slice(1, 1 + zero), slice(1 + zero, None)
    s = np.maximum(functions.at(np.append(1, x))[unequal], _FIRST_SLACK)
    y, z, mu = np.zeros(zero), _FIRST_MU / s, _FIRST_MU
    jammed = 0
    for _ in range(_MOST_STEPS):
        w, weights = np.append(1, x), np.concatenate([[1], -y, -z])
        values, slopes = functions.at(w), functions.jacobian(w)[:, 1:]
        g, h, H, gradient = values[equal], values[unequal], slopes[unequal], weights @ slopes
        miss, error = np.abs(np.append(g, h - s)).max(), max(np.abs(gradient).max(), s @ z)
        if miss < _FEASIBLE and error < _OPTIMAL * (1 + abs(values[0])):
            return x
        if must_stop() or jammed >= _MOST_JAMMED or not np.isfinite(miss + error):
            return None
        curvature = _hessian(functions.scaled(weights), len(w)) + H.T @ sparse.diags_array(z / s) @ H
        curvature += _SHIFT_PER_MISS * miss * sparse.eye_array(len(x))
        step = _newton_step(curvature, slopes[equal], np.append(((mu - z * h) / s) @ H - gradient, -g))
        if step is None:
            return None
        ds = h - s + H @ step[: len(x)]
        dz = (mu - z * (s + ds)) / s
        primal, dual = (
            1 / max(1, (-change / value).max(initial=0) / _TO_BOUNDARY)
            for change, value in ((ds, s), (dz, z))
        )
        jammed = jammed + 1 if primal < _JAMMED_LENGTH else 0
        x, s = x + primal * step[: len(x)], s + primal * ds
        y, z = y - dual * step[len(x) :], z + dual * dz
        mu = max(_CENTRING * s @ z, _CENTRING * _OPTIMAL) / max(len(s), 1)
    return x if miss < np.sqrt(_FEASIBLE) else None


def _bounds(limits: Floats, side: float) -> Quadratics:
    index = np.isfinite(limits).nonzero()[0]
    return add(Quadratics.monomials(0 * index, index + 1), Quadratics.constants(-limits[index])).scaled(side)


def _hessian(terms: Quadratics, width: int) -> Sparse:
    half = sparse.csr_array((terms.weight, (terms.left, terms.right)), shape=(width, width))[1:, 1:]
    return half + half.T


def _newton_step(curvature: Sparse, jacobian: Sparse, target: Floats) -> Floats | None:
    from scipy.sparse.linalg import splu

    count, size = jacobian.shape
    for shift in _SHIFTS:
        shifted = curvature + shift * sparse.eye_array(size)
        blocks = [[shifted, jacobian.T], [jacobian, -_DEPENDENCE * sparse.eye_array(count)]]
        try:
            factor = splu(sparse.block_array(blocks, format="csc"))
        except RuntimeError:
            continue
        if factor.nnz > min(_MOST_FILL, max(_DENSE_SHARE * len(target) ** 2, _SMALL_FACTOR)):
            return None
        step: Floats = factor.solve(target)
        if step[:size] @ shifted @ step[:size] >= 0:
            return step
    return None
