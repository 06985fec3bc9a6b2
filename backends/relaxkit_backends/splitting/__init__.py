"""The built-in splitting solver: ADMM between the semidefinite cone and a polyhedron.

A step is one projection on the cone and one clip, however many entries of the matrix are bounded or fixed. That suits
doubly nonnegative relaxations. Read in this order:

    form        the problem as a vector in a cone and in a polyhedron
    iteration   the step, from the projections of `cone` and `polyhedron`, accelerated by Anderson's method
                and by the `linearisation` of the first
    method      when to stop
    repair      multipliers that are feasible for the dual, from those of any step
"""

from __future__ import annotations

from collections.abc import Iterator

from relaxkit.conic import ConicBackend, ConicProblem, Estimate, Settings, Size, Solution, SolverError
from relaxkit_backends._starts import fitting_start
from relaxkit_backends.splitting.iteration import MEMORY
from relaxkit_backends.splitting.method import admm
from relaxkit_backends.splitting.polyhedron import DENSE_ROWS

_STEPS_ON_ENTRIES, _STEPS_ON_ROWS = 300, 3000
"""The usual number where the constraints are on many single entries of one matrix, and on anything else."""
_SHORT_ROW = 3
"""The coefficients in a row that bounds an entry by a scalar, and one to spare."""

_VECTORS = 30 + MEMORY
"""The vectors as long as v that are alive during a step."""


class Splitting(ConicBackend):
    """The solver `splitting`. It has no options."""

    takes_blocks = True
    warm_starts = True
    bounds_entries = True

    def solve(self, problem: ConicProblem, settings: Settings) -> Solution:
        """The first solution within the tolerance."""
        return next(self.attempts(problem, settings, None))

    def attempts(
        self, problem: ConicProblem, settings: Settings, start: Solution | None
    ) -> Iterator[Solution]:
        """Ever more accurate solutions.

        Parameters
        ----------
        problem, settings
            As for any conic backend.
        start
            The factor and multipliers of a problem of the same shape, or a point as a factor of one column with
            multipliers of zero.
        """
        if settings.options:
            raise SolverError(f"{self.name} has no options; got {dict(settings.options)}")
        return admm(problem, settings, fitting_start(problem, start))

    def estimate(self, size: Size) -> Estimate:
        """The seconds of a step are fits to timings on one core."""
        cones, order = size.cones, sum(size.orders)
        sides = [float(side) for side in (*size.orders, *cones.semidefinite)]
        length = sum(side**2 / 2 for side in sides) + size.scalars + cones.size - size.entry_rows
        rows = cones.size - size.entry_rows
        bounds_entries = size.entry_rows > max(2 * order, rows + size.scalars)
        # An entrywise norm of the matrix has a scalar for most entries, and short rows that tie them together.
        has_norm = size.scalars > order**2 / 4 and size.nonzeros < _SHORT_ROW * cones.size
        is_suited = len(sides) == len(size.orders) == 1 and (bounds_entries or has_norm)
        steps = _STEPS_ON_ENTRIES if is_suited else _STEPS_ON_ROWS
        step = 1e-4 + sum(1e-5 + 3e-8 * side**2 + 5e-11 * side**3 for side in sides) + 2e-8 * length
        step += 4e-9 * size.nonzeros + (5e-10 * rows**2 if rows <= DENSE_ROWS else 3e-7 * rows)
        return Estimate(5e-3 + steps * step, 8 * _VECTORS * length + 200 * size.nonzeros, steps)
