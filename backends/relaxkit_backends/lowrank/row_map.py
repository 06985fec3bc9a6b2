"""The constraints of a conic problem as functions of the factor: g_i(V) = <A_i, V V'>."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from relaxkit.conic import Floats, Quadratics, matrices_of, split_rows
from relaxkit_backends.lowrank.running_product import RunningProduct

_DENSE_SHARE, _LEAST_DENSE_TERMS = 1 / 8, 200
"""A constraint with more than this share of the entries, and this many, is quicker as a matrix in BLAS."""
_ENTRIES_PER_TERM, _FREE_ENTRIES = 12, 10_000
"""Listed terms read the whole Gram matrix if it has at most this many entries for each of them, plus these."""


class RowMap:
    """The constraints' values at V V', and their weighted sum times V.

    Parameters
    ----------
    functions
        The constraints, without their constants.
    order
        The number of rows of V.
    """

    def __init__(self, functions: Quadratics, order: int) -> None:
        self._order, self._count = order, functions.count
        most_terms = max(_DENSE_SHARE * order**2, _LEAST_DENSE_TERMS)
        self._dense, self._matrices, self._listed, terms = split_rows(functions, order, lambda _: most_terms)
        # The terms act on U, which is V followed by the products of their dense factors with V.
        self._terms, self._span = terms, order + len(terms.factors)
        self._forward, self._backward = RunningProduct(terms.factors), RunningProduct(terms.factors.T)
        if len(terms.row):
            self._index_terms()

    def _index_terms(self) -> None:
        """Make the sparse maps from entries of U U' to values, and from multipliers to entries of their sum."""
        terms, span = self._terms, self._span
        left, right, row = terms.left % span, terms.right % span, self._listed[terms.row]
        both_ways = np.append(left * span + right, right * span + left)
        self._reads_whole_gram = span**2 <= _ENTRIES_PER_TERM * len(row) + _FREE_ENTRIES
        if self._reads_whole_gram:
            read, written, read_count, written_count = both_ways[: len(row)], both_ways, span**2, span**2
        else:
            keys, written = np.unique(both_ways, return_inverse=True)
            first, second = np.divmod(keys, span)
            self._sum = sparse.csr_array((np.zeros(len(keys)), (first, second)), shape=(span, span))
            used, read = np.unique(written[: len(row)], return_inverse=True)
            self._entries = Quadratics.monomials(first[used], second[used])
            read_count, written_count = len(used), len(keys)
        self._to_values = sparse.csr_array((terms.weight, (row, read)), shape=(self._count, read_count))
        self._to_entries = sparse.csc_array(
            (np.tile(terms.weight / 2, 2), (written, np.tile(row, 2))), shape=(written_count, self._count)
        )

    def values(self, V: Floats) -> Floats:
        """g(V). What `times_factor` needs of V is kept."""
        has_factors, width = self._span > self._order, self._terms.factors.shape[1]
        U = self._extended = np.concatenate([V, self._forward(V[:width])]) if has_factors else V
        values = np.zeros(self._count)
        if len(self._listed):
            entries = (U @ U.T.copy()).ravel() if self._reads_whole_gram else self._entries.on_gram(U)
            values = self._to_values @ entries
        if len(self._dense):
            self._images = (self._matrices.reshape(-1, self._order) @ V).reshape(len(self._dense), -1)
            values[self._dense] = self._images @ V.ravel()
        return values

    def times_factor(self, multipliers: Floats) -> Floats:
        """`sum(y[i] * A[i]) @ V`, for the V that `values` was last given. It is half the gradient of y'g."""
        U, order = self._extended, self._order
        if not len(self._listed):
            image = np.zeros(U.shape)
        elif self._reads_whole_gram:
            image = (self._to_entries @ multipliers).reshape(self._span, self._span) @ U
        else:
            self._sum.data = self._to_entries @ multipliers
            image = self._sum @ U
        if self._span > order:
            image[: self._terms.factors.shape[1]] += self._backward(image[order:])
        if len(self._dense):
            image[:order] += (multipliers[self._dense] @ self._images).reshape(order, -1)
        return np.asarray(image[:order])

    def matrix(self, multipliers: Floats) -> Floats:
        """`sum(y[i] * A[i])` as a dense matrix."""
        terms = self._terms.scaled(multipliers[self._listed])
        matrix: Floats = matrices_of(terms.summed(np.zeros(terms.count, dtype=np.int64), 1), self._order)[0]
        if len(self._dense):
            matrix += np.tensordot(multipliers[self._dense], self._matrices, 1)
        return matrix
