"""Finds the row of a model that states a floor under the denominator of its ratio, or under the numerator.

Either floor lets a proof pay for its rounding errors. Two functions that agree at three points are taken to be
equal, and the checker has the last word.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from relaxkit.checker.intervals import CostLessRow
from relaxkit.conic.problem import ConicProblem
from relaxkit.linalg.arrays import Floats
from relaxkit.modeling.program import Program


class _Floor(NamedTuple):
    """`function = multiple * inequalities[row] + constant`."""

    row: int
    multiple: float
    constant: float


def stated_floor(problem: ConicProblem) -> Floats | None:
    """Multipliers that bound the cost from one inequality that is a multiple of `cost >= constant > 0`, if any is."""
    rng, cones = np.random.default_rng(0), problem.cones
    points, scalars = _points(problem.order, rng), rng.normal(size=(len(problem.cost), 3)) * (0, 1, 1)
    cost = problem.block_cost.at(points)[0] + problem.cost @ scalars
    rows = np.arange(cones.zero, cones.linear)
    inequalities = problem.block_rows.take(rows).at(points) + (problem.matrix @ scalars)[rows]
    if (floor := _highest_floor(cost, inequalities)) is None:
        return None
    multipliers = np.zeros(cones.size)
    multipliers[0], multipliers[cones.zero + floor.row] = floor.constant, floor.multiple
    return multipliers


def floor_step(program: Program) -> CostLessRow | None:
    """The step that bounds the cost or a numerator, if an inequality is a multiple of `cost >= constant > 0`."""
    points, cones = _points(program.width, np.random.default_rng(0)), program.cones
    rows = program.rows.at(points)[cones.zero : cones.linear]
    floor = _highest_floor(program.cost.at(points)[0], rows)
    return floor and CostLessRow(cones.zero + floor.row, float(floor.multiple))


def has_numerator_floor(program: Program) -> bool:
    return floor_step(program) is not None


def _points(width: int, rng: np.random.Generator) -> Floats:
    """The origin, where a tiny constant is not lost among other terms, and two random points."""
    return np.vstack([np.ones(3), rng.normal(size=(width - 1, 3)) * (0, 1, 1)])


def _highest_floor(function: Floats, inequalities: Floats) -> _Floor | None:
    """From the values of a function, and of each inequality, at three points."""
    with np.errstate(all="ignore"):
        multiples = (function[1:] - function[0]) / (inequalities[:, 1:] - inequalities[:, :1])
        constants = function[0] - multiples[:, 0] * inequalities[:, 0]
        fits = (
            (multiples[:, 0] > 0) & (constants > 0) & (np.abs(multiples[:, 1] / multiples[:, 0] - 1) < 1e-6)
        )
    if not fits.any():
        return None
    best = int(np.where(fits, constants, 0).argmax())
    return _Floor(best, multiples[best, 0], constants[best])
