"""Products of one large dense matrix A with a sequence of nearby factors:

    A V = A V_last + A (V - V_last)

The last product is in single precision, which is nearly three times as quick. Its error is a share of the step, not
of V, so it vanishes as the iterates converge. This is the residual update of mixed-precision iterative refinement.
"""

from __future__ import annotations

import numpy as np

from relaxkit.conic import Floats

_LEAST_ENTRIES = 200_000
"""A smaller matrix stays in the cache, and gains too little."""
_MOST_UPDATES = 25
"""The errors of earlier, longer steps are cleared after this many, by a product in double precision."""
_RANGE = 1e10
"""The limit on the sizes of A and of a step, which keeps single precision far from overflow."""


class RunningProduct:
    """`matrix @ columns`, for columns that change little between calls."""

    def __init__(self, matrix: Floats) -> None:
        is_worthwhile = matrix.size >= _LEAST_ENTRIES and 1 / _RANGE < np.abs(matrix).max() < _RANGE
        self._matrix, self._single = matrix, matrix.astype(np.float32) if is_worthwhile else None
        self._columns, self._product, self._updates = np.zeros(0), np.zeros(0), 0

    def __call__(self, columns: Floats) -> Floats:
        """The product, which the caller must not change."""
        if self._single is None:
            return self._matrix @ columns
        is_next = columns.shape == self._columns.shape and self._updates < _MOST_UPDATES
        step = columns - self._columns if is_next else None
        if step is not None and np.linalg.norm(step) <= min(float(np.linalg.norm(columns)), _RANGE):
            self._product = self._product + self._single @ step.astype(np.float32)
            self._updates += 1
        else:
            self._product, self._updates = self._matrix @ columns, 0
        self._columns = columns.copy()
        return self._product
