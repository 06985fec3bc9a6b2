"""The built-in solver. It keeps X = V V' with few columns, and reads its structure from the conic problem."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from relaxkit.conic import ConicBackend, ConicProblem, Estimate, Settings, Size, Solution, SolverError
from relaxkit_backends.lowrank.multipliers import method_of_multipliers
from relaxkit_backends.lowrank.newton import newton_rounds
from relaxkit_backends.lowrank.structure import MOST_TERMS_PER_ROW, Structure
from relaxkit_backends.lowrank.sweeps import row_sweeps


class LowRank(ConicBackend):
    """Exact row updates where every constraint concerns one row of V; an augmented Lagrangian otherwise.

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
        order, cones = sum(size.orders), size.cones
        projections = sum(2e-5 + 1e-7 * side**2 + 1e-9 * side**3 for side in cones.semidefinite)
        memory = 8.0 * 40 * (64 * order + size.scalars) + 100 * sum(side**2 for side in cones.semidefinite)
        if not size.coupling_rows and not size.scalars and cones.size == cones.linear:
            # Below a few dozen rows, loading Numba would take longer than any other solver does.
            return Estimate(0.02 if order <= 50 else 2e-5 * order, memory / 10, 2000)
        nulls, lengths = size.lengths[cones.size :], size.lengths[: cones.size]
        terms = lengths.sum() + min(size.nonzeros, order * size.coupling_rows) + np.sqrt(2 * nulls).sum()
        terms += 3 * lengths[lengths >= order**2 / 2].sum()
        has_limits = cones.size + len(nulls) - size.coupling_rows >= order > 50
        if (
            has_limits
            and not size.scalars
            and cones.size == cones.linear
            and terms < 2 * MOST_TERMS_PER_ROW * order
        ):
            sweeps = 100 + min(200 * size.coupling_rows // order, 1000)
            return Estimate(
                1e-3 + sweeps * (5e-8 * order + 2.5e-9 * terms), memory / 10 + 100 * terms, 2 * sweeps
            )
        is_plain = (
            len(size.orders) == 1 and not size.scalars and not len(nulls) and cones.size == cones.linear
        )
        if is_plain and cones.size <= 40 and order > 60 and (order <= 300 or lengths.max() > order**2 / 8):
            step = 3e-5 + 4e-12 * order**3 + 1.3e-9 * lengths.sum()
            return Estimate(2e-3 + 80 * step, memory + 8.0 * order**2 * (6 + cones.size), 80)
        # It needs hundreds of steps on a lift, and far more on a problem that looks like none.
        unlike = (
            30 * (size.scalars > order) + 30 * (cones.size > cones.linear) + 10 * (cones.zero > 4 * order)
        )
        unlike += 10 * (size.stored > 100 * cones.size and cones.size > order / 5)
        unlike += 10 * (len(size.lengths) > cones.size + 20)
        if not unlike and len(size.orders) == 1 and cones.size <= 2 * order and order > 60:
            # With so few rows it needs no dense preconditioner.
            work = float(size.lengths.sum())
            steps = 200 + 4 * min(cones.nonnegative, 300) + size.coupling_rows
            return Estimate(steps * (7e-5 + 3e-7 * order + 1.5e-9 * work), memory, steps)
        steps, dense = 600 * (1 + unlike + 3 * (len(size.orders) > 1)), min(order, 600)
        step = 1e-4 + 1e-6 * order + 1e-8 * dense**2 + 1e-8 * size.stored + projections
        return Estimate(steps * step, memory, steps)


def _solutions(structure: Structure, settings: Settings, start: Solution | None) -> Iterator[Solution]:
    if structure.suits_row_updates:
        start = yield from row_sweeps(structure, settings, start)
        if start is None:
            return
        if settings.has_rival and settings.max_iterations:
            # The limit was reckoned in sweeps, and the steps that follow are far dearer.
            settings = replace(settings, max_iterations=settings.max_iterations // 10)
    if structure.suits_newton:
        yield from newton_rounds(structure, settings, start)
    yield from method_of_multipliers(structure, settings, start)
