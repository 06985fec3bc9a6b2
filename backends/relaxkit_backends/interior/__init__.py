"""The built-in primal-dual interior-point method. It takes the blocks as they are, so a rank-one row stays cheap."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from relaxkit.conic import (
    ConicBackend,
    ConicProblem,
    Estimate,
    Settings,
    Size,
    Solution,
    SolverError,
    chain,
    effective_lengths,
    restrict,
)
from relaxkit_backends._path_following import Method, path_following
from relaxkit_backends._schur import best_split
from relaxkit_backends._shared import LONG_SOLVE_SECONDS, stopped_solution
from relaxkit_backends._starts import fitting_start
from relaxkit_backends._worker import iterate_in_worker
from relaxkit_backends.interior.newton import Newton
from relaxkit_backends.interior.path import Iterate
from relaxkit_backends.interior.standard import Standard, gathered
from relaxkit_backends.interior.starts import cold_point, warm_point

_METHOD = Method("interior", first_target=0.3, patience=6, most_steps=100, ray=1e9)
"""Its steps gain a digit or more near the end, so few idle ones show a stall."""
_CONVEX_TOL, _CHEAP_SIZE = 1e-8, 100
"""The point of a convex model has half the digits of its value. Below this size, more digits cost next to nothing."""

_LIFT_ITERATIONS, _OTHER_ITERATIONS = 9, 12
"""The usual number on one block without scalars, and on anything else."""
_MATRICES_PER_BLOCK = 24
"""The dense matrices of a block's order that are alive during a step."""


class Interior(ConicBackend):
    """The solver `interior`. It has no options."""

    takes_blocks = True

    def solve(self, problem: ConicProblem, settings: Settings) -> Solution:
        """The first solution within the tolerance."""
        return next(self.attempts(problem, settings, None))

    def attempts(
        self, problem: ConicProblem, settings: Settings, start: Solution | None
    ) -> Iterator[Solution]:
        """Ever more accurate solutions, from a `start` as `fitting_start` describes it."""
        if settings.options:
            raise SolverError(f"{self.name} has no options; got {dict(settings.options)}")
        start, (smaller, way_back) = fitting_start(problem, start), chain(problem, restrict)
        if start is not None and smaller.order < problem.order:
            start = _restricted(start, smaller.order, way_back)
        solutions = partial(_solutions, smaller, settings, start)
        lengths = effective_lengths(smaller.block_rows, smaller.order)
        size = Size(len(smaller.cost), smaller.matrix.nnz, smaller.cones, smaller.orders, lengths=lengths)
        if self.estimate(size).seconds > LONG_SOLVE_SECONDS:
            return map(way_back, iterate_in_worker(solutions, settings, partial(stopped_solution, smaller)))
        return map(way_back, solutions())

    def estimate(self, size: Size) -> Estimate:
        """The seconds of a step are fits to timings on one core."""
        cones = size.cones
        edges = gathered((*size.orders, *cones.second_order, *cones.semidefinite))
        orders = [last - first for first, last in pairwise(edges)]
        unknowns, lengths, widest = float(cones.size + size.scalars), size.lengths, max(orders, default=0)
        newton_seconds = 1e-4 + 1e-11 * unknowns**3 + 1e-8 * unknowns**2 + 1e-4 * (size.scalars > 0)
        block_seconds = sum(5e-5 + 5e-8 * order**2 + 6e-10 * order**3 for order in orders)
        most_terms, schur_seconds = best_split(lengths[lengths > 0] / max(1, len(orders)) ** 0.5, widest)
        iterations = _OTHER_ITERATIONS if size.scalars or len(size.orders) > 1 else _LIFT_ITERATIONS

        listed_entries = min(float(lengths[lengths <= most_terms].sum()), widest**2 / 2)
        matrices = _MATRICES_PER_BLOCK + 3 * int((lengths > most_terms).sum())
        numbers = 4 * unknowns**2 + 2 * listed_entries**2 + matrices * float(widest) ** 2
        return Estimate(iterations * (newton_seconds + block_seconds + schur_seconds), 8 * numbers)


def _solutions(problem: ConicProblem, settings: Settings, start: Solution | None) -> Iterator[Solution]:
    """For a problem without null vectors. If the path from the start stalls, the usual one follows."""
    form = Standard(problem)
    newton = Newton(form)
    cold = cold_point(form, newton.bound_prices())
    points = [cold] if start is None else [warm_point(form, cold, start), cold]
    firsts = (Iterate(form, newton, point) for point in points)
    is_cheap = settings.is_convex and form.size < _CHEAP_SIZE
    method = _METHOD._replace(wanted=_CONVEX_TOL / settings.tol) if is_cheap else _METHOD
    yield from path_following(method, problem, firsts, settings)


def _restricted(start: Solution, order: int, way_back: Callable[[Solution], Solution]) -> Solution:
    """The start in the coordinates that the null vectors leave. The way back is a product with their basis."""
    basis = way_back(replace(start, factor=np.eye(order))).factor
    return replace(start, factor=np.asarray(np.linalg.lstsq(basis, start.factor)[0], np.float64))
