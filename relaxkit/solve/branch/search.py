"""One solve by branch and bound: a first relaxation, the tree below it, and the result."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from relaxkit.checker import branch as checked
from relaxkit.checker.facts import Certificate, Facts
from relaxkit.checker.lattice import RoundUp
from relaxkit.conic.backend import ConicBackend
from relaxkit.conic.problem import Solution
from relaxkit.control import LIMITS, Settings, Status, relative_gap
from relaxkit.linalg.arrays import totals
from relaxkit.reductions.signs import SignElimination
from relaxkit.result import Result
from relaxkit.solve.arguments import Request
from relaxkit.solve.attempt import Outcome
from relaxkit.solve.branch.boxed_nodes import suits_mixing
from relaxkit.solve.branch.checkpoint import Checkpoint
from relaxkit.solve.branch.frontier import Node
from relaxkit.solve.branch.options import TreeOptions
from relaxkit.solve.branch.parallel import Workers
from relaxkit.solve.branch.problem import Problem, Region
from relaxkit.solve.branch.relaxed_nodes import Start
from relaxkit.solve.branch.tree import Record, Tree
from relaxkit.solve.recipe import Recipe
from relaxkit.solve.run import Run

_FIRST_TOL = 1e-2
"""Before `mixing`, the first relaxation only has to place the variables and give a point."""

_NEARLY_CLOSED = 2.0
"""A rough value within this many times `tol` of the incumbent may turn out to close the gap."""

_FINE_STEPS = 1000
"""Where the cuts close the gap, the dual is degenerate and a first-order method may take ten times as many."""

_REPORT_SECONDS, _REPORT_SHARE = 0.2, 0.01
"""Progress is reported this often, or after this share of the time so far, which keeps the history short."""


class Search(Run):
    """As a `Run` it solves a first relaxation, which finds the model's scale and a point. The tree starts there."""

    def __init__(
        self,
        recipe: Recipe,
        backend: ConicBackend | None,
        settings: Settings,
        request: Request,
        options: TreeOptions,
    ) -> None:
        self._options, self._most_nodes = options, settings.max_iterations or math.inf
        self._name, path = "branch" if backend is None else f"branch:{backend.name}", options.checkpoint
        self._checkpoint = None if path is None else Checkpoint(path, recipe, settings.tol)
        with settings.budget.stage("lifting"):
            recipe, request = _halved(recipe, request)
            recipe = _with_spins_to_split(recipe)
        super().__init__(recipe, backend, replace(settings, max_iterations=None), request)

    def result(self) -> Result:
        first = replace(super().result(), solver=self._name, nodes=1)
        if first.status in (*LIMITS, Status.OPTIMAL, Status.INFEASIBLE) or self.workspace.lift.is_convex:
            return first
        tree = self._planted()
        limit = self._grow(tree)
        self._report_tree(tree)
        is_settled, budget, record = self.incumbent.bound >= tree.needed, self.settings.budget, tree.record
        failure = Status.UNBOUNDED if first.status is Status.UNBOUNDED else Status.INACCURATE
        return Result.of(
            self.recipe.program,
            limit or (Status.SOLVED if is_settled else failure),
            self.incumbent.reported_bound,
            self.incumbent.point,
            self.settings.tol,
            relaxation_value=self._history[-1].objective if is_settled else None,
            solver=self._name,
            seconds=budget.elapsed,
            timings=dict(budget.timings),
            history=tuple(self._history),
            cuts=tuple(record.user_cuts),
            failure_probability=max(first.failure_probability, record.failure_probability),
            certificate=self._certificate(tree),
            nodes=max(record.nodes, 1),
        )

    def _rounds(self, start: Solution | None) -> Status:
        """The root, as a solve of the relaxation would have it, unless `mixing` is about to do better."""
        if not self._uses_mixing:
            return super()._rounds(start)
        return self.solve(replace(self.settings, tol=max(self.settings.tol, _FIRST_TOL)), start).status

    def solve(self, settings: Settings, start: Solution | None) -> Outcome:
        """A fine round after rough ones gets only so many steps, since the tree can go on from wherever it ends."""
        if settings.rough or not self._history or not self.workspace.pool.batches:
            return super().solve(settings, start)
        outcome = super().solve(replace(settings, max_iterations=_FINE_STEPS), start)
        return replace(outcome, status=Status.SOLVED) if outcome.status is Status.ITERATION_LIMIT else outcome

    def wants_all_digits(self, value: float) -> bool:
        """Not if a tree will follow anyway."""
        return (
            self.workspace.lift.is_convex
            or relative_gap(self.incumbent.cost, value) < _NEARLY_CLOSED * self.settings.tol
        )

    @property
    def _uses_mixing(self) -> bool:
        recipe = self.recipe
        is_ours = self.backend is None and recipe.blocks.name in ("auto", "full") and recipe.trusts_bound
        return is_ours and "clique" in recipe.cuts.names and suits_mixing(self.workspace.lift)

    def _report(self, number: int, cuts: int) -> None:
        """All that comes before the tree counts as its root."""
        super()._report(1, cuts)

    def _planted(self) -> Tree:
        recipe, lift = self.recipe, self.workspace.lift
        request = Request(recipe.program, self.request.rounding)
        problem = Problem(
            recipe,
            lift.reduced,
            lift.focus,
            self.backend,
            request,
            lift.cost_unit,
            self.facts.proven,
            self._uses_mixing,
        )
        last, start = self._last, None
        if (
            last
            and last.lift is lift
            and (value := last.outcome.solution.value) is not None
            and not problem.uses_mixing
        ):
            start = Start(last.moments.vectors, last.state, value)
        root = Node("", Region.of(lift.reduced.facts), start=start)
        record = Record({} if self._options.certificate else None, user_cuts=self.user_cuts)
        tree = Tree(problem, self.incumbent, [root], record, self._options.memory)
        if self._checkpoint is not None:
            self._checkpoint.restore(tree)
        return tree

    def _grow(self, tree: Tree) -> Status | None:
        """Search until no node is open, or else return the limit that was reached."""
        budget, workers, limit = self.settings.budget, Workers(tree, self._options.n_jobs), None
        last_node, reported_at, reported_cost = tree.record.nodes + self._most_nodes, -math.inf, math.inf
        while len(tree.open) and self.facts.proven < tree.needed:
            if self._checkpoint is not None:
                self._checkpoint.save(tree, if_due=True)
            limit = Status.ITERATION_LIMIT if tree.record.nodes >= last_node else budget.exhausted()
            if limit is not None:
                break
            workers.step(last_node - tree.record.nodes)
            pause = max(_REPORT_SECONDS, _REPORT_SHARE * budget.elapsed)
            if budget.elapsed > reported_at + pause or self.incumbent.cost < reported_cost:
                reported_at, reported_cost = budget.elapsed, self.incumbent.cost
                self._report_tree(tree)
        if self._checkpoint is not None:
            self._checkpoint.save(tree)
        return limit

    def _report_tree(self, tree: Tree) -> None:
        self.incumbent.raise_bound(max(tree.bound, tree.problem.lattice.rounded_up(self.facts.proven)))
        super()._report(max(tree.record.nodes, 1), 0)

    def _certificate(self, tree: Tree) -> Certificate | None:
        """That of the first relaxation if the tree has added nothing, and otherwise the tree's, if it was kept."""
        if (first := self.facts.after(RoundUp()) if self.facts.has_cost else self.facts).proven >= tree.bound:
            return first.certificate
        if tree.record.cases is None:
            return None
        steps = (*tree.problem.reduced.facts.steps, checked.Tree(tree.record.in_preorder()), RoundUp())
        return Certificate(steps, self.recipe.program.sign * tree.bound + 0.0)


def _halved(recipe: Recipe, request: Request) -> tuple[Recipe, Request]:
    """Where x and -x are alike, keep the half in which the variable with the heaviest products is nonnegative."""
    program = recipe.program
    is_boxed = np.isfinite(program.upper - program.lower) & ~program.fixed & program.in_products
    if not (is_boxed.any() and checked.is_even(Facts.of(program))) or recipe.is_convex:
        return recipe, request
    cost = program.cost
    terms = cost.where((cost.left > 0) & (cost.right > 0) & (cost.left != cost.right))
    weights = totals(np.append(terms.left, terms.right), np.tile(np.abs(terms.weight), 2), program.width)
    chosen = int(np.where(is_boxed, weights, -1).argmax())
    if request.point is not None and request.point[chosen] < 0:
        request = replace(request, point=np.append(1.0, -request.point[1:]))
    return replace(recipe, given=(checked.Mirror(chosen),)), request


def _with_spins_to_split(recipe: Recipe) -> Recipe:
    """The sign in `f(x)**2 >= 1` can be split on a box only if f has one variable. Otherwise its spin must stay."""
    reduced = recipe.reduced
    signs = None if reduced.infeasible else SignElimination.step_of(reduced.facts)
    if signs is None or reduced.singles.is_expressed[signs.rows].all():
        return recipe
    return replace(recipe, keeps_spins=True)
