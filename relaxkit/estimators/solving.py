"""What the estimators share in calling the solver."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, TypeVar

from joblib import effective_n_jobs
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

import relaxkit as rk
from relaxkit.control import COMPILING, relative_gap
from relaxkit.linalg.arrays import Floats
from relaxkit.modeling.program import Program
from relaxkit.solve.arguments import checked_settings
from relaxkit.solve.branch.options import is_branch
from relaxkit.solve.branch.strategy import with_suitable_cuts

T = TypeVar("T")


def require(name: str, value: Any, holds: Any, allowed: str) -> None:
    if not holds:
        raise rk.ModelError(f"{name} must be {allowed}, not {value!r}")


def require_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    is_plain = value is None or isinstance(value, str | Integral)
    require(name, value, is_plain and value in choices, f"one of {', '.join(map(repr, choices))}")


def is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


class Session:
    """An estimator's solver settings and workers. The time limit, like Ctrl-C, covers all the solves of a fit."""

    def __init__(self, estimator: Any) -> None:
        state = getattr(estimator, "random_state", 0)
        self.seed = int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31))
        self._solver, self.tol, limit = estimator.solver, estimator.tol, estimator.time_limit
        checked_settings(self._solver, self.tol, limit, None, self.seed, False, None)
        jobs = self._jobs = getattr(estimator, "n_jobs", 1)
        is_count = isinstance(jobs, Integral) and jobs != 0
        require("n_jobs", jobs, jobs is None or is_count, "None, or a whole number other than 0")
        # The wall clock is the one that workers on other machines share.
        self._deadline = None if limit is None else time.time() + limit
        self._compiled_before = COMPILING.seconds

    def map(self, function: Callable[..., T], calls: Iterable[Any], prefer: str | None = None) -> list[T]:
        """`function(*call)` for each call, through joblib. A lone call stays here, where Ctrl-C reaches it."""
        calls = list(calls)
        if len(calls) == 1:
            return [function(*calls[0])]
        return list(Parallel(self._jobs, prefer=prefer)(delayed(function)(*call) for call in calls))

    def shares(self, count: int) -> list[float]:
        """For each of so many solves in a `map`, its share of the time that is left when it starts."""
        workers = effective_n_jobs(self._jobs)
        return [1 / math.ceil((count - done) / workers) for done in range(count)]

    def solve(
        self, relaxation: rk.Relaxation, share: float = 1.0, solver: str | None = None, rounding: bool = True
    ) -> rk.Result:
        """Solve within this share of the time that is left."""
        limit = None if self._deadline is None else share * max(self._deadline - self._now(), 0)
        solver, recipe = solver or self._solver, relaxation.recipe
        if is_branch(solver) and recipe.is_convex:
            solver = solver.partition(":")[2] or "auto"
        elif is_branch(solver):
            relaxation, rounding = (
                relaxation if recipe.cuts else rk.Relaxation(with_suitable_cuts(recipe)),
                True,
            )
        result = relaxation.solve(solver, self.tol, limit, seed=self.seed, rounding=rounding)
        if result.status is rk.Status.INTERRUPTED:
            self._deadline = -math.inf
        return result

    def is_over(self) -> bool:
        return self._deadline is not None and self._now() >= self._deadline

    def _now(self) -> float:
        """The wall clock, which stands still while this process compiles."""
        return time.time() - max(0.0, COMPILING.seconds - self._compiled_before)

    def at_point(self, result: rk.Result, program: Program, point: Floats) -> rk.Result:
        """The result's bound with this point z = (1, x) of the program, which is checked and costed here."""
        point_if_feasible, bound = point if program.is_feasible(point) else None, result.bound
        # A continuous point may use its feasibility tolerance to get just past the bound.
        if point_if_feasible is not None and relative_gap(cost := program.cost_at(point), bound) <= self.tol:
            bound = min(bound, cost)
        status = rk.Status.SOLVED if result.status is rk.Status.OPTIMAL else result.status
        decided = ("program", "status", "bound", "objective", "_point")
        fields = {name: value for name, value in vars(result).items() if name not in decided}
        return rk.Result.of(program, status, bound, point_if_feasible, self.tol, **fields)
