"""The first iterate of Newton rounds and of L-BFGS."""

from __future__ import annotations

import math

import numpy as np

from relaxkit.conic import Floats, Settings, Solution
from relaxkit_backends.lowrank.lagrangian import Lagrangian
from relaxkit_backends.lowrank.structure import Structure

_RATIO_RANK, _SMALL_RATIO = 4, 30
"""The solution of a ratio is nearly an eigenvector, so above this order it starts with few columns."""
_WIDE_RANK, _MANY_SPHERES = 16, 1000
"""With this many fixed norms in the cost, the solution has more columns than usual."""

_NEGLIGIBLE_DIRECTION = 1e-3
"""Beside the second singular value of a start, since the first may dwarf all others."""
_FRESH_COLUMNS, _FRESH_SIZE = 2, 1e-2
"""What is added to an earlier solution, beside its second singular value, so that its rank can grow."""
_POINT_NOISE = 0.3
"""The same for a point, beside its length. A point is often stationary, and too little noise leaves it slowly."""
_LEAST_FIRST_WEIGHT = 0.03
"""Short rounds between cuts end before the descent settles, and each would lower the penalty's weight further."""


def first_iterate(
    structure: Structure, settings: Settings, start: Solution | None, usual_rank: int
) -> tuple[Lagrangian, Floats, Floats]:
    """A random factor, or one made from the start.

    Parameters
    ----------
    structure, settings, start
        Those of the solve.
    usual_rank
        The number of columns, unless the structure, the user or the start asks for another.

    Returns
    -------
    function : Lagrangian
        With the start's multipliers and weight, if it has them.
    V : ndarray of shape (order, rank)
    x : ndarray of shape (scalars,)
    """
    problem, rng = structure.problem, np.random.default_rng(settings.seed)
    widest = max(problem.orders, default=0)
    if structure.is_ratio and widest > _SMALL_RATIO:
        usual_rank = _RATIO_RANK
    elif (structure.on_sphere & ~structure.is_follower).sum() >= _MANY_SPHERES:
        usual_rank = _WIDE_RANK
    rank = min(widest, settings.options.get("rank", usual_rank))
    if start is None or not start.factor.any():
        V = rng.standard_normal((structure.order, rank)) / math.sqrt(rank or 1)
        return Lagrangian(structure, rank), V, np.zeros(len(problem.cost))

    scale = (structure.is_ratio and float(start.factor[0] @ start.factor[0])) or 1.0
    axes, sizes, _ = np.linalg.svd(start.factor / math.sqrt(scale), full_matrices=False)
    second = sizes[min(1, len(sizes) - 1)]
    kept = min(widest, max(1, int((sizes > _NEGLIGIBLE_DIRECTION * second).sum())))
    if start.multipliers.any():
        columns, size = min(_FRESH_COLUMNS, widest - kept), _FRESH_SIZE * second
    else:
        columns, size = max(rank - kept, 0), _POINT_NOISE * sizes[0] / math.sqrt(rank)
    fresh = rng.standard_normal((len(axes), columns)) * size / math.sqrt(len(axes))
    V = np.hstack([axes[:, :kept] * sizes[:kept], fresh])
    function = Lagrangian(structure, V.shape[1])
    function.penalty.multipliers = start.multipliers * structure.is_penalised
    function.penalty.stiffen(max(start.penalty or 1.0, _LEAST_FIRST_WEIGHT))
    return function, V, start.scalars / scale
