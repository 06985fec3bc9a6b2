"""Clarabel: a sparse interior-point method, at its best on many small blocks."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from relaxkit.conic import ConicProblem, Estimate, Settings, Size, Solution, Status
from relaxkit_backends._shared import (
    OutsideInteriorPoint,
    blaming_options,
    interior_tolerance,
    out_of_iterations,
    packed_square_cost,
    solution_from,
    stop_check,
)

STATUSES = {
    "Solved": Status.SOLVED,
    "AlmostSolved": Status.SOLVED,
    "PrimalInfeasible": Status.INFEASIBLE,
    "AlmostPrimalInfeasible": Status.INFEASIBLE,
    "DualInfeasible": Status.UNBOUNDED,
    "AlmostDualInfeasible": Status.UNBOUNDED,
    "MaxTime": Status.TIME_LIMIT,
}


class Clarabel(OutsideInteriorPoint):
    """The solver `clarabel`. Its options are the fields of `clarabel.DefaultSettings`."""

    requires = ("clarabel",)

    def solve_here(self, problem: ConicProblem, settings: Settings) -> Solution:
        """Solve in this process."""
        import clarabel

        cones = [
            clarabel.ZeroConeT(problem.cones.zero),
            clarabel.NonnegativeConeT(problem.cones.nonnegative),
            *map(clarabel.SecondOrderConeT, problem.cones.second_order),
            *map(clarabel.PSDTriangleConeT, problem.cones.semidefinite),
        ]
        no_quadratic = sparse.csc_array((len(problem.cost), len(problem.cost)))
        data = no_quadratic, problem.cost, -problem.matrix.tocsc(), problem.offset, cones
        # Clarabel reports a bad setting as a bare Exception.
        with blaming_options(self.name, settings, Exception):
            solver = clarabel.DefaultSolver(*data, _native_settings(settings))
        must_stop = stop_check(settings.budget)
        solver.set_termination_callback(lambda _: must_stop() is not None)
        found = solver.solve()
        statuses = {**STATUSES, "MaxIterations": out_of_iterations(settings, "max_iter")}
        status = statuses.get(str(found.status)) or must_stop() or Status.INACCURATE
        return solution_from(problem, status, found.x, found.z)

    def clique_cost(self, order: int) -> float:
        """That of the Newton system."""
        return packed_square_cost(order)

    def estimate(self, size: Size) -> Estimate:
        """The time and memory, from fits to timings on one core."""
        orders = np.array(size.cones.semidefinite, dtype=np.float64)
        packed = orders * (orders + 1) / 2
        # Each semidefinite cone puts a dense square of its packed size in the Newton system.
        dense, listed = float(np.sum(packed**2)), size.nonzeros + size.cones.size + size.scalars
        seconds = 2e-3 + 5e-7 * dense + 2e-10 * float(np.sum(packed**3)) + 5e-6 * listed
        if size.nonzeros > 8 * size.scalars:
            # Each cone also ties together all the variables that occur in it.
            shared = min(size.scalars, size.nonzeros / max(len(packed), 1))
            seconds += 1e-8 * float(np.sum(packed * shared * (shared + packed)))
        return Estimate(seconds, 60 * dense + 300 * listed)


def _native_settings(settings: Settings) -> Any:
    import clarabel

    chosen: dict[str, Any] = {"verbose": settings.verbose}
    for name in ("tol_gap_abs", "tol_gap_rel", "tol_feas"):
        # A run that stalls within the reduced tolerance has still done what was asked.
        chosen[name], chosen[f"reduced_{name}"] = interior_tolerance(settings), settings.tol
    # The blocks were chosen by the relaxation, and a second decomposition would make the estimate wrong.
    chosen["chordal_decomposition_enable"] = False
    if settings.max_iterations is not None:
        chosen["max_iter"] = settings.max_iterations
    native = clarabel.DefaultSettings()
    for name, value in {**chosen, **settings.options}.items():
        setattr(native, name, value)
    return native
