"""Runs one solver until its multipliers prove a bound within the tolerance."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from relaxkit.certify.anchor import tilted
from relaxkit.certify.denominator import has_numerator_floor
from relaxkit.certify.faces import dual_face, projected_on
from relaxkit.certify.rays import infeasibility, is_descent_ray
from relaxkit.certify.search import central, prove_bound
from relaxkit.checker.definite import Prover
from relaxkit.checker.facts import Facts
from relaxkit.conic.dual_face import dualize_on_face
from relaxkit.conic.flatten import flatten
from relaxkit.conic.planning import Layouts, Plan
from relaxkit.conic.problem import ConicProblem, Solution
from relaxkit.conic.redundancy import drop_redundancy
from relaxkit.conic.scaling import Scaling
from relaxkit.conic.steps import Step, chain, unchanged
from relaxkit.control import LIMITS, Settings, Status
from relaxkit.linalg.arrays import Floats
from relaxkit.reductions.lift import Lift, Lifted

_PROOF_SHARE = 0.9
"""The share of the tolerance that a proof aims to use."""

_ANCHOR_PRICES = (1e-2, 1e-4)
"""The shares of the value that an anchor may cost. The second is for when the first makes the problem unbounded."""

_GRAM_FAILURES = 4
"""The proofs that may fail before an anchor is solved for, where the multipliers are the solver's own matrix. The
identity is mostly anchor enough there, once the solver has gained two or three more digits."""

_DIVERGED = 1e100
_CONVERGED = 1e-7
"""Residuals at which a solver that gave up is believed all the same."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """The `facts` hold the proven bound. Unless the solve was rough, `solved` means that it is within the tolerance.

    `is_beyond_proof` says that the solver converged and still nothing was proven, so that no other would do better.
    """

    status: Status
    facts: Facts
    solution: Solution
    solver: str
    is_beyond_proof: bool = False


@dataclass(frozen=True, eq=False)
class Task:
    """A lifted problem with all that its solve needs."""

    lift: Lift
    lifted: Lifted
    scaling: Scaling
    layouts: Layouts
    prover: Prover


@np.errstate(over="ignore", invalid="ignore")  # An iterate that diverges is caught by its size.
def follow(plan: Plan, task: Task, settings: Settings, start: Solution | None) -> Outcome:
    """Draw solutions from the plan's solver until one proves enough, or none is left."""
    (layout, from_layout), scaling, name = plan.layout, task.scaling, plan.backend.name
    is_warm = start is not None and not plan.dual and layout is scaling.problem
    proof, kept = _Proof(plan, task, settings), None
    scaled = replace(settings, cutoff=settings.cutoff / scaling.unit)
    for inner in _solutions(plan, layout, scaled, scaling.forward(start) if start and is_warm else None):
        solution = scaling.back(_unless_diverged(from_layout(inner)))
        if solution.status in (Status.INFEASIBLE, Status.UNBOUNDED):
            solution = replace(solution, value=None)
            if (facts := proof.of_ray(solution)) is not None:
                return Outcome(solution.status, facts, solution, name)
            solution = replace(solution, status=Status.INACCURATE)
        if kept is None or solution.status is not Status.INACCURATE:
            kept = solution, inner
        if solution.status in LIMITS:
            break
        is_settled = solution.value is not None and proof.settles(solution, inner, persist=False)
        if is_settled or (settings.rough and solution.status is Status.SOLVED):
            return Outcome(Status.SOLVED, proof.facts, solution, name)
    assert kept is not None, "a backend must yield a solution"
    # A first-order method that ends on a solved ratio has converged, and what is missing are the proof's own digits.
    is_final = solution.status is Status.SOLVED and plan.backend.warm_starts and task.lifted.is_ratio
    solution = kept[0]
    has_failed = not is_final and (solution.status is not Status.SOLVED or not proof.has_any)
    if settings.has_rival and has_failed and not settings.budget.exhausted():
        return Outcome(Status.INACCURATE, proof.facts, solution, name)
    if proof.settles(*kept, persist=True):
        return Outcome(Status.SOLVED, proof.facts, solution, name)
    status = (
        solution.status if solution.status in LIMITS else settings.budget.exhausted() or Status.INACCURATE
    )
    has_converged = solution.value is not None and (
        solution.status is Status.SOLVED or not plan.backend.warm_starts
    )
    return Outcome(status, proof.facts, solution, name, is_final or (has_converged and not proof.has_any))


class _Proof:
    """The best bound that one plan's solutions have proven so far."""

    def __init__(self, plan: Plan, task: Task, settings: Settings) -> None:
        self._plan, self._task, self._settings = plan, task, settings
        self._anchor: Floats | None = None
        self._is_gram, self._failures = plan.dual and plan.backend.takes_blocks, 0
        self.facts, self.has_any = task.lift.reduced.facts, False
        has_floor = (
            not task.lifted.is_ratio
            or self.facts.least_denominator > 0
            or has_numerator_floor(self.facts.program)
        )
        self._prices = [] if (task.lift.is_boxed and has_floor) or settings.rough else list(_ANCHOR_PRICES)
        with settings.budget.stage("proving"):
            self._face = dual_face(task.lifted) if self._prices else None

    def of_ray(self, ray: Solution) -> Facts | None:
        """The facts that go with a claim of infeasibility or unboundedness, or None if the ray does not bear it out."""
        if ray.status is Status.INFEASIBLE:
            with self._settings.budget.stage("proving"):
                return infeasibility(self._task.lifted, ray.multipliers, self._settings.budget)
        is_open = not self.has_any and self._task.lift.term_by_term.bound == -math.inf
        return self.facts if is_open and is_descent_ray(self._task.lifted.problem, ray) else None

    def settles(self, solution: Solution, inner: Solution, persist: bool) -> bool:
        """Prove what can be proven from the solution, and say whether that is within the tolerance."""
        task, is_solved, value = self._task, solution.status is Status.SOLVED, solution.value or 0.0
        if abs(value) <= self._allowance(value):
            self._keep(task.lift.term_by_term)
            if self._is_close(solution):
                return True
        aim = value if is_solved else min(value, float(solution.multipliers[0]))
        target = aim - _PROOF_SHARE * self._allowance(aim)
        found = self._proven(solution.multipliers, target, persist)
        if found < target and inner.earlier and self._prices:
            earlier = task.scaling.back(self._plan.layout[1](inner.earlier))
            found = max(found, self._proven(earlier.multipliers, target, False))
        if found == -math.inf:
            self._keep(task.lift.term_by_term)
        if self._is_close(solution):
            return True
        if self._face is not None:
            if is_solved and self._prices and (persist or not self._plan.backend.warm_starts):
                self._prices = []
                self._prove_on(self._face)
            return self._is_close(solution)
        # An anchor takes a second solve. A first-order method gains more from further steps, unless its multipliers
        # stay too far from those that make the reduced costs of free scalars exact.
        self._failures += len(solution.scalars) > 0 and found == -math.inf
        is_stuck = self._failures > (_GRAM_FAILURES if self._is_gram else 0)
        needs_anchor = persist or not self._plan.backend.warm_starts or is_stuck
        while self._prices and needs_anchor and found < target and solution.status not in LIMITS:
            if self._settings.budget.exhausted():
                break
            self._anchor = self._solved_anchor(inner, self._prices.pop(0))
            if self._anchor is not None:
                self._prices = []
                return self.settles(solution, inner, persist)
        return False

    def _allowance(self, value: float) -> float:
        return self._settings.allowance(value, self._task.lift.cost_unit)

    def _is_close(self, solution: Solution) -> bool:
        """Whether the value is that of a solution, and the bound within the tolerance of it."""
        value = solution.value or 0.0
        # The proof holds for the whole matrix, and may show more than weak blocks do.
        excess = value - self.facts.bound
        excess = max(excess, 0) if solution.correction is not None else abs(excess)
        is_close = solution.status is Status.SOLVED and excess <= self._allowance(value)
        return is_close and self._task.lift.keeps_rows(solution, math.sqrt(self._settings.tol))

    def _keep(self, facts: Facts) -> None:
        self.facts = max(self.facts, facts, key=attrgetter("bound"))

    def _proven(self, multipliers: Floats, target: float, persist: bool) -> float:
        plan, budget, lifted, anchor = self._plan, self._settings.budget, self._task.lifted, self._anchor
        with budget.stage("proving"):
            if self._face is not None:
                multipliers, anchor = (
                    projected_on(self._face, lifted, part)
                    for part in (multipliers, central(lifted, multipliers))
                )
            facts = prove_bound(
                self._face or lifted,
                multipliers,
                target,
                budget,
                self._task.prover,
                anchor=anchor,
                persist=persist,
                is_interior=not plan.backend.warm_starts,
                is_gram=self._is_gram and self._face is None,
            )
        self._keep(facts)
        self.has_any |= facts.bound > -math.inf
        return facts.bound

    def _prove_on(self, face: Lifted) -> None:
        """Solve once more, on a face where the dual has an interior. No anchor exists off that face."""
        scaling = Scaling(face.problem, not face.is_ratio)
        plan = replace(self._plan, layout=unchanged(scaling.problem))
        facts = follow(plan, replace(self._task, lifted=face, scaling=scaling), self._settings, None).facts
        self._keep(facts)
        self.has_any |= facts.bound > -math.inf

    def _solved_anchor(self, near: Solution, price: float) -> Floats | None:
        """Multipliers well inside the dual's feasible set, whose value is lower by about the share `price`."""
        layout, from_layout = self._plan.layout
        problem, untilt = tilted(layout, near, price * max(abs(near.value or 0.0), 1e-3))
        solution = next(_solutions(self._plan, problem, replace(self._settings, cutoff=math.inf), None))
        if solution.status is not Status.SOLVED:
            return None
        return self._task.scaling.back(from_layout(untilt(solution))).multipliers


def _solutions(
    plan: Plan, layout: ConicProblem, settings: Settings, start: Solution | None
) -> Iterator[Solution]:
    """The backend's solutions, brought back from the orientation that it was given."""
    steps: list[Step] = [dualize_on_face] if plan.dual else []
    if not plan.backend.takes_blocks:
        steps, start = [*steps, flatten, drop_redundancy], None
    if plan.dual:
        settings = replace(settings, cutoff=math.inf, is_dual=True)
    problem, way_back = chain(layout, *steps)
    is_empty = not len(problem.cost) and not problem.orders
    for solution in (
        [_without_variables(problem)] if is_empty else plan.backend.attempts(problem, settings, start)
    ):
        solution = _unless_diverged(solution)
        if solution.status is Status.INACCURATE and not problem.orders and _is_feasible(problem, solution):
            solution = replace(solution, status=Status.SOLVED)
        if solution.value is None:
            solution = replace(solution, value=problem.constant + float(problem.cost @ solution.scalars))
        yield way_back(solution)


def _unless_diverged(solution: Solution) -> Solution:
    """Zeros in place of numbers whose squares could overflow."""
    parts = (solution.scalars, solution.multipliers, solution.factor)
    if all(part.min(initial=0) > -_DIVERGED and part.max(initial=0) < _DIVERGED for part in parts):
        return solution
    status = solution.status if solution.status in LIMITS else Status.INACCURATE
    return Solution(status, np.zeros_like(parts[0]), np.zeros_like(parts[1]), np.zeros_like(parts[2]))


def _without_variables(problem: ConicProblem) -> Solution:
    violation = problem.cones.project_dual(-problem.offset)
    if np.abs(violation).max(initial=0) > _CONVERGED / 100:
        return Solution(Status.INFEASIBLE, np.zeros(0), violation)
    return Solution(Status.SOLVED, np.zeros(0), np.zeros(problem.cones.size))


def _is_feasible(problem: ConicProblem, solution: Solution) -> bool:
    """Whether a solver that gave up had both sides feasible all the same, so that its value can be believed."""
    x, y = solution.scalars, solution.multipliers
    primal = problem.cones.shortfall(problem.offset + problem.matrix @ x).max(initial=0)
    dual = np.abs(y @ problem.matrix - problem.cost).max(initial=0)
    return bool(x.any() and max(primal, dual) <= _CONVERGED)
