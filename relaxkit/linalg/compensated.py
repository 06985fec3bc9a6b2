"""Arithmetic on terms that keeps its rounding errors, as further terms.

With T = 1.7e9, the terms of `(t - T)**2` are 1e18 times its value, and one rounding of them is an error of 100.
Products are split without error by Dekker's method, and sums by the extraction of Rump, Ogita and Oishi
(Accurate floating-point summation, part I, 2008). Both are exact unless a number underflows or overflows.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from relaxkit.linalg.arrays import Floats, Ints, maxima, starts_of, totals
from relaxkit.linalg.quadratics import NO_FACTORS, Quadratics, add

_SPLITTER = 2.0**27 + 1
"""Splits a double into two halves, whose products are exact."""

_HARMLESS_CANCELLATION = 2.0**12
"""Terms that are this much larger than their sum still leave it twelve digits."""


def two_sum(first: Any, second: Any) -> tuple[Any, Any]:
    """The rounded sum of numbers or arrays, and what it lacks."""
    total = first + second
    share = total - first
    return total, (first - (total - share)) + (second - share)


def two_product(first: Any, second: Any) -> tuple[Any, Any]:
    """The rounded product of numbers or arrays, and what it lacks."""
    product, one, other = first * second, _SPLITTER * first, _SPLITTER * second
    first_high, second_high = one - (one - first), other - (other - second)
    first_low, second_low = first - first_high, second - second_high
    error = (first_high * second_high - product) + first_high * second_low + first_low * second_high
    return product, error + first_low * second_low


def exact_totals(index: Ints, values: Floats, length: int) -> tuple[Floats, Floats]:
    """The sum of the finite values that share each index, within one rounding, and the next digits of it."""
    high, low = np.zeros(length), np.zeros(length)
    headroom = np.frexp(np.bincount(index, minlength=length) + 2.0)[1]
    while len(values):
        # The values' leading bits, on a grid so coarse that they add up exactly in any order.
        grid = np.ldexp(1.0, np.frexp(maxima(index, np.abs(values), length))[1] + headroom)[index]
        leading = (grid + values) - grid
        high, error = two_sum(high, totals(index, leading, length))
        low += error
        values = values - leading
        is_left = np.abs(values) > 0
        index, values = index[is_left], values[is_left]
    return two_sum(high, low)


def with_parts(functions: Quadratics, high: Floats, low: Floats) -> Quadratics:
    """The same monomials with the weights `high`, each followed by a term for a `low` that is not 0."""
    if not (has_low := np.abs(low) > 0).any():
        return functions.with_weights(high)
    term = np.repeat(np.arange(len(high)), 1 + has_low)
    weight = high[term]
    weight[starts_of(1 + has_low)[has_low] + 1] = low[has_low]
    row, left, right = functions.row[term], functions.left[term], functions.right[term]
    return Quadratics(functions.count, row, left, right, weight, functions.factors)


def exactly_scaled(functions: Quadratics, scales: Floats | float) -> Quadratics:
    """Each term times its own number, or all times one."""
    scaled = with_parts(functions, *two_product(functions.weight, scales))
    return scaled.where(scaled.weight != 0)


def exactly_divided(functions: Quadratics, divisors: Floats | float) -> Quadratics:
    """Each term over its own number, or all over one, to twice the working precision."""
    quotient = functions.weight / divisors
    product, error = two_product(quotient, divisors)
    return with_parts(functions, quotient, (functions.weight - product - error) / divisors)


def exactly_merged(functions: Quadratics, keeps_low: bool = True) -> Quadratics:
    """Each monomial's weights added up within one rounding, and with `keeps_low` a second term for the rest."""
    monomials, group, weight = functions.grouped()
    high, low = exact_totals(group, weight, len(monomials.row))
    merged = with_parts(monomials, high, low * keeps_low)
    return merged.where(merged.weight != 0)


def exactly_mapped(entries: tuple[Ints, Ints, Floats], count: int, functions: Quadratics) -> Quadratics:
    """`matrix @ functions` for the matrix of `count` rows with these rows, columns and values."""
    rows, columns, values = entries
    taken = functions.take(columns)
    return exactly_merged(exactly_scaled(taken, values[taken.row]).summed(rows, count))


def exactly_expanded(linear: Quadratics) -> Quadratics:
    """Terms that are each a constant times a factor, as terms on the variables."""
    factors = linear.factors[linear.right]
    term, right = factors.nonzero()
    terms = Quadratics(linear.count, linear.row[term], 0 * right, right, factors[term, right], NO_FACTORS)
    return exactly_scaled(terms, linear.weight[term])


def with_linear_terms_expanded(functions: Quadratics) -> Quadratics:
    """Exactly the same functions, with no factor in a linear term. Such a term must have the constant on the left."""
    is_linear = (functions.left == 0) & (functions.right < 0)
    return add(functions.where(~is_linear).pruned(), exactly_expanded(functions.where(is_linear)))


def shifted(functions: Quadratics, centre: Floats) -> Quadratics:
    """The functions of `z - centre`, merged as by `exactly_merged`. The factors' constants are within one rounding.

    No factor may occur in a linear term, and none does in the result. A factor that is far from 0 at the centre is
    shifted like a variable, since its square would otherwise cancel against the other terms.
    """
    factors, at_centre = functions.factors.copy(), np.append(1.0, centre[1:])
    offsets = _exact_products(factors, at_centre)[0]
    offsets[np.abs(offsets) <= _HARMLESS_CANCELLATION * np.abs(factors[:, 1:]).max(axis=1, initial=0)] = 0
    if len(factors):
        factors[:, 0] = _exact_products(factors, at_centre, -offsets)[0]
    on_u = np.append(centre, offsets)

    def with_offset(terms: Quadratics, end: Ints, other: Ints) -> Quadratics:
        """The terms with the offset of one end in place of that end."""
        moved = on_u[end] != 0
        return exactly_scaled(replace(terms, left=0 * other, right=other).where(moved), on_u[end[moved]])

    # With offsets p and q, a * b is (a - p) * (b - q) + p * b + q * a - p * q. The last three are linear in z.
    products = functions.where(functions.left != 0)
    by_left = with_offset(products, products.left, products.right)
    linear = add(
        functions.where(functions.left == 0), by_left, with_offset(products, products.right, products.left)
    )
    linear = add(linear.where(~linear.factored), exactly_expanded(linear.where(linear.factored)))
    constants = (
        with_offset(linear, linear.right, linear.left),
        with_offset(by_left, by_left.right, by_left.left),
    )
    return replace(
        exactly_merged(add(products, linear, constants[0], constants[1].scaled(-1.0))), factors=factors
    )


def _exact_products(matrix: Floats, vector: Floats, plus: Floats | None = None) -> tuple[Floats, Floats]:
    used = vector[: matrix.shape[1]].nonzero()[0]
    parts = np.column_stack([*two_product(matrix[:, used], vector[used]), *([] if plus is None else [plus])])
    return exact_totals(np.repeat(np.arange(len(matrix)), parts.shape[1]), parts.ravel(), len(matrix))


def exact_values(functions: Quadratics, z: Floats) -> Floats:
    """The values at z, computed to twice the working precision and then rounded."""
    functions = functions.pruned()
    high, low = (
        np.append(*pair) for pair in zip((z, 0 * z), _exact_products(functions.factors, z), strict=True)
    )
    left, right, weight = functions.left, functions.right, functions.weight
    product, error = two_product(high[left], high[right])
    error += high[left] * low[right] + low[left] * high[right]
    parts = np.concatenate([*two_product(weight, product), weight * error])
    # At a point of whole numbers most of the parts are 0.
    used = parts.nonzero()[0]
    return exact_totals(np.tile(functions.row, 3)[used], parts[used], functions.count)[0]


def accurate_values(functions: Quadratics, z: Floats) -> Floats:
    """The values at z. Those in which the terms cancel are computed again by `exact_values`."""
    u = functions.extended(z)
    terms = functions.weight * u[functions.left] * u[functions.right]
    # NumPy sums pairwise, which keeps a long sum accurate.
    values = (
        terms.sum(keepdims=True) if functions.count == 1 else totals(functions.row, terms, functions.count)
    )
    sizes = totals(functions.row, np.abs(terms), functions.count)
    cancelling = (np.isfinite(sizes) & (sizes > _HARMLESS_CANCELLATION * np.abs(values))).nonzero()[0]
    if len(cancelling):
        values[cancelling] = exact_values(functions.take(cancelling), z)
    return values
