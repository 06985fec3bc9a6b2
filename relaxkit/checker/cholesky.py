"""A left-looking supernodal factorisation that stops at the dense core, and bounds its rounding errors:

    A + E = L diag(signs) L' + (the core, in the last rows and columns).

An entry of L or of the core is an entry of A, less t products, and then a division or a root. In any order of
summation that gives |E| <= (t + 3) EPS / 2 (|A| + |L| |L|'), to first order (Higham, Accuracy and Stability of
Numerical Algorithms, section 3.1 and theorem 10.3). In row i, t is at most the number of entries that L has there.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from relaxkit.linalg.arrays import EPS, Floats, Ints, Sparse
from relaxkit.linalg.jit import Kernel
from relaxkit.linalg.ordering import Elimination

_BLAS_FROM = 600
"""The multiplications in an update from which a call of BLAS beats a loop, unless it has only one column."""


def partial_cholesky(matrix: Sparse, plan: Elimination, negatives: int) -> tuple[Floats, Floats, int] | None:
    """Eliminate all but the core. The plan is not trusted: one that does not hold the fill gives None.

    Returns
    -------
    The core's lower triangle; a bound on the row sums of |E|, in the plan's order; and how many of the
    `negatives` pivots allowed are left. None if more pivots are negative.
    """
    order, widths, heights = matrix.shape[0], np.diff(plan.edges), np.diff(plan.starts)
    if not (
        np.array_equal(np.sort(plan.nodes), np.arange(order))
        and (plan.edges[0], plan.edges[-1], plan.starts[0], plan.starts[-1]) == (0, order, 0, len(plan.rows))
        and ((widths >= 0) & (widths <= heights)).all()
    ):
        return None
    matrix, offsets = matrix[plan.nodes][:, plan.nodes], np.append(0, np.cumsum(widths * heights))
    values, sizes, terms = np.zeros(offsets[-1]), abs(matrix) @ np.ones(order), np.zeros(order)
    entries = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data
    pattern = plan.edges, plan.starts, plan.rows, offsets, np.repeat(np.arange(len(widths)), widths)
    queues = np.full(len(widths), -1), np.full(len(widths), -1), plan.starts[:-1].copy(), np.full(order, -1)
    # An update has at most as many rows and columns as its supernode has rows.
    tallest, widest = heights[:-1].max(initial=0), widths[:-1].max(initial=0)
    scratch = np.ones(order), np.zeros(order), np.empty(tallest * widest), np.empty(tallest * tallest)
    negatives = _kernel.for_work(math.inf)(entries, pattern, queues, scratch, values, sizes, terms, negatives)
    if negatives < 0:
        return None
    return values[offsets[-2] :].reshape(widths[-1], widths[-1]), (terms + 3) * EPS * sizes, negatives


def _factorise(
    entries: tuple[Any, ...],
    pattern: tuple[Ints, ...],
    queues: tuple[Ints, ...],
    scratch: tuple[Floats, ...],
    values: Floats,
    sizes: Floats,
    terms: Floats,
    spare: int,
) -> int:
    """Fill `values` with L, add the row sums of |L| |L|' to `sizes`, and count each row's entries in `terms`.

    Returns `spare` less the negative pivots, or -1. A finished supernode waits in the queue of the one that
    owns its first unused row, `rows[unused[s]]`. `place` is a row's position in the current supernode, or -1.
    """
    indptr, indices, data = entries
    edges, starts, rows, offsets, owner = pattern
    count, order = len(edges) - 1, len(sizes)
    queue, next_in_queue, unused, place = queues
    signs, column_sums, signed, products = scratch

    def advance(s: int, used: int) -> None:
        unused[s] += used
        if unused[s] < starts[s + 1]:
            target = owner[rows[unused[s]]]
            next_in_queue[s], queue[target] = queue[target], s

    for s in range(count):
        # Row i of the supernode is `rows[top + i]`, and its entries start at `values[base + i * width]`.
        first, width, top, base = edges[s], edges[s + 1] - edges[s], starts[s], offsets[s]
        height = starts[s + 1] - top
        for i in range(height):
            row = rows[top + i]
            if row >= order or (row != first + i if i < width else i == 0 or row <= rows[top + i - 1]):
                return -1
            place[row] = i
        for j in range(width):
            for e in range(indptr[first + j], indptr[first + j + 1]):
                if indices[e] >= first + j:
                    if place[indices[e]] < 0:
                        return -1
                    values[base + place[indices[e]] * width + j] += data[e]

        # Subtract L diag(signs) L' for each earlier supernode that has rows among this one's columns.
        while queue[s] >= 0:
            source = queue[s]
            queue[s], depth = next_in_queue[source], edges[source + 1] - edges[source]
            reached = rows[unused[source] : starts[source + 1]]
            part, hits = values[offsets[source + 1] - len(reached) * depth : offsets[source + 1]], 0
            while hits < len(reached) and reached[hits] < first + width:
                for k in range(depth):
                    signed[hits * depth + k] = signs[edges[source] + k] * part[hits * depth + k]
                hits += 1
            by_blas = depth > 1 and len(part) * hits >= _BLAS_FROM
            if by_blas:
                np.dot(
                    part.reshape(len(reached), depth),
                    signed[: hits * depth].reshape(hits, depth).T,
                    products[: len(reached) * hits].reshape(len(reached), hits),
                )
            for i in range(len(reached)):
                if place[reached[i]] < 0:
                    return -1
                # An unsigned index spares Numba the test for a negative one.
                line = base + place[reached[i]] * width - first
                for k in range(1 if by_blas else depth):
                    for j in range(min(i + 1, hits)):
                        values[np.uint64(line + reached[np.uint64(j)])] -= (
                            products[np.uint64(i * hits + j)]
                            if by_blas
                            else part[np.uint64(i * depth + k)] * signed[np.uint64(j * depth + k)]
                        )
            advance(source, hits)
        if s == count - 1:
            break

        # Row by row: L[i, j] = signs[j] (A[i, j] - sum of L[i, k] signs[k] L[j, k] over k < j) / L[j, j].
        for i in range(height):
            line = base + i * width
            for j in range(min(i + 1, width)):
                entry = values[line + j]
                if i == j:
                    if not entry > 0:
                        signs[first + j], spare = -1.0, spare - 1
                        if spare < 0 or not entry < 0:
                            return -1
                    entry = math.sqrt(abs(entry))
                else:
                    entry = signs[first + j] * entry / values[base + j * width + j]
                    if i < width:
                        signed[j * width + i] = signs[first + j] * entry
                    for k in range(j + 1, min(i + 1, width)):
                        values[np.uint64(line + k)] -= entry * signed[np.uint64(j * width + k)]
                values[line + j] = entry
                column_sums[first + j] += abs(entry)
        for i in range(height):
            row = rows[top + i]
            place[row], terms[row] = -1, terms[row] + width
            for j in range(width):
                sizes[row] += abs(values[base + i * width + j]) * column_sums[first + j]
        advance(s, width)
    return spare


_kernel = Kernel(_factorise)
