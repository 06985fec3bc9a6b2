"""Interval reasoning on the box. Every bound here is rounded outwards."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from relaxkit.checker.facts import Facts, Step, indices, numbers, require
from relaxkit.linalg.arrays import EPS, Bools, Floats, Ints, marked, maxima, totals
from relaxkit.linalg.quadratics import Quadratics, add
from relaxkit.modeling.program import Program

_MARGIN = 8 * EPS
"""Covers the three roundings in a weight and those of a few operations on it."""

_LARGEST = float(np.finfo(float).max)
_TINY = 2.0**-1020
"""Covers the underflow of one product."""


def _product_above(first: Floats, second: Floats) -> Floats:
    """An upper bound on the product, with zero times infinity taken as zero. Factors of 1 cost no margin."""
    product = first * second
    is_exact = (np.abs(first) == 1) | (np.abs(second) == 1)
    product = np.where(is_exact, product, _above(product) + _TINY)
    return np.where((first == 0) | (second == 0), 0.0, product)


def _above(values: Floats) -> Floats:
    return np.maximum(values, -_LARGEST) * (1 + np.sign(values) * _MARGIN)


def greatest_terms(functions: Quadratics, program: Program) -> Floats:
    """An upper bound on each term over the box, for the weights as they are stored."""
    lower, upper, is_spin = program.lower, program.upper, program.step == 2
    if len(functions.factors):
        reach = np.maximum(-lower, upper)[: functions.factors.shape[1]]
        sizes, finite = np.abs(functions.factors), np.isfinite(reach)
        total = (sizes @ np.where(finite, reach, 0)) * (1 + (len(reach) + 8) * EPS) + len(reach) * _TINY
        reach = np.where(sizes @ ~finite > 0, np.inf, total)
        lower, upper, is_spin = (
            np.append(lower, -reach),
            np.append(upper, reach),
            np.append(is_spin, reach < 0),
        )
    left, right, sign = functions.left, functions.right, np.sign(functions.weight)
    corners = [
        _product_above(sign * one[left], other[right]) for one in (lower, upper) for other in (lower, upper)
    ]
    nearest = np.where(is_spin, 1, np.maximum(np.maximum(lower, -upper), 0))[left]
    monomials = np.where(
        (left == right) & (sign < 0), _product_above(-nearest, nearest), np.max(corners, axis=0)
    )
    return _product_above(np.abs(functions.weight), monomials)


def least_value(function: Quadratics, program: Program, is_exact: bool = True) -> float:
    """A lower bound on one function over the box. If the weights are exact and nothing rounds, it is exact."""
    with np.errstate(all="ignore"):
        highs = greatest_terms(function.scaled(-1.0), program)
        highs = highs if is_exact else _above(highs)
    if not np.abs(highs).sum() < 1e300:
        return -math.inf
    value = -math.fsum(highs.tolist())
    # The margin also covers a rounding or two in typing the coefficients.
    return value - _MARGIN * float(np.abs(highs).sum()) if value else 0.0


@dataclass(frozen=True, eq=False)
class TermByTerm(Step):
    """The cost is at least the sum of its terms' least values on the box. That is crude, but can be exactly 0."""

    def conclude(self, facts: Facts) -> Facts:
        least = least_value(facts.program.cost, facts.program, is_exact=not facts.centre.any())
        return facts.with_bound(over_denominator(least, facts))


@dataclass(frozen=True, eq=False)
class CostLessRow(Step):
    """As `TermByTerm`, for the cost less a `multiple` >= 0 of a nonnegative row, once like terms have cancelled.

    A weight is within three roundings of the true one, and an entry of a factor within one. The weight takes one
    more as a multiple, and k as one of k like terms. So each sum of like terms is off by at most the error of
    `_totals_with_errors`, and `_TINY` for each underflow, times the greatest size of its monomial on the box.
    """

    row: int
    multiple: float

    def conclude(self, facts: Facts) -> Facts:
        program = facts.program
        require(0 <= self.multiple < math.inf, "a multiplier is outside its cone")
        row = nonnegative_rows(program, np.array([self.row])).pruned()
        monomials, group, weight = _with_distinct_factors(
            add(program.cost, row.scaled(-self.multiple))
        ).grouped()
        weight, error = _totals_with_errors(group, weight, len(monomials.row))
        error += _TINY * np.bincount(group, minlength=len(error))
        require(np.isfinite(weight) & np.isfinite(error), "a coefficient overflows")
        misses = np.maximum(
            *(greatest_terms(monomials.with_weights(side * error), program) for side in (1, -1))
        )
        highs = np.append(greatest_terms(monomials.with_weights(-weight), program), misses)
        least = -float(np.add(*_totals_with_errors(np.zeros(len(highs), dtype=np.int64), highs, 1))[0])
        return facts.with_bound(over_denominator(least, facts)) if math.isfinite(least) else facts


def _with_distinct_factors(functions: Quadratics) -> Quadratics:
    """The same functions, whose terms name only the first of equal factors."""
    first: dict[bytes, int] = {}
    count = len(functions.factors)
    firsts = [first.setdefault(factor.tobytes(), k - count) for k, factor in enumerate(functions.factors)]
    renamed = np.append(np.arange(functions.width), np.array(firsts, dtype=np.int64))
    return replace(functions, left=renamed[functions.left], right=renamed[functions.right])


def over_denominator(least: float, facts: Facts) -> float:
    """A lower bound on a function over the denominator, from one on the function."""
    if facts.program.denominator is None:
        return least
    if least >= 0:
        return 0.0
    floor = facts.least_denominator
    return (least / floor) * (1 + _MARGIN) - _TINY if floor > 0 else -math.inf


class Parabolas(NamedTuple):
    """What rows say of single variables: `square * x**2 + slope * x + spread * abs(x) + rest >= 0` on the box.

    They are sorted by row and then by variable. `spread` is the uncertainty of `slope`.
    """

    row: Ints
    variable: Ints
    square: Floats
    slope: Floats
    spread: Floats
    rest: Floats
    is_alone: Bools
    """Whether x is the row's only variable that is not fixed."""

    def take(self, chosen: Ints | Bools) -> Parabolas:
        return Parabolas(*(array[chosen] for array in self))  # type: ignore[arg-type]

    def mirrored(self, sides: Floats | float) -> Parabolas:
        """The same statements about `sides * x`."""
        return self._replace(slope=sides * self.slope)

    def _rate_above(self, x: Floats) -> Floats:
        """An upper bound on `square * x + slope + spread`."""
        bend = _product_above(self.square, x)
        return _above(_above(bend + self.slope) + self.spread)

    def rise_above(self, x: Floats) -> Floats:
        """An upper bound on the value without `rest`, or on its limit."""
        return _product_above(np.abs(x), self.mirrored(np.sign(x))._rate_above(np.abs(x)))

    def least_derivative(self, x: Floats) -> Floats:
        return -self._replace(square=-2 * self.square, slope=-self.slope)._rate_above(x)

    def peak(self, lower: Floats, upper: Floats) -> Floats:
        """An upper bound on the value without `rest` over an interval."""
        at_ends = np.maximum(self.rise_above(lower), self.rise_above(upper))
        is_monotone = (self.least_derivative(upper) >= 0) | (self.mirrored(-1).least_derivative(-lower) >= 0)
        steepest = np.abs(self.slope) + self.spread
        at_vertex = _product_above(_above(steepest / (-4 * self.square)) + _TINY, steepest)
        return np.where((self.square >= 0) | is_monotone, at_ends, at_vertex)

    def excludes_below(self, lower: Floats, limit: Floats) -> Bools:
        """Whether the statement fails at every x with `lower <= x < limit`."""
        rising = self.least_derivative(limit)
        # A convex function is below its chord, and a concave one below its tangent.
        if_convex = self.rise_above(lower) < -self.rest
        if_concave = (rising > 0) | ((rising == 0) & (self.square < 0))
        return (self.rise_above(limit) <= -self.rest) & np.where(self.square > 0, if_convex, if_concave)


def nonnegative_rows(program: Program, rows: Ints) -> Quadratics:
    """Inequalities, equalities or diagonal entries of matrices. `cones.size + r` is equality r negated."""
    cones = program.cones
    rows = indices(rows, cones.size + cones.zero, "row")
    in_matrices = rows[(rows >= cones.linear) & (rows < cones.size)]
    require(np.equal(*cones.diagonal_rows(in_matrices)), "an entry off a diagonal has no sign")
    return program.rows.take(rows % max(cones.size, 1)).scaled(np.where(rows < cones.size, 1.0, -1.0))


def parabolas(functions: Quadratics, program: Program) -> Parabolas:
    """Split functions that are nonnegative by variable."""
    found, fixed_part = _split(functions, program)
    if found.is_alone.all():
        return found._replace(rest=fixed_part[found.row])
    row, count = found.row, functions.count
    peaks = found.peak(program.lower[found.variable], program.upper[found.variable])
    # A row's largest peak is summed apart, so that taking it out again leaves no trace of its size.
    leader = np.zeros(count, dtype=np.int64)
    is_largest = np.abs(peaks) >= maxima(row, np.abs(peaks), count)[row]
    leader[row[is_largest]] = is_largest.nonzero()[0]
    leads = np.arange(len(row)) == leader[row]
    without_leader = _above(fixed_part + np.add(*_totals_with_errors(row[~leads], peaks[~leads], count)))
    greatest = _above(without_leader + totals(row[leads], peaks[leads], count))
    return found._replace(rest=np.where(leads, without_leader[row], _above(greatest[row] - peaks)))


def greatest_values(functions: Quadratics, program: Program) -> Floats:
    """An upper bound on each function over the box."""
    found, fixed_part = _split(functions, program)
    peaks = found.peak(program.lower[found.variable], program.upper[found.variable])
    return _above(fixed_part + np.add(*_totals_with_errors(found.row, peaks, functions.count)))


def _split(functions: Quadratics, program: Program) -> tuple[Parabolas, Floats]:
    """Each variable's own square and linear terms, and an upper bound on the other terms of each function."""
    functions, count = _with_fixed_as_constants(functions, program), functions.count
    is_own = (functions.right > 0) & ((functions.left == 0) | (functions.left == functions.right))
    own, others = functions.where(is_own), functions.where(~is_own)
    keys, part = np.unique(own.row * program.width + own.right, return_inverse=True)
    row, variable = np.divmod(keys, program.width)
    square, square_error = _totals_with_errors(part, own.weight * (own.left > 0), len(row))
    slope, spread = _totals_with_errors(part, own.weight * (own.left == 0), len(row))
    is_alone = (np.bincount(row, minlength=count) == 1) & ~marked(others.row[others.right != 0], count)
    highs = greatest_terms(others, program) if others.right.any() else others.weight
    found = Parabolas(row, variable, square + square_error, slope, spread, 0 * slope, is_alone[row])
    return found, np.add(*_totals_with_errors(others.row, highs, count))


def _totals_with_errors(index: Ints, values: Floats, length: int) -> tuple[Floats, Floats]:
    roundings = np.bincount(index, minlength=length) * EPS + _MARGIN
    return totals(index, values, length), roundings * totals(index, np.abs(values), length)


def _with_fixed_as_constants(functions: Quadratics, program: Program) -> Quadratics:
    """A term in which that would underflow is left as it is."""
    is_fixed = np.append(program.fixed, np.zeros(len(functions.factors), dtype=bool))
    if not is_fixed[1:].any():
        return functions
    value = np.where(is_fixed, np.append(program.lower, np.zeros(len(functions.factors))), 1.0)
    left, right = value[functions.left], value[functions.right]
    weight, is_zero = functions.weight * left * right, (left == 0) | (right == 0)
    is_safe = (np.minimum(np.abs(weight), np.abs(functions.weight * left)) > _TINY) & np.isfinite(weight)
    one, other = (np.where(is_fixed[end] & is_safe, 0, end) for end in (functions.left, functions.right))
    terms = (
        np.where(other == 0, 0, one),
        np.where(other == 0, one, other),
        np.where(is_safe, weight, functions.weight),
    )
    return Quadratics(functions.count, functions.row, *terms, functions.factors).where(~is_zero)


@dataclass(frozen=True, eq=False)
class Narrow(Step):
    """Claim k is `sides[k] * z[variables[k]] >= limits[k]`, since elsewhere in the box `rows[k]` is negative."""

    rows: Ints
    variables: Ints
    sides: Floats
    limits: Floats

    def conclude(self, facts: Facts) -> Facts:
        program, count = facts.program, [len(self.rows)]
        variables, limits = (
            indices(self.variables, program.width, "variable"),
            numbers(self.limits, count, "limits"),
        )
        sides = numbers(self.sides, count, "sides")
        require(np.abs(sides) == 1, "a side is neither 1 nor -1")
        rows, position = np.unique(self.rows, return_inverse=True)
        found = parabolas(nonnegative_rows(program, rows), program)
        keys, wanted = found.row * program.width + found.variable, position * program.width + variables
        require(np.isin(wanted, keys), "a row lacks the variable that it is said to bound")
        start = np.where(sides > 0, program.lower[variables], -program.upper[variables])
        statements = found.take(keys.searchsorted(wanted)).mirrored(sides)
        require(statements.excludes_below(start, limits), "a row does not imply the bound that is claimed")
        box = np.full((2, program.width), -np.inf)
        np.maximum.at(box, ((sides < 0).astype(np.int64), variables), limits)
        return facts.with_box(box[0], -box[1])


@dataclass(frozen=True, eq=False)
class Refute(Step):
    """This row is negative on the whole box, so no point is left."""

    row: int

    def conclude(self, facts: Facts) -> Facts:
        greatest = greatest_values(nonnegative_rows(facts.program, np.array([self.row])), facts.program)
        require(greatest < 0, "a row that is said to fail can hold")
        return facts.with_bound(math.inf)
