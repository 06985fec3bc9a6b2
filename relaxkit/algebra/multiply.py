"""The product of a sparse matrix with a few columns. Where those outgrow the cache, SciPy's waits for memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from relaxkit.algebra.arrays import Floats, Sparse
from relaxkit.algebra.jit import LOOKAHEAD, Kernel, prefetch
from relaxkit.algebra.threads import side_by_side

_LARGE = 2**21
_ROWS_PER_PART = 2**15


def sparse_product(matrix: Sparse, columns: Floats) -> Floats:
    """`matrix @ columns` for a CSR array."""
    if columns.nbytes < _LARGE or columns.ndim != 2:
        return np.asarray(matrix @ columns)
    run, result = _rows.for_work(columns.nbytes), np.empty((matrix.shape[0], columns.shape[1]))
    arrays = matrix.indptr, matrix.indices, matrix.data, np.ascontiguousarray(columns), result
    side_by_side(
        lambda first: run(*arrays, first, min(first + _ROWS_PER_PART, len(result))),
        range(0, len(result), _ROWS_PER_PART),
    )
    return result


def _multiply_rows(
    indptr: Any, indices: Any, data: Floats, columns: Floats, result: Floats, first: int, last: int
) -> None:
    width, end = columns.shape[1], len(indices) - 1
    for i in range(first, last):
        for c in range(width):
            result[i, c] = 0
        for e in range(indptr[i], indptr[i + 1]):
            for c in range(0, width, 8):
                prefetch(columns, indices[min(e + LOOKAHEAD, end)] * width + c)
            j, entry = np.uint64(indices[e]), data[e]
            for c in range(width):
                result[i, c] += entry * columns[j, c]


_rows = Kernel(_multiply_rows)
