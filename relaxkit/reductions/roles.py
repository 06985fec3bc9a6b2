"""Decides what each variable becomes in the lift: a coordinate of X, an entry of a block, or a scalar."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from relaxkit.checker.frame import block_entries
from relaxkit.conic.convexity import is_convex
from relaxkit.linalg.arrays import Bools, Ints, marked, totals
from relaxkit.modeling.data import FAR
from relaxkit.modeling.program import Program

_CORE_PER_LONER = 20
"""Loners join a core that is at least this many times their number, so that the matrix hardly grows."""


def matrix_variables(program: Program) -> dict[int, Ints]:
    """The matrix inequalities, by number, that only say that a matrix of scalars is semidefinite.

    Those scalars are the entries of a block, in packed order: a solver needs no rows for them.
    """
    cones, found = program.cones, {}
    if not cones.semidefinite:
        return {}
    taken = program.in_products | program.discrete
    taken |= program.lower == program.upper
    for number in range(len(cones.semidefinite)):
        entries = block_entries(program, number)
        if (
            entries is not None
            and not taken[entries].any()
            and marked(entries, program.width).sum() == len(entries)
        ):
            found[number], taken[entries] = entries, True
    return found


def nonconvex_core(program: Program, seeds: Bools) -> Bools:
    """The seeds, the variables of nonconvex products, and all that share a quadratic with any of those.

    Whatever else occurs in products occurs only in convex quadratics, and loses nothing as a cone.
    """
    in_products, width, cones = program.in_products.copy(), program.width, program.cones
    in_products[0] = False
    if program.denominator is not None or not (in_products & ~seeds).any():
        return seeds | in_products
    # As functions that must be convex: the cost, and each row negated.
    terms = program.functions.where(program.functions.left != 0)
    terms = terms.scaled(np.append(1.0, np.full(terms.count - 1, -1.0)))
    rows = np.arange(terms.count) - 2
    is_square = terms.left == terms.right
    simple = totals(terms.row, 1.0 * (~is_square | (terms.weight < 0)), terms.count) == 0
    nonconvex = (rows >= 0) & ((rows < cones.zero) | (rows >= cones.linear))
    squares = terms.where(is_square & ~marked(terms.row[~is_square], terms.count)[terms.row]).merged()
    nonconvex[squares.row[(squares.weight < 0) & (squares.left > 0)]] = True

    # The usual case needs no search: the cost holds every variable, and is plainly not convex.
    cost_squares = terms.where(is_square & (terms.row == 0) & (terms.left > 0))
    is_concave_somewhere = (
        not len(terms.factors) and totals(cost_squares.left, cost_squares.weight, width).min() < 0
    )
    if is_concave_somewhere and not (in_products & ~terms.where(terms.row == 0).coordinates(width)).any():
        return seeds | in_products

    from scipy.sparse.csgraph import connected_components

    # A graph on the variables, the functions, and one node for all factors.
    hub = width + terms.count
    ends = np.append(terms.left, terms.right)
    in_factors = np.flatnonzero(terms.where(terms.factored).pruned().factors.any(axis=0))
    tails = np.append(np.where(ends < 0, hub, ends), in_factors[in_factors > 0])
    heads = np.append(np.tile(terms.row, 2) + width, np.full(len(tails) - len(ends), hub))
    graph = sparse.csr_array((np.ones(len(tails), dtype=bool), (tails, heads)), shape=(hub + 1, hub + 1))
    component = connected_components(graph, directed=False)[1]
    of_variable, of_row = component[:width], component[width:hub]
    tainted = marked(np.append(of_variable[seeds], of_row[nonconvex]), hub + 1)
    for row in (~simple).nonzero()[0]:
        if not tainted[of_row[row]] and not is_convex(terms.at_position(row).pruned()):
            tainted[of_row[row]] = True
    return np.asarray(seeds | (in_products & tainted[of_variable]))


def with_loners(program: Program, core: Bools, movable: Bools) -> Bools:
    """The core, and the other movable variables too if they are a few *loners*: boxed, linear and in no row.

    The isolated nodes of a sparse box QP are such. Either role gives the same bound, but a single scalar would keep
    the whole problem from the mixing method.
    """
    rest = movable & ~core
    if not 0 < _CORE_PER_LONER * rest.sum() <= core.sum() or program.denominator is not None:
        return core
    is_boxed = np.maximum(-program.lower, program.upper) <= FAR
    is_loner = is_boxed & ~program.in_products & ~program.rows.coordinates(program.width)
    return movable if is_loner[rest].all() else core
