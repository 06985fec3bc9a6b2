"""The coordinates w in which a relaxation is written, and the box in them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from relaxkit.checker.facts import Facts, indices, numbers, require
from relaxkit.checker.rewriting import sum_below
from relaxkit.cones import packing_scale, triangle
from relaxkit.linalg.arrays import EPS, Floats, Ints, marked
from relaxkit.linalg.compensated import two_product
from relaxkit.linalg.products import gathered, substituted
from relaxkit.linalg.quadratics import Quadratics
from relaxkit.linalg.symmetric import Symmetric, matrix_of
from relaxkit.modeling.program import Program

NEARLY_FIXED = 2.0**-42
"""A variable whose box is this narrow, relative to its value, may be taken as a constant at the price of roundings."""

_RANGE = 2.0**100
_LEAST_SIZE = 2.0**-600
"""Scales stay within `_RANGE` of 1, and weights count as at least this. Then no size underflows, and the underflow
of a weight is far below the rounding error that is charged for it."""

_ROUNDINGS = 24
"""In a weight: three on arrival, a few in this change of variables, and the rest in a product of two rows."""

_GATHERED_FROM = 20_000
"""The terms in a cost from which it saves time to sum what the shift adds to them."""


@dataclass(frozen=True, eq=False)
class Frame:
    """`z - centre = shift + scale * w`. A variable of scale 0 is a constant, or occurs nowhere.

    The `lifted` variables are coordinates of the matrix X, after the constant. `blocks` lists matrix inequalities
    whose entries are single variables, and each becomes a further block of X. All other variables are scalars.
    The cost and the denominator of a ratio are both divided by `unit`.
    """

    shift: Floats
    scale: Floats
    lifted: Ints
    blocks: Ints
    unit: float = 1.0


class Rounded(NamedTuple):
    """Functions as computed. Each coefficient is off by at most `Coordinates.roundings` roundings of its size."""

    functions: Quadratics
    sizes: Quadratics | None = None
    """None if the sizes are the functions' own weights."""

    def majorant(self) -> Quadratics:
        return self.sizes or _sizes_of(self.functions)


def _sizes_of(functions: Quadratics) -> Quadratics:
    sizes = functions.absolute()
    return sizes.with_weights(np.maximum(sizes.weight, _LEAST_SIZE))


def _in_range(limits: Floats) -> Floats:
    """Lower bounds, weakened where their squares could underflow."""
    return np.where((limits != 0) & (np.abs(limits) < 1 / _RANGE), -1 / _RANGE, limits)


def block_entries(program: Program, number: int) -> Ints | None:
    """The variables in a matrix inequality, in packed order, if it says no more than that they form such a matrix."""
    order, start = program.cones.semidefinite[number], program.cones.semidefinite_starts[number]
    rows, size = program.rows, order * (order + 1) // 2
    own = slice(*rows.row.searchsorted([start, start + size]))
    if not np.array_equal(rows.row[own], np.arange(start, start + size)) or rows.left[own].any():
        return None
    is_plain = np.array_equal(rows.weight[own], packing_scale(*triangle(order)))
    return rows.right[own] if is_plain and (rows.right[own] > 0).all() else None


class Coordinates:
    """A checked frame. w lists the variables `listed`: the constant, the lifted ones, scalars and blocks' entries."""

    def __init__(self, facts: Facts, frame: Frame) -> None:
        self.facts, self.frame, program = facts, frame, facts.program
        self.shift, self.scale = (
            numbers(part, [program.width], "scales") for part in (frame.shift, frame.scale)
        )
        shift, scale = self.shift, self.scale
        in_range = (scale == 0) | ((scale > 1 / _RANGE) & (scale < _RANGE))
        in_range &= (shift == 0) | ((np.abs(shift) > 1 / _RANGE) & (np.abs(shift) < _RANGE))
        require(in_range.all() and 1 / _RANGE < frame.unit < _RANGE, "a scale is out of range")
        require(scale[0] == 1 and shift[0] == 0, "the constant is scaled")
        require(frame.unit == 1 or program.denominator is not None, "only a ratio has a unit")

        blocks = indices(frame.blocks, len(program.cones.semidefinite), "matrix inequality").tolist()
        found = [entries for number in blocks if (entries := block_entries(program, number)) is not None]
        self.entries = np.concatenate([np.zeros(0, dtype=np.int64), *found])
        is_unmoved = (scale[self.entries] == 1).all() and not shift[self.entries].any()
        require(len(found) == len(blocks) and is_unmoved, "a matrix inequality is no block")
        self.lifted = np.append(0, indices(frame.lifted, program.width, "variable"))
        self.scalars = ((scale > 0) & ~marked(np.append(self.lifted, self.entries), program.width)).nonzero()[
            0
        ]
        self.listed = np.concatenate([self.lifted, self.scalars, self.entries])
        require(
            len(self.listed) == (scale > 0).sum() and scale[self.listed].all(), "a variable has two places"
        )
        self.target = np.zeros(program.width, dtype=np.int64)
        self.target[self.listed] = np.arange(len(self.listed))
        self.orders = (len(self.lifted), *(program.cones.semidefinite[number] for number in blocks))

        distance = np.where(scale == 0, np.maximum(program.upper - shift, shift - program.lower), 0)
        self._is_absent = distance > NEARLY_FIXED * np.abs(shift)
        is_inexact = (distance > 0) & ~self._is_absent
        # A term has up to two variables, and a product of rows up to four.
        self.roundings = (
            _ROUNDINGS + 5 * (distance[is_inexact] / np.abs(shift[is_inexact])).max(initial=0) / EPS
        )
        self.lower, self.upper = (
            self.limits(self.listed, program.lower, 1),
            -self.limits(self.listed, -program.upper, -1),
        )

    def limits(self, variables: Ints, bounds: Floats, side: float) -> Floats:
        """Lower bounds on `side * w` from those on `side * z`. One that is barely inside -1 is widened to it."""
        limits, shift, scale = bounds[variables], self.shift[variables], self.scale[variables]
        moved = (np.isfinite(limits) & ((shift != 0) | (scale != 1))).nonzero()[0]
        if not len(moved):
            return _in_range(limits)
        distance = sum_below(limits[moved], -side * shift[moved])
        quotient = distance / scale[moved]
        product, error = two_product(quotient, scale[moved])
        is_exact = (product == distance) & (error == 0) & ((distance == 0) | (np.abs(quotient) > _LEAST_SIZE))
        rounded = np.nextafter(quotient, -np.inf)
        limits[moved] = np.where(
            is_exact, quotient, np.where((rounded > -1) & (rounded < -1 + 1e-9), -1, rounded)
        )
        return _in_range(limits)

    def rewritten(self, functions: Quadratics) -> Rounded:
        """Functions of z as functions of w."""
        self._require_places(functions)
        rewritten = substituted(functions, self.target, self.scale, self.shift)
        may_cancel = len(functions.factors) and self.shift[: functions.factors.shape[1]].any()
        if not may_cancel and np.abs(functions.weight).min(initial=1) >= _LEAST_SIZE:
            return Rounded(rewritten)
        return Rounded(
            rewritten, substituted(_sizes_of(functions), self.target, self.scale, np.abs(self.shift))
        )

    def _require_places(self, functions: Quadratics) -> None:
        if self._is_absent.any():
            require(~functions.coordinates(len(self.scale))[self._is_absent], "a variable has no place")

    @cached_property
    def cost(self) -> Rounded:
        """Its coefficients take `cost_roundings` more roundings than others do."""
        cost = self.facts.program.cost
        if not self.cost_roundings:
            return self._in_unit(cost)
        self._require_places(cost)
        return Rounded(
            gathered(cost, self.target, self.scale, self.shift),
            gathered(_sizes_of(cost), self.target, self.scale, np.abs(self.shift)),
        )

    @cached_property
    def cost_roundings(self) -> int:
        """0, unless the cost is long and lies wholly on X, and is therefore `gathered`.

        A coefficient is then a sum over the terms of one variable. In any order, that takes at most a rounding of
        the sum of their sizes for each term (Higham, Accuracy and Stability of Numerical Algorithms, section 4.2).
        """
        cost, is_on_x = self.facts.program.cost, self.orders[0] == len(self.listed)
        is_long = len(cost.row) >= _GATHERED_FROM and not len(cost.factors)
        if not (is_long and is_on_x and self.frame.unit == 1 and self.shift.any()):
            return 0
        return int(np.bincount(cost.left)[1:].max(initial=0) + np.bincount(cost.right).max())

    @cached_property
    def denominator(self) -> Rounded:
        return self._in_unit(self.facts.program.denominator or Quadratics.constants(np.ones(1)))

    def _in_unit(self, function: Quadratics) -> Rounded:
        rounded, factor = self.rewritten(function), 1 / self.frame.unit
        return (
            rounded
            if factor == 1
            else Rounded(rounded.functions.scaled(factor), rounded.majorant().scaled(factor))
        )

    @cached_property
    def cost_matrix(self) -> Symmetric:
        return matrix_of(self.split(self.cost.functions)[1], sum(self.orders))

    @cached_property
    def entry_places(self) -> tuple[Ints, Ints]:
        """The two coordinates of X for each entry of a block."""
        starts = np.cumsum(self.orders)
        pairs = [
            np.array(triangle(order)) + start for order, start in zip(self.orders[1:], starts, strict=False)
        ]
        left, right = np.hstack([np.zeros((2, 0), dtype=np.int64), *pairs])
        return left, right

    @cached_property
    def squares(self) -> Floats:
        """An upper bound on each diagonal entry of X, as a multiple of X[0, 0]."""
        order, (left, right) = self.orders[0], self.entry_places
        reach = np.maximum(-self.lower, self.upper)[:order]
        squares = np.where(reach == 1, 1, reach**2 * (1 + 2 * EPS))
        return np.append(squares, self.upper[order + len(self.scalars) :][left == right].clip(0))

    def split(self, functions: Quadratics) -> tuple[Quadratics, Quadratics]:
        """Functions of w as terms on the scalars, which `right` numbers from 0, and terms on X."""
        order, count, own, rest = (
            self.orders[0],
            len(self.scalars),
            Quadratics.zeros(functions.count),
            functions,
        )
        if order == len(self.listed):
            return own, rest
        is_outside = (functions.left >= order) | ((functions.left != 0) & (functions.right >= order))
        require(not is_outside.any() and not functions.factors[:, order:].any(), "a product is not lifted")
        if functions.factors.shape[1] > order:
            rest = replace(rest, factors=rest.factors[:, :order])
        if count:
            is_scalar = (rest.right >= order) & (rest.right < order + count)
            own, rest = rest.where(is_scalar), rest.where(~is_scalar)
            own = replace(own, right=own.right - order)
        if len(self.entries):
            entry = (rest.right - order - count).clip(0)
            left, right = (
                np.where(rest.right >= order, place[entry], end)
                for place, end in zip(self.entry_places, (rest.left, rest.right), strict=True)
            )
            rest = replace(rest, left=left, right=right)
        return own, rest
