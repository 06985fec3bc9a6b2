"""What does not change between the solves of one relaxation on one box."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from relaxkit.certify.denominator import floor_step, has_numerator_floor, stated_floor
from relaxkit.certify.search import prove_bound
from relaxkit.certify.tightening import tightened
from relaxkit.checker.definite import Prover
from relaxkit.checker.facts import DenominatorFloor, Facts, minimising_denominator
from relaxkit.checker.intervals import TermByTerm
from relaxkit.checker.rules import Assumed, DenominatorRow, Rule
from relaxkit.conic.backend import ConicBackend
from relaxkit.conic.problem import Solution
from relaxkit.conic.scaling import Scaling
from relaxkit.control import Settings
from relaxkit.cuts.family import LiftedMatrix, families
from relaxkit.cuts.pool import Pool
from relaxkit.cuts.request import as_inequalities, constraints_in
from relaxkit.modeling.constraint import Constraint
from relaxkit.reductions.chain import Reduced
from relaxkit.reductions.frames import Focus
from relaxkit.reductions.lift import Lift, Lifted
from relaxkit.solve.attempt import Outcome, Task
from relaxkit.solve.choice import solve_conic
from relaxkit.solve.recipe import Recipe

_CUTS_IF_WARM, _CUTS_IF_COLD = (1500, 20), (100, 5)
"""The new cuts of a round: at least so many, and so many for each coordinate. An interior-point solver starts cold
and pays for the cube of their number."""

_SHRINKAGE = 0.95
"""A box is worth a new lift if the ranges that change shrink to this share."""

_FLOOR_TOL = 0.05
"""A floor under the denominator only scales the proof's small loss, so a rough one will do."""


class Workspace:
    """A lift, a pool of cuts and a solver. The cut loop, tightening and a warm start are all its callers.

    Parameters
    ----------
    recipe : Recipe
    reduced : Reduced
        It must not be infeasible. Its facts hold the box, and any cutoff that the box rests on.
    backend : ConicBackend or None
        None is `auto`.
    settings : Settings
        Those of the whole solve.
    prover : Prover
        That of the whole solve, which shares out the risk of randomised tests.
    focus : Focus, optional
    cuts : mapping of str to Rule, optional
        The cuts to start with, by their source.
    """

    def __init__(
        self,
        recipe: Recipe,
        reduced: Reduced,
        backend: ConicBackend | None,
        settings: Settings,
        prover: Prover,
        focus: Focus | None = None,
        cuts: Mapping[str, Rule] | None = None,
    ) -> None:
        self.recipe, self.backend, self.settings, self.prover = recipe, backend, settings, prover
        is_ratio = reduced.program.denominator is not None
        if is_ratio and not reduced.facts.least_denominator:
            reduced = replace(reduced, facts=self._with_denominator_floor(reduced, focus))
        self.lift = (
            recipe.lift if reduced is recipe.reduced and focus is None else recipe.lift_of(reduced, focus)
        )
        if (backend is None or backend.bounds_entries) and recipe.blocks.name in ("auto", "full"):
            self.lift = self.lift.including(
                [part for name in recipe.cuts.names for part in families()[name].entrywise(self.lift)]
            )
        permanent = list(recipe.fixed_cuts)
        if is_ratio and recipe.blocks.may_weaken and 1e-100 < reduced.facts.least_denominator < 1e100:
            # Weak blocks may not keep the denominator positive by themselves.
            permanent.append(DenominatorRow())
        self.pool = Pool(self.lift, permanent, cuts)
        self.lifted: Lifted
        """The relaxation of the last solve."""

    def on(self, facts: Facts, cuts: Mapping[str, Rule] | None = None) -> Workspace:
        """The workspace for narrower facts, which must leave a point. Variables and rows keep their numbers."""
        reduced = replace(self.lift.reduced, facts=facts)
        return Workspace(self.recipe, reduced, self.backend, self.settings, self.prover, None, cuts)

    def solve(
        self, settings: Settings, start: Solution | None = None, cutoff: float = float("inf")
    ) -> Outcome:
        """Solve with the pool's cuts, and prove a bound. A bound within `tol` of the `cutoff` ends the solve."""
        with settings.budget.stage("lifting"):
            self.lifted = self.lift.apply(self.pool.rules)
        return self._solved(
            self.recipe, self.lift, self.lifted, self.backend, replace(settings, cutoff=cutoff), start
        )

    def separate(
        self, solution: Solution, accuracy: float, rng: np.random.Generator, user_cuts: list[Constraint]
    ) -> Solution | None:
        """Renew the pool, and add to `user_cuts` what the user's functions return.

        Returns a warm start, or None if no cut is violated.
        """
        recipe, lift, backend = self.recipe, self.lift, self.backend
        groups = (
            recipe.blocks.coordinates(lift, self.lifted.problem) if recipe.blocks.name == "groups" else None
        )
        matrix = LiftedMatrix(solution.factor, solution.correction, groups)
        least, each = _CUTS_IF_WARM if backend is None or backend.warm_starts else _CUTS_IF_COLD
        most = max(least, each * lift.order)
        offered: dict[str, Rule] = {
            name: families()[name].separate(lift, matrix, most, rng) for name in recipe.cuts.names
        }
        returned = [function(lift.invert(solution)) for function in recipe.cuts.functions]
        if constraints := constraints_in(returned, recipe.program):
            user_cuts += constraints
            offered["functions"] = Assumed.of(as_inequalities(constraints, recipe.entries), recipe.program)
        return self.pool.renew(solution, offered, most, threshold=accuracy)

    def tightened(self, solution: Solution | None, cutoff: float, is_brief: bool = False) -> Workspace | None:
        """The workspace on a box around the points that cost at most `cutoff`, or None if that is hardly smaller."""
        budget, multipliers = self.settings.budget, None if solution is None else solution.multipliers
        with budget.stage("tightening"):
            facts = tightened(self.lift, self.lifted, multipliers, cutoff, budget, is_brief)
            before, after = (
                box.upper - box.lower for box in (self.lift.reduced.facts.program, facts.program)
            )
            changed = after < before
            if not changed.any() or np.mean(after[changed] / before[changed]) > _SHRINKAGE:
                return None
            return self.on(facts)

    def _solved(
        self,
        recipe: Recipe,
        lift: Lift,
        lifted: Lifted,
        backend: ConicBackend | None,
        settings: Settings,
        start: Solution | None,
    ) -> Outcome:
        with settings.budget.stage("lifting"):
            scaling = Scaling(lifted.problem, not lifted.is_ratio, lift.coordinates.cost_matrix)
            layouts = recipe.blocks.layouts(
                lift, scaling.problem, is_warm=start is not None and settings.rough
            )
            task = Task(lift, lifted, scaling, layouts, self.prover)
        with settings.budget.stage("solving"):
            return solve_conic(task, backend, replace(settings, is_convex=lift.is_convex), start)

    def _with_denominator_floor(self, reduced: Reduced, focus: Focus | None) -> Facts:
        """Prove that the denominator keeps away from 0: from the box, from a row that says so, or by a relaxation."""
        inner, budget = minimising_denominator(reduced.facts), self.settings.budget
        proven = inner.after(TermByTerm())
        if not proven.bound > 0 and (step := floor_step(inner.program)):
            proven = inner.after(step)
        if not proven.bound > 0:
            plain = Recipe.plain(self.recipe.program)
            lift = plain.lift_of(replace(reduced, facts=inner), focus)
            lifted = lift.apply()
            is_needed = True
            if (multipliers := stated_floor(lifted.problem)) is not None:
                # A floor under the numerator stands in for a stated one that is too small to prove.
                target, is_needed = (
                    (1 - _FLOOR_TOL) * multipliers[0],
                    not has_numerator_floor(reduced.program),
                )
                proven = prove_bound(lifted, multipliers, target, budget, self.prover, persist=is_needed)
            if is_needed and not proven.bound > 0:
                proven = self._solved(
                    plain, lift, lifted, None, Settings(_FLOOR_TOL, budget=budget), None
                ).facts
        return replace(reduced.facts, prover=self.prover).after(
            DenominatorFloor(proven.steps[len(inner.steps) :])
        )
