"""The compiled loops of `mixing`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from relaxkit.linalg import lanes
from relaxkit.linalg.jit import Kernel


def _clique_rows(cliques: Any, softness: Any, rows: Any, first: int, compliance: Any) -> None:
    """Write the cliques into `rows` from row `first` on, and sum the softness of each one's members."""
    start, entry, weight, offset = rows
    e = np.int64(start[first])
    for k in range(len(cliques)):
        size, total = 0, 0.0
        while size < cliques.shape[1] and cliques[k, size] >= 0:
            code = cliques[k, size]
            total += softness[code >> 1]
            for place in range(size):
                other = cliques[k, place]
                entry[e], weight[e] = (other >> 1) * len(softness) + (code >> 1), 1 - 2 * ((code ^ other) & 1)
                e += 1
            size += 1
        offset[first + k], start[first + k + 1], compliance[k] = size // 2, e, total


def _lagrangian(
    cost: Any,
    X: Any,
    rows: Any,
    equalities: int,
    multipliers: Any,
    penalties: Any,
    pace: Any,
    half: Any,
    M: Any,
) -> None:
    """M = cost - sum of force_k * row_k, where force = multiplier - penalty * value. `half` is room to work in."""
    start, entry, weight, offset = rows
    order = len(M)
    for e in range(len(half)):
        half[e] = 0
    for k in range(len(multipliers)):
        value = offset[k]
        for e in range(start[k], start[k + 1]):
            value += weight[e] * X[entry[e]]
        force = multipliers[k] - penalties[k] * value
        if k >= equalities:
            force = max(force, np.float32(0))
        multipliers[k] += pace * (force - multipliers[k])
        if force != 0:
            for e in range(start[k], start[k + 1]):
                half[entry[e]] += force * weight[e]
    square = half.reshape(order, order)
    for i in range(order):
        for j in range(order):
            M[i, j] = cost[i, j] - np.float32(0.5) * (square[i, j] + square[j, i])


def _sweeps(
    V: Any, each: tuple[int, ...], M: Any, has_unit_length: Any, motion: Any, rule: Any, count: int
) -> None:
    """Move each row v_i towards the minimiser of <M, V V'> on its unit sphere or ball, `count` times over."""
    moves, step_sizes, stiffness = motion
    momentum, longest, growth, shrinkage, reversal = rule
    order, one = len(V), np.float32(1)
    for _ in range(count):
        for i in range(order):
            old, last = lanes.load(V, i, each), lanes.load(moves, i, each)
            # Two sums, so that the processor need not wait for one addition before it starts the next.
            even, odd = M[i, i] * old, old - old
            for j in range(0, order - 1, 2):
                even = even - M[i, j] * lanes.load(V, j, each)
                odd = odd - M[i, j + 1] * lanes.load(V, j + 1, each)
            if order % 2:
                even = even - M[i, order - 1] * lanes.load(V, order - 1, each)
            pull = even + odd
            size = max(np.float32(math.sqrt(lanes.inner(pull, pull))), np.float32(1e-12))
            stiffness[i] = size if has_unit_length[i] else max(size, M[i, i])
            new = old + step_sizes[i] * ((one / stiffness[i]) * pull - old) + momentum * last
            length = np.float32(math.sqrt(lanes.inner(new, new)))
            if length > 1 or (has_unit_length[i] and length > 0):
                new = (one / length) * new
            lanes.store(V, i, new)
            lanes.store(moves, i, new - old)
            turned_back = lanes.inner(new - old, last) < -reversal * lanes.inner(last, last)
            step_sizes[i] = min(step_sizes[i] * (shrinkage if turned_back else growth), longest)


clique_rows = Kernel(_clique_rows, reorder=True, allocates=False)
lagrangian = Kernel(_lagrangian, reorder=True, allocates=False)
sweeps = Kernel(_sweeps, reorder=True, allocates=False)
