"""Multistart local optimisation of the continuous variables, with jumps across their holes."""

from __future__ import annotations

import math
from operator import itemgetter

import numpy as np

from relaxkit.control import relative_gap
from relaxkit.linalg.arrays import Floats
from relaxkit.rounding.candidates import scattered
from relaxkit.rounding.heuristic import Heuristic, Round
from relaxkit.rounding.incumbent import Incumbent
from relaxkit.rounding.subproblem import GRACE
from relaxkit.rounding.walks import by_coordinates

CLOSE_GAP, _WIDE_GAP = 0.02, 0.25
_FEWEST_IN_VAIN, _USUAL_IN_VAIN, _MOST_IN_VAIN = 2, 12, 20
"""The starts in vain that end the search: below the first gap, between the two at most, and above the second."""

_HUGE_GAP = 0.8
"""A relaxation this weak puts many variables on their bounds, where like ones coincide and no gradient parts them, as
in packing circles. Its candidates are then scattered."""

_STARTS_WORK, _JUMPS_WORK = 400, 600
"""Evaluations, weighted by size, for the starts and then for the jumps."""

_PATIENCE_FOR_A_POINT, _DOUBLING_SIZE = 10, 100
"""With no point yet there are so many times more. An evaluation counts double at this number of variables."""

_DESCENT_WORK = 20
"""The evaluations that a run of coordinate descent counts as."""

_LEAST_GAIN = 1e-6
"""A polish that cannot beat the best by this share, or by a tenth of `tol`, is given up."""

_FIRM_EVERY = 3
"""Soft penalties can lead every start into one valley, so every third start is held close to where it is."""


def polishing(current: Round) -> None:
    landscape = current.incumbent.landscape
    if landscape.needs_polish:
        points = current.points[1 - landscape.has_jumps :]
        if current.incumbent.point is not None and current.incumbent.gap > _HUGE_GAP:
            points = scattered(landscape, points, current.incumbent.rng)
        polish_several(current.incumbent, [*current.starts, *points])


def polished(
    incumbent: Incumbent, z: Floats, cutoff: float = math.inf, is_close: bool = False
) -> tuple[float, Floats]:
    """Offer the local optimum near z, and return its cost and itself. The cost is infinite if it is of no use."""
    if incumbent.point is not None and incumbent.allowance.left <= 0:
        return math.inf, z
    with incumbent.allowance.polishing(has_point=incumbent.point is not None):
        return _polished(incumbent, z, cutoff, is_close)


def _polished(incumbent: Incumbent, z: Floats, cutoff: float, is_close: bool) -> tuple[float, Floats]:
    memory, settings = incumbent.memory, incumbent.settings
    # Where the bound is close, only a precise optimum can show that the gap is closed.
    if not memory.has_coordinate_descent_failed and not is_close:
        if (end := by_coordinates(incumbent.landscape, z)) is not None and (
            cost := incumbent.offer(end)
        ) < math.inf:
            memory.evaluations += _DESCENT_WORK
            return cost, end
        memory.has_coordinate_descent_failed = True
    problem = incumbent.subproblem_at(z)
    if cutoff < math.inf:
        cutoff -= min(_LEAST_GAIN, settings.tol / 10) * abs(cutoff)
    memory.polishes += 1
    is_firm = is_close or memory.polishes % _FIRM_EVERY == 0
    x = problem.optimised(incumbent.allowance, cutoff, is_firm)
    memory.evaluations += problem.evaluations
    return (math.inf, z) if x is None else (incumbent.offer(z := problem.point(x)), z)


def polish_several(incumbent: Incumbent, starts: list[Floats]) -> None:
    """Polish the starts in turn while that pays, and then try the best with each variable across its hole."""
    landscape, memory, budget = incumbent.landscape, incumbent.memory, incumbent.settings.budget
    size, jumps = int(landscape.continuous.sum()), (landscape.has_hole & landscape.movable).nonzero()[0]
    memory.evaluations, in_vain, seen = 0, 0, set()
    best = (math.inf if len(jumps) else incumbent.cost, starts[0])

    def is_spent(work: int) -> bool:
        patience = 1 if incumbent.point is not None else _PATIENCE_FOR_A_POINT
        is_over = incumbent.is_closed or budget.exhausted() is not None
        return is_over or memory.evaluations * (1 + size / _DOUBLING_SIZE) > work * patience

    for z in starts if not budget.is_overdue(GRACE) else ():
        key = (
            (z[jumps] <= landscape.hole_lower[jumps]).tobytes()
            if len(jumps) and incumbent.point is not None
            else z.tobytes()
        )
        if key not in seen:
            seen.add(key)
            is_close = (
                not memory.polishes
                and relative_gap(landscape.program.cost_at(z), incumbent.bound) < CLOSE_GAP
            )
            found = polished(incumbent, z, best[0], is_close)
            best, in_vain = (found, 0) if found[0] < best[0] else (best, in_vain + 1)
        usual = (
            min(_FEWEST_IN_VAIN + size // 3, _USUAL_IN_VAIN) if incumbent.gap < _WIDE_GAP else _MOST_IN_VAIN
        )
        most_in_vain = _FEWEST_IN_VAIN if incumbent.gap < CLOSE_GAP else usual
        if is_spent(_STARTS_WORK) or (in_vain >= most_in_vain and incumbent.point is not None):
            break
    # Sending one variable across its hole pays only once the others have followed it.
    for j in np.tile(jumps, 2) if best[0] < math.inf else ():
        if is_spent(_JUMPS_WORK):
            break
        z = best[1].copy()
        z[j] = landscape.hole_upper[j] if z[j] <= landscape.hole_lower[j] else landscape.hole_lower[j]
        best = min(best, polished(incumbent, z, best[0]), key=itemgetter(0))


HEURISTIC = Heuristic(50, polishing)
