"""Simulated annealing over moves of one or two variables, from threshold sweeps and from the best candidates."""

from __future__ import annotations

import math

from relaxkit.control import relative_gap
from relaxkit.linalg.arrays import Floats
from relaxkit.rounding.effort import effort_for
from relaxkit.rounding.heuristic import Heuristic, Round
from relaxkit.rounding.polishing import CLOSE_GAP
from relaxkit.rounding.subproblem import GRACE
from relaxkit.rounding.walks import search

_SMALL = 50
"""Up to this many continuous variables, the polish from several starts is quicker than a walk."""

_FEW_HOLES = 2
"""The polish itself tries both sides of so few holes. A fixed angle in a power flow makes one."""

_KEPT_ENDS = 3
"""The best ends of the walks that go on to the polish."""

_LATER_SHARE = 5
"""Later rounds of a cut loop start close to where the first one did, and get this many times fewer runs."""

_SPREADS, _MOST_SCATTERED = (0.5, 0.75, 1.0, 1.25, 1.5, 1.75), 300
"""With no feasible point in sight the relaxation is a poor guide, so a small model starts this many units from it."""


def annealing(current: Round) -> None:
    incumbent, landscape = current.incumbent, current.incumbent.landscape
    # Without jumps the walk only offers other starts, which a nearly closed gap has no need of.
    if current.starts or incumbent.gap > CLOSE_GAP:
        current.starts += _walked(current, current.points)[:_KEPT_ENDS]
    for spread in (
        _SPREADS if landscape.movable.sum() <= _MOST_SCATTERED and not landscape.needs_polish else ()
    ):
        if incumbent.point is None and not incumbent.settings.budget.exhausted():
            noise = spread * landscape.units * incumbent.rng.normal(size=current.points.shape)
            _walked(current, landscape.placed(current.points + noise))


def _walked(current: Round, points: Floats) -> list[Floats]:
    """The ends of the walks, best first."""
    incumbent, landscape, settings = (
        current.incumbent,
        current.incumbent.landscape,
        current.incumbent.settings,
    )
    # One continuous variable cannot move along an equality, so there the walk is only for the jumps.
    is_stuck = landscape.is_equality.any() or landscape.program.cones.semidefinite or len(points[0]) <= _SMALL
    has_many_jumps = (
        landscape.movable & ~landscape.continuous
    ).any() or landscape.has_hole.sum() > _FEW_HOLES
    is_late = incumbent.point is not None and settings.budget.is_overdue(GRACE)
    if is_late or (landscape.needs_polish and is_stuck and not has_many_jumps) or landscape.tables is None:
        incumbent.offer(points[0])
        return []
    effort = effort_for(landscape)
    if incumbent.memory.has_annealed and incumbent.point is not None:
        effort = effort._replace(runs=1 + effort.runs // _LATER_SHARE)
    incumbent.memory.has_annealed = True

    def is_enough(cost: float) -> bool:
        return settings.budget.exhausted() is not None or relative_gap(cost, incumbent.bound) <= settings.tol

    ends = search(landscape, current.candidates, points, effort, incumbent.rng, is_enough)
    for cost, z in ends:
        if cost >= incumbent.cost or incumbent.offer(z) < math.inf:
            break
    return [z for _, z in ends]


HEURISTIC = Heuristic(40, annealing)
