"""Feasibility-based bound tightening: each row narrows the bounds of its variables, given those of the others."""

from __future__ import annotations

import numpy as np

from relaxkit.checker.facts import Facts
from relaxkit.checker.intervals import Narrow, Parabolas, Refute, greatest_values, nonnegative_rows, parabolas
from relaxkit.linalg.arrays import EPS, Bools, Floats, Ints, marked, power_of_two
from relaxkit.linalg.quadratics import Quadratics
from relaxkit.modeling.program import Program

_ROUNDS = 20
_LEAST_GAINS = (1e-6, 1e-6, 1e-3)
"""The share of a variable's range that a row on several variables must cut off, by round. Small gains never end."""

_SHORT_ROW, _MOST_TERMS = 8, 400_000
"""Short rows are always read. Of the rest the shortest are, up to about a fifth of a second's worth."""

_SMALLEST, _LARGEST = 1e-25, 1e25
"""Bounds beyond these come from a chain of rows that runs away."""

_RETREATS = (64 * EPS, 1e-12, 1e-9, 1e-6)
"""A root is only known to rounding, so a claim retreats from it by these shares until the checker would accept it."""


def propagated(facts: Facts, first_rows: Ints | None = None) -> Facts:
    """The facts with the narrowest box that a few rounds over the rows can prove.

    If `first_rows` are given, all others have been read on this box already.
    """
    cones = facts.program.cones
    if not cones.size:
        return facts
    rows = np.append(np.arange(cones.zero), cones.identity_rows)
    rows = candidates = _affordable(facts.program, rows[~_is_long_and_even(facts.program)[rows]])
    if not len(rows):
        return facts
    rows = rows if first_rows is None else np.intersect1d(rows, first_rows)
    for number in range(_ROUNDS):
        program = facts.program
        rows = np.append(rows, rows[rows < cones.zero] + cones.size)
        with np.errstate(all="ignore"):
            found = parabolas(functions := nonnegative_rows(program, rows), program)
            if (row := _failing(functions, found, program)) is not None:
                return facts.after(Refute(int(rows[row])))
            claims = _claims(found, rows, program, _LEAST_GAINS[min(number, 2)])
        if not len(claims.rows):
            break
        facts = facts.after(claims)
        # A linear row on one variable has said all that it can.
        is_spent = marked(rows[found.row[found.is_alone & (found.square == 0)]] % cones.size, cones.size)
        candidates = candidates[~is_spent[candidates]]
        rows = candidates[_rows_with(marked(claims.variables, program.width), program)[candidates]]
        if facts.bound == np.inf or not len(rows):
            break
    return facts


def _failing(functions: Quadratics, found: Parabolas, program: Program) -> int | None:
    """A function that is negative on the whole box. Plain arithmetic at a few places finds the suspects."""
    lower, upper = program.lower[found.variable], program.upper[found.variable]
    places = np.array([lower, upper, np.nan_to_num(-found.slope / (2 * found.square)).clip(lower, upper)])
    is_negative = ((found.square * places + found.slope) * places + found.rest < 0) | (
        np.isinf(places) & (found.square == 0) & (found.slope * places < 0)
    )
    suspects = (~marked(found.row[~is_negative.all(axis=0)], functions.count)).nonzero()[0]
    suspects = suspects[functions.lengths[suspects] > 0]
    if not len(suspects):
        return None
    failing = suspects[greatest_values(functions.take(suspects), program) < 0]
    return int(failing[0]) if len(failing) else None


def _is_long_and_even(program: Program) -> Bools:
    """Marks rows of many products of spins while none is fixed. They hold at -y if they do at y, so they fix none."""
    rows = program.rows
    if not ((program.step == 2) & ~program.fixed)[1:].all():
        return np.zeros(rows.count, dtype=bool)
    has_linear = marked(rows.row[(rows.left == 0) != (rows.right == 0)], rows.count)
    return ~has_linear & ((rows.lengths > _SHORT_ROW) | marked(rows.row[rows.factored], rows.count))


def _affordable(program: Program, rows: Ints) -> Ints:
    lengths = program.rows.lengths[rows]
    order = np.argsort(lengths, kind="stable")
    is_read = np.cumsum(lengths[order] * (lengths[order] > _SHORT_ROW)) <= _MOST_TERMS
    return np.sort(rows[order[is_read]])


def _rows_with(variables: Bools, program: Program) -> Bools:
    rows = program.rows
    on_u = np.append(variables, np.zeros(len(rows.factors), dtype=bool))
    return marked(rows.row[on_u[rows.left] | on_u[rows.right]], rows.count)


def _claims(found: Parabolas, rows: Ints, program: Program, share: float) -> Narrow:
    """For each bound of each variable, the best that a row proves, where that is a gain."""
    found = found.take(np.tile(np.isfinite(found.rest).nonzero()[0], 2))
    sides = np.repeat([1.0, -1.0], len(found.row) // 2)
    found, ends = found.mirrored(sides), (program.lower[found.variable], program.upper[found.variable])
    lower, upper = np.where(sides > 0, ends[0], -ends[1]), np.where(sides > 0, ends[1], -ends[0])
    smaller, larger = roots(found)
    limits = np.where(found.square > 0, larger, smaller)
    extent = np.where(np.isfinite(upper), upper - lower, np.abs(lower))
    least_gain = np.where(
        found.is_alone | program.discrete[found.variable] | np.isinf(lower), 0, share * extent
    )

    chosen = ((limits > lower + least_gain) & (np.abs(limits) < _LARGEST)).nonzero()[0]
    if not len(chosen):
        return Narrow(chosen, chosen, sides[chosen], limits[chosen])
    found, sides, lower, root = found.take(chosen), sides[chosen], lower[chosen], limits[chosen]
    root = np.where((root != 0) & (np.abs(root) < _SMALLEST), np.minimum(np.sign(root), 0) * _SMALLEST, root)
    reach = np.abs(root) + np.where(found.square != 0, np.abs(found.slope / found.square), 0)
    limits = np.full(len(root), -np.inf)
    for retreat in _RETREATS:
        trial = root - retreat * (reach if retreat > _RETREATS[0] else np.abs(root))
        limits = np.where(np.isinf(limits) & found.excludes_below(lower, trial), trial, limits)
        if np.isfinite(limits).all():
            break

    keys = 2 * found.variable + (sides < 0)
    best = np.lexsort((-limits, keys))
    best = best[np.unique(keys[best], return_index=True)[1]]
    best = best[limits[best] > lower[best]]
    return Narrow(rows[found.row[best]], found.variable[best], sides[best], limits[best])


def roots(found: Parabolas) -> tuple[Floats, Floats]:
    """The smaller and the larger root of each parabola, or its vertex if it has none. A rising line has one, twice."""
    size = power_of_two(np.maximum(np.abs(found.square), np.abs(found.slope)))
    square, slope, rest = found.square / size, found.slope / size, found.rest / size
    discriminant = slope**2 - 4 * square * rest
    # This form of the roots has no cancellation.
    half = -(slope + np.copysign(np.sqrt(discriminant.clip(0)), slope)) / 2
    pair = np.array([half / square, np.where((discriminant > 0) & (half != 0), rest / half, half / square)])
    pair = np.where(square == 0, np.where(slope > 0, -rest / slope, np.nan), pair)
    return pair.min(axis=0), pair.max(axis=0)
