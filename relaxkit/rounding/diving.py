"""Diving: treat the discrete variables as continuous, and fix those closest to a value, a third at a time."""

from __future__ import annotations

import numpy as np

from relaxkit.rounding.heuristic import Heuristic, Round
from relaxkit.rounding.polishing import polished
from relaxkit.rounding.subproblem import Subproblem
from relaxkit.rounding.walks import descended


def diving(current: Round) -> None:
    incumbent, landscape, budget = (
        current.incumbent,
        current.incumbent.landscape,
        current.incumbent.settings.budget,
    )
    if (
        incumbent.point is not None
        or budget.exhausted()
        or not (landscape.movable & ~landscape.continuous).any()
    ):
        return
    z, free = current.mean.clip(landscape.lower, landscape.upper), landscape.movable.copy()
    while len(undecided := (free & ~landscape.continuous).nonzero()[0]) and not budget.exhausted():
        problem = Subproblem(landscape, z, free)
        x = problem.optimised(incumbent.allowance)
        z = z if x is None else problem.point(x)
        distance = np.abs(z - (whole := landscape.program.snapped(z)))[undecided]
        chosen = undecided[np.argsort(distance, kind="stable")[: 1 + len(undecided) // 3]]
        z[chosen], free[chosen] = whole[chosen], False
    z = landscape.placed(z)
    if landscape.tables is not None:
        incumbent.offer(z := descended(landscape, z, incumbent.rng))
    if incumbent.point is None and landscape.continuous.any():
        polished(incumbent, z)


HEURISTIC = Heuristic(60, diving)
