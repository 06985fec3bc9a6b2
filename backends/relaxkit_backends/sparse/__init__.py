"""The built-in interior-point method for many small cones, as the moment hierarchy and chordal blocks give them.

scalings    the algebra of each kind of cone, for all cones of one size at once
normal      the sparse normal equations, which CHOLMOD factorises
path        the step
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.linalg import norm

from relaxkit.conic import ConicBackend, ConicProblem, Estimate, Settings, Size, Solution, SolverError, Status

if TYPE_CHECKING:
    from relaxkit_backends.sparse.path import Path

# Errors are in units of the tolerance.
_FIRST_TARGET, _TIGHTENING, _GOOD_ENOUGH = 0.1, 0.1, 0.9
"""The error at which a proof is tried, the share of it after a refusal, and what is solved if the path stalls."""
_MOST_RESIDUAL = 1e-5
"""Whatever the tolerance. A proof must repair the residual, and loses much more than its size."""

_MOST_ITERATIONS, _SHORTEST_STEP, _PATIENCE = 150, 1e-6, 12
"""The path has stalled after so many steps in all, after one so short, or after so many that set no record."""
_RAY = 1e8
"""The data are of unit size, so a value this many times its side's residual comes from a ray."""

_BYTES_PER_PAIR = 70
"""While the pattern of the normal equations is sorted."""


class SparseInterior(ConicBackend):
    """The solver `sparse`. It has no options."""

    requires = ("cvxopt",)

    def solve(self, problem: ConicProblem, settings: Settings) -> Solution:
        """The first solution within the tolerance."""
        return next(self.attempts(problem, settings, None))

    def attempts(
        self, problem: ConicProblem, settings: Settings, start: Solution | None
    ) -> Iterator[Solution]:
        """Ever more accurate solutions. It makes no use of a start."""
        from relaxkit_backends.sparse.path import Path

        if settings.options:
            raise SolverError(f"{self.name} has no options; got {dict(settings.options)}")
        return _followed(Path(problem), settings)

    def clique_cost(self, order: int) -> float:
        """A block puts a dense square of its packed size in the normal equations."""
        return float(order + 1) ** 4

    def estimate(self, size: Size) -> Estimate:
        """The seconds are fits to timings on one core. Without large blocks, Clarabel's are the fewer."""
        packed = np.array([order * (order + 1) / 2 for order in size.cones.semidefinite])
        listed = size.nonzeros + size.cones.size + size.scalars
        pairs = max(size.pairs, float(np.sum(packed**2)))
        seconds = (
            0.1 + 1e-7 * pairs + 5e-11 * float(np.sum(packed**3)) + 6e-6 * listed + 1e-4 * size.cones.zero
        )
        return Estimate(seconds, _BYTES_PER_PAIR * pairs + 300 * listed)


def _followed(path: Path, settings: Settings) -> Iterator[Solution]:
    target, least, best, best_step = _FIRST_TARGET, math.inf, _solution(path, Status.INACCURATE), 0
    for steps in range(1, _MOST_ITERATIONS):
        if ending := settings.budget.exhausted():
            yield replace(best, status=ending)
            return
        if steps > best_step + _PATIENCE or not _has_advanced(path, is_first=steps == 1):
            break
        error = _error(path, settings)
        if settings.verbose:
            print(f"sparse: {steps} steps, error {error:.3g} of tol", file=sys.stderr)
        if error < least:
            least, best, best_step = error, _solution(path, Status.INACCURATE), steps
        if error <= target:
            yield _solution(path, Status.SOLVED)
            target = _TIGHTENING * error
        if ending := Status.ITERATION_LIMIT if steps == settings.max_iterations else _ray(path):
            yield _solution(path, ending)
            return
    yield replace(best, status=Status.SOLVED) if least <= _GOOD_ENOUGH else best


def _has_advanced(path: Path, is_first: bool) -> bool:
    try:
        with np.errstate(all="ignore"):
            if is_first:
                path.start()
            return path.advance() > _SHORTEST_STEP
    except (ArithmeticError, np.linalg.LinAlgError):
        return False


def _solution(path: Path, status: Status) -> Solution:
    return Solution(status, path.x, path.y)


def _error(path: Path, settings: Settings) -> float:
    """The gap, with what the residuals may hide of it, or else the larger residual."""
    problem, primal, dual = path.problem, path.primal_residual, path.dual_residual
    gap = path.s @ path.y + abs(primal @ path.y) + abs(dual @ path.x)
    allowed = settings.allowance(problem.constant + float(problem.cost @ path.x), 1.0)
    residual = max(np.abs(part).max(initial=0) for part in (primal, dual))
    return float(max(gap / allowed, residual / min(settings.tol, _MOST_RESIDUAL)))


def _ray(path: Path) -> Status | None:
    problem = path.problem
    if -problem.offset @ path.y > _RAY * (1 + norm(path.dual_residual)):
        return Status.INFEASIBLE
    return Status.UNBOUNDED if -problem.cost @ path.x > _RAY * (1 + norm(path.primal_residual)) else None
