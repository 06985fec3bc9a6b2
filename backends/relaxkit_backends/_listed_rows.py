"""Short linear functions <A_i, X> of a symmetric matrix, and their Schur complement trace(A_i X A_j Z).

It has two formulas. *By entries*, it is summed from its values on each pair of entries (a, b) and (c, d) in use:

    (X[a, c] Z[b, d] + X[a, d] Z[b, c] + X[b, c] Z[a, d] + X[b, d] Z[a, c]) / 4.

*By rows*, let w be a row of A_i that is not 0, at position a, and v such a row of A_j, at position c. It is then the
sum of (w'X v) Z[a, c] over those pairs. That is the quicker if each A_i fills a small submatrix, as in finite elements.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from relaxkit.conic import Floats, Ints, Quadratics, Sparse, totals

_CHUNK = 2**15
"""The most numbers in a temporary array, so that it stays in the cache."""
_FEWEST_TERMS_BY_ROWS = 300
"""With fewer, the formula by entries takes less time than setting up the other."""
_ROW_PAIRS_PER_ENTRY_PAIR, _PRODUCTS_PER_ENTRY_PAIR = 3, 12
"""A pair of entries takes as long as this many pairs of rows, or as this many multiplications in a sparse product."""


class ListedRows:
    """Functions of a matrix of this order, term by term. Each of their factors is one more coordinate."""

    def __init__(self, terms: Quadratics, order: int) -> None:
        self._terms, self._order, self._span = terms, order, order + len(terms.factors)
        self._factors = np.zeros((len(terms.factors), order))
        self._factors[:, : terms.factors.shape[1]] = terms.factors[:, :order]
        self._keys = terms.left % self._span * self._span + terms.right % self._span
        (keys, entry), self._sums = np.unique(self._keys, return_inverse=True), None
        if len(self._keys) == terms.count == len(keys):
            keys = self._keys
        else:
            self._sums = sparse.csr_array((terms.weight, (terms.row, entry)), shape=(terms.count, len(keys)))
        self._left, self._right = np.divmod(keys, self._span)

    @property
    def entries(self) -> int:
        """How many entries the functions use."""
        return len(self._left)

    def values(self, matrices: Floats) -> Floats:
        """Those at the symmetric part of each matrix, of shape (matrices, functions)."""
        extended = self._extended(matrices)
        entries = (extended[:, self._left, self._right] + extended[:, self._right, self._left]) / 2
        return np.asarray(entries * self._terms.weight if self._sums is None else (self._sums @ entries.T).T)

    def values_at(self, matrix: Floats) -> Floats:
        """Those at one symmetric matrix."""
        values = self._extended(matrix).take(self._keys) * self._terms.weight
        return values if self._sums is None else totals(self._terms.row, values, self._terms.count)

    def combination(self, weights: Floats) -> Floats:
        """The symmetric matrix of the functions' weighted sum."""
        order, span = self._order, self._span
        halves = totals(self._keys, self._halves(weights), span * span).reshape(span, span)
        if span > order:
            halves = self._folded(self._folded(halves).T)
        return halves + halves.T

    def times(self, weights: Floats, matrix: Floats) -> Floats:
        """`combination(weights) @ matrix`, as a sparse product."""
        places, pattern = self._pattern
        pattern.data = totals(places, np.tile(self._halves(weights), 2), pattern.nnz)
        if self._span == self._order:
            return np.asarray(pattern @ matrix)
        return self._folded(pattern @ np.vstack([matrix, self._factors @ matrix]))

    def schur(self, X: Floats, Z: Floats) -> Floats:
        """`trace(A[i] @ X @ A[j] @ Z)`, for symmetric X and Z."""
        is_same, X = X is Z, self._extended(X)
        Z = X if is_same else self._extended(Z)
        if self._rows is not None:
            return _by_rows(*self._rows, X, Z)
        products = _by_entries(self._left, self._right, X, Z)
        if self._sums is None:
            products *= self._terms.weight
            products *= self._terms.weight[:, None]
            return products
        return _summed(self._sums, products)

    def _halves(self, weights: Floats) -> Floats:
        return np.asarray(weights[self._terms.row] * self._terms.weight / 2)

    def _extended(self, matrix: Floats) -> Floats:
        """With a row and a column for each factor."""
        order, span = self._order, self._span
        if span == order:
            return matrix
        extended = np.empty((*matrix.shape[:-2], span, span))
        extended[..., :order, :order], extended[..., order:, :order] = matrix, self._factors @ matrix
        extended[..., order:] = extended[..., :order] @ self._factors.T
        return extended

    def _folded(self, matrix: Floats) -> Floats:
        """With the factors' rows multiplied out."""
        return np.asarray(matrix[: self._order] + self._factors.T @ matrix[self._order :])

    @property
    def _both_ways(self) -> tuple[Ints, Ints]:
        """The row and the column of each term, followed by those of its mirror image."""
        left, right = np.divmod(self._keys, self._span)
        return np.append(left, right), np.append(right, left)

    @cached_property
    def _pattern(self) -> tuple[Ints, Sparse]:
        """Where each of `_both_ways` lies in the data of a sparse matrix, and that matrix."""
        (row, column), span = self._both_ways, self._span
        keys, places = np.unique(row * span + column, return_inverse=True)
        return places, sparse.csr_array((np.ones(len(keys)), np.divmod(keys, span)), shape=(span, span))

    @cached_property
    def _rows(self) -> tuple[Sparse, Ints, Sparse] | None:
        """The first arguments of `_by_rows`, or None if the formula by entries is the quicker."""
        terms, span = self._terms, self._span
        if self._sums is None or len(terms.row) < _FEWEST_TERMS_BY_ROWS:
            return None
        row, column = self._both_ways
        keys, number = np.unique(np.tile(terms.row, 2) * span + row, return_inverse=True)
        count = len(keys)
        by_rows = count**2 / _ROW_PAIRS_PER_ENTRY_PAIR + count * len(row) / _PRODUCTS_PER_ENTRY_PAIR
        if by_rows > self.entries**2 + self.entries * len(terms.row) / _PRODUCTS_PER_ENTRY_PAIR:
            return None
        rows = sparse.csr_array((np.tile(terms.weight / 2, 2), (number, column)), shape=(count, span))
        sums = sparse.csr_array(
            (np.ones(count), (keys // span, np.arange(count))), shape=(terms.count, count)
        )
        return rows, keys % span, sums


def _by_rows(rows: Sparse, positions: Ints, sums: Sparse, X: Floats, Z: Floats) -> Floats:
    """`rows` holds those of all functions, which lie at these positions. `sums` adds up each function's."""
    images, step = rows @ X, max(8, _CHUNK // len(positions))
    columns, summed = Z[positions], np.empty((len(positions), sums.shape[0]))
    for first in range(0, len(positions), step):
        part = slice(first, first + step)
        products = rows @ np.ascontiguousarray(images[part].T)
        products *= np.ascontiguousarray(columns[part].T)[positions]
        summed[part] = (sums @ products).T
    return np.asarray(sums @ summed)


def _by_entries(left: Ints, right: Ints, X: Floats, Z: Floats) -> Floats:
    """The formula for each pair of these entries."""
    if np.array_equal(left, right):
        products = X * Z
        return products if np.array_equal(left, np.arange(len(X))) else products[left].take(left, axis=1)
    products, is_same = np.empty((len(left), len(left))), X is Z
    x_left, x_right, z_left, z_right = (matrix.take(at, axis=1) for matrix in (X, Z) for at in (left, right))
    step = max(8, _CHUNK // len(left))
    for first in range(0, len(left), step):
        last = first + step
        i, j = left[first:last], right[first:last]
        part = x_left[i, :last] * z_right[j, :last]
        part += x_right[i, :last] * z_left[j, :last]
        if not is_same:
            part += x_right[j, :last] * z_left[i, :last]
            part += x_left[j, :last] * z_right[i, :last]
        part *= 0.5 if is_same else 0.25
        products[first:last, :last], products[:last, first:last] = part, part.T
    return products


def _summed(sums: Sparse, products: Floats) -> Floats:
    return np.asarray(sums @ np.ascontiguousarray((sums @ products).T))
