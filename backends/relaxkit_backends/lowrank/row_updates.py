"""The loop that moves each row of V to, and a little past, its best place."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from relaxkit.conic import Kernel, lanes

_PANEL = 64


def _sweep(
    U: Any,
    each: tuple[int, ...],
    cost: tuple[Any, ...],
    limits: Any,
    visits: Any,
    push: Any,
    count: int,
    coupled: Any,
) -> None:
    """`limits` bounds each row's length and, if `visits` leaves out row 0, its first entry.

    U is V, followed by the forms of `coupled`, which is None or `Couplings.arrays`. A dense cost needs its rows
    visited in order. All numbers come in V's precision, but for those that each coupling constraint has one of.
    """
    indptr, indices, data, dense, diagonal, vectors, weights = cost
    V = U[: len(limits)]
    if coupled is not None:
        form_ptr, form_of, share, stiffness, shifts = coupled[0]
        slot_ptr, slot_row, bend, term_ptr, partner, weight = coupled[1]
        values, multipliers, penalties, floors, pace = coupled[2]
        slopes = np.zeros((len(values), len(each)), V.dtype)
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
            curvature = diagonal[i]
            if coupled is not None:
                for e in range(form_ptr[i], form_ptr[i + 1]):
                    p = form_of[e]
                    others = lanes.load(U, len(V) + p, each) + lanes.load(shifts, p, each) - share[e] * old
                    pull = pull - stiffness[p] * share[e] * others
                    curvature += stiffness[p] * share[e] * share[e]
                # A penalty curves only along its slope. Taking it to curve so in all directions keeps the step simple.
                damping = number(0)
                for s in range(slot_ptr[i], slot_ptr[i + 1]):
                    slope, k = zero, slot_row[s]
                    for e in range(term_ptr[s], term_ptr[s + 1]):
                        slope = slope + weight[e] * lanes.load(U, partner[e], each)
                    lanes.store(slopes, s - slot_ptr[i], slope)
                    force = multipliers[k] - penalties[k] * values[k]
                    if force > floors[k]:
                        pull = pull + number(force / 2) * slope
                        damping += number(penalties[k] / 2 * lanes.inner(slope, slope) - force * bend[s])
                if limits[i, 1] == math.inf:
                    damping = max(damping, number(-0.5) * diagonal[i])
                pull, curvature = pull + damping * old, curvature + damping

            square, shortest, longest = lanes.inner(pull, pull), limits[i, 0], limits[i, 1]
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
            if coupled is not None:
                move = lanes.load(V, i, each) - old
                square = lanes.inner(move, move)
                for e in range(form_ptr[i], form_ptr[i + 1]):
                    lanes.store(
                        U, len(V) + form_of[e], lanes.load(U, len(V) + form_of[e], each) + share[e] * move
                    )
                for s in range(slot_ptr[i], slot_ptr[i + 1]):
                    values[slot_row[s]] += (
                        lanes.inner(lanes.load(slopes, s - slot_ptr[i], each), move) + bend[s] * square
                    )
        if coupled is not None:
            for k in range(len(values)):
                multipliers[k] += pace * max(-penalties[k] * values[k], floors[k] - multipliers[k])
            for p in range(len(shifts)):
                lanes.store(shifts, p, lanes.load(shifts, p, each) + pace * lanes.load(U, len(V) + p, each))


sweep = Kernel(_sweep, reorder=True)
