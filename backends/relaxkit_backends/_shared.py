"""What the adapters of outside conic solvers have in common."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from relaxkit.conic import (
    Budget,
    ConicBackend,
    ConicProblem,
    Estimate,
    Settings,
    Size,
    Solution,
    SolverError,
    Status,
)
from relaxkit_backends._worker import GRACE_SECONDS, call_in_worker, has_other_threads

LONG_SOLVE_SECONDS = 10 * GRACE_SECONDS
"""An interior-point method takes ten steps or more, so in a shorter solve each is short enough to wait for."""


class OutsideInteriorPoint(ConicBackend):
    """An outside interior-point solver. It can stop only between iterations, so a long solve runs in a worker."""

    changes_global_state: ClassVar[bool] = False
    """If so, it also runs in a worker whenever there are other threads."""

    @abstractmethod
    def solve_here(self, problem: ConicProblem, settings: Settings) -> Solution:
        """Solve in this process."""

    @abstractmethod
    def estimate(self, size: Size) -> Estimate:
        """The time and memory that a problem of this size needs."""

    def solve(self, problem: ConicProblem, settings: Settings) -> Solution:
        """Solve in this process if that is safe, and in a worker otherwise."""
        is_long = self.estimate(flat_size(problem)).seconds > LONG_SOLVE_SECONDS
        if is_long or (self.changes_global_state and has_other_threads()):
            solve = partial(self.solve_here, problem, settings)
            found: Solution = call_in_worker(solve, settings, partial(stopped_solution, problem))
            return found
        return self.solve_here(problem, settings)


def flat_size(problem: ConicProblem) -> Size:
    """The size of a problem that has no blocks."""
    return Size(len(problem.cost), problem.matrix.nnz, problem.cones)


def packed_square_cost(order: int) -> float:
    """The relative cost of a block that puts a dense square of its packed size in a sparse linear system."""
    return float(order + 1) ** 4


def stopped_solution(problem: ConicProblem, status: Status, latest: Solution | None) -> Solution:
    """What is left of a solve whose worker was ended: its latest iterate, or zeros."""
    if latest is None:
        return replace(
            solution_from(problem, status), factor=np.zeros((problem.order, min(problem.order, 1)))
        )
    return replace(latest, status=status)


def stop_check(budget: Budget) -> Callable[[], Status | None]:
    """A function to call between iterations, for a solver that shows no iterate until it returns.

    It gives the reason to stop, and does so early if one more iteration would get the worker ended.
    """
    last_call, reason = None, None

    def check() -> Status | None:
        nonlocal last_call, reason
        now = time.perf_counter()
        is_too_late = last_call is not None and now - last_call > budget.remaining + GRACE_SECONDS / 2
        last_call = now
        reason = reason or budget.exhausted() or (Status.TIME_LIMIT if is_too_late else None)
        return reason

    return check


def interior_tolerance(settings: Settings) -> float:
    """An interior-point method gains two digits in an iteration or two, so it always runs to eight."""
    return min(settings.tol, 1e-8)


def out_of_iterations(settings: Settings, option: str) -> Status:
    """Only a limit that the user set is reported as one; at the solver's own, `auto` tries another solver."""
    asked = settings.max_iterations is not None or option in settings.options
    return Status.ITERATION_LIMIT if asked else Status.INACCURATE


def solution_from(
    problem: ConicProblem, status: Status, scalars: Any = None, multipliers: Any = None
) -> Solution:
    """A solver's vectors as a `Solution`, with zeros for one that is absent or not finite."""

    def finite(vector: Any, length: int) -> Any:
        values = np.zeros(length) if vector is None else np.array(vector, dtype=np.float64).ravel()
        return values if np.isfinite(values).all() else np.zeros(length)

    return Solution(status, finite(scalars, len(problem.cost)), finite(multipliers, len(problem.offset)))


@contextmanager
def blaming_options(solver: str, settings: Settings, *errors: type[Exception]) -> Iterator[None]:
    """Report these errors as a refusal of the user's options, if there are any."""
    try:
        yield
    except errors as error:
        if not settings.options:
            raise
        raise SolverError(f"{solver} refuses the options {dict(settings.options)}: {error}") from error
