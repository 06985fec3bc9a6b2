"""One solve of a relaxation, from its recipe to its `Result`."""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from relaxkit.checker.definite import Prover
from relaxkit.checker.facts import DropCost, Facts
from relaxkit.conic.backend import ConicBackend
from relaxkit.conic.problem import Solution
from relaxkit.control import Settings, Status
from relaxkit.modeling.constraint import Constraint
from relaxkit.modeling.data import FAR
from relaxkit.modeling.moments import Moments
from relaxkit.reductions.duals import named_duals
from relaxkit.reductions.frames import Focus
from relaxkit.reductions.lift import Lift, Lifted
from relaxkit.result import Progress, Result, WarmStart
from relaxkit.rounding import round_moments
from relaxkit.rounding.incumbent import Incumbent
from relaxkit.rounding.polishing import polished
from relaxkit.solve.arguments import Request
from relaxkit.solve.attempt import Outcome
from relaxkit.solve.cut_loop import cut_loop
from relaxkit.solve.recipe import Recipe
from relaxkit.solve.refocus import is_too_wide, next_focus
from relaxkit.solve.start import resumed, warm_start_of
from relaxkit.solve.workspace import Workspace

_MOST_FRAMES = 5
"""Each new frame gains about four digits, so this many reach from 1e9 to the unit."""

_REFINEMENTS, _FINEST_TOL = (1e-2, 1e-4), 1e-10
"""A convex model's point is the solver's own, and is made feasible and optimal by these shares of `tol`."""


class _Solved(NamedTuple):
    """A solve whose solution a result may show."""

    outcome: Outcome
    lift: Lift
    lifted: Lifted
    moments: Moments
    state: WarmStart


class Run:
    """Holds the best proof and the best point. All values are costs: the user's sense returns in what is reported."""

    def __init__(
        self, recipe: Recipe, backend: ConicBackend | None, settings: Settings, request: Request
    ) -> None:
        self.recipe, self.backend, self.settings, self.request = recipe, backend, settings, request
        self.rng, self._prover = np.random.default_rng(settings.seed), Prover(settings.seed)
        self.user_cuts: list[Constraint] = []
        with settings.budget.stage("lifting"):
            self.facts = recipe.reduced.facts
            self.incumbent = Incumbent(recipe.reduced, settings, recipe.trusts_bound)
        self.workspace: Workspace
        self._history: list[Progress] = []
        self._last: _Solved | None = None

    def result(self) -> Result:
        """Solve, in as many frames as it takes."""
        if self.recipe.reduced.infeasible:
            return self._finished(Status.INFEASIBLE)
        with self.settings.budget.stage("lifting"):
            self.workspace = Workspace(
                self.recipe, self.recipe.reduced, self.backend, self.settings, self._prover
            )
        tried, status = [self.workspace.lift], self._rounds(self._start())
        is_doubtful = status in (Status.INACCURATE, Status.UNBOUNDED) or (
            status is Status.SOLVED and self.request.rounding
        )
        if is_doubtful and self.incumbent.point is None and self._is_infeasible():
            return self._finished(Status.INFEASIBLE)
        while len(tried) < _MOST_FRAMES and (focus := self._next_focus(status, tried)):
            if not self._refocus(focus):
                return self._finished(Status.INFEASIBLE)
            tried.append(self.workspace.lift)
            last, later = self._last, self._rounds(None)
            if status is Status.SOLVED and later is not Status.SOLVED:
                self._last = last
                break
            status = later
        return self._finished(status)

    def _next_focus(self, status: Status, tried: list[Lift]) -> Focus | None:
        """Where to solve again if the solve failed, or if a gap remains in a frame too wide to search in."""
        last = self._last
        if self.is_closed or self.settings.budget.exhausted() or last is None:
            return None
        moments = None if last.outcome.solution.value is None else last.moments
        is_blurred = (
            status is Status.SOLVED and self.request.rounding and is_too_wide(last.lift, last.moments)
        )
        return (
            next_focus(tried, moments, self.incumbent.point)
            if status is Status.INACCURATE or is_blurred
            else None
        )

    @property
    def is_closed(self) -> bool:
        return self.incumbent.is_closed

    def wants_all_digits(self, value: float) -> bool:
        """Whether a relaxation that has roughly this value is worth solving to `tol`."""
        return True

    def solve(self, settings: Settings, start: Solution | None) -> Outcome:
        """One round: solve, prove, round and report."""
        workspace, incumbent = self.workspace, self.incumbent
        outcome = workspace.solve(settings, start, incumbent.cost)
        self._keep(outcome.facts)
        moments = workspace.lift.invert(outcome.solution)
        self._last = _Solved(
            outcome, workspace.lift, workspace.lifted, moments, warm_start_of(workspace, outcome.solution)
        )
        if self.request.rounding and outcome.status is not Status.INFEASIBLE:
            with settings.budget.stage("rounding"):
                round_moments(incumbent, workspace.lift, moments, self.request.points_from(moments))
        if incumbent.cost == 0 or outcome.status is not Status.SOLVED:
            self._keep(workspace.lift.term_by_term)
        self._report(len(self._history) + 1, workspace.pool.count)
        return outcome

    def _keep(self, facts: Facts) -> None:
        self._keep_proof(facts, self.workspace.lift.cost_unit)

    def _keep_proof(self, facts: Facts, cost_unit: float | None = None) -> None:
        self.facts = max(self.facts, facts, key=attrgetter("proven"))
        self.incumbent.raise_bound(self.facts.proven, cost_unit)

    def _offer_start(self) -> None:
        if self.request.point is not None:
            self.incumbent.offer_nearby(self.incumbent.reduced.centred(self.request.point))

    def _start(self) -> Solution | None:
        request, reduced = self.request, self.workspace.lift.reduced
        self._offer_start()
        if request.moments is not None:
            shift = (0 if request.moments.centre is None else request.moments.centre) - reduced.facts.centre
            vectors = request.moments.vectors + np.outer(shift, request.moments.vectors[0])
            return resumed(self.workspace, vectors, request.state)
        return (
            None
            if request.point is None
            else resumed(self.workspace, reduced.centred(request.point)[:, None], None)
        )

    def _rounds(self, start: Solution | None) -> Status:
        has_rounds = self.recipe.cuts.names or self.recipe.cuts.functions
        outcome = cut_loop(self, start) if has_rounds else self.solve(self.settings, start)
        if self.workspace.lift.is_convex and self.request.rounding and outcome.status is Status.SOLVED:
            self._refine(outcome)
        return outcome.status

    def _refine(self, outcome: Outcome) -> None:
        for share in _REFINEMENTS:
            if outcome.status is not Status.SOLVED or self.is_closed:
                break
            last, settings = (
                self._last,
                replace(self.settings, tol=max(self.settings.tol * share, _FINEST_TOL)),
            )
            if (outcome := self.solve(settings, outcome.solution)).status is not Status.SOLVED:
                self._last = last
        if not self.is_closed and self._last is not None and self.incumbent.point is None:
            vectors, landscape = self._last.moments.vectors, self.incumbent.landscape
            with self.settings.budget.stage("rounding"), np.errstate(all="ignore"):
                if landscape.continuous.any() and not self.settings.budget.exhausted():
                    polished(self.incumbent, landscape.placed(vectors @ vectors[0]))

    def _refocus(self, focus: Focus) -> bool:
        """Reduce and lift the program anew. False if that proves it infeasible."""
        with self.settings.budget.stage("lifting"):
            reduced = self.recipe.reduce(self.recipe.first_facts, focus)
            if reduced.infeasible:
                self.facts = reduced.facts
                return False
            self.workspace = Workspace(self.recipe, reduced, self.backend, self.settings, self._prover, focus)
            self.incumbent.move_to(reduced)
        return True

    def _is_infeasible(self) -> bool:
        """Look for a proof without the cost and the loose bounds. Both can hide a narrow contradiction in the rows."""
        program = self.recipe.program
        is_wide = program.upper - program.lower >= FAR
        if not program.rows.count or not is_wide.any() or self.settings.budget.exhausted():
            return False
        is_loose = is_wide & ~program.discrete & (np.minimum(-program.lower, program.upper) >= FAR)
        facts = Facts.of(program).after(DropCost(is_loose.nonzero()[0]))
        recipe = Recipe.plain(program)
        if self.recipe.blocks.name == "chordal":
            recipe = replace(recipe, blocks=self.recipe.blocks)
        reduced = recipe.reduce(facts)
        facts = reduced.facts
        if not reduced.infeasible:
            settings = replace(self.settings, rough=True)
            facts = Workspace(recipe, reduced, self.backend, settings, self._prover).solve(settings).facts
        self._keep(facts)
        return facts.proven == math.inf

    def _report(self, number: int, cuts: int) -> None:
        program, incumbent = self.recipe.program, self.incumbent
        objective = None if incumbent.point is None else program.sign * incumbent.cost + 0.0
        bound = program.sign * float(incumbent.reported_bound) + 0.0
        progress = Progress(number, self.settings.budget.elapsed, bound, objective, cuts)
        self._history.append(progress)
        if self.settings.verbose:
            figures = (
                f"{name} {value:.8g}" for name, value in progress._asdict().items() if value is not None
            )
            print(", ".join(figures), file=sys.stderr)
        if self.request.callback is not None:
            self.request.callback(progress)

    def _finished(self, status: Status) -> Result:
        self.incumbent.raise_bound(self.facts.proven)
        last, budget = self._last, self.settings.budget
        result = Result.of(
            self.recipe.program,
            status,
            self.incumbent.reported_bound,
            self.incumbent.point,
            self.settings.tol,
            solver=last.outcome.solver if last else self.backend.name if self.backend else "presolve",
            history=tuple(self._history),
            rows=len(last.outcome.solution.multipliers) if last else 0,
            cuts=tuple(self.user_cuts),
            failure_probability=self.facts.failure_probability,
            certificate=self.facts.certificate,
            seconds=0.0,
            timings={},
        )
        if (
            last is not None
            and (value := last.outcome.solution.value) is not None
            and status is not Status.INFEASIBLE
        ):
            duals = named_duals(last.lift, last.lifted, last.outcome.solution, last.moments)
            value = self.recipe.program.sign * value
            result = replace(
                result, relaxation_value=value, _moments=last.moments, _duals=duals, _state=last.state
            )
        return replace(result, seconds=budget.elapsed, timings=dict(budget.timings))
