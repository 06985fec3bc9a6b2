"""Mehrotra's predictor-corrector step for  min c'x  subject to  s = b + A x  in the cones,  with multipliers y.

A direction meets the linear equations of both sides, and in the scaled space

    point o (ds + dy) == sigma * mu * identity - point o point - (ds o dy of the predictor).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from relaxkit.conic import ConicProblem, Floats, Ints, Solution, Status
from relaxkit_backends.sparse import scalings
from relaxkit_backends.sparse.normal import NormalEquations

_LEAST_DAMPING, _DAMPING_RANGE = 0.9, 0.09
"""A step goes the first share of the way to the boundary, and up to the second more the longer it may be (SDPT3)."""

_FIRST_MARGIN = 0.1
"""How far inside the cones the first point lies. A margin of 1 takes a tenth more steps."""

_MOST_SOLVES, _REFINED, _STALLED = 6, 1e-2, 0.5
"""A direction is refined until it misses the equations by the first share of their residuals, or until a solve leaves
the second share of that error."""

_NEGLIGIBLE = 1e-7
"""The data are of unit size, and a residual below this needs no refinement."""


class _Direction(NamedTuple):
    x: Floats
    s: Floats
    y: Floats
    scaled_s: Floats
    scaled_y: Floats


class Path:
    """The iterate x, s and y, with the measures that `_path_following.Iterate` describes. s is 0 on the equalities."""

    def __init__(self, problem: ConicProblem) -> None:
        self.problem, cones = problem, problem.cones
        self._groups: list[tuple[type[scalings.Scaling], Ints]] = [
            *[(scalings.Nonnegative, np.arange(cones.zero, cones.linear)[:, None])] * bool(cones.nonnegative),
            *((scalings.SecondOrder, rows) for rows in cones.second_order_groups),
            *((scalings.Semidefinite, rows) for _, rows in cones.semidefinite_groups),
        ]
        self._equations = NormalEquations(problem.matrix, cones.zero, [rows for _, rows in self._groups])
        self._identity, self._zero = cones.identity(), slice(cones.zero)
        self._move_to(np.zeros(len(problem.cost)), self._identity, self._identity)
        self._has_started = False

    def solution(self, status: Status) -> Solution:
        """The iterate."""
        return Solution(status, self.x, self.y)

    def _start(self) -> None:
        """Go to the least slack and the least multipliers that meet the equations, shifted into the cones."""
        problem, nothing = self.problem, np.zeros(self.problem.cones.size)
        self._factorise()
        primal = self._direction(nothing, problem.offset, 0 * problem.cost)
        dual = self._direction(nothing, nothing, problem.cost)
        self._move_to(primal.x, self._inside(primal.s), self._inside(dual.y))

    def _inside(self, vector: Floats) -> Floats:
        cones = self.problem.cones
        return (
            vector
            + (_FIRST_MARGIN + float(cones.shortfall(vector)[cones.zero :].max(initial=0))) * self._identity
        )

    def advance(self) -> float:
        """Take a step, and return its length. Raises `ArithmeticError` or `LinAlgError` if rounding leaves none."""
        if not self._has_started:
            self._start()
            self._has_started = True
        self._factorise()
        point, residuals = self._each(lambda own, _: own.point), self._residuals
        guess = self._direction(-point, *residuals, solves=1)
        # The predictor's two steps add up to minus the point, so one spectrum gives both lengths.
        least, greatest = self._extremes(guess.scaled_s)
        primal, dual = 1 / max(-least, 1), 1 / max(1 + greatest, 1)
        gap, reached = point @ point, (point + primal * guess.scaled_s) @ (point + dual * guess.scaled_y)
        centre = np.clip(reached / (gap or 1), 0, 1) ** 2 * gap / (self._identity.sum() or 1)
        target = centre * self._identity
        target -= self._each(lambda own, rows: own.product(guess.scaled_s[rows], guess.scaled_y[rows]))
        step = self._direction(self._each(lambda own, rows: own.quotient(target[rows])) - point, *residuals)
        steepness = np.array([-self._extremes(part)[0] for part in (step.scaled_s, step.scaled_y)])
        damping = _LEAST_DAMPING + _DAMPING_RANGE / max(steepness.max(), 1)
        primal, dual = (damping / steepness.clip(damping)).tolist()
        if not np.isfinite(primal * norm(step.x) + dual * norm(step.y)):
            raise ArithmeticError("the step is not finite")
        self._move_to(self.x + primal * step.x, self.s + primal * step.s, self.y + dual * step.y)
        return float(max(primal, dual))

    def _move_to(self, x: Floats, s: Floats, y: Floats) -> None:
        problem, self.x, self.s, self.y = self.problem, x, s, y
        primal, dual = problem.offset + problem.matrix @ x - s, problem.cost - problem.columns @ y
        self._residuals = primal, dual
        self.primal_residual, self.dual_residual = (
            float(np.abs(part).max(initial=0)) for part in (primal, dual)
        )
        self.cost, self.dual_value = float(problem.cost @ x), -float(problem.offset @ y)
        self.gap, self.hidden_gap = float(s @ y), float(abs(primal @ y) + abs(dual @ x))

    def _factorise(self) -> None:
        self._scalings = [(kind(self.s[rows], self.y[rows]), rows) for kind, rows in self._groups]
        self._equations.factorise([own.hessians() for own, _ in self._scalings])

    def _each(self, function: Callable[[scalings.Scaling, Ints], Floats]) -> Floats:
        """The vector that has the function's values on the rows of each group, and 0 on the equalities."""
        vector = np.zeros(len(self.s))
        for own, rows in self._scalings:
            vector[rows] = function(own, rows)
        return vector

    def _direction(
        self, total: Floats, primal_residual: Floats, dual_residual: Floats, solves: int = _MOST_SOLVES
    ) -> _Direction:
        """The direction that removes these residuals, and whose scaled ds and dy add up to `total`."""
        problem, zero = self.problem, self._zero
        allowed = [
            max(_REFINED * float(norm(part)), _NEGLIGIBLE) for part in (dual_residual, primal_residual)
        ]

        def completed(dx: Floats, on_equalities: Floats) -> tuple[_Direction, list[Floats]]:
            """The direction with this dx, and what it misses the dual's equations and the equalities by."""
            ds = problem.matrix @ dx + primal_residual
            scaled_s = self._each(lambda own, rows: own.forward(ds[rows]))
            scaled_y = total - scaled_s
            dy = self._each(lambda own, rows: own.backward(scaled_y[rows]))
            missed, ds[zero], dy[zero] = -ds[zero], 0, on_equalities
            return _Direction(dx, ds, dy, scaled_s, scaled_y), [problem.columns @ dy - dual_residual, missed]

        (direction, misses), least = completed(np.zeros(len(self.x)), np.zeros(problem.cones.zero)), np.inf
        for _ in range(solves):
            dx, on_equalities = self._equations.solve(*misses)
            refined, misses = completed(direction.x + dx, direction.y[zero] + on_equalities)
            error = float(np.max([norm(miss) / most for miss, most in zip(misses, allowed, strict=True)]))
            if error >= least:
                break
            direction, has_stalled, least = refined, error > _STALLED * least, error
            if error <= 1 or has_stalled:
                break
        return direction

    def _extremes(self, step: Floats) -> tuple[float, float]:
        pairs = np.array([(0, 0), *(own.extremes(step[rows]) for own, rows in self._scalings)])
        return float(pairs[:, 0].min()), float(pairs[:, 1].max())
