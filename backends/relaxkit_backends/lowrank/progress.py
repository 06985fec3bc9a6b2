"""The limits and the log that all the methods share."""

from __future__ import annotations

import sys
from collections.abc import Generator

import numpy as np

from relaxkit.conic import Floats, Settings, Solution, Status
from relaxkit_backends.lowrank.accuracy import Errors
from relaxkit_backends.lowrank.structure import Structure

QuickMethod = Generator[Solution, None, Solution | None]
"""It yields solutions that look converged, and returns its last iterate if another method should take over."""


def no_solution(structure: Structure) -> Solution:
    """What a method leaves that has no iterate to offer."""
    problem = structure.problem
    scalars, multipliers = np.zeros(len(problem.cost)), np.zeros(problem.cones.size)
    return Solution(Status.INACCURATE, scalars, multipliers, np.zeros((problem.order, 1)))


def report(settings: Settings, progress: str, V: Floats, errors: Errors) -> None:
    """Print one line of the log, if the user has asked for one."""
    if settings.verbose:
        sides = f"primal error {errors.primal:.3g} and dual error {errors.dual:.3g} of tol"
        print(f"lowrank: {progress}, rank {V.shape[1]}, {sides}", file=sys.stderr)


def steps_left(settings: Settings, done: int, wanted: int) -> int:
    """How many of the `wanted` steps the iteration limit allows after those that are `done`."""
    return min(wanted, settings.max_iterations - done) if settings.max_iterations else wanted


def limit_after(settings: Settings, done: int, errors: Errors) -> Status | None:
    """The limit that ends the solve after this many steps, if one does."""
    is_outrun = settings.pace is not None and settings.pace.is_outrun(done, errors.total)
    is_over = is_outrun or steps_left(settings, done, 1) <= 0
    return settings.budget.exhausted() or (Status.ITERATION_LIMIT if is_over else None)
