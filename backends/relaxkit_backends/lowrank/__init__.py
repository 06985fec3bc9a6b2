"""The built-in low-rank solver: the Burer-Monteiro factorisation X = V V', with few columns in V.

    minimise  <C, V V'> + c'x   subject to   b + A x + rows(V V') in the cones

The problem in V is not convex. A stationary V solves the semidefinite problem if its slack matrix
S = C - sum_i y_i A_i is semidefinite, and a negative eigenvector of S is a column to add to V.

Six methods share this form. The first that suits the problem runs, and the next takes over if it stalls:
`douglas_rachford`, `elimination`, `fiedler`, `mixing`, `newton` and `multipliers`.

References
----------
Burer and Monteiro, A nonlinear programming algorithm for solving semidefinite programs via low-rank
factorization, Mathematical Programming 95, 2003.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from relaxkit.conic import ConicBackend, ConicProblem, Estimate, Settings, Size, Solution, SolverError, Status
from relaxkit_backends._starts import fitting_start
from relaxkit_backends.lowrank.douglas_rachford import split_hinges
from relaxkit_backends.lowrank.elimination import suits_elimination, variable_projection
from relaxkit_backends.lowrank.estimate import estimate, fallback_estimate
from relaxkit_backends.lowrank.fiedler import fiedler_iteration
from relaxkit_backends.lowrank.hinges import hinges_of
from relaxkit_backends.lowrank.mixing import mixing_method
from relaxkit_backends.lowrank.multipliers import method_of_multipliers
from relaxkit_backends.lowrank.newton import newton_rounds
from relaxkit_backends.lowrank.progress import no_solution
from relaxkit_backends.lowrank.structure import Structure


class LowRank(ConicBackend):
    """The solver `lowrank`. Its one option, `rank`, is the number of columns to start with."""

    takes_blocks = True
    warm_starts = True

    def solve(self, problem: ConicProblem, settings: Settings) -> Solution:
        """The first solution that looks converged."""
        return next(self.attempts(problem, settings, None))

    def attempts(
        self, problem: ConicProblem, settings: Settings, start: Solution | None
    ) -> Iterator[Solution]:
        """Ever more accurate solutions, from a `start` as `fitting_start` describes it."""
        _check_options(problem, settings)
        structure = Structure(problem)
        return map(
            structure.with_own_axis, self._solutions(structure, settings, fitting_start(problem, start))
        )

    def estimate(self, size: Size) -> Estimate:
        """The time and memory of the method that it would begin with."""
        return estimate(size)

    def trial(self) -> ConicBackend:
        """This solver with its quick methods only, for `auto` to try."""
        return _Trial(self.name)

    def fallback(self) -> ConicBackend:
        """This solver with its general method only, for `auto` to weigh once the trial has stalled."""
        return _Fallback(self.name)

    def _solutions(
        self, structure: Structure, settings: Settings, start: Solution | None
    ) -> Iterator[Solution]:
        if start is None and (hinges := hinges_of(structure)):
            start = yield from split_hinges(hinges, structure, settings)
        if start is None and suits_elimination(structure):
            start = yield from variable_projection(structure, settings)
        if structure.suits_fiedler:
            stalled = yield from fiedler_iteration(structure, settings)
            if stalled is None:
                return
        elif structure.suits_mixing:
            stalled = yield from mixing_method(structure, settings, start)
            if stalled is None:
                return
            start = stalled
        else:
            stalled = None
        # Newton rounds fare no better on the constraints that have stalled the mixing method.
        if structure.suits_newton and not (stalled and structure.is_coupled):
            stalled = yield from newton_rounds(structure, settings, start)
        yield from self._last_resort(structure, settings, start, stalled)

    def _last_resort(
        self, structure: Structure, settings: Settings, start: Solution | None, stalled: Solution | None
    ) -> Iterator[Solution]:
        return method_of_multipliers(structure, settings, start)


class _Trial(LowRank):
    def _last_resort(
        self, structure: Structure, settings: Settings, start: Solution | None, stalled: Solution | None
    ) -> Iterator[Solution]:
        if settings.has_rival:
            return iter([replace(stalled or no_solution(structure), status=Status.ITERATION_LIMIT)])
        return super()._last_resort(structure, settings, start, stalled)


class _Fallback(LowRank):
    def estimate(self, size: Size) -> Estimate:
        return fallback_estimate(size)

    def _solutions(
        self, structure: Structure, settings: Settings, start: Solution | None
    ) -> Iterator[Solution]:
        return method_of_multipliers(structure, settings, start)


def _check_options(problem: ConicProblem, settings: Settings) -> None:
    rank = settings.options.get("rank")
    if set(settings.options) - {"rank"} or not (rank is None or (type(rank) is int and rank > 0)):
        raise SolverError(
            f"lowrank has one option, rank, a positive whole number; got {dict(settings.options)}"
        )
    if rank is not None and not problem.orders:
        raise SolverError("the option rank has no effect, since this problem has no matrix to factorise")
