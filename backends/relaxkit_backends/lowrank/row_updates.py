"""The loop that moves each row of V to, and a little past, its best place."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from relaxkit.conic import Kernel, lanes

_PANEL = 64


def _sweep(
    V: Any, each: tuple[int, ...], cost: tuple[Any, ...], limits: Any, visits: Any, push: Any, count: int
) -> None:
    """`limits` bounds each row's length and, if `visits` leaves out row 0, its first entry.

    A dense cost needs its rows visited in order. All numbers come in V's precision.
    """
    indptr, indices, data, dense, diagonal, vectors, weights = cost
    number, is_large = V.dtype.type, V.size > 2**20
    products, moves = np.zeros((_PANEL, len(each)), V.dtype), np.zeros((_PANEL, len(each)), V.dtype)
    sums, zero, top = np.zeros((len(weights), len(each)), V.dtype), lanes.load(moves, 0, each), 0
    for _ in range(count):
        for p in range(len(weights)):
            total = zero
            for i in range(len(V)):
                total = total + vectors[i, p] * lanes.load(V, i, each)
            lanes.store(sums, p, total)
        for visit in range(len(visits)):
            i = visits[visit]
            pull, old = zero, lanes.load(V, i, each)
            for e in range(indptr[i], indptr[i + 1]):
                if is_large:
                    lanes.prefetch(V, indices[min(np.int64(e) + lanes.LOOKAHEAD, len(indices) - 1)], each)
                pull = pull - data[e] * lanes.load(V, indices[e], each)
            if len(dense):
                # BLAS multiplies a panel of rows at once; the moves made since then are added one by one.
                if visit % _PANEL == 0:
                    top = i
                    np.dot(dense[i : i + _PANEL], V, products[: min(_PANEL, len(V) - i)])
                pull = pull - lanes.load(products, i - top, each)
                for k in range(top, i):
                    pull = pull - dense[i, k] * lanes.load(moves, k - top, each)
            for p in range(len(weights)):
                pull = pull - weights[p] * vectors[i, p] * (lanes.load(sums, p, each) - vectors[i, p] * old)

            square, shortest, longest, curvature = (
                lanes.inner(pull, pull),
                limits[i, 0],
                limits[i, 1],
                diagonal[i],
            )
            if square > 1e-30 or (shortest == 0 and curvature > 0):
                # The best row points along the pull, and is as long as the curvature and the limits allow.
                norm, length = max(math.sqrt(square), number(1e-15)), longest
                if curvature > 0 and shortest < longest:
                    length = min(max(norm / curvature, shortest), longest)
                new = ((number(1) + push) * length / norm) * pull - push * old
                norm = max(math.sqrt(lanes.inner(new, new)), number(1e-15))
                lanes.store(V, i, (min(max(norm, shortest), longest) / norm) * new)
                if len(visits) < len(V):
                    V[i, 0] = min(max(V[i, 0], limits[i, 2]), limits[i, 3])
            if len(dense) or len(weights):
                move = lanes.load(V, i, each) - old
                lanes.store(moves, visit % _PANEL, move)
                for p in range(len(weights)):
                    lanes.store(sums, p, lanes.load(sums, p, each) + vectors[i, p] * move)


sweep = Kernel(_sweep, reorder=True)
