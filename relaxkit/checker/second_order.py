"""Rows that are second-order cones, although their functions are not concave.

For a, b >= 0, the row `a * b >= norm(u)**2` says that `a + b >= norm([a - b, 2 * u])` (Lobo, Vandenberghe, Boyd and
Lebret, Applications of second-order cone programming, 1998, section 2.3).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from relaxkit.checker.facts import Facts, indices, require
from relaxkit.checker.frame import Coordinates, Rounded
from relaxkit.checker.rewriting import exact_arithmetic
from relaxkit.checker.rules import Rule
from relaxkit.cones import Cones
from relaxkit.linalg.arrays import Bools, Ints, marked, power_of_two, starts_of
from relaxkit.linalg.compensated import exactly_merged, shifted, with_linear_terms_expanded
from relaxkit.linalg.quadratics import Quadratics


def cone_terms(facts: Facts, rows: Ints) -> tuple[Quadratics, Bools]:
    """The merged terms of these inequalities of the model, and which are a product less a sum of squares."""
    terms = exactly_merged(facts.original.rows.take(rows).pruned(), keeps_low=False)
    is_nonnegative = np.append(facts.program.lower >= -facts.centre, np.zeros(len(terms.factors), dtype=bool))
    is_product = (terms.weight > 0) & is_nonnegative[terms.left] & is_nonnegative[terms.right]
    is_square = (terms.weight < 0) & (terms.left == terms.right)
    has_one = np.bincount(terms.row[is_product], minlength=terms.count) == 1
    return terms, has_one & ~marked(terms.row[~is_product & ~is_square], terms.count)


@dataclass(frozen=True, eq=False)
class ConeRows(Rule):
    """Each of these rows of the model is a product of two nonnegative variables, less a sum of squares."""

    rows: Ints

    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        facts = coordinates.facts
        terms, is_cone = cone_terms(facts, indices(self.rows, facts.original.cones.linear, "row"))
        require(is_cone, "a row is no second-order cone")
        sides, squares = terms.where(terms.weight > 0), terms.where(terms.weight < 0)
        sizes = squares.lengths + 2
        first = starts_of(sizes)
        # A power of two moves from one side to the other, so that neither is lost beside the other.
        units = coordinates.scale + np.abs(coordinates.shift)
        balance = power_of_two(np.sqrt(power_of_two(units[sides.right]) / power_of_two(units[sides.left])))
        a, b = np.sqrt(sides.weight) * balance, np.sqrt(sides.weight) / balance
        entries = np.concatenate([sides.left, sides.right, sides.left, sides.right, squares.left])
        row = np.concatenate(
            [first, first, first + 1, first + 1, np.arange(len(squares.row)) + 2 * (squares.row + 1)]
        )
        forms = Quadratics.monomials(0 * entries, entries, terms.factors)
        with exact_arithmetic():
            forms = with_linear_terms_expanded(forms)
            forms = shifted(forms, facts.centre) if facts.centre.any() else forms
            forms = forms.scaled(np.concatenate([a, b, a, -b, 2 * np.sqrt(-squares.weight)]))
        return coordinates.rewritten(forms.summed(row, int(sizes.sum()))), Cones(
            second_order=tuple(sizes.tolist())
        )
