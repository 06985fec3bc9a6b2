"""The Shor lift: products of variables become entries of a semidefinite matrix.

With w = (1, the lifted variables, each rescaled), the matrix is X = q w w', where q is 1 over the objective's
denominator (the step of Charnes and Cooper) or just 1. Constants multiply X[0, 0], so row 0, `denominator(X) == 1`,
is the only one with an offset. The lift chooses a frame and rules, and the checker derives the rows from them.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from relaxkit.checker.facts import Facts
from relaxkit.checker.frame import Coordinates, Frame
from relaxkit.checker.intervals import TermByTerm
from relaxkit.checker.lagrangian import Lagrangian, Terms
from relaxkit.checker.rules import Bounds, MatrixRows, ModelRows, Rule, Secants
from relaxkit.checker.second_order import ConeRows
from relaxkit.conic.problem import ConicProblem, Solution
from relaxkit.linalg.arrays import (
    Bools,
    Floats,
    Ints,
    marked,
    no_columns,
    power_of_two,
    ranges,
    row_dots,
    totals,
)
from relaxkit.linalg.products import on_matrix, substituted
from relaxkit.linalg.quadratics import Quadratics
from relaxkit.modeling.moments import Moments
from relaxkit.reductions.chain import Reduced
from relaxkit.reductions.frames import LOOSE, WIDEST, Focus, change_of_variables
from relaxkit.reductions.second_order import roles_of
from relaxkit.reductions.signs import SignElimination
from relaxkit.reductions.squares import null_equalities

_SAMPLED_TERMS = 1000
"""Enough for the median of the cost's coefficients."""


class Lifted(NamedTuple):
    """One relaxation, as a solver sees it and as the checker does. Their rows are the same, in the same order."""

    problem: ConicProblem
    lagrangian: Lagrangian

    @staticmethod
    def of(lagrangian: Lagrangian) -> Lifted:
        (cost, block_cost), own, null = lagrangian.terms.cost, lagrangian.on_scalars, lagrangian.forms[0]
        count, matrix = len(lagrangian.coordinates.scalars), no_columns(own.count)
        if count:
            matrix = sparse.csr_array((own.weight, (own.row, own.right)), shape=(own.count, count))
        offset = np.zeros(lagrangian.cones.size)
        offset[0] = -1
        problem = ConicProblem(
            cost=totals(cost.right, cost.weight, count),
            matrix=matrix,
            offset=offset,
            cones=lagrangian.cones,
            orders=lagrangian.coordinates.orders,
            block_cost=block_cost,
            block_rows=lagrangian.rows,
            null_vectors=null if len(null) else np.zeros((0, 0)),
        )
        return Lifted(problem, lagrangian)

    @property
    def is_ratio(self) -> bool:
        return self.lagrangian.coordinates.facts.program.denominator is not None


class Lift:
    """Decides what each variable becomes, and which rows the relaxation has before any cut.

    Parameters
    ----------
    reduced : Reduced
    blocks : list of int
        The matrix inequalities that only say that a matrix variable is semidefinite.
    wanted : (width,) bool array
        The variables to lift as nonconvex, whatever their role.
    focus : Focus or None
        What is known of the solution's size.

    Attributes
    ----------
    core, boxed, fitted : (width,) bool arrays
        The nonconvex variables, those of them that have a box, and those of these whose box is [-1, 1] in w.
    row_names : int array
        A number for each row but the cuts, which is the same in every lift of the program. Row r of the program is
        r, and the denominator -1. The secant of variable j is -3j, and its bounds are -3j - 1 and -3j - 2.
        The entries of second-order cones follow below those.
    cone_rows : int array
        The rows of the program that are second-order cones.
    linear_rows : int
        How many rows come before the cuts.
    """

    def __init__(
        self, reduced: Reduced, blocks: list[int], wanted: Bools, focus: Focus | None = None
    ) -> None:
        self.reduced, self.blocks, self.wanted, self.focus = reduced, blocks, wanted, focus
        program = self.program = reduced.program
        in_products, self.core, self.cone_rows, self._replaced = roles_of(reduced, wanted)
        self.boxed = self.core & (np.maximum(-program.lower, program.upper) < WIDEST)
        shift, scale, self.fitted = change_of_variables(reduced, self.boxed, focus)
        frame = Frame(
            shift,
            scale,
            (self.core | in_products).nonzero()[0],
            np.array(blocks, dtype=np.int64),
            self._unit(scale, shift),
        )
        self.coordinates = Coordinates(reduced.facts, frame)
        self.terms, self.target, self.order = (
            Terms(self.coordinates),
            self.coordinates.target,
            self.coordinates.orders[0],
        )
        self._choose_rows()

    def _unit(self, scale: Floats, shift: Floats) -> float:
        """About the size of a ratio's denominator, which keeps X of about unit size."""
        if (denominator := self.program.denominator) is None:
            return 1.0
        framed = substituted(denominator, np.arange(len(scale)), scale, shift).merged()
        return float(power_of_two(np.abs(framed.weight).max(initial=0)).clip(1 / WIDEST, WIDEST))

    def _choose_rows(self) -> None:
        program, cones = self.program, self.program.cones
        self.equalities, null_rows = null_equalities(self.reduced.facts, self.core, program.fixed)
        is_kept = marked(program.rows.row[program.rows.right != 0], cones.size) & ~marked(
            null_rows, cones.size
        )
        is_kept[self._replaced] = False
        rows = is_kept[: cones.linear].nonzero()[0]
        two_valued = self.fitted & program.two_valued
        secants = self.boxed & ~two_valued & ~self.reduced.singles.is_self_bounded
        lower, upper = self._bounds(1.0), self._bounds(-1.0)
        numbers = (
            np.setdiff1d(np.arange(len(cones.semidefinite)), self.blocks) if cones.semidefinite else rows[:0]
        )
        orders = np.array(cones.semidefinite, dtype=np.int64)[numbers]
        named: list[tuple[Rule, Ints]] = [
            (Secants(spheres := two_valued.nonzero()[0], are_equalities=True), -3 * spheres),
            (ModelRows(equalities := rows[rows < cones.zero], are_equalities=True), equalities),
            (Secants(balls := secants.nonzero()[0], are_equalities=False), -3 * balls),
            (lower, -3 * lower.variables - 1),
            (upper, -3 * upper.variables - 2),
            (ModelRows(inequalities := rows[rows >= cones.zero], are_equalities=False), inequalities),
        ]
        self._linear = [rule for rule, names in named if len(names)]
        self._matrices: list[Rule] = [ConeRows(self.cone_rows)] if len(self.cone_rows) else []
        in_cones = sum(self.terms.derived(rule)[1].size for rule in self._matrices)
        self._matrices += [MatrixRows(numbers)] if len(numbers) else []
        linear = np.concatenate([[-1], *(names for _, names in named)])
        self.linear_rows = len(linear)
        self.row_names = np.concatenate(
            [
                linear,
                -3 * program.width - np.arange(in_cones),
                ranges(cones.semidefinite_starts[numbers], orders * (orders + 1) // 2),
            ]
        )

    def _bounds(self, side: float) -> Bounds:
        """The declared bounds of variables without a secant. One that the rows imply is kept slack, so that their
        multipliers stay theirs, but is not left so far away that it spoils the scale.
        """
        facts, program = self.reduced.facts, self.reduced.facts.program
        declared = side * ((facts.original.lower if side > 0 else facts.original.upper) - facts.centre)
        implied = side * (program.lower if side > 0 else program.upper)
        slack = np.maximum(np.abs(implied), self.coordinates.scale)
        limits = np.where(
            program.discrete, implied, np.minimum(np.maximum(declared, implied - slack), implied)
        )
        is_needed = ~self.boxed & ~self.program.fixed & (np.isfinite(declared) | program.discrete)
        variables = (is_needed & (np.abs(limits) < WIDEST)).nonzero()[0]
        return Bounds(variables, limits[variables], side)

    def is_secant(self, count: int) -> Bools:
        """Marks the secants among the rows of a relaxation that has so many, cuts included."""
        names = self.row_names[: self.linear_rows]
        is_own = (names < 0) & (names > -3 * self.program.width) & (names % 3 == 0)
        return marked(is_own.nonzero()[0], count)

    def including(self, entrywise: Sequence[tuple[Rule, Ints]]) -> Lift:
        """The same lift with further inequalities that always stay. Each rule comes with the pair of variables that
        each of its rows multiplies, from which the rows get their names.
        """
        if not entrywise:
            return self
        lift, width = copy(self), self.program.width
        names = [
            -3 * width - (kind * width + pairs[:, 0]) * width - pairs[:, 1]
            for kind, (_, pairs) in enumerate(entrywise)
        ]
        lift._linear = [*self._linear, *(rule for rule, pairs in entrywise if len(pairs))]
        lift.row_names = np.insert(self.row_names, self.linear_rows, np.concatenate(names))
        lift.linear_rows += sum(map(len, names))
        return lift

    def apply(self, cuts: Sequence[Rule] = ()) -> Lifted:
        """The relaxation, with these cuts as its last inequalities."""
        return Lifted.of(Lagrangian(self.terms, [*self._linear, *cuts, *self._matrices], self.equalities))

    def invert(self, solution: Solution) -> Moments:
        """The solution in the user's variables."""
        coordinates, facts = self.coordinates, self.reduced.facts
        scale, lifted = coordinates.scale, solution.factor[: self.order]
        lifted = lifted if lifted.size else np.zeros((self.order, 1))
        q = float(lifted[0] @ lifted[0])
        unit = lifted[0] / np.sqrt(q) if q > 1e-200 else np.eye(1, lifted.shape[1])[0]
        q = q if q > 1e-200 else 1.0
        entries = Quadratics.monomials(*coordinates.entry_places).on_gram(solution.factor)
        # A row of X's factor for each coordinate, and the constant's direction for all else.
        is_lifted = (self.target > 0) & (self.target < self.order)
        factor = lifted.take(self.target * is_lifted, axis=0)
        factor *= (scale * is_lifted / np.sqrt(q))[:, None]
        values = np.concatenate([[1.0], np.zeros(self.order - 1), solution.scalars / q, entries / q])
        means = coordinates.shift + scale * values[self.target]
        rows = means.nonzero()[0]
        factor[rows] += np.outer(means[rows], unit)
        factor = SignElimination(self.reduced.kept).invert(facts, factor)
        correction = None
        if solution.correction is not None:
            index = (coordinates.lifted, np.arange(self.order))
            spread = sparse.csr_array((scale[coordinates.lifted], index), shape=(len(factor), self.order))
            upper = solution.correction[: self.order, : self.order] / q
            correction = spread @ (upper + sparse.triu(upper, 1).T) @ spread.T
        centre = facts.centre if facts.centre.any() else None
        return Moments(self.program.owner, self.program.variables, factor, correction, centre)

    def values(self, functions: Quadratics, solution: Solution) -> Floats:
        """The values that a solution gives to functions of w."""
        own, on_blocks = self.coordinates.split(functions)
        values = totals(own.row, own.weight * solution.scalars[own.right], own.count)
        return values + on_matrix(on_blocks, solution.factor, solution.correction)

    def keeps_rows(self, solution: Solution, accuracy: float) -> bool:
        """Whether the solution keeps the model's linear rows, relative to their terms there.

        A solver's own test is relative to the frame, in which a loose box can make a whole row negligible.
        """
        is_wide = (self.unit_steps < 1 / LOOSE).any()
        rules = [rule for rule in self._linear if isinstance(rule, ModelRows) and is_wide]
        if not rules or solution.correction is not None:
            return True
        squares = row_dots(solution.factor, solution.factor)
        entries = Quadratics.monomials(*self.coordinates.entry_places).on_gram(solution.factor)
        root = np.sqrt(squares[0]) or 1.0
        w = np.concatenate(
            [np.sqrt(squares[: self.order]), np.abs(solution.scalars) / root, np.abs(entries) / root]
        )
        for rule in rules:
            (functions, _), cones = self.terms.derived(rule)
            sizes = functions.merged().absolute().at(np.maximum(w, root * self.unit_steps))
            if (cones.shortfall(self.values(functions, solution)) > accuracy * sizes).any():
                return False
        return True

    @cached_property
    def is_convex(self) -> bool:
        """Whether the relaxation is the model itself."""
        return not (self.core.any() or (self.program.discrete & ~self.program.fixed).any())

    @cached_property
    def is_boxed(self) -> bool:
        """Whether the box bounds all of the relaxation's variables."""
        coordinates = self.coordinates
        scalars = slice(self.order, self.order + len(coordinates.scalars))
        extents = coordinates.squares, (coordinates.upper - coordinates.lower)[scalars]
        return all((extent < LOOSE**4).all() for extent in extents)

    @cached_property
    def term_by_term(self) -> Facts:
        """A crude bound, but one that can be exactly 0, as a relative gap at an optimum of 0 demands."""
        return self.reduced.facts.after(TermByTerm())

    @cached_property
    def unit_steps(self) -> Floats:
        """For each entry of w, a step of 1 in the user's units, or in its own if that is less."""
        return np.asarray(np.minimum(1, 1 / self.coordinates.scale[self.coordinates.listed]))

    @cached_property
    def cost_unit(self) -> float:
        """What such steps typically do to the cost. A tolerance is relative to this where the value is 0."""
        cost = self.coordinates.cost.functions
        if not cost.right.any():
            return abs(float(cost.weight.sum())) or 1.0
        sample = slice(None, None, len(cost.row) // _SAMPLED_TERMS + 1)
        left, right, steps = cost.left[sample], cost.right[sample], self.unit_steps
        on_u = np.append(
            steps,
            np.sqrt(np.einsum("ij,ij,j->i", cost.factors, cost.factors, steps[: cost.factors.shape[1]] ** 2)),
        )
        weight = np.abs(cost.weight[sample]) * (right != 0)
        # Terms far below the largest are the rounding errors of others.
        sizes, counts = weight * on_u[left] * on_u[right], weight > 1e-14 * weight.max(initial=0)
        # Linear terms grow with the distance from the frame's centre to the solution, and products do not.
        groups = (np.sort(sizes[counts]), np.sort(sizes[counts & (left != 0)]))
        medians = [group[(len(group) - 1) // 2] for group in groups if len(group)]
        return float(min(medians) * np.sqrt(self.order)) if medians else 1.0
