"""A reduced program, arranged for moving one variable at a time."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from relaxkit.checker.branch import is_even
from relaxkit.cones import unpack
from relaxkit.linalg.arrays import Bools, Floats, Ints, marked, no_columns, totals
from relaxkit.linalg.products import expanded
from relaxkit.linalg.quadratics import Quadratics, add, stack
from relaxkit.linalg.symmetric import Symmetric, matrix_of
from relaxkit.modeling.program import Program
from relaxkit.reductions.chain import Reduced
from relaxkit.rounding.moves import TINY, Tables

_MOST_FACTORED_ROWS = 8
"""Every move updates each factor, so only this many rows keep theirs. The others are multiplied out."""

_MOST_TERMS, _TERMS_PER_VARIABLE = 1_000_000, 16
"""Rows with more terms than this, beyond so many for each variable, are heavy: one look at them takes 10 ms or more."""

_AT_THE_BOUND = 1e-7
"""A hole that ends within this share of its width from a bound ends at that bound."""

_FORGIVEN = 1e-12
"""A miss of this share of a row's size may be a rounding error, and does not count in a ranking."""


class Landscape:
    """The variables' domains, the cost, and the rows that couple variables.

    Attributes
    ----------
    lower, upper, hole_lower, hole_upper : (width,) arrays
        A variable lies within its bounds and, if it `has_hole`, not strictly inside that interval.
    rows : Quadratics
        The scalar constraints that the domains do not express. `coupling` has their numbers in the program.
    has_jumps : bool
        Whether some variable's domain is not connected.
    needs_polish : bool
        Whether continuous variables occur in constraints, which single moves cannot follow.
    """

    def __init__(self, reduced: Reduced, units: Floats | None = None, cost: Symmetric | None = None) -> None:
        """`units` are the variables' typical sizes, and `cost` is the cost's matrix, if those are at hand."""
        self._cost, self._facts, singles = cost, reduced.facts, reduced.singles
        program = self.program = reduced.program
        self.units = program.units if units is None else units
        self.two_valued, self.movable = program.two_valued, ~program.fixed
        self.hole_lower = np.where(self.two_valued, program.lower, singles.hole_lower)
        self.hole_upper = np.where(self.two_valued, program.upper, singles.hole_upper)
        # A hole that reaches past a bound, or to within rounding of it, moves that bound.
        near = _AT_THE_BOUND * (self.hole_upper - self.hole_lower)
        self.lower, self.upper = program.lower.copy(), program.upper.copy()
        for bound, own, far, side in (
            (self.lower, self.hole_lower, self.hole_upper, 1),
            (self.upper, self.hole_upper, self.hole_lower, -1),
        ):
            inside = (side * (bound - own) > near) & (side * (far - bound) > 0)
            moved = np.where(inside, far, np.where(np.abs(bound - own) < near, own, bound))
            bound[:] = np.where(
                program.discrete | program.fixed, bound, moved.clip(program.lower, program.upper)
            )
        self.has_hole = (self.hole_lower < self.hole_upper) & (self.lower < self.hole_upper)
        self.has_hole &= self.hole_lower < self.upper

        varying = marked(program.rows.row[program.rows.right != 0], program.cones.size)
        varying &= ~_holds_by_signs(program)
        holed_integers = program.discrete & ~self.two_valued & (singles.hole_lower < singles.hole_upper)
        self.coupling: Ints = (varying & ~(singles.is_expressed & ~holed_integers.any())).nonzero()[0]
        self.coupling = self.coupling[self.coupling < program.cones.linear]
        self.rows = program.rows.take(self.coupling).pruned()
        terms = len(self.rows.row) + self.rows.factors.size
        self.has_heavy_rows = terms > _MOST_TERMS + _TERMS_PER_VARIABLE * program.width
        self.is_equality: Bools = self.coupling < program.cones.zero
        self.has_hole &= ~holed_integers
        self.continuous = self.movable & ~program.discrete
        self.is_constrained = bool(self.rows.count) or program.denominator is not None
        self.has_jumps = bool((self.movable & (program.discrete | self.has_hole)).any())
        constrained = self.rows.coordinates(program.width) | bool(program.cones.semidefinite)
        self.needs_polish = bool((self.continuous & constrained).any())

    @cached_property
    def cost(self) -> Symmetric:
        return self._cost or matrix_of(self.program.cost, self.program.width)

    @cached_property
    def is_mirrored(self) -> bool:
        """Whether all variables are spins, and flipping them all changes nothing."""
        return bool((self.program.step[1:] == 2).all()) and is_even(self._facts)

    def placed(self, points: Floats) -> Floats:
        """The nearest points of the domains, for points given as rows."""
        if (self.two_valued == self.movable).all():
            return np.where(points >= (self.lower + self.upper) / 2, self.upper, self.lower)
        points = self.program.snapped(points).clip(self.lower, self.upper)
        in_hole = self.has_hole & (self.hole_lower < points) & (points < self.hole_upper)
        edge = np.where(2 * points < self.hole_lower + self.hole_upper, self.hole_lower, self.hole_upper)
        return np.where(in_hole, edge, points)

    def limits_at(self, z: Floats) -> tuple[Floats, Floats]:
        """The bounds that keep each continuous variable on the side of its hole where z has it."""
        walled = self.has_hole & ~self.program.discrete
        lower = np.where(walled & (z >= self.hole_upper), self.hole_upper, self.lower)
        return lower, np.where(walled & (z <= self.hole_lower), self.hole_lower, self.upper)

    def assignments(self, z: Floats, most: int) -> Floats | None:
        """z with each assignment of the discrete variables, as rows; None if there are more than `most`."""
        program = self.program
        free = (self.movable & program.discrete).nonzero()[0]
        counts = (program.upper - program.lower)[free] / program.step[free] + 1
        if len(free) > math.log2(max(most, 1)) or counts.prod() > most:
            return None
        points, counts = np.tile(z, (int(counts.prod()), 1)), counts.astype(np.int64)
        digits = np.arange(len(points))[:, None] // (np.cumprod(counts) // counts) % counts
        points[:, free] = program.lower[free] + digits * program.step[free]
        return points

    def ranking(self, points: Floats) -> Ints:
        """The points' positions, least violation first and then least cost."""
        columns = np.ascontiguousarray(points.T)
        cost, violation = np.einsum("ij,ij->j", columns, self.cost @ columns), np.zeros(len(points))
        if self.program.denominator is not None:
            denominator = self.program.denominator.at(columns)[0]
            positive = denominator > _FORGIVEN * np.abs(denominator).max()
            cost, violation = cost / np.where(positive, denominator, 1), np.where(positive, 0, np.inf)
        if self.rows.count:
            values = self.rows.at(columns)
            sizes = self.rows.absolute().at(np.abs(columns).max(axis=1))[:, None] + TINY
            relative = np.where(self.is_equality[:, None], np.abs(values), -values) / sizes
            violation += (relative * (relative > _FORGIVEN)).sum(axis=0)
        if (cones := self.program.cones).semidefinite and len(points) * cones.size <= _MOST_TERMS:
            values = self.program.rows.at(columns)
            for order, rows in cones.semidefinite_groups:
                eigenvalues = np.linalg.eigvalsh(unpack(np.nan_to_num(values.T[:, rows]), order))
                relative = -eigenvalues[..., 0] / (np.abs(eigenvalues).max(axis=(0, 2)) + TINY)
                violation += (relative * (relative > _FORGIVEN)).sum(axis=1)
        return np.lexsort((cost, violation))

    @cached_property
    def tables(self) -> Tables | None:
        """What `kernel.walk` reads, or None if the rows are too dense to walk on."""
        program, width = self.program, self.program.width
        if self.has_heavy_rows and not self.has_jumps:
            return None
        functions = stack([Quadratics.zeros(1), program.denominator or Quadratics.zeros(1), self.rows])
        factored = functions.where(functions.factored)
        if len(factored.row) * width > _MOST_TERMS + _TERMS_PER_VARIABLE * width:
            return None
        owners, plain = np.unique(factored.row), [functions.where(~functions.factored)]
        low_rank = {0: self.cost}
        for row in owners[:_MOST_FACTORED_ROWS]:
            matrix = matrix_of(factored.at_position(row).pruned(), width)
            if not matrix.is_dense:
                low_rank[int(row)] = matrix
        listed = factored.where(~np.isin(factored.row, list(low_rank)))
        if float(np.where((listed.left < 0) & (listed.right < 0), width, 1).sum()) * width > _MOST_TERMS:
            return None
        terms = add(*plain, expanded(listed)).pruned().merged()
        terms = terms.where(terms.right != 0)

        # A slot is a function together with one of its variables.
        count, everywhere = terms.count, np.array(list(low_rank)[1:], dtype=np.int64)
        keys = [terms.right * count + terms.row, terms.left * count + terms.row]
        slots, slot_of = np.unique(
            np.concatenate([*keys, (np.arange(width)[:, None] * count + everywhere).ravel()]),
            return_inverse=True,
        )
        variable, row = np.divmod(slots, count)
        at_right, at_left = slot_of[: 2 * len(terms.row)].reshape(2, -1)
        curvature = totals(at_right, terms.weight * (terms.left == terms.right), len(slots))
        # Moving variable j by 1 changes the slope in slot s by influence[j, s].
        where = (np.append(terms.left, terms.right), np.append(at_right, at_left))
        influence = no_columns(width)
        if len(slots):
            influence = sparse.csr_array((np.tile(terms.weight, 2), where), shape=(width, len(slots)))
        ranks = np.zeros(count, dtype=np.int64)
        for owner, matrix in low_rank.items():
            ranks[owner] = len(matrix.weights)
            curvature[row == owner] += (matrix.weights @ matrix.vectors**2)[variable[row == owner]]
        by_row = np.argsort(row, kind="stable")
        base = no_columns(width) if self.cost.is_dense else self.cost.base
        self.functions, self.influence = functions, influence.T if len(slots) else influence
        return Tables(
            np.column_stack([self.lower, self.upper, self.hole_lower, self.hole_upper, program.step]),
            self.two_valued,
            self.has_hole,
            self.cost.base if self.cost.is_dense else np.zeros((0, 0)),
            *_compressed(base),
            self.cost.diagonal(),
            np.append(0, np.cumsum(ranks)),
            np.ascontiguousarray(np.vstack([matrix.vectors for matrix in low_rank.values()]).T),
            np.concatenate([matrix.weights for matrix in low_rank.values()]),
            variable.searchsorted(np.arange(width + 1)),
            row,
            curvature,
            *_compressed(influence),
            row[by_row].searchsorted(np.arange(count + 1)),
            variable[by_row],
            np.append([False, False], self.is_equality),
        )


def _holds_by_signs(program: Program) -> Bools:
    """Marks the inequalities such as `x[i] * x[j] >= 0` on nonnegative variables, which only speak to the lift."""
    rows, cones = program.rows, program.cones
    is_nonnegative = np.append(program.lower >= 0, np.zeros(len(rows.factors), dtype=bool))
    may_fail = marked(
        rows.row[~(is_nonnegative[rows.left] & is_nonnegative[rows.right] & (rows.weight > 0))], cones.size
    )
    may_fail[: cones.zero] = True
    return ~may_fail


def _compressed(matrix: sparse.csr_array) -> tuple[Ints, Any, Floats]:
    return (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32, copy=False).view(np.uint32),
        matrix.data,
    )
