"""Mehrotra's predictor and corrector along the central path, in the direction of Helmberg, Kojima and Monteiro."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from relaxkit.conic import Floats, cholesky, inverse_from, matrix_product
from relaxkit_backends.interior.newton import Newton, Solve
from relaxkit_backends.interior.reach import Reach
from relaxkit_backends.interior.standard import Standard


class Direction(NamedTuple):
    X: list[Floats]
    x: Floats
    s: Floats
    S: list[Floats]
    y: Floats


class Iterate:
    """Blocks X, scalars x and slacks s of the inequalities; slack matrices S and multipliers y."""

    def __init__(self, form: Standard, stalled: Iterate | None = None) -> None:
        """After an iterate that has `stalled`, it starts well outside of that one."""
        self._form, self._newton, problem = form, Newton(form), form.problem
        self._matrix = problem.matrix.toarray() if np.prod(problem.matrix.shape) < 20_000 else problem.matrix
        identities = [np.eye(block.order) for block in form.blocks]
        size = 10 * _largest(stalled.X) if stalled else _first_size(form, identities)
        self.X: list[Floats] = [size * identity for identity in identities]
        self.x, self.y = np.zeros(len(problem.cost)), np.zeros(len(problem.offset))
        self.s = np.maximum((problem.offset + form.values(self.X))[form.signed], size)
        price = max([1.0, *(2 * math.sqrt(np.vdot(cost, cost) / len(cost)) for cost in form.costs)])
        price *= 1.0 if size == 1 else 5.0
        price = max(price, 10 * _largest(stalled.S)) if stalled else price
        self._first = size, price
        self.S: list[Floats] = [price * identity for identity in identities]
        # A scalar that is dear, as the multiplier of a loose bound is, starts close to its own bound.
        self.s = 1 / np.maximum(1 / self.s, self._newton.prices()[form.signed] / (price * size))
        self.y[form.signed] = price * size / self.s
        self._degree = max(form.edges[-1] + len(self.s), 1)
        self._residuals: list[Floats] | None = [
            cost - block.combination(self.y) - S
            for cost, block, S in zip(form.costs, form.blocks, self.S, strict=True)
        ]
        self._reaches = [(Reach(rough), Reach(rough)) for rough in (True, False)]
        self._measure()

    @property
    def has_outgrown_start(self) -> bool:
        """A path that begins inside its solution often stalls."""
        return _largest(self.X) > 30 * self._first[0] or _largest(self.S) > 30 * self._first[1]

    def _measure(self) -> None:
        form, problem = self._form, self._form.problem
        self._fixed = problem.offset + self._matrix @ self.x if len(self.x) else problem.offset
        self._reduced = problem.cost - self.y @ self._matrix if len(self.x) else problem.cost
        missed = self._fixed + form.values(self.X)
        missed[form.signed] -= self.s
        self.cost = _dot(form.costs, self.X) + float(problem.cost @ self.x)
        self.dual = -float(problem.offset @ self.y)
        self.gap = _dot(self.X, self.S) + float(self.s @ self.y[form.signed])
        self.primal_error = math.sqrt(missed @ missed)
        residuals = self._residuals or []
        self.dual_error = math.sqrt(_dot(residuals, residuals) + self._reduced @ self._reduced)
        # What the two errors may hide in the objective.
        charged = float(missed @ self.y)
        self.doubt = abs(charged) + abs(self.cost - self.dual - self.gap - charged)

    def advance(self) -> float:
        """Take one step and return the longer of its two lengths. Raises ArithmeticError if there is none."""
        signed, y = self._form.signed, self.y[self._form.signed]
        inverses, ratios = [_inverse(S) for S in self.S], np.zeros(len(self.y))
        ratios[signed] = self.s / y
        solve = self._newton.factorised(self.X, inverses, ratios)
        drifts = self._residuals and [
            -matrix_product(X, residual) for X, residual in zip(self.X, self._residuals, strict=True)
        ]
        guess = self._direction(solve, inverses, drifts, 0.0)
        ahead, behind = (min(1.0, length) for length in self._reach(guess, 0))
        gap = _dot(self.X, self.S) + ahead * _dot(guess.X, self.S) + behind * _dot(self.X, guess.S)
        gap += ahead * behind * _dot(guess.X, guess.S)
        gap += float((self.s + ahead * guess.s) @ (y + behind * guess.y[signed]))
        centre = min(1.0, max(gap / (self.gap or 1.0), 0.0)) ** 2 * self.gap / self._degree

        aims = []
        for k, (block, dX, dS) in enumerate(zip(self._form.blocks, guess.X, guess.S, strict=True)):
            aim = dX * -dS.diagonal() if block.is_diagonal and not drifts else matrix_product(dX, -dS)
            aims.append(aim + drifts[k] if drifts else aim)
            aims[k].ravel()[:: len(aim) + 1] += centre
        step = self._direction(solve, inverses, aims, (centre - guess.s * guess.y[signed]) / y)
        share = 0.92 + 0.07 * min(ahead, behind)
        ahead, behind = (min(1.0, share * length) for length in self._reach(step, 1))
        self.X, self.x, self.s = (
            _moved(self.X, step.X, ahead),
            self.x + ahead * step.x,
            self.s + ahead * step.s,
        )
        self.S, self.y = _moved(self.S, step.S, behind), self.y + behind * step.y
        if self._residuals:
            self._residuals = (
                [(1 - behind) * residual for residual in self._residuals] if behind < 1 else None
            )
        self._measure()
        return max(ahead, behind)

    def _direction(
        self, solve: Solve, inverses: list[Floats], aims: list[Floats] | None, slacks: Floats | float
    ) -> Direction:
        """The step after which X is `aims @ inverses` and s is `slacks`, but for the part that depends on dy."""
        form, first, targets = self._form, -self._fixed, {}
        if aims:
            reached = np.zeros(len(first))
            for k, (block, aim, Z) in enumerate(zip(form.blocks, aims, inverses, strict=True)):
                if block.is_diagonal:
                    block.add_diagonal_values(reached, aim, Z)
                else:
                    targets[k] = matrix_product(aim, Z)
                    block.add_values(reached, (targets[k] + targets[k].T) / 2)
            first -= reached
        first[form.signed] += slacks
        dy, dx = solve(first, self._reduced)
        dX, dS = [], []
        for k, (block, X, Z) in enumerate(zip(form.blocks, self.X, inverses, strict=True)):
            if block.is_diagonal:
                change = np.diag(-block.diagonal(dy))
                whole = matrix_product(aims[k] - X * change.diagonal() if aims else X * -change.diagonal(), Z)
            else:
                change = block.combination(-dy)
                whole = matrix_product(matrix_product(X, change), Z)
                whole = np.subtract(targets.get(k, 0.0), whole, out=whole)
            dX.append(whole + whole.T)
            dX[k] *= 0.5
            dX[k] -= X
            dS.append(self._residuals[k] + change if self._residuals else change)
        ds = slacks - self.s * (1 + dy[form.signed] / self.y[form.signed])
        return Direction(dX, dx, ds, dS, dy)

    def _reach(self, step: Direction, stage: int) -> tuple[float, float]:
        """Lengths at which each side is still inside its cones."""
        signed, (primal, dual) = self._form.signed, self._reaches[stage]
        return primal(self.X, step.X, self.s, step.s), dual(self.S, step.S, self.y[signed], step.y[signed])


def _first_size(form: Standard, identities: list[Floats]) -> float:
    """A lift is scaled so that the identity nearly solves it. Anything else starts well outside its solution."""
    problem = form.problem
    if not len(problem.cost) and problem.cones.linear >= problem.order > 0:
        tight = (problem.offset + form.values(identities) == 0) & (problem.block_rows.lengths <= 2)
        if tight.sum() >= form.edges[-1]:
            return 1.0
    # A loose bound on a scalar says nothing of the solution's size.
    telling = form.has_terms | (np.arange(len(problem.offset)) < problem.cones.zero)
    return 5 * max(1.0, float(np.abs(problem.offset[telling]).max(initial=0)))


def _largest(matrices: list[Floats]) -> float:
    return max([1.0, *(float(matrix.diagonal().max()) for matrix in matrices)])


def _inverse(matrix: Floats) -> Floats:
    if (root := cholesky(matrix.copy(), clean=True)) is None:
        raise ArithmeticError("rounding has taken the slack matrix out of its cone")
    return inverse_from(root)


def _moved(matrices: list[Floats], changes: list[Floats], length: float) -> list[Floats]:
    return [matrix + length * change for matrix, change in zip(matrices, changes, strict=True)]


def _dot(first: list[Floats], second: list[Floats]) -> float:
    return float(sum(map(np.vdot, first, second)))
