"""The rows of a conic problem as functions of the factor V."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from relaxkit.conic import Floats, Quadratics, effective_lengths, matrices_of, thin_product, with_data


class RowMap:
    """The rows' values at V V', and the product with V of their weighted sum. Dense rows are held as matrices."""

    def __init__(self, terms: Quadratics, order: int) -> None:
        is_full = effective_lengths(terms, order) > max(order * order / 8, 200)
        self._full = is_full.nonzero()[0]
        if len(self._full):
            self._matrices = matrices_of(terms.take(self._full).pruned(), order).reshape(-1, order)
            terms = terms.where(~is_full[terms.row]).pruned()
        self._terms, self._order = terms, order
        span = self._span = order + len(terms.factors)
        if not len(terms.row):
            return
        left, right = terms.left % span, terms.right % span
        both = np.append(left * span + right, right * span + left)
        self._is_dense = span**2 <= 12 * len(terms.row) + 10_000
        if self._is_dense:
            size, ahead, mirrored = span**2, both[: len(left)], both
        else:
            keys, mirrored = np.unique(both, return_inverse=True)
            first, second = np.divmod(keys, span)
            self._pattern = sparse.csr_array((np.zeros(len(keys)), (first, second)), shape=(span, span))
            used, ahead = np.unique(mirrored[: len(left)], return_inverse=True)
            self._entries, size = Quadratics.monomials(first[used], second[used]), len(keys)
        self._forward = sparse.csr_array(
            (terms.weight, (terms.row, ahead)), shape=(terms.count, size if self._is_dense else len(used))
        )
        self._backward = sparse.csc_array(
            (np.tile(terms.weight / 2, 2), (mirrored, np.tile(terms.row, 2))), shape=(size, terms.count)
        )

    def values(self, V: Floats) -> Floats:
        U = self._extended = self._terms.extended(V)
        values = np.zeros(self._terms.count)
        if len(self._terms.row):
            values = self._forward @ (
                (U @ U.T.copy()).ravel() if self._is_dense else self._entries.on_gram(U)
            )
        if len(self._full):
            self._images = thin_product(self._matrices, V).reshape(len(self._full), -1)
            values[self._full] = self._images @ V.ravel()
        return values

    def pull(self, multipliers: Floats) -> Floats:
        """For the V that `values` was last given."""
        U = self._extended
        if not len(self._terms.row):
            image = np.zeros(U.shape)
        elif self._is_dense:
            image = (self._backward @ multipliers).reshape(self._span, self._span) @ U
        else:
            image = with_data(self._pattern, self._backward @ multipliers) @ U
        if self._span > self._order:
            factors = self._terms.factors
            image[: factors.shape[1]] += factors.T @ image[self._order :]
        if len(self._full):
            image[: self._order] += (multipliers[self._full] @ self._images).reshape(self._order, -1)
        return np.asarray(image[: self._order])

    def matrix(self, multipliers: Floats) -> Floats:
        """The weighted sum itself, as a dense matrix."""
        terms, order = self._terms.scaled(multipliers), self._order
        matrix: Floats = matrices_of(terms.summed(np.zeros(terms.count, dtype=np.int64), 1), order)[0]
        if len(self._full):
            matrix += (multipliers[self._full] @ self._matrices.reshape(len(self._full), -1)).reshape(
                matrix.shape
            )
        return matrix
