"""The compiled sweep.

Each width and precision takes seconds to compile. So one version serves every kind of problem, and a part that a
problem lacks is given as empty arrays.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from relaxkit.conic import Kernel, lanes

_PANEL, _NARROW = 3, 16
"""The rows of a dense cost that share one pass over V. With more columns than the second number it is one row less,
so that their sums still fit in the registers."""
_CACHED_ENTRIES = 2**20
"""A larger V does not fit in the processor's cache, and its rows are fetched ahead."""
_NO_PULL = 1e-15
"""A shorter pull gives no direction. Its square is still a normal number in single precision."""


def scratch_arrays(U: Any, low_rank: int, constraints: int) -> tuple[Any, ...]:
    """The loop's working rows. It may allocate nothing itself. The last move stays 0."""
    return tuple(
        np.zeros((rows, U.shape[1]), U.dtype) for rows in (_PANEL, _PANEL + 1, low_rank, constraints)
    )


def no_couplings(U: Any) -> tuple[Any, ...]:
    """The argument `coupled` of a problem without any, in the types of `Couplings.arrays`."""
    index, number, double = np.zeros(0, np.uint32), np.zeros(0, U.dtype), np.zeros(0)
    return (
        (index, index, number, number, U[:0]),
        (index, index, number, index, index, index, number),
        (double, double, double, double, U.dtype.type(0)),
    )


def _sweep(
    U: Any,
    each: tuple[None, ...],
    cost: tuple[Any, ...],
    dense: Any,
    scratch: tuple[Any, ...],
    bounds: Any,
    first_row: int,
    momentum: Any,
    count: int,
    coupled: Any,
) -> None:
    """Make `count` sweeps in place. The package's docstring has the formula, and `couplings` the terms used here.

    Parameters
    ----------
    U : ndarray of shape (order + forms, rank)
        V, followed by the forms of the couplings times V.
    each
        One entry for each column; see `lanes`. Numbers would each need code to unpack them.
    cost, dense
        From `Sweeper`. The second has no rows if the cost is sparse.
    scratch
        From `scratch_arrays`.
    bounds : ndarray of shape (order, 4)
        Each row's least and greatest length, and its least and greatest first entry.
    first_row
        1 if row 0 is held, and only then are the first entries bounded; otherwise 0.
    momentum
        In the precision of U, as all numbers are but those that each coupling constraint has one of.
    coupled
        `Couplings.arrays` or `no_couplings`. Its values and multipliers are kept up to date.
    """
    indptr, indices, data, diagonal, vectors, weights = cost
    products, moves, sums, slopes = scratch
    order = len(bounds)
    form_ptr, form_of, share, stiffness, shifts = coupled[0]
    slot_ptr, slot_row, slot_curvature, slot_idle, term_ptr, partner, weight = coupled[1]
    values, multipliers, rho, floors, step = coupled[2]
    number, is_coupled, is_large = U.dtype.type, len(form_ptr) > 0, order * len(each) > _CACHED_ENTRIES
    zero, panel = lanes.load(moves, _PANEL, each), _PANEL - (len(each) > _NARROW)
    for _ in range(count):
        for p in range(len(weights)):
            total = zero
            for i in range(order):
                total = total + vectors[i, p] * lanes.load(U, i, each)
            lanes.store(sums, p, total)
        for i in range(first_row, order):
            # The pull of the cost: its sparse, dense and low-rank parts.
            pull, old, place = zero, lanes.load(U, i, each), (i - first_row) % panel
            if is_large:
                for e in range(indptr[i], indptr[i + 1]):
                    lanes.prefetch(U, indices[min(np.int64(e) + lanes.LOOKAHEAD, len(indices) - 1)], each)
                    pull = pull - data[e] * lanes.load(U, indices[e], each)
            else:
                # The compiler would leave the test inside the loop, where it costs a tenth of the time.
                for e in range(indptr[i], indptr[i + 1]):
                    pull = pull - data[e] * lanes.load(U, indices[e], each)
            if i < len(dense):
                # A panel of rows is multiplied at once; the moves made since then are added one by one.
                if place == 0:
                    second, third = min(i + 1, len(dense) - 1), min(i + 2, len(dense) - 1)
                    one = two = three = zero
                    for k in range(len(dense)):
                        row = lanes.load(U, k, each)
                        one = one + dense[i, k] * row
                        two = two + dense[second, k] * row
                        if panel == _PANEL:
                            three = three + dense[third, k] * row
                    lanes.store(products, 0, one)
                    lanes.store(products, 1, two)
                    lanes.store(products, 2, three)
                pull = pull - lanes.load(products, place, each)
                for k in range(place):
                    pull = pull - dense[i, i - place + k] * lanes.load(moves, k, each)
            for p in range(len(weights)):
                pull = pull - weights[p] * vectors[i, p] * (lanes.load(sums, p, each) - vectors[i, p] * old)
            curvature = diagonal[i]

            # The pull and the curvature of the penalties: first the null vectors', then the constraints'.
            if is_coupled:
                for e in range(form_ptr[i], form_ptr[i + 1]):
                    p = form_of[e]
                    others = lanes.load(U, order + p, each) + lanes.load(shifts, p, each) - share[e] * old
                    pull = pull - stiffness[p] * share[e] * others
                    curvature += stiffness[p] * share[e] * share[e]
                # A penalty curves only along its slope. Taking it to curve so in all directions keeps the step simple.
                damping = number(0)
                for s in range(slot_ptr[i], slot_ptr[i + 1]):
                    slope, k = zero, slot_row[s]
                    for e in range(term_ptr[s], term_ptr[s + 1]):
                        slope = slope + weight[e] * lanes.load(U, partner[e], each)
                    lanes.store(slopes, s - slot_ptr[i], slope)
                    force = multipliers[k] - rho[k] * values[k]
                    if force > floors[k]:
                        pull = pull + number(force / 2) * slope
                        damping += number(rho[k] / 2 * lanes.inner(slope, slope) - force * slot_curvature[s])
                    elif slot_idle[s]:
                        damping += number(rho[k] / 2 * lanes.inner(slope, slope))
                if bounds[i, 1] == math.inf:
                    # A row without a bound must keep some of its curvature.
                    damping = max(damping, number(-0.5) * diagonal[i])
                pull, curvature = pull + damping * old, curvature + damping

            square, shortest, longest = lanes.inner(pull, pull), bounds[i, 0], bounds[i, 1]
            if square > _NO_PULL**2 or (shortest == 0 and curvature > 0):
                # The best row points along the pull, and is as long as the curvature and the bounds allow.
                norm, length = max(math.sqrt(square), number(_NO_PULL)), longest
                if curvature > 0 and shortest < longest:
                    length = min(max(norm / curvature, shortest), longest)
                new = ((number(1) + momentum) * length / norm) * pull - momentum * old
                norm = max(math.sqrt(lanes.inner(new, new)), number(_NO_PULL))
                lanes.store(U, i, (min(max(norm, shortest), longest) / norm) * new)
                if first_row:
                    U[i, 0] = min(max(U[i, 0], bounds[i, 2]), bounds[i, 3])

            # What depends on this row follows its move.
            if not (i < len(dense) or len(weights) or is_coupled):
                continue
            move = lanes.load(U, i, each) - old
            lanes.store(moves, place, move)
            for p in range(len(weights)):
                lanes.store(sums, p, lanes.load(sums, p, each) + vectors[i, p] * move)
            if is_coupled:
                square = lanes.inner(move, move)
                for e in range(form_ptr[i], form_ptr[i + 1]):
                    lanes.store(
                        U, order + form_of[e], lanes.load(U, order + form_of[e], each) + share[e] * move
                    )
                for s in range(slot_ptr[i], slot_ptr[i + 1]):
                    values[slot_row[s]] += (
                        lanes.inner(lanes.load(slopes, s - slot_ptr[i], each), move)
                        + slot_curvature[s] * square
                    )

        # The multipliers take a step towards their forces. A null vector's is its weight times its shift.
        for k in range(len(values)):
            multipliers[k] += step * max(-rho[k] * values[k], floors[k] - multipliers[k])
        for p in range(len(shifts)):
            lanes.store(shifts, p, lanes.load(shifts, p, each) + step * lanes.load(U, order + p, each))


sweep = Kernel(_sweep, reorder=True, allocates=False)
