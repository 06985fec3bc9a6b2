"""One step along the central path X S = mu I: Mehrotra's predictor and corrector, in the HKM direction.

With Z the inverse of S, and R the residual of S = C - sum_i y_i A_i, a direction that aims at X S = T is

    dS = R - sum_i dy_i A_i,      dX = symmetric part of (T - X dS) Z - X,

where dy solves a system whose matrix is the Schur complement trace(A_i X A_j Z). The predictor has T = 0. The
corrector has T = sigma mu I - dX dS, from the predictor's steps and sigma = (its gap / the present gap)^2.

References
----------
Helmberg, Rendl, Vanderbei and Wolkowicz, An interior-point method for semidefinite programming, SIAM Journal on
Optimization 6, 1996. Mehrotra, On the implementation of a primal-dual interior point method, the same, 2, 1992.
"""

from __future__ import annotations

import math

import numpy as np

from relaxkit.conic import (
    ONE_THREAD,
    THREADS_PAY_FROM,
    Floats,
    Solution,
    Status,
    cholesky,
    inverse_from,
    matrix_product,
)
from relaxkit_backends.interior.newton import Newton, Solve
from relaxkit_backends.interior.standard import Standard
from relaxkit_backends.interior.starts import Point
from relaxkit_backends.interior.step_length import StepLength

_LEAST_DAMPING, _DAMPING_RANGE = 0.92, 0.07
"""The share of the way to the boundary that a step goes. It rises with the length of the predictor's step."""
_MOST_DENSE_ENTRIES = 20_000
"""Products with a smaller matrix are quicker in NumPy than in SciPy's sparse format."""


class Iterate:
    """A `point` and its measures, as `_path_following.Iterate` describes them. The gap is <X, S> + s'y."""

    def __init__(self, form: Standard, newton: Newton, point: Point) -> None:
        self._form, self._newton, self.point, matrix = form, newton, point, form.problem.matrix
        self._matrix = matrix.toarray() if np.prod(matrix.shape) < _MOST_DENSE_ENTRIES else matrix
        self._degree = max(form.edges[-1] + len(point.s), 1)
        # R, which is None once a full dual step has removed it.
        self._residuals: list[Floats] | None = [
            cost - block.combination(point.y) - S
            for cost, block, S in zip(form.costs, form.blocks, point.S, strict=True)
        ]
        self._predictor_lengths = StepLength(is_rough=True), StepLength(is_rough=True)
        self._corrector_lengths = StepLength(is_rough=False), StepLength(is_rough=False)
        self._measure()

    def _measure(self) -> None:
        form, problem, (X, x, s, S, y) = self._form, self._form.problem, self.point
        self._without_blocks = problem.offset + self._matrix @ x if len(x) else problem.offset
        self._reduced_cost = problem.cost - y @ self._matrix if len(x) else problem.cost
        missed = self._without_blocks + form.values(X)
        missed[form.inequalities] -= s
        self.cost = _dot(form.costs, X) + float(problem.cost @ x)
        self.dual_value = -float(problem.offset @ y)
        self.gap = _dot(X, S) + float(s @ y[form.inequalities])
        self.primal_residual = math.sqrt(missed @ missed)
        residuals = self._residuals or []
        self.dual_residual = math.sqrt(_dot(residuals, residuals) + self._reduced_cost @ self._reduced_cost)
        charged = float(missed @ y)
        self.hidden_gap = abs(charged) + abs(self.cost - self.dual_value - self.gap - charged)

    def solution(self, status: Status) -> Solution:
        """The point, with a factor of its blocks."""
        return Solution(status, self.point.x, self.point.y, self._form.factor_of(self.point.X))

    def advance(self) -> float:
        """Take one step, and return the longer of its primal and dual lengths.

        Raises
        ------
        ArithmeticError
            If rounding leaves no step.
        """
        with ONE_THREAD.lifted(self._form.size >= THREADS_PAY_FROM):
            return self._advance()

    def _advance(self) -> float:
        (X, x, s, S, y), rows = self.point, self._form.inequalities
        inverses, ratios = [_inverse(matrix) for matrix in S], np.zeros(len(y))
        ratios[rows] = s / y[rows]
        solve = self._newton.factorised(X, inverses, ratios)
        # R Z, and the part -X R Z of each aim.
        turns = self._residuals and list(map(matrix_product, self._residuals, inverses))
        drifts = turns and [-matrix_product(M, turn) for M, turn in zip(X, turns, strict=True)]

        guess, images = self._direction(solve, inverses, drifts, 0.0)
        primal_step, dual_step = self._step_lengths(guess, self._predictor_lengths, 1.0)
        centre, aims = self._centre(guess, primal_step, dual_step), []
        for k, (dX, image, Z) in enumerate(zip(guess.X, images, inverses, strict=True)):
            aims.append(matrix_product(dX, image - turns[k] if turns else image))
            aims[k] += centre * Z + drifts[k] if drifts else centre * Z

        step = self._direction(solve, inverses, aims, (centre - guess.s * guess.y[rows]) / y[rows])[0]
        damping = _LEAST_DAMPING + _DAMPING_RANGE * min(primal_step, dual_step)
        primal_step, dual_step = self._step_lengths(step, self._corrector_lengths, damping)
        X, x, s = _moved(X, step.X, primal_step), x + primal_step * step.x, s + primal_step * step.s
        self.point = Point(X, x, s, _moved(S, step.S, dual_step), y + dual_step * step.y)
        if self._residuals:
            self._residuals = [(1 - dual_step) * R for R in self._residuals] if dual_step < 1 else None
        self._measure()
        return max(primal_step, dual_step)

    def _centre(self, guess: Point, primal_step: float, dual_step: float) -> float:
        """sigma mu."""
        (X, _, s, S, y), rows = self.point, self._form.inequalities
        gap = _dot(X, S) + primal_step * _dot(guess.X, S) + dual_step * _dot(X, guess.S)
        gap += primal_step * dual_step * _dot(guess.X, guess.S)
        gap += float((s + primal_step * guess.s) @ (y[rows] + dual_step * guess.y[rows]))
        return min(1.0, max(gap / (self.gap or 1.0), 0.0)) ** 2 * self.gap / self._degree

    def _direction(
        self, solve: Solve, inverses: list[Floats], aims: list[Floats] | None, slacks: Floats | float
    ) -> tuple[Point, list[Floats]]:
        """The step after which X is `aims` and s is `slacks`, but for the part that depends on dy.

        An aim is (T - X R) Z. Each block's `sum(dy[i] * A[i]) @ Z` is returned too.
        """
        form, point, right_side = self._form, self.point, -self._without_blocks
        if aims:
            right_side -= form.values([aim + aim.T for aim in aims]) / 2
        right_side[form.inequalities] += slacks
        dy, dx = solve(right_side, self._reduced_cost)
        dX, dS, images = [], [], []
        for k, (block, X, Z) in enumerate(zip(form.blocks, point.X, inverses, strict=True)):
            charged = block.combination(dy)
            images.append(block.image(dy, charged, Z))
            whole = matrix_product(X, images[k])
            if aims:
                whole += aims[k]
            dX.append(whole + whole.T)
            dX[k] *= 0.5
            dX[k] -= X
            dS.append(np.subtract(self._residuals[k] if self._residuals else 0.0, charged, out=charged))
        ds = slacks - point.s * (1 + dy[form.inequalities] / point.y[form.inequalities])
        return Point(dX, dx, ds, dS, dy), images

    def _step_lengths(
        self, step: Point, searches: tuple[StepLength, StepLength], damping: float
    ) -> tuple[float, float]:
        """The primal and the dual one: this share of the way to the boundary, and at most 1."""
        point, rows = self.point, self._form.inequalities
        primal = searches[0](point.X, step.X, point.s, step.s)
        dual = searches[1](point.S, step.S, point.y[rows], step.y[rows])
        return min(1.0, damping * primal), min(1.0, damping * dual)


def _inverse(matrix: Floats) -> Floats:
    if (root := cholesky(matrix.copy(), clean=True)) is None:
        raise ArithmeticError("rounding has taken the slack matrix out of its cone")
    return inverse_from(root)


def _moved(matrices: list[Floats], changes: list[Floats], length: float) -> list[Floats]:
    return [matrix + length * change for matrix, change in zip(matrices, changes, strict=True)]


def _dot(first: list[Floats], second: list[Floats]) -> float:
    return float(sum(map(np.vdot, first, second)))
