"""The built-in solver. It keeps X = V V' with few columns, and reads its structure from the conic problem."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from relaxkit.conic import ConicBackend, ConicProblem, Estimate, Settings, Size, Solution, SolverError, Status
from relaxkit_backends.lowrank.estimate import estimate
from relaxkit_backends.lowrank.multipliers import method_of_multipliers
from relaxkit_backends.lowrank.newton import newton_rounds
from relaxkit_backends.lowrank.structure import Structure
from relaxkit_backends.lowrank.sweeps import row_sweeps


class LowRank(ConicBackend):
    """Row updates where V's rows are bounded or convex, Newton rounds for a few dense constraints, or else L-BFGS.

    The option `rank` sets the number of columns to start with.
    """

    takes_blocks = True
    warm_starts = True

    def solve(self, problem: ConicProblem, settings: Settings) -> Solution:
        return next(self.attempts(problem, settings, None))

    def attempts(
        self, problem: ConicProblem, settings: Settings, start: Solution | None
    ) -> Iterator[Solution]:
        rank = settings.options.get("rank")
        if set(settings.options) - {"rank"} or not (rank is None or (isinstance(rank, int) and rank > 0)):
            raise SolverError(
                f"lowrank has one option, rank, a positive whole number; got {dict(settings.options)}"
            )
        structure = Structure(problem)
        return map(structure.tidied, _solutions(structure, settings, start))

    def estimate(self, size: Size) -> Estimate:
        return estimate(size)


def _solutions(structure: Structure, settings: Settings, start: Solution | None) -> Iterator[Solution]:
    """The methods that suit the problem, each taking over where the one before has stalled."""
    last, is_first = start, True
    if structure.suits_row_updates:
        if (last := (yield from row_sweeps(structure, settings, start))) is None:
            return
        start, is_first = last, False
    if structure.suits_newton and (is_first or not structure.is_coupled):
        last, is_first = (yield from newton_rounds(structure, settings, start)), False
    if settings.has_rival and settings.max_iterations and last and not is_first:
        # The limit was reckoned for the first method, and the steps that follow are far dearer.
        if (steps := settings.max_iterations // (30 if structure.suits_row_updates else 3)) < 400:
            yield replace(last, status=Status.ITERATION_LIMIT)
        settings = replace(settings, max_iterations=max(steps, 1))
    yield from method_of_multipliers(structure, settings, start)
