"""Finds the rows that are second-order cones, so that the lift need not treat them as nonconvex."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from relaxkit.checker.second_order import cone_terms
from relaxkit.linalg.arrays import Bools, Ints, marked
from relaxkit.modeling.program import Program
from relaxkit.reductions.chain import Reduced
from relaxkit.reductions.roles import nonconvex_core, with_loners


class Roles(NamedTuple):
    """The variables `in_products` and the nonconvex `core`, once the `cones` have taken the place of some rows."""

    in_products: Bools
    core: Bools
    cones: Ints
    replaced: Ints


def roles_of(reduced: Reduced, wanted: Bools) -> Roles:
    """A cone holds on the first moments. Its row is lifted too if that says more and its sides have a box."""
    program, rows = reduced.program, _cone_rows(reduced)
    if not len(rows):
        return Roles(*_lifted(reduced, program, wanted), rows, rows)
    terms = cone_terms(reduced.facts, rows)[0]
    sides, is_open = terms.where(terms.weight > 0), np.isinf(program.upper)
    rest = _without(program, rows)
    wanted = wanted & (rest.in_products | np.isfinite(program.upper - program.lower))
    core = _lifted(reduced, rest, wanted)[1]
    squares = terms.where(terms.weight < 0)
    on_u = np.append(core, (squares.factors[:, core[: squares.factors.shape[1]]] != 0).any(axis=1))
    says_more = marked(squares.row[on_u[squares.left]], len(rows))
    replaced = rows[~says_more | is_open[sides.left] | is_open[sides.right]]
    return Roles(*_lifted(reduced, _without(program, replaced), wanted), rows, replaced)


def _lifted(reduced: Reduced, program: Program, wanted: Bools) -> tuple[Bools, Bools]:
    movable = ~program.fixed & ~reduced.kept
    in_products = program.in_products & movable
    seeds = movable & (wanted | program.two_valued | (program.discrete & in_products))
    return in_products, with_loners(program, nonconvex_core(program, seeds) & movable, movable)


def _cone_rows(reduced: Reduced) -> Ints:
    """The inequalities that are cones and not concave as they stand."""
    terms, cones = reduced.facts.original.rows, reduced.program.cones
    is_square, is_product = terms.left == terms.right, terms.left != 0
    if not cones.nonnegative or not is_product.any():
        return terms.row[:0]
    is_candidate = marked(terms.row[is_product & (terms.weight > 0)], terms.count)
    is_candidate &= marked(terms.row[is_product & is_square & (terms.weight < 0)], terms.count)
    rows = cones.zero + is_candidate[cones.zero : cones.linear].nonzero()[0]
    if not len(rows):
        return rows
    merged, is_cone = cone_terms(reduced.facts, rows)
    return np.asarray(rows[is_cone & marked(merged.row[(merged.weight > 0) & (merged.left > 0)], len(rows))])


def _without(program: Program, rows: Ints) -> Program:
    return replace(program, rows=program.rows.where(~marked(rows, program.rows.count)[program.rows.row]))
