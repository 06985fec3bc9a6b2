"""A relaxation of order two or more."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from relaxkit.checker.facts import Facts
from relaxkit.conic.backend import ConicBackend
from relaxkit.conic.problem import ConicProblem
from relaxkit.control import LIMITS, Settings, Status
from relaxkit.linalg.arrays import Ints
from relaxkit.reductions.hierarchy import MomentLift, Order, coordinates
from relaxkit.reductions.propagation import propagated
from relaxkit.relaxation import Relaxation
from relaxkit.result import Result
from relaxkit.solve.arguments import Request
from relaxkit.solve.branch.options import TreeOptions
from relaxkit.solve.moment_run import LinearRecipe, MomentRun
from relaxkit.solve.recipe import Recipe

_QUICK_BLOCK = 40
"""Up to this order a moment matrix is solved in a fraction of a second. One of order 120 takes half a minute."""


@dataclass(frozen=True, eq=False, repr=False)
class MomentRelaxation(Relaxation):
    """Made by `Model.relax` for an `order` of the moment hierarchy. The `recipe` is that of the quadratic form."""

    order: Order
    cuts_at_root: bool = True
    """False where the cuts are only for the nodes of a tree."""

    def __reduce__(self) -> tuple[Any, ...]:
        return MomentRelaxation, (self.recipe, self.order, self.cuts_at_root)

    @cached_property
    def _root(self) -> Recipe:
        return self.recipe if self.cuts_at_root else Recipe.plain(self.program)

    @cached_property
    def lift(self) -> MomentLift:
        return self._lift_for(self.order)

    def _lift_for(self, order: Order) -> MomentLift:
        facts = propagated(Facts.of(self.program))
        frame = coordinates(facts.program, keeps_origin=order.blocks == "groups")
        return MomentLift(facts, order, frame, bool(self._root.cuts))

    def _solved_root(self, backend: ConicBackend | None, settings: Settings, request: Request) -> Result:
        """Where `auto` has taken large blocks, the far smaller cliques of terms get a try at closing the gap."""
        largest = max(self.lift.linear.facts.program.cones.semidefinite, default=0)
        is_dear = (
            self.order.blocks == "auto" and self.lift.layout.name == "chordal" and largest > _QUICK_BLOCK
        )
        if is_dear and request.rounding and not self._root.cuts:
            terms = replace(self.order, blocks="terms")
            first = MomentRun(self._root, terms, self._lift_for(terms), backend, settings, request).result()
            if first.status is Status.OPTIMAL or settings.budget.exhausted():
                return first
            second = MomentRun(
                self._root, self.order, self.lift, backend, settings, _from(first, request)
            ).result()
            return _with_better_proof(second, first, settings.tol)
        return MomentRun(self._root, self.order, self.lift, backend, settings, request).result()

    def _solved(
        self, backend: ConicBackend | None, settings: Settings, request: Request, tree: TreeOptions | None
    ) -> Result:
        if self.recipe.reduced.infeasible:
            return super()._solved(backend, settings, request, tree)
        own = settings if tree is None else replace(settings, max_iterations=None)
        root = self._solved_root(backend, own, request)
        if tree is None:
            return root
        if root.status in (Status.OPTIMAL, Status.INFEASIBLE, *LIMITS):
            return replace(root, solver="branch" if backend is None else f"branch:{backend.name}", nodes=1)
        found = super()._solved(backend, settings, _from(root, request), tree)
        return _with_better_proof(found, root, settings.tol)

    def _exported(self) -> ConicProblem:
        recipe = LinearRecipe.of(self.lift, self.recipe)
        return recipe.lift.apply(recipe.fixed_cuts).problem

    def pattern(self) -> list[Ints]:
        """The cliques of variables, each as positions in z = (1, x)."""
        return (
            []
            if self.recipe.reduced.infeasible
            else [np.append(0, clique) for clique in self.lift.layout.cliques]
        )

    @property
    def keeps_bound(self) -> bool:
        """Whether the blocks are known to give the same bound as the whole moment matrix."""
        if self.recipe.reduced.infeasible:
            return True
        return self.lift.layout.name in ("full", "chordal") and len(self.lift.layout.cliques) <= 1

    def _summary(self) -> dict[str, str]:
        if self.recipe.reduced.infeasible:
            return super()._summary()
        layout, cones = self.lift.layout, self.lift.linear.facts.program.cones
        orders = sorted(Counter(cones.semidefinite).items(), reverse=True)
        return super()._summary() | {
            "blocks": f"{layout.name}: {', '.join(f'{count} of order {order}' for order, count in orders) or 'none'}",
            "variables": f"{len(self.lift.linear.monomials)} moments, for order {layout.order}",
            "rows": f"{cones.zero} equalities, {cones.nonnegative} inequalities",
        }


def _from(earlier: Result, request: Request) -> Request:
    """The request, with the point of an earlier solve to start from."""
    return request if earlier._point is None else replace(request, point=earlier._point)


def _with_better_proof(found: Result, earlier: Result, tol: float) -> Result:
    sign = found.program.sign
    if sign * found.bound >= sign * earlier.bound:
        return found
    joined = replace(
        found, **{name: getattr(earlier, name) for name in ("bound", "certificate", "failure_probability")}
    )
    return replace(joined, status=Status.OPTIMAL) if joined.gap is not None and joined.gap <= tol else joined
