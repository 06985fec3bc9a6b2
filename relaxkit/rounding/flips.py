"""Simulated annealing and descent where every variable has two values and there are no rows, as in max-cut and QUBO.

It takes the same steps as `kernel.walk` does on such a model, and compiles ten times quicker. Flipping variable j
moves it by `steps[j]`, and changes the cost by `steps[j] * (slope[j] + steps[j] * curvature[j])`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from relaxkit.linalg.arrays import Floats, Ints
from relaxkit.linalg.jit import Kernel
from relaxkit.rounding.kernel import CHEAP_COPY, EXPONENTIAL
from relaxkit.rounding.moves import HIGH, LOW, RANDOM_FACTOR, RANDOM_RANGE, RANDOM_TERM, Tables, Walker

_RANDOM_PER_QUANTILE = RANDOM_RANGE // len(EXPONENTIAL)


def walk_by_flips(
    kernel: Any, t: Tables, w: Walker, movable: Ints, temperatures: Floats, descents: int
) -> None:
    """Leave the best point in `w.best` and its cost in `w.record`. `kernel` is from `flips.for_work`."""
    ends = t.domain[movable, LOW] + t.domain[movable, HIGH]
    steps = np.zeros(len(w.z))
    steps[movable] = ends - 2 * w.z[movable]
    changes = np.abs(steps * (w.cost_slope + steps * t.cost_curvature))
    typical = changes[changes > 0].mean() if changes.any() else 1.0
    cost = t.dense, t.cost_ptr, t.cost_index, t.cost_data, t.cost_curvature
    levels, best_steps = np.append(typical * temperatures, np.zeros(descents)), steps.copy()
    w.record[0] = kernel(
        *cost, movable, levels, w.random[0], w.values[0], w.cost_slope, steps.copy(), best_steps
    )
    w.best[movable] = np.where(best_steps[movable] == steps[movable], w.z[movable], ends - w.z[movable])


def _flips(
    dense: Floats,
    ptr: Ints,
    index: Any,
    data: Floats,
    curvature: Floats,
    movable: Ints,
    temperatures: Floats,
    random: int,
    cost: float,
    slope: Floats,
    steps: Floats,
    best_steps: Floats,
) -> float:
    """One pass at each temperature, until one at 0 gains nothing. Returns the least cost, which is at `best_steps`."""
    least = cost
    for temperature in temperatures:
        before, is_watched = cost, temperature > 0 and len(steps) <= CHEAP_COPY
        for position in range(len(movable)):
            # An unsigned index spares Numba the test for a negative one.
            j = np.uint64(movable[position])
            random = (random * RANDOM_FACTOR + RANDOM_TERM) & (RANDOM_RANGE - 1)
            step = steps[j]
            change = step * (slope[j] + step * curvature[j])
            if change < temperature * EXPONENTIAL[np.uint64(random // _RANDOM_PER_QUANTILE)]:
                cost, steps[j] = cost + change, -step
                for k in range(len(dense)):
                    slope[k] += 2 * step * dense[j, k]
                for e in range(np.uint64(ptr[j]), np.uint64(ptr[j + np.uint64(1)])):
                    slope[index[e]] += 2 * step * data[e]
            if cost < least and (is_watched or position == len(movable) - 1):
                least = cost
                for k in range(len(steps)):
                    best_steps[k] = steps[k]
        if temperature == 0 and cost >= before:
            break
    return least


flips = Kernel(_flips)
