"""Mehrotra's predictor and corrector along the central path, in the direction of Helmberg, Kojima and Monteiro."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from relaxkit.conic import Floats
from relaxkit_backends.interior.newton import Newton, Solve
from relaxkit_backends.interior.standard import Standard

_LENGTHS = (1.1, 1.03, 0.99, 0.95, 0.9, 0.84, 0.77, 0.7, 0.62, 0.53, 0.44, 0.35, 0.27, 0.2, 0.14)
"""The steps that are tried. A few Cholesky factorisations cost far less than the eigenvalue that gives the best."""


class Direction(NamedTuple):
    X: list[Floats]
    x: Floats
    s: Floats
    S: list[Floats]
    y: Floats


class Iterate:
    """Blocks X, scalars x and slacks s of the inequalities; slack matrices S and multipliers y."""

    def __init__(self, form: Standard) -> None:
        self._form, self._newton, problem = form, Newton(form), form.problem
        self._matrix = problem.matrix.toarray() if np.prod(problem.matrix.shape) < 20_000 else problem.matrix
        identities = [np.eye(block.order) for block in form.blocks]
        size = _first_size(form, identities)
        self.X = [size * identity for identity in identities]
        self.x, self.y = np.zeros(len(problem.cost)), np.zeros(len(problem.offset))
        self.s = np.maximum((problem.offset + form.values(self.X))[form.signed], size)
        price = max([1.0, *(2 * math.sqrt(np.vdot(cost, cost) / len(cost)) for cost in form.costs)])
        price *= 1.0 if size == 1 else 10.0
        self.S = [price * identity for identity in identities]
        self.y[form.signed] = price * size / self.s
        self._degree = max(form.edges[-1] + len(self.s), 1)
        self._residuals: list[Floats] | None = [
            cost - block.combination(self.y) - S
            for cost, block, S in zip(form.costs, form.blocks, self.S, strict=True)
        ]
        self._measure()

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
            X @ residual for X, residual in zip(self.X, self._residuals, strict=True)
        ]
        guess = self._direction(solve, inverses, drifts and [-drift for drift in drifts], 0.0)
        ahead, behind = (min(1.0, length) for length in self._reach(guess))
        gap = _dot(_moved(self.X, guess.X, ahead), _moved(self.S, guess.S, behind))
        gap += float((self.s + ahead * guess.s) @ (y + behind * guess.y[signed]))
        shorter = min(ahead, behind)
        centre = (
            min(1.0, max(gap / (self.gap or 1.0), 0.0)) ** max(1.0, 3 * shorter**2) * self.gap / self._degree
        )

        aims = []
        for k, (dX, dS) in enumerate(zip(guess.X, guess.S, strict=True)):
            aims.append(aim := -(dX @ dS + drifts[k]) if drifts else -(dX @ dS))
            aim.ravel()[:: len(aim) + 1] += centre
        step = self._direction(solve, inverses, aims, (centre - guess.s * guess.y[signed]) / y)
        ahead, behind = (min(1.0, (0.9 + 0.08 * shorter) * length) for length in self._reach(step))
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
        form, first = self._form, -self._fixed
        if aims:
            targets = [_symmetric(aim @ Z) for aim, Z in zip(aims, inverses, strict=True)]
            first -= form.values(targets)
        first[form.signed] += slacks
        dy, dx = solve(first, self._reduced)
        dX, dS = [], []
        for k, (block, X, Z) in enumerate(zip(form.blocks, self.X, inverses, strict=True)):
            change = block.combination(dy)
            dX.append(_symmetric(X @ change @ Z) - X)
            if aims:
                dX[k] += targets[k]
            dS.append(self._residuals[k] - change if self._residuals else -change)
        ds = slacks - self.s * (1 + dy[form.signed] / self.y[form.signed])
        return Direction(dX, dx, ds, dS, dy)

    def _reach(self, step: Direction) -> tuple[float, float]:
        """Lengths at which each side is still inside its cones."""
        signed = self._form.signed
        return _longest(self.X, step.X, self.s, step.s), _longest(
            self.S, step.S, self.y[signed], step.y[signed]
        )


def _first_size(form: Standard, identities: list[Floats]) -> float:
    """A lift is scaled so that the identity nearly solves it. Anything else starts well outside its solution."""
    problem = form.problem
    if not len(problem.cost) and problem.cones.linear >= problem.order > 0:
        tight = (problem.offset + form.values(identities) == 0) & (problem.block_rows.lengths <= 2)
        if tight.sum() >= form.edges[-1]:
            return 1.0
    return 10 * max(1.0, float(np.abs(problem.offset).max(initial=0)))


def _longest(matrices: list[Floats], changes: list[Floats], vector: Floats, change: Floats) -> float:
    length = _LENGTHS[0]
    if len(vector):
        length = 1 / max(1 / length, -float((change / vector).min()))
    for matrix, step in zip(matrices, changes, strict=True):
        if not _is_definite(matrix + length * step):
            length = _bisected(matrix, step, length)
    return length


def _bisected(matrix: Floats, step: Floats, too_long: float) -> float:
    scale = 1.0
    while scale > 1e-8:
        fails, holds = sum(scale * length >= too_long for length in _LENGTHS) - 1, len(_LENGTHS)
        while holds - fails > 1:
            middle = (fails + holds) // 2
            if _is_definite(matrix + scale * _LENGTHS[middle] * step):
                holds = middle
            else:
                fails = middle
        if holds < len(_LENGTHS):
            return scale * _LENGTHS[holds]
        scale *= 0.1
    return 0.0


def _is_definite(matrix: Floats) -> bool:
    return not lapack.dpotrf(matrix.T, 1, 0, 1)[1]


def _inverse(matrix: Floats) -> Floats:
    root, failure = lapack.dpotrf(matrix.T, lower=True)
    if failure:
        raise ArithmeticError("rounding has taken the slack matrix out of its cone")
    root = lapack.dtrtri(root, lower=True, overwrite_c=True)[0]
    return np.asarray(root.T @ root)


def _symmetric(matrix: Floats) -> Floats:
    total = matrix + matrix.T
    total *= 0.5
    return total


def _moved(matrices: list[Floats], changes: list[Floats], length: float) -> list[Floats]:
    return [matrix + length * change for matrix, change in zip(matrices, changes, strict=True)]


def _dot(first: list[Floats], second: list[Floats]) -> float:
    return float(sum(map(np.vdot, first, second)))
