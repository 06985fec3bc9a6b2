"""Bounds a node of any model on a workspace, with the relaxation's own blocks and cuts."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from relaxkit.checker.branch import Split
from relaxkit.checker.definite import Prover
from relaxkit.checker.facts import Facts, Step
from relaxkit.conic.problem import Solution
from relaxkit.control import LIMITS, Status, relative_gap
from relaxkit.linalg.arrays import Floats
from relaxkit.modeling.constraint import Constraint
from relaxkit.modeling.moments import Moments
from relaxkit.result import WarmStart
from relaxkit.rounding import round_moments
from relaxkit.rounding.incumbent import Incumbent
from relaxkit.rounding.polishing import polished
from relaxkit.solve.attempt import Outcome
from relaxkit.solve.branch.problem import Problem, Verdict
from relaxkit.solve.branch.variables import chosen_split
from relaxkit.solve.start import resumed, warm_start_of
from relaxkit.solve.workspace import Workspace

_MOST_ROUNDS = 60
_LOOKAHEAD = 3.0
"""A node is split once so many more rounds at its present pace would not prune it."""

_ROUGHEST_TOL, _GAP_SHARE = 1e-2, 0.1
"""A round is solved to a share of what the bound still lacks."""

_ROOM_SHARE = 0.4
"""A proof gives up about its tolerance, so that is only this share of what pruning allows."""

_MISLEADING = 0.03
"""Once a rough value turns out to be off by this share, its cuts were worthless, and all later solves are proven."""

_STEPS_TO_BOUND, _STEPS_TO_PRUNE, _LEAST_TOL_SHARE = 300, 1200, 0.25
"""A split is cheaper than a long solve, so a node's proof gets only so many steps, and no finer share of `_tol`."""

_CLEAR_MARGIN, _MOST_REFUSALS = 0.9, 2
"""A value that passes what prunes by this share of the tolerance ought to be proven. Once that has failed more often
on the way down, splits are no cure, and the node gets a long solve."""

_REFINEMENTS, _FINEST_TOL = (1.0, 1e-2, 1e-4), 1e-10
"""The shares of the tolerance for further solves, where the relaxation would prune and its proof does not yet."""


class Start(NamedTuple):
    """What a child inherits: the parent's moments, its cuts and multipliers, and its value.

    `refusals` counts the nodes above it whose value would have pruned them, and whose proof did not.
    """

    vectors: Floats
    state: WarmStart
    value: float
    refusals: int = 0

    @property
    def size(self) -> int:
        state = self.state
        on_cuts = [array for rule in state.cuts.values() for array in vars(rule).values()]
        arrays = [self.vectors, state.row_names, state.multipliers, *state.cut_multipliers.values(), *on_cuts]
        return sum(array.nbytes for array in arrays)


class RelaxedNodes:
    """What the nodes of one tree share. `user_cuts` collects what the user's functions return."""

    def __init__(self, problem: Problem, incumbent: Incumbent, user_cuts: list[Constraint]) -> None:
        self.problem, self.incumbent, self.user_cuts = problem, incumbent, user_cuts
        self.settings = incumbent.settings
        self.rng, self.prover = np.random.default_rng(self.settings.seed), Prover(self.settings.seed)
        self.solves_roughly = True

    @property
    def needed(self) -> float:
        return self.problem.needed(self.incumbent.cost, self.settings)

    def verdict(self, facts: Facts, start: Any, is_thorough: bool) -> Verdict:
        return _NodeSolve(self, facts, start if isinstance(start, Start) else None).verdict(is_thorough)


class _NodeSolve:
    """The rounds at one node. `_steps` led to the workspace's facts, and `_best` adds a proof to those."""

    def __init__(self, nodes: RelaxedNodes, facts: Facts, start: Start | None) -> None:
        self._nodes, self._start, self._budget = nodes, start, nodes.settings.budget
        self._steps: tuple[Step, ...] = ()
        self._bound, self._refusals = -math.inf, start.refusals if start else 0
        self._moments: Moments | None = None
        problem = nodes.problem
        with self._budget.stage("lifting"):
            reduced = replace(problem.reduced, facts=facts)
            workspace = Workspace(
                problem.recipe, reduced, problem.backend, nodes.settings, nodes.prover, problem.focus
            )
            self._enter(workspace, facts)

    def verdict(self, is_thorough: bool) -> Verdict:
        split = self._settled(self._rounds(is_thorough))
        # A box that the model gives is seldom narrowed by enough to pay for the attempt.
        program = self._nodes.problem.recipe.program
        tightens = is_thorough or not np.isfinite(program.upper - program.lower)[program.in_products].all()
        while split and tightens and not self._budget.exhausted() and self._tighten(self._solution):
            # If nothing is left to split in the narrower box, it is solved again.
            if (split := self._split()) is not None:
                break
            split = self._settled(self._rounds(is_thorough=False))
        steps = self._steps + self._best.steps[len(self._workspace.lift.reduced.facts.steps) :]
        facts = self._best.with_bound(self._bound)
        start = self._start and self._start._replace(refusals=self._refusals)
        return Verdict(steps, facts, split, start, start.size if start else 0)

    def _settled(self, outcome: Outcome) -> Split | None:
        """Solve more finely where that may prune, or where nothing is to be split. Returns the split, if one is due."""
        if outcome.status not in LIMITS and not self._is_pruned:
            self._polish_mean()
            rough = self._value
            if self._split() is not None:
                self._prove_briefly()
            self._refusals += self._passes_cutoff(min(rough, self._value))
            if self._refusals > _MOST_REFUSALS or self._split() is None:
                self._refine()
            if not self._is_pruned and _MISLEADING < relative_gap(rough, self._value) < math.inf:
                self._nodes.solves_roughly = False
        return None if self._is_pruned else self._split()

    def _prove_briefly(self) -> None:
        """A proof gives up about its tolerance, so one that is to prune gets no more than the value has to spare."""
        needed = self._nodes.needed
        if self._value >= needed:
            spare = max(relative_gap(self._value, needed), _LEAST_TOL_SHARE * self._tol)
            self._solve(min(self._tol, spare), is_rough=False, is_thorough=False, most_steps=_STEPS_TO_PRUNE)
        elif self._is_proof_behind:
            self._solve(self._accuracy, is_rough=False, is_thorough=False, most_steps=_STEPS_TO_BOUND)

    def _passes_cutoff(self, value: float) -> bool:
        needed = self._nodes.needed
        return value >= needed + _CLEAR_MARGIN * self._tol * abs(needed)

    def _polish_mean(self) -> None:
        """Where variables have holes, the sides that the means lie on often belong to the best point of the node."""
        incumbent = self._nodes.incumbent
        if self._moments is not None and incumbent.landscape.has_hole.any():
            mean = self._moments.vectors @ self._moments.vectors[0]
            with self._budget.stage("rounding"), np.errstate(all="ignore"):
                polished(incumbent, incumbent.landscape.placed(mean), incumbent.cost, is_close=True)

    @property
    def _is_pruned(self) -> bool:
        return min(max(self._bound, self._best.bound), self._best.cutoff) >= self._nodes.needed

    @property
    def _is_proof_behind(self) -> bool:
        """Whether rough solves have left the proof further from the value than that is from pruning."""
        lacking = self._nodes.needed - self._value
        return self._value - max(self._bound, self._best.bound) > lacking

    @property
    def _accuracy(self) -> float:
        needed = self._nodes.needed
        lacking = relative_gap(needed, self._value) if self._value < needed else 0.0
        return max(self._tol, min(_ROUGHEST_TOL, _GAP_SHARE * lacking))

    @property
    def _value(self) -> float:
        return self._start.value if self._start else -math.inf

    @property
    def _tol(self) -> float:
        """A share of the distance between the incumbent and the bound that prunes."""
        nodes = self._nodes
        room = min(relative_gap(nodes.incumbent.cost, nodes.needed), _ROUGHEST_TOL / 3)
        return _ROOM_SHARE * max(nodes.settings.tol, room)

    def _enter(self, workspace: Workspace, before: Facts) -> None:
        """Go on in this workspace, whose facts follow from `before`, from the last solution."""
        self._workspace, self._best = workspace, workspace.lift.reduced.facts
        self._steps += self._best.steps[len(before.steps) :]
        self._solution = self._start and resumed(workspace, self._start.vectors, self._start.state)

    def _rounds(self, is_thorough: bool) -> Outcome:
        """Add cuts for as long as they promise to prune the node."""
        nodes, cuts, values = self._nodes, self._nodes.problem.recipe.cuts, list[float]()
        for number in range(_MOST_ROUNDS):
            accuracy = self._accuracy
            is_rough = nodes.solves_roughly and bool(cuts.names or cuts.functions)
            outcome = self._solve(accuracy, is_rough, is_thorough and not number)
            if self._is_pruned or outcome.status in LIMITS or self._moments is None:
                break
            values.append(max([self._value, *values[-1:]]))
            span = min(len(values) - 1, 2)
            pace = (values[-1] - values[-1 - span]) / span if span else math.inf
            # Once the value would prune, more cuts are only worth it while they make the proof easier.
            goal = max(nodes.needed, values[-1] + accuracy * abs(values[-1]))
            is_clearly_enough = self._value >= nodes.needed + accuracy * abs(self._value)
            if is_clearly_enough or values[-1] + _LOOKAHEAD * pace < goal:
                break
            with self._budget.stage("separating"):
                renewed = self._workspace.separate(outcome.solution, accuracy, nodes.rng, nodes.user_cuts)
            if renewed is None:
                break
            self._solution = renewed
        return outcome

    def _refine(self) -> None:
        for share in _REFINEMENTS:
            if self._is_pruned or self._budget.exhausted():
                break
            outcome = self._solve(
                max(share * self._tol, _FINEST_TOL), is_rough=False, is_thorough=share < 0.1
            )
            if outcome.status is not Status.SOLVED or (self._value < self._nodes.needed and self._split()):
                break
        if not self._is_pruned:
            self._keep(self._workspace.lift.term_by_term)

    def _solve(self, tol: float, is_rough: bool, is_thorough: bool, most_steps: int | None = None) -> Outcome:
        nodes, workspace = self._nodes, self._workspace
        incumbent, request = nodes.incumbent, nodes.problem.request
        settings = replace(nodes.settings, tol=tol, rough=is_rough, max_iterations=most_steps)
        # The solver stops within its tolerance of the cutoff, which must not be short of what prunes.
        outcome = workspace.solve(settings, self._solution, nodes.needed + tol * abs(nodes.needed))
        self._keep(outcome.facts)
        solution, self._moments = outcome.solution, None
        if solution.value is None or not solution.factor[:1].any():
            return outcome
        self._solution, self._moments = solution, workspace.lift.invert(solution)
        self._start = Start(self._moments.vectors, warm_start_of(workspace, solution), solution.value)
        if not self._is_pruned:
            with self._budget.stage("rounding"):
                if is_thorough or incumbent.point is None or callable(request.rounding):
                    round_moments(
                        incumbent, workspace.lift, self._moments, request.points_from(self._moments)
                    )
                incumbent.offer_nearby(self._moments.vectors @ self._moments.vectors[0])
        return outcome

    def _keep(self, facts: Facts) -> None:
        self._best = facts if facts.bound > self._best.bound else self._best

    def _tighten(self, solution: Solution | None) -> bool:
        """Fix variables and shrink the box by the multipliers and the incumbent. Says whether that helped."""
        workspace, needed = self._workspace, self._nodes.needed
        narrower = workspace.tightened(solution, needed, is_brief=True) if needed < math.inf else None
        if narrower is not None:
            before = workspace.lift.reduced.facts
            if self._best.bound > self._bound:
                self._steps += self._best.steps[len(before.steps) :]
                self._bound = self._best.bound
            self._enter(narrower, before)
        return narrower is not None

    def _split(self) -> Split | None:
        lift, weights = self._workspace.lift, np.zeros(self._workspace.lift.program.rows.count)
        if self._start is not None:
            names, multipliers = self._start.state.row_names, self._start.state.multipliers
            weights[names[names >= 0]] = np.abs(multipliers[names >= 0])
        # An interval has no end of splits. None is begun where the relaxation is tight and only its proof is not.
        is_bounded = max(self._bound, self._best.bound) > -math.inf
        lacking = self._nodes.needed - self._value
        return chosen_split(lift, self._moments, weights, is_bounded and lacking > 0, lacking)
