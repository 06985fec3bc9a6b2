"""Cholesky's method on a sparse matrix, in the band that the reverse Cuthill-McKee order leaves.

It takes order * width^2 operations, where the dense method takes a third of order^3, and needs no compiled loop.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from relaxkit.linalg.arrays import Floats, Ints


def is_definite(row: Ints, column: Ints, entries: Floats, order: int) -> bool:
    """Whether every pivot is positive and finite. The symmetric matrix is given by the entries of one triangle."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    pattern = sparse.csr_array((np.ones(len(row)), (row, column)), shape=(order, order))
    place = np.argsort(reverse_cuthill_mckee(pattern))
    first, distance = np.minimum(place[row], place[column]), np.abs(place[row] - place[column])
    band = np.zeros((distance.max(initial=0) + 1, order), order="F")
    band[distance, first] = entries
    root, failure = lapack.dpbtrf(band, lower=True, overwrite_ab=True)
    return not failure and bool(np.isfinite(root[0]).all())
