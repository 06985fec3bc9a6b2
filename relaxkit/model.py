"""The model that users write and solve."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from relaxkit.conic.backend import ConicBackend
from relaxkit.control import LIMITS, Budget, Status
from relaxkit.cuts.family import families
from relaxkit.cuts.request import Cuts, CutsArgument
from relaxkit.errors import ModelError, SolverError, TooLargeError
from relaxkit.hierarchy import MomentRelaxation
from relaxkit.modeling.expression import form_of
from relaxkit.modeling.formulation import Formulation
from relaxkit.reductions.blocks import Blocks, BlocksArgument
from relaxkit.reductions.hierarchy import Order
from relaxkit.relaxation import Relaxation
from relaxkit.result import Progress, Result, html_table
from relaxkit.solve.branch.options import is_branch, named_backend
from relaxkit.solve.branch.strategy import exact_solver, with_suitable_cuts
from relaxkit.solve.recipe import Recipe


class Model(Formulation):
    """A polynomial program: variables, constraints and one objective."""

    def relax(
        self, blocks: BlocksArgument = "auto", cuts: CutsArgument = (), *, order: int | None = None
    ) -> Relaxation:
        """The relaxation of the model as it is now: Shor's, or one of a higher order in the moment hierarchy.

        Parameters
        ----------
        blocks
            "auto", "full" and "chordal" give the same bound at different cost. "pairs" keeps the 2 x 2 minors,
            and a list of groups of variables keeps one principal submatrix for each: both may weaken it.
            At a higher order, "chordal" keeps cliques of variables, "terms" cliques of terms, and a group lists
            monomials: all three may weaken it. "auto" is "chordal" unless its blocks are large.
        cuts
            A list of names ("rlt", "triangle", "clique", "sign"), of constraints, and of functions that take the
            current `Moments` and return constraints. Constraints are taken as valid: `relaxkit.check` tests them.
        order
            The degree of the monomials that are lifted. The default is the least that holds the model.
        """
        program = self.compile()
        higher = Order.parse(order, blocks, program)
        recipe = Recipe(
            program, Blocks.parse("auto" if higher else blocks, program), Cuts.parse(cuts, program)
        )
        if higher or recipe.cuts or recipe.blocks.name != "auto":
            program.refuse_log_det("a relaxation with blocks, cuts or a higher order")
        relaxation = MomentRelaxation(recipe, higher) if higher else Relaxation(recipe)
        for name in recipe.cuts.names:
            if not recipe.reduced.infeasible and (
                obstacle := families()[name].obstacle(recipe.reduced.program)
            ):
                raise ModelError(f"the cuts {name!r} would have no effect: {obstacle}")
        # A product that the groups miss, or an order that is too large, is named here, where it was written.
        if higher:
            relaxation.pattern()
        elif recipe.blocks.name == "groups" and not recipe.reduced.infeasible:
            relaxation.conic()
        return relaxation

    def solve(
        self,
        solver: str = "auto",
        tol: float = 1e-4,
        time_limit: float | None = None,
        max_iterations: int | None = None,
        seed: int = 0,
        verbose: bool = False,
        *,
        start: Any = None,
        options: Mapping[str, Any] | None = None,
        callback: Callable[[Progress], object] | None = None,
        n_jobs: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Result:
        """Solve the model itself: on a conic solver if it is convex, or else on an exact one.

        "auto" takes `enumerate` for the tiniest models, `branch` where a semidefinite bound is the stronger tool,
        and `scip` otherwise, or if `branch` cannot close the gap. `branch` chooses its own cuts here.
        The parameters are those of `Relaxation.solve`.

        Returns
        -------
        Result
        """
        clock, recipe = Budget(), Recipe.plain(self.compile())
        is_our_choice, wants_tree = solver == "auto" and not options, (n_jobs, checkpoint) != (None, None)
        if is_our_choice and (wants_tree or not recipe.is_convex):
            solver = "branch" if wants_tree else exact_solver(recipe)
        elif (
            not is_branch(solver)
            and isinstance(named_backend(solver), ConicBackend)
            and not (recipe.is_convex or recipe.reduced.infeasible)
        ):
            raise SolverError(
                f"this model is not convex, and {solver} solves convex problems: for a bound and a point call "
                f"relax().solve({solver!r}), or for the exact optimum use 'branch:{solver}', 'scip' or 'enumerate'"
            )
        relaxation = _for_branching(recipe) if is_branch(solver) else Relaxation(recipe)
        solve = partial(
            relaxation.solve,
            tol=tol,
            max_iterations=max_iterations,
            seed=seed,
            verbose=verbose,
            callback=callback,
        )
        result = solve(
            solver, time_limit=time_limit, start=start, options=options, n_jobs=n_jobs, checkpoint=checkpoint
        )
        if is_our_choice and solver == "branch" and result.status in (Status.INACCURATE, Status.UNBOUNDED):
            left = time_limit and max(time_limit - clock.used, 0)
            with suppress(SolverError):
                second = solve("scip", time_limit=left, start=result.solution)
                is_better = second.status not in (*LIMITS, Status.INACCURATE) or _width(second) < _width(
                    result
                )
                result = replace(second if is_better else result, seconds=clock.elapsed)
        return result

    def to_pyomo(self) -> Any:
        """The native Pyomo model."""
        from relaxkit.exact.native_pyomo import to_pyomo

        (program := self.compile()).refuse_log_det("Pyomo")
        return to_pyomo(program)

    def _summary(self) -> dict[str, str]:
        program, kinds = self.compile(), Counter[str]()
        for variable in self.variables.values():
            kinds[variable.kind] += variable.size
        form = (
            "ratio"
            if program.denominator
            else form_of(program.cost, self._objective_hidden).replace("constant", "linear")
        )
        cones = program.cones
        return {
            "objective": f"{self.sense}imize, {form}",
            "variables": ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "none",
            "constraints": f"{cones.zero} equalities, {cones.nonnegative} inequalities, "
            f"{len(cones.semidefinite)} matrix inequalities",
        }

    def __repr__(self) -> str:
        return f"Model({'; '.join(self._summary().values())})"

    def _repr_html_(self) -> str:
        return html_table(self._summary())


def _for_branching(plain: Recipe) -> Relaxation:
    """The relaxation with cuts. The root of a polynomial model is first bounded by its moments, if they fit."""
    recipe = with_suitable_cuts(plain)
    if not recipe.reduced.infeasible and (order := Order.parse(None, "auto", plain.program)):
        with suppress(TooLargeError):
            relaxation = MomentRelaxation(recipe, order, cuts_at_root=False)
            relaxation.pattern()
            return relaxation
    return Relaxation(recipe)


def _width(result: Result) -> float:
    return math.inf if result.objective is None else abs(result.objective - result.bound)
