"""Linear functions of one semidefinite block, and the Schur complement that an interior-point method forms of them."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from relaxkit.conic import (
    Floats,
    Ints,
    Quadratics,
    effective_lengths,
    matrices_of,
    row_dots,
    side_by_side,
    totals,
    with_stars_factored,
)

_CHUNK = 2**15
"""The most numbers in a temporary array, so that it stays in the cache."""


def most_terms(lengths: Floats, order: int) -> tuple[float, float]:
    """The number of terms above which a function is cheaper as a matrix, and the seconds of a Schur complement."""
    ordered = np.append(0, np.sort(lengths))
    entries, full = np.minimum(np.cumsum(ordered), order * (order + 1) / 2), np.arange(len(ordered))[::-1]
    seconds = 6e-9 * entries**2 + 6e-5 * (entries > 0) + 1e-9 * entries * len(ordered)
    seconds += full * (3e-7 + 1e-10 * order**3 + (3e-9 + 5e-11 * full) * order**2)
    return float(ordered[best := np.argmin(seconds)]), float(seconds[best])


class BlockRows:
    """Functions with many terms are held as matrices, and the others entry by entry."""

    def __init__(self, functions: Quadratics, order: int) -> None:
        functions = with_stars_factored(functions)
        self.order, lengths = order, effective_lengths(functions, order)
        is_full = lengths > most_terms(lengths[lengths > 0], order)[0]
        self._full, self._thin = is_full.nonzero()[0], ((lengths > 0) & ~is_full).nonzero()[0]
        self._matrices = matrices_of(functions.take(self._full).pruned(), order).reshape(-1, order * order)
        self.is_diagonal = False
        if not len(self._thin):
            return
        terms = self._terms = functions.take(self._thin).pruned()
        self._factors = np.zeros((len(terms.factors), order))
        self._factors[:, : terms.factors.shape[1]] = terms.factors[:, :order]
        span = order + len(terms.factors)
        self._keys = terms.left % span * span + terms.right % span
        keys, self._sums = self._keys, None
        if len(keys) > terms.count:
            keys, entry = np.unique(keys, return_inverse=True)
            self._sums = sparse.csr_array((terms.weight, (terms.row, entry)), shape=(terms.count, len(keys)))
        self._left, self._right = np.divmod(keys, span)
        self._has_only_squares = np.array_equal(self._left, self._right)
        self.is_diagonal = self._has_only_squares and span == order and not len(self._full)

    def add_values(self, values: Floats, matrix: Floats) -> None:
        """Add the functions' values at a symmetric matrix."""
        if len(self._full):
            values[self._full] += self._matrices @ matrix.ravel()
        if len(self._thin):
            values[self._thin] += self._thin_values(matrix)

    def add_diagonal_values(self, values: Floats, first: Floats, second: Floats) -> None:
        """Add the values at `first @ second.T`, if `is_diagonal`."""
        terms = self._terms
        values[self._thin] += totals(
            terms.row, row_dots(first, second)[terms.left] * terms.weight, terms.count
        )

    def diagonal(self, weights: Floats) -> Floats:
        """All that there is of the `combination`, if `is_diagonal`."""
        terms = self._terms
        return totals(terms.left, weights[self._thin][terms.row] * terms.weight, self.order)

    def combination(self, weights: Floats) -> Floats:
        """The symmetric matrix of the functions' weighted sum."""
        order = self.order
        if not len(self._thin):
            return (weights[self._full] @ self._matrices).reshape(order, order)
        span, terms = order + len(self._factors), self._terms
        halves = totals(self._keys, weights[self._thin][terms.row] * terms.weight / 2, span * span)
        halves = halves.reshape(span, span)
        if len(self._factors):
            halves = halves[:, :order] + halves[:, order:] @ self._factors
            halves = halves[:order] + self._factors.T @ halves[order:]
        matrix = halves + halves.T
        if len(self._full):
            matrix += (weights[self._full] @ self._matrices).reshape(order, order)
        return matrix

    def add_schur(self, schur: Floats, X: Floats, Z: Floats) -> None:
        """Add `trace(A[i] @ X @ A[j] @ Z)` to each entry (i, j), for symmetric X and Z."""
        order, full, thin = self.order, self._full, self._thin

        def add_rows(part: slice) -> None:
            rows = full[part]
            images = X @ (self._matrices[part].reshape(-1, order) @ Z).reshape(-1, order, order)
            _add_at(schur, rows, full, images.reshape(len(rows), -1) @ self._matrices.T)
            if len(thin):
                extended = self._extended(images)
                entries = (extended[:, self._left, self._right] + extended[:, self._right, self._left]) / 2
                mixed = entries * self._terms.weight if self._sums is None else (self._sums @ entries.T).T
                _add_at(schur, rows, thin, mixed)
                _add_at(schur, thin, rows, mixed.T)

        def add_part(part: slice | None) -> None:
            if part is None:
                _add_at(schur, thin, thin, self._thin_schur(X, Z))
            else:
                add_rows(part)

        # The parts fill different entries. Each has about half a millisecond of work or more.
        step = max(1, min(32 * _CHUNK // order**2, 10**7 // order**3))
        parts = [None] * bool(len(thin)) + [slice(first, first + step) for first in range(0, len(full), step)]
        side_by_side(add_part, parts, len(full) > step)

    def _extended(self, matrix: Floats) -> Floats:
        if not len(self._factors):
            return matrix
        order, span = self.order, self.order + len(self._factors)
        extended = np.empty((*matrix.shape[:-2], span, span))
        extended[..., :order, :order], extended[..., order:, :order] = matrix, self._factors @ matrix
        extended[..., order:] = extended[..., :order] @ self._factors.T
        return extended

    def _thin_values(self, matrix: Floats) -> Floats:
        values = self._extended(matrix).take(self._keys) * self._terms.weight
        return values if self._sums is None else totals(self._terms.row, values, self._terms.count)

    def _thin_schur(self, X: Floats, Z: Floats) -> Floats:
        left, right, is_same = self._left, self._right, X is Z
        X = self._extended(X)
        Z = X if is_same else self._extended(Z)
        if self._has_only_squares:
            products = X * Z
            if not np.array_equal(left, np.arange(len(X))):
                products = products[left].take(left, axis=1)
        else:
            products = np.empty((len(left), len(left)))
            columns = [np.ascontiguousarray(matrix[at].T) for matrix in (X, Z) for at in (left, right)]
            x_left, x_right, z_left, z_right = columns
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
        if self._sums is None:
            products *= self._terms.weight
            products *= self._terms.weight[:, None]
            return products
        return np.asarray(self._sums @ np.ascontiguousarray((self._sums @ products).T))


def _add_at(schur: Floats, rows: Ints, columns: Ints, part: Floats) -> None:
    """Both lists are sorted. Slices are many times quicker than a scatter."""
    if rows[-1] - rows[0] < len(rows) and columns[-1] - columns[0] < len(columns):
        schur[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] += part
    else:
        schur.ravel()[(rows[:, None] * len(schur) + columns).ravel()] += part.ravel()
