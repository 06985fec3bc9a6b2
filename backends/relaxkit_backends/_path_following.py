"""The outer loop of both interior-point methods: it takes steps, offers iterates, and sees stalls and rays."""

from __future__ import annotations

import math
import sys
from collections.abc import Generator, Iterable, Iterator
from copy import copy
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from relaxkit.conic import ConicProblem, Settings, Solution, Status
from relaxkit_backends._worker import checkpoint

# Errors are in units of the tolerance.
_TIGHTENING, _GOOD_ENOUGH = 0.1, 0.9
"""The share of a refused error at which a proof is tried again, and what is solved if the path stalls."""
_MOST_RESIDUAL = 1e-5
"""Whatever the tolerance. A proof must repair the residual, and loses much more than its size."""

_SHORTEST_STEP = 1e-6
_PROGRESS, _ENDGAME = 0.9, 1e-2
"""A step is idle if it leaves this share of the error, once the relative error is below the second number. Before
that the error may well rise."""


class Method(NamedTuple):
    """What differs between the methods.

    Attributes
    ----------
    name : str
    first_target : float
        The error at which a proof is first tried.
    patience, most_steps : int
        A path has stalled after so many idle steps in a row, or so many steps in all.
    ray : float
        The data are of unit size, so a value this many times its side's residual comes from a ray.
    wanted : float
        If this error is below `first_target`, the path goes on to it for as long as that is easy.
    """

    name: str
    first_target: float
    patience: int
    most_steps: int
    ray: float
    wanted: float = math.inf


class Iterate(Protocol):
    """A point inside the cones, which need not be feasible. A shallow copy must stay where it is.

    Attributes
    ----------
    cost, dual_value, gap : float
        The two objectives without the constant, and the product of the slacks and their multipliers.
    primal_residual, dual_residual : float
        The sizes of what each side misses.
    hidden_gap : float
        What those residuals may hide in the objectives.
    """

    cost: float
    dual_value: float
    gap: float
    primal_residual: float
    dual_residual: float
    hidden_gap: float

    def advance(self) -> float:
        """Take one step, and return its length. Raises `ArithmeticError` or `LinAlgError` if rounding leaves none."""

    def solution(self, status: Status) -> Solution:
        """The point as a solution."""


def path_following(
    method: Method, problem: ConicProblem, firsts: Iterable[Iterate], settings: Settings
) -> Iterator[Solution]:
    """Yield solutions within the tolerance, each more accurate than the last.

    Parameters
    ----------
    method, problem, settings
        Those of the solve.
    firsts
        Where to begin. If a path stalls, the next one is followed.
    """
    run = _Run(method, problem, settings)
    for first in firsts:
        has_stalled = yield from run.follow(first)
        if not has_stalled:
            return
        if run.least_error <= _GOOD_ENOUGH:
            yield run.solution(Status.SOLVED, run.best)
            return
    yield run.solution(Status.INACCURATE, run.best)


class _Run:
    """What the paths of one solve share: the count of steps, the target and the best iterate."""

    best: Iterate

    def __init__(self, method: Method, problem: ConicProblem, settings: Settings) -> None:
        self._method, self._problem, self._settings = method, problem, settings
        self._steps, self.least_error = 0, math.inf
        self._target, self._patience = min(method.first_target, method.wanted), method.patience
        self._first_within_tol: Iterate | None = None

    def follow(self, iterate: Iterate) -> Generator[Solution, None, bool]:
        """Follow one path. Returns True if it has stalled, and False if the solve is over."""
        method, settings = self._method, self._settings
        least, idle, last_step = math.inf, 0, self._steps + method.most_steps
        while True:
            error = self._note(iterate)
            idle = 0 if error < _PROGRESS * least or least * settings.tol > _ENDGAME else idle + 1
            least = min(least, error)
            if error <= self._target:
                yield self.solution(Status.SOLVED, iterate)
                self._target, self._patience = _TIGHTENING * error, method.patience
            is_last = self._steps == settings.max_iterations
            ending = Status.ITERATION_LIMIT if is_last else _ray(iterate, method.ray)
            if ending := settings.budget.exhausted() or ending:
                yield self.solution(ending, iterate)
                return False
            if idle > self._patience or self._steps >= last_step or not self._advance(iterate):
                return True

    def _advance(self, iterate: Iterate) -> bool:
        """Take a step, and say whether it was one."""
        self._steps += 1
        try:
            with np.errstate(all="ignore"):
                return iterate.advance() > _SHORTEST_STEP and math.isfinite(iterate.gap)
        except (ArithmeticError, np.linalg.LinAlgError):
            return False

    def _note(self, iterate: Iterate) -> float:
        """Its error. The best iterate so far is kept."""
        problem, settings = self._problem, self._settings
        allowed = settings.allowance(problem.constant + iterate.cost, math.sqrt(max(problem.order, 1)))
        residual = max(iterate.primal_residual, iterate.dual_residual) / min(settings.tol, _MOST_RESIDUAL)
        error = max((iterate.gap + iterate.hidden_gap) / allowed, residual)
        if settings.verbose:
            print(f"{self._method.name}: {self._steps} steps, error {error:.3g} of tol", file=sys.stderr)
        if error < self.least_error or not self._steps:
            self.best, self.least_error = copy(iterate), min(self.least_error, error)
            checkpoint(lambda: self.solution(Status.INACCURATE, iterate))
            if error <= self._method.first_target and self._first_within_tol is None:
                # Digits that nobody has asked for are not worth a struggle.
                self._first_within_tol, self._patience = self.best, 1
        return error

    def solution(self, status: Status, iterate: Iterate) -> Solution:
        """The iterate as a solution. An earlier one within the tolerance goes along, since it is easier to prove."""
        found = replace(iterate.solution(status), value=self._problem.constant + iterate.cost)
        first = self._first_within_tol
        if first is None or first.gap == iterate.gap:
            return found
        return replace(found, earlier=self.solution(status, first))


def _ray(iterate: Iterate, ratio: float) -> Status | None:
    if iterate.dual_value > ratio * (1 + iterate.dual_residual):
        return Status.INFEASIBLE
    return Status.UNBOUNDED if -iterate.cost > ratio * (1 + iterate.primal_residual) else None
