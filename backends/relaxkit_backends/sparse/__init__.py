"""The built-in interior-point method for many small cones, as the moment hierarchy and chordal blocks give them.

scalings    the algebra of each kind of cone, for all cones of one size at once
normal      the sparse normal equations, which CHOLMOD factorises
path        the step
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from relaxkit.conic import ConicBackend, ConicProblem, Estimate, Settings, Size, Solution, SolverError
from relaxkit_backends._path_following import Method, path_following
from relaxkit_backends._shared import packed_square_cost

_METHOD = Method("sparse", first_target=0.1, patience=12, most_steps=150, ray=1e8)
"""A proof on many small blocks loses more than one on a large block, and their paths have long slow stretches."""

_LEAST_SECONDS = 0.1
"""What the calls of twenty steps cost."""
_BYTES_PER_PAIR, _BYTES_PER_NUMBER = 70, 300
"""For each pair of coefficients in a cone while their pattern is sorted, and for each number of the problem."""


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
        return path_following(_METHOD, problem, [Path(problem)], settings)

    def clique_cost(self, order: int) -> float:
        """That of the normal equations."""
        return packed_square_cost(order)

    def estimate(self, size: Size) -> Estimate:
        """The seconds are fits to timings on one core. Without large blocks, Clarabel's are the fewer."""
        packed = np.array([order * (order + 1) / 2 for order in size.cones.semidefinite])
        listed = size.nonzeros + size.cones.size + size.scalars
        pairs = max(size.pairs, float(np.sum(packed**2)))
        assembling, factorising = 1e-7 * pairs, 1e-10 * float(np.sum(packed**3))
        multiplying, refining = 6e-6 * listed, 1e-4 * size.cones.zero
        seconds = _LEAST_SECONDS + assembling + factorising + multiplying + refining
        return Estimate(seconds, _BYTES_PER_PAIR * pairs + _BYTES_PER_NUMBER * listed)
