"""Dense linear algebra, where NumPy's or SciPy's own route is several times slower than it need be."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import blas, lapack

from relaxkit.linalg.arrays import Floats
from relaxkit.linalg.threads import side_by_side

_SHARED_FROM = 4e7
"""The multiplications from which a product repays a second thread."""
_STACKED_UP_TO = 40
"""The order up to which NumPy's one call for a whole stack beats a call of LAPACK for each matrix."""
_SMALLEST_HALF = 48
"""The order below which halving a triangle gains nothing over LAPACK's inverse."""


def cholesky(matrix: Floats, clean: bool = False) -> Floats | None:
    """Factorise a symmetric matrix as `L @ L.T`, in its place.

    Parameters
    ----------
    matrix : (n, n) array
        Only its upper triangle is read.
    clean : bool
        Whether to zero the entries of L above its diagonal.

    Returns
    -------
    (n, n) array or None
        L, or None unless every pivot is positive and finite.
    """
    root, failure = lapack.dpotrf(matrix.T, 1, clean, 1)
    # OpenBLAS passes a pivot that is NaN. Any NaN or infinity in a row of L reaches that row's pivot.
    return None if failure or not math.isfinite(root.trace()) else root


def all_definite(matrices: Floats) -> bool:
    """Whether each symmetric matrix of a stack has a finite Cholesky factor. It may overwrite them."""
    if matrices.shape[-1] > _STACKED_UP_TO:
        return all(cholesky(matrix) is not None for matrix in matrices)
    try:
        return bool(np.isfinite(np.linalg.cholesky(matrices)).all())
    except np.linalg.LinAlgError:
        return False


def inverse_from(root: Floats) -> Floats:
    """The inverse of a matrix from its clean lower factor, which is overwritten."""
    lower = lapack.dlauum(_inverted(root), lower=1, overwrite_c=1)[0]
    inverse: Floats = lower.T + lower
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse


def solved_with(root: Floats, vector: Floats) -> Floats:
    """Solve a system from its lower factor. LAPACK's routine, made for many vectors, takes thrice as long."""
    return np.asarray(blas.dtrsv(root, blas.dtrsv(root, vector, lower=1), lower=1, trans=1, overwrite_x=1))


def _inverted(root: Floats) -> Floats:
    """inv([[A, 0], [B, C]]) = [[inv(A), 0], [-inv(C) B inv(A), inv(C)]], so that most of the work is in products."""
    if (half := len(root) // 2) < _SMALLEST_HALF:
        return np.asarray(lapack.dtrtri(root, 1, 0, 1)[0])
    top, bottom = _inverted(root[:half, :half]), _inverted(root[half:, half:])
    side = blas.dtrmm(-1.0, top, root[half:, :half], side=1, lower=1)
    root[:half, :half], root[half:, half:] = top, bottom
    root[half:, :half] = blas.dtrmm(1.0, bottom, side, lower=1, overwrite_b=1)
    return root


def matrix_product(first: Floats, second: Floats) -> Floats:
    """`first @ second`. Our own threads wait without spinning, so unlike those of BLAS they suit a busy machine."""
    if len(first) * second.size < _SHARED_FROM:
        return first @ second
    result, half = np.empty((len(first), second.shape[1])), len(first) // 2
    side_by_side(lambda rows: np.matmul(first[rows], second, result[rows]), (slice(half), slice(half, None)))
    return result
