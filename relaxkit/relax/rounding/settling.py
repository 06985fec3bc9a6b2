"""The method of multipliers by moves of one variable. On a large sparse model it needs no linear algebra."""

from __future__ import annotations

from relaxkit.algebra.arrays import Floats, Ints
from relaxkit.algebra.jit import Kernel
from relaxkit.relax.rounding import moves
from relaxkit.relax.rounding.moves import Ground, Walker

_MOST_PASSES = 600
_PASSES_PER_CHECK = 15


def _settle(g: Ground, w: Walker, free: Ints, limits: Floats, sizes: Floats, multipliers: Floats) -> bool:
    """Moves `w.z`, and says whether it came to rest with each row kept to 1e-7 of its size.

    `limits` has each variable's bounds, and a curvature that it is given beside its own, to keep its steps short.
    """
    values, penalties = w.values, w.penalties
    for j in free:
        for s in range(g.slot_ptr[j], g.slot_ptr[j + 1]):
            penalties[g.slot_row[s]] += w.slot_slope[s] ** 2 / limits[j, 2]
    for row in range(2, len(values)):
        # Soft at first, so that the point may cross to a better valley.
        # A row that is flat at the start is taken to have the slope that its size suggests.
        penalties[row] = 0.2 / (penalties[row] + 0.1 * sizes[row] ** 2 * len(free) / abs(values[0]) + 1e-300)
    last = 1e300
    for number in range(1, _MOST_PASSES):
        gain = 0.0
        for j in free:
            rate, curvature = moves.slope(g, w, j, 0, w.cost_slope[j]), 2 * g.cost_curvature[j]
            for s in range(g.slot_ptr[j], g.slot_ptr[j + 1]):
                row = g.slot_row[s]
                force = multipliers[row] - penalties[row] * values[row]
                if force > 0 or g.is_equality[row]:
                    rate -= force * w.slot_slope[s]
                    curvature += penalties[row] * w.slot_slope[s] ** 2 - 2 * force * g.slot_curvature[s]
            to = min(max(w.z[j] - rate / (max(curvature, 0.0) + limits[j, 2]), limits[j, 0]), limits[j, 1])
            if abs(rate * (to - w.z[j])) > 1e-24 * abs(values[0]):
                gain -= rate * (to - w.z[j])
                moves.move(g, w, j, to)
        worst, is_check = 0.0, number % _PASSES_PER_CHECK == 0
        for row in range(2, len(values)):
            change = -penalties[row] * values[row]
            change = change if g.is_equality[row] else max(change, -multipliers[row])
            multipliers[row] += change
            error = abs(change) / (penalties[row] * sizes[row] + 1e-300)
            worst = max(worst, error)
            if is_check and error > max(0.3 * last, 1e-7):
                penalties[row] *= 2
        if worst <= 1e-7 and gain <= 1e-10 * abs(values[0]):
            return True
        if not gain < 1e100:
            break
        last = worst if is_check else last
    return False


settle = Kernel(_settle, calls=(moves.slope, moves.change_in, moves.violation, moves.move))
