"""Reads from a model's structure which exact solver suits it, and which cuts its tree should use."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from relaxkit.conic.convexity import is_convex
from relaxkit.cuts.family import families
from relaxkit.cuts.request import Cuts
from relaxkit.linalg.quadratics import Quadratics
from relaxkit.modeling.program import Program
from relaxkit.reductions.hierarchy import is_polynomial
from relaxkit.reductions.signs import SignElimination
from relaxkit.solve.branch.boxed_nodes import has_rows_and_intervals, suits_mixing
from relaxkit.solve.recipe import Recipe

_MOST_ENUMERATED = 2**18
"""So many points are tried in a few hundredths of a second."""

_DENSE_AMONG_ROWS = 4
"""The products for each variable from which a semidefinite bound beats SCIP's linear ones on intervals under rows.
Elsewhere one is enough: with fewer the products form a forest, on which linear bounds are exact."""

_MOST_REGRESSORS = 50
"""Best-subset regression on 10 and 25 features is some ten times quicker than on SCIP. Larger nodes take seconds."""


def exact_solver(recipe: Recipe) -> str:
    """The solver for a model that is not convex: `enumerate` if it is tiny, and else `branch` or `scip`."""
    program = recipe.reduced.program
    if recipe.reduced.infeasible:
        return "enumerate"
    free = ~program.fixed & (np.arange(program.width) < recipe.program.visible)
    if program.discrete[free].all() and SignElimination.step_of(recipe.reduced.facts) is None:
        choices = (program.upper - program.lower)[free] / program.step[free] + 1
        if np.log2(choices).sum() <= np.log2(_MOST_ENUMERATED):
            return "enumerate"
    return "branch" if is_polynomial(recipe.program) or _suits_branch(recipe) else "scip"


def _suits_branch(recipe: Recipe) -> bool:
    program, lift = recipe.reduced.program, recipe.lift
    if program.cones.semidefinite or SignElimination.step_of(recipe.reduced.facts) or _chooses_sides(program):
        return True
    is_continuous = ~program.discrete & ~program.fixed
    if (is_open := lift.core & ~lift.boxed & is_continuous).any():
        # A convex cost boxes the variables once there is a point, and only their holes are left to split.
        singles = recipe.reduced.singles
        return bool((singles.hole_lower < singles.hole_upper)[is_open].all()) and is_convex(program.cost)
    if program.denominator is not None:
        return True
    # Switches and the amounts that they switch are SCIP's ground: its cutting planes and presolve are made for them.
    if program.rows.count and is_continuous.any() and (program.discrete & ~program.fixed).any():
        amounts = int(is_continuous.sum())
        return amounts <= _MOST_REGRESSORS and _is_least_squares(program.cost, amounts)
    count = lift.core.sum()
    if has_rows_and_intervals(program):
        return bool(_products(program.functions, count) >= _DENSE_AMONG_ROWS * count)
    return bool(_products(program.cost, count) >= count)


def _is_least_squares(cost: Quadratics, count: int) -> bool:
    """Whether it is a dense sum of squares in so many variables, which SCIP can only approximate by tangents."""
    return _products(cost, count) >= _DENSE_AMONG_ROWS * count and is_convex(cost)


def _chooses_sides(program: Program) -> bool:
    """Whether a row multiplies a spin or a binary by something without a box, of which SCIP has no relaxation."""
    rows = program.rows.where(program.rows.left != 0)
    is_switch = np.append(program.two_valued, np.zeros(len(rows.factors), dtype=bool))
    switched = rows.where(is_switch[rows.left] | is_switch[rows.right]).coordinates(program.width)
    return bool((switched & np.isinf(program.upper - program.lower)).any())


def _products(functions: Quadratics, count: int) -> int:
    """About how many pairs of variables are multiplied. A factor counts as all `count` of them."""
    terms = functions.where(functions.left != 0)
    pairs = terms.where(~terms.factored & (terms.left != terms.right))
    listed = (
        pairs.with_weights(np.ones(len(pairs.row))).summed(np.zeros(pairs.count, dtype=np.int64), 1).merged()
    )
    return len(listed.row) + count * int(terms.factored.sum())


def with_suitable_cuts(recipe: Recipe) -> Recipe:
    """Add RLT unless there are only spins, binaries and equalities, and the cliques that the variables allow."""
    if recipe.is_convex or recipe.reduced.infeasible:
        return recipe
    lift, program = recipe.lift, recipe.reduced.program
    # Equalities that share variables, as in an assignment, need the doubly nonnegative relaxation. Others do not.
    in_equalities = program.rows.right[(program.rows.row < program.cones.zero) & (program.rows.right > 0)]
    is_simple = suits_mixing(lift) and not has_rows_and_intervals(program) and len(in_equalities) < lift.order
    if not is_simple and families()["rlt"].entrywise(lift):
        return replace(recipe, cuts=Cuts(("rlt",), (), ()))
    names = ["rlt"] * bool(program.cones.nonnegative or not (program.two_valued | program.fixed).all())
    if SignElimination.step_of(recipe.reduced.facts) is None and lift.fitted.sum() > 1:
        # On a workspace, larger cliques cost more than they gain.
        names.append("clique" if suits_mixing(lift) else "triangle")
    elif families()["sign"].obstacle(recipe.reduced.facts.program) is None:
        names.append("sign")
    return replace(recipe, cuts=Cuts(tuple(names), (), ()))
