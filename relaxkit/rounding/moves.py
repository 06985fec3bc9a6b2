"""What moving one variable would do, and doing it: the steps of `kernel.walk`.

Moving variable j by d changes a quadratic f by `d * (slope[j] + d * curvature[j])`. The slopes are kept up to date, so
a trial reads only the rows that hold j. A violated row costs its penalty times its violation (an exact penalty).
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from relaxkit.linalg.arrays import Bools, Floats, Ints

TINY, HUGE = 1e-300, 1e300
"""They stand for 0 in a divisor and for infinity in a sum, where the true values would give NaN."""

LARGEST = 1e100
"""A number beyond this has diverged. Its square is still finite."""

RANDOM_FACTOR, RANDOM_TERM, RANDOM_RANGE = 1103515245, 12345, 2**31
"""The C standard's linear congruential generator."""

LOW, HIGH, HOLE_LOW, HOLE_HIGH, STEP = range(5)
"""The columns of `Tables.domain`."""


class Tables(NamedTuple):
    """The functions: row 0 is the cost and row 1 the denominator. A *slot* is a row with one of its variables.

    Each `_ptr` says where a variable's, or a row's, run of the arrays after it begins.
    """

    domain: Floats
    """Each variable's bounds, the ends of its hole, and its step."""
    two_valued: Bools
    has_hole: Bools
    dense: Floats
    """The cost's matrix if that is dense. Otherwise the next three hold it by rows."""
    cost_ptr: Ints
    cost_index: Any
    cost_data: Floats
    cost_curvature: Floats
    rank_ptr: Ints
    """Each row's part of low rank is the sum of `weights[p] * (vectors[:, p] @ z)**2`."""
    vectors: Floats
    weights: Floats
    slot_ptr: Ints
    slot_row: Ints
    slot_curvature: Floats
    link_ptr: Ints
    """Moving a variable by 1 adds `link_weight` to the slope in each `link_slot`."""
    link_slot: Any
    link_weight: Floats
    member_ptr: Ints
    """The variables of each row."""
    members: Ints
    is_equality: Bools


class Walker(NamedTuple):
    """A point z with the rows' `values` and slopes there. The arrays of one entry are numbers that change."""

    z: Floats
    values: Floats
    tolerances: Floats
    cost_slope: Floats
    slot_slope: Floats
    projections: Floats
    penalties: Floats
    best: Floats
    record: Floats
    violated: Ints
    random: Ints


def uniform(w: Walker) -> Any:
    """The next random number in [0, 1)."""
    w.random[0] = (w.random[0] * RANDOM_FACTOR + RANDOM_TERM) & (RANDOM_RANGE - 1)
    return w.random[0] / RANDOM_RANGE


def slope(t: Tables, w: Walker, j: int, row: int, plain: float) -> float:
    """The row's slope in variable j, given that of its listed terms."""
    for p in range(t.rank_ptr[row], t.rank_ptr[row + 1]):
        plain += 2 * t.weights[p] * t.vectors[j, p] * w.projections[p]
    return plain


def change_in(t: Tables, w: Walker, j: int, slot: int, step: float) -> Any:
    return step * (slope(t, w, j, t.slot_row[slot], w.slot_slope[slot]) + step * t.slot_curvature[slot])


def violation(t: Tables, w: Walker, row: int, value: float) -> Any:
    return max((abs(value) if t.is_equality[row] else -value) - w.tolerances[row], 0.0)


def trial(t: Tables, w: Walker, j: int, step: float) -> tuple[float, float]:
    """The change in the objective, and that in the penalties."""
    change, values = step * (slope(t, w, j, 0, w.cost_slope[j]) + step * t.cost_curvature[j]), w.values
    denominator, penalty = values[1], 0.0
    for s in range(t.slot_ptr[j], t.slot_ptr[j + 1]):
        row = t.slot_row[s]
        value = values[row] + change_in(t, w, j, s, step)
        if row == 1:
            denominator = value
        else:
            penalty += w.penalties[row] * (violation(t, w, row, value) - violation(t, w, row, values[row]))
    if values[1] <= w.tolerances[1]:
        change = -HUGE if denominator >= values[1] else HUGE
    elif denominator <= w.tolerances[1]:
        change = HUGE
    elif denominator != 1.0 or values[1] != 1.0:
        change = (change - values[0] * (denominator - values[1]) / values[1]) / denominator
    return change, penalty


def move(t: Tables, w: Walker, j: int, to: float) -> None:
    step, values = to - w.z[j], w.values
    values[0] += step * (slope(t, w, j, 0, w.cost_slope[j]) + step * t.cost_curvature[j])
    for s in range(t.slot_ptr[j], t.slot_ptr[j + 1]):
        row = t.slot_row[s]
        value = values[row] + change_in(t, w, j, s, step)
        if row > 1:
            w.violated[0] += int(violation(t, w, row, value) > 0) - int(violation(t, w, row, values[row]) > 0)
        values[row] = value
    for k in range(len(t.dense)):
        w.cost_slope[k] += 2 * step * t.dense[j, k]
    for e in range(t.cost_ptr[j], t.cost_ptr[j + 1]):
        w.cost_slope[t.cost_index[e]] += 2 * step * t.cost_data[e]
    for e in range(t.link_ptr[j], t.link_ptr[j + 1]):
        w.slot_slope[t.link_slot[e]] += step * t.link_weight[e]
    for p in range(len(t.weights)):
        w.projections[p] += step * t.vectors[j, p]
    w.z[j] = to


def feasible_cost(w: Walker) -> Any:
    return w.values[0] / w.values[1] if w.violated[0] == 0 and w.values[1] > w.tolerances[1] else math.inf


def remember(w: Walker) -> None:
    """Keep the point if it is the best feasible one so far."""
    if feasible_cost(w) < w.record[0]:
        w.record[0] = feasible_cost(w)
        for k in range(len(w.z)):
            w.best[k] = w.z[k]


def proposal(t: Tables, w: Walker, j: int, jump: bool, stretch: float) -> Any:
    """The best other value along the variable or, with `jump`, one beyond the nearest barrier.

    A `stretch` above 1 goes past the bottom of a convex valley.
    """
    domain, values = t.domain, w.values
    x, low, high = w.z[j], domain[j, LOW], domain[j, HIGH]
    if t.two_valued[j]:
        return low + high - x
    rate, curvature = slope(t, w, j, 0, w.cost_slope[j]), t.cost_curvature[j]
    first, last = t.slot_ptr[j], t.slot_ptr[j + 1]
    if first < last and t.slot_row[first] == 1:
        ratio = values[0] / values[1] if values[1] > 0 else 0.0
        rate -= ratio * slope(t, w, j, 1, w.slot_slope[first])
        curvature -= ratio * t.slot_curvature[first]
        first += 1
    if curvature > 0:
        to = x - stretch * rate / (2 * curvature)
    elif math.isinf(high - low):
        to = low if rate > 0 else high
    else:
        to = low if rate + curvature * (low + high - 2 * x) > 0 else high
    if jump and first < last and domain[j, STEP] == 0:
        s = first + int(uniform(w) * (last - first))
        rate = slope(t, w, j, t.slot_row[s], w.slot_slope[s])
        to = x - values[t.slot_row[s]] / rate if abs(rate) > 1 / LARGEST else to
    elif jump and t.has_hole[j]:
        to = max(to, domain[j, HOLE_HIGH]) if x <= domain[j, HOLE_LOW] else min(to, domain[j, HOLE_LOW])
    elif jump and domain[j, STEP] > 0:
        to = x + (1.0 if uniform(w) < 0.5 else -1.0)
    elif jump:
        to = low if x - low > high - x else high
    to = min(max(to, low), high)
    to = x if abs(to) > LARGEST else (math.floor(to + 0.5) * 1.0 if domain[j, STEP] > 0 else to)
    if t.has_hole[j] and domain[j, HOLE_LOW] < to < domain[j, HOLE_HIGH]:
        to = (
            domain[j, HOLE_LOW]
            if 2 * to < domain[j, HOLE_LOW] + domain[j, HOLE_HIGH]
            else domain[j, HOLE_HIGH]
        )
    return to
