"""Linear functions <A_i, X> of one semidefinite block, and their Schur complement trace(A_i X A_j Z).

For a dense A_i, its row comes from the product X A_i Z. Between short ones it is that of `ListedRows`.

References
----------
Fujisawa, Kojima and Nakata, Exploiting sparsity in primal-dual interior-point methods for semidefinite
programming, Mathematical Programming 79, 1997.
"""

from __future__ import annotations

import numpy as np

from relaxkit.conic import (
    Floats,
    Ints,
    Quadratics,
    matrix_product,
    side_by_side,
    split_rows,
    with_stars_factored,
)
from relaxkit_backends._listed_rows import ListedRows

_LEAST_THIN_ORDER, _THIN_SHARE, _THIN_DENSE_SHARE = 80, 1 / 30, 1 / 10
"""From this order, a product with the rows' sum is quicker piece by piece, if the listed rows use less than the first
share of the entries, and the dense ones number less than the second share of the order."""
_ENTRIES_PER_PART, _PRODUCTS_PER_PART = 2**20, 10**7
"""The most of each in a thread's part of the dense rows. That is about half a millisecond of work, or more."""


def best_split(lengths: Floats, order: int) -> tuple[float, float]:
    """The split of functions into dense and listed that gives the quickest Schur complement.

    Parameters
    ----------
    lengths
        The number of terms of each function.
    order
        That of the block.

    Returns
    -------
    most_terms : float
        The length above which a function should be dense.
    seconds : float
        For one Schur complement, from a fit to timings on one core.
    """
    ordered = np.append(0, np.sort(lengths))
    terms, dense = np.cumsum(ordered), np.arange(len(ordered))[::-1]
    entries = np.minimum(terms, order * (order + 1) / 2)
    seconds = 6e-9 * entries**2 + 6e-5 * (entries > 0) + 5e-10 * terms * (entries + len(ordered))
    seconds += dense * (3e-7 + 1e-10 * order**3 + (3e-9 + 5e-11 * dense) * order**2)
    return float(ordered[best := np.argmin(seconds)]), float(seconds[best])


class BlockRows:
    """Linear functions of a symmetric matrix of this order: the long ones as dense matrices, the rest term by term."""

    def __init__(self, functions: Quadratics, order: int) -> None:
        split = split_rows(
            with_stars_factored(functions), order, lambda lengths: best_split(lengths, order)[0]
        )
        self.order, self._dense, self._listed = order, split.dense, split.listed
        self._matrices, self._rows = split.matrices.reshape(-1, order * order), ListedRows(split.terms, order)
        self._is_thin = (
            order >= _LEAST_THIN_ORDER
            and len(self._dense) < _THIN_DENSE_SHARE * order
            and self._rows.entries + order * len(split.terms.factors) < _THIN_SHARE * order**2
        )
        self._products = np.empty((len(self._dense) * self._is_thin, order * order))

    def add_values(self, values: Floats, matrix: Floats) -> None:
        """Add the functions' values at a symmetric matrix."""
        if len(self._dense):
            values[self._dense] += self._matrices @ matrix.ravel()
        if len(self._listed):
            values[self._listed] += self._rows.values_at(matrix)

    def combination(self, weights: Floats) -> Floats:
        """The symmetric matrix of the functions' weighted sum."""
        if not len(self._listed):
            return self._summed(weights, self._matrices)
        matrix = self._rows.combination(weights[self._listed])
        if len(self._dense):
            matrix += self._summed(weights, self._matrices)
        return matrix

    def image(self, weights: Floats, combination: Floats, Z: Floats) -> Floats:
        """`combination @ Z`, given the combination for these weights, and the Z of the last Schur complement."""
        if not self._is_thin:
            return matrix_product(combination, Z)
        if not len(self._listed):
            return self._summed(weights, self._products)
        image = self._rows.times(weights[self._listed], Z)
        if len(self._dense):
            image += self._summed(weights, self._products)
        return image

    def add_schur(self, schur: Floats, X: Floats, Z: Floats) -> None:
        """Add `trace(A[i] @ X @ A[j] @ Z)` to each entry (i, j), for symmetric X and Z."""
        order, dense, listed = self.order, self._dense, self._listed

        def add_rows(part: slice) -> None:
            rows, kept = dense[part], self._products[part].reshape(-1, order) if self._is_thin else None
            products = np.matmul(self._matrices[part].reshape(-1, order), Z, out=kept)
            images = X @ products.reshape(-1, order, order)
            # Up to the diagonal, and the rest by symmetry.
            lower = images.reshape(len(rows), -1) @ self._matrices[: part.stop].T
            _add_at(schur, rows, dense[: part.stop], lower)
            if part.start:
                _add_at(schur, dense[: part.start], rows, lower[:, : part.start].T)
            if len(listed):
                mixed = self._rows.values(images)
                _add_at(schur, rows, listed, mixed)
                _add_at(schur, listed, rows, mixed.T)

        def add_part(part: slice | None) -> None:
            if part is None:
                _add_at(schur, listed, listed, self._rows.schur(X, Z))
            else:
                add_rows(part)

        # The parts fill different entries.
        step = max(1, min(_ENTRIES_PER_PART // order**2, _PRODUCTS_PER_PART // order**3))
        parts = [None] * bool(len(listed)) + [
            slice(first, first + step) for first in range(0, len(dense), step)
        ]
        side_by_side(add_part, parts, len(dense) > step)

    def _summed(self, weights: Floats, matrices: Floats) -> Floats:
        return (weights[self._dense] @ matrices).reshape(self.order, self.order)


def _add_at(schur: Floats, rows: Ints, columns: Ints, part: Floats) -> None:
    """Both lists are sorted. Slices are many times quicker than a scatter."""
    if rows[-1] - rows[0] < len(rows) and columns[-1] - columns[0] < len(columns):
        schur[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] += part
    else:
        schur.ravel()[(rows[:, None] * len(schur) + columns).ravel()] += part.ravel()
