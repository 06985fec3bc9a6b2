"""How a method of multipliers begins, and how it judges the end of a round."""

from __future__ import annotations

import math

import numpy as np

from relaxkit.conic import Floats, Settings, Solution, Status
from relaxkit_backends.lowrank.factor import Errors, Shortfall, judged
from relaxkit_backends.lowrank.lagrangian import Lagrangian, State
from relaxkit_backends.lowrank.structure import Structure

_LEAST_FIRST_PENALTY = 0.03
"""Short rounds between cuts end before the descent settles, and each would lower the penalty further."""


def started(
    structure: Structure, settings: Settings, start: Solution | None, rank: int = 10
) -> tuple[Lagrangian, Floats, Floats]:
    problem, rng = structure.problem, np.random.default_rng(settings.seed)
    widest = max(problem.orders, default=0)
    if start is None or not start.factor.any():
        usual = 4 if structure.is_ratio and widest > 30 else rank if structure.on_sphere.sum() < 1000 else 16
        rank = min(widest, settings.options.get("rank", usual))
        V = rng.standard_normal((structure.order, rank)) / math.sqrt(rank or 1)
        return Lagrangian(structure, rank), V, np.zeros(len(problem.cost))
    scale = float(start.factor[0] @ start.factor[0]) if structure.is_ratio else 1.0
    # The old factor loses its negligible directions and gains two fresh ones. Its first may dwarf all others.
    left, sizes, _ = np.linalg.svd(start.factor / math.sqrt(scale), full_matrices=False)
    second = sizes[min(1, len(sizes) - 1)]
    kept = min(widest, max(1, int((sizes > 1e-3 * second).sum())))
    fresh = rng.standard_normal((len(left), min(2, widest - kept))) * 1e-2 * second / math.sqrt(len(left))
    V = np.hstack([left[:, :kept] * sizes[:kept], fresh])
    function = Lagrangian(structure, V.shape[1])
    function.multipliers, function.penalty = (
        start.multipliers * structure.general,
        max(start.penalty or 1.0, _LEAST_FIRST_PENALTY),
    )
    return function, V, start.scalars / scale


def assess(function: Lagrangian, state: State, lowest: float, settings: Settings) -> tuple[Solution, Errors]:
    problem, scale = function.problem, math.sqrt(state.denominator)
    multipliers, missed = function.all_multipliers(state), problem.cones.project_dual(-state.rows)
    doubt = float(np.abs(state.multipliers * function.structure.general) @ np.abs(missed))
    violation = float(np.abs(missed).max(initial=0))
    if len(function.null):
        leak = function.null @ state.V
        doubt += 2 * abs(float(np.vdot(function.null_force(leak), leak))) / state.denominator
        violation = max(violation, float(np.abs(leak).max()) / scale)
    value = problem.constant + state.objective
    factor, scalars = state.V / scale, state.scalars / state.denominator
    solution = Solution(Status.SOLVED, scalars, multipliers, factor, value=value, penalty=function.penalty)
    loss = -lowest * float(np.vdot(factor, factor))
    loss += float(np.linalg.norm(state.gradient[factor.size :]) * (1 + np.linalg.norm(state.scalars)))
    return judged(solution, function.structure, settings, Shortfall(doubt, violation), loss)
