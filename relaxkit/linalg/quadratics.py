"""A vector of quadratic forms: the one data structure behind expressions, lifts and cuts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from relaxkit.linalg.arrays import Bools, Floats, Ints, Sparse, marked, ranges, row_dots, starts_of, totals

NO_FACTORS: Floats = np.zeros((0, 0))


@dataclass(slots=True, eq=False)
class Quadratics:
    """`count` functions of a vector z. Function r is the sum of `weight * u[left] * u[right]` over its terms.

    Here `u = concatenate(z, factors @ z)`, and the factors are reached by negative indices, so z may grow.
    Factors keep long linear forms and dense matrices out of the term list: `(d @ z)**2` is one term.
    Read on a matrix X in place of z z', the same terms are linear functions of X.

    Terms are sorted by `row` and may repeat. Where z[0] is the constant 1, a linear term has `left == 0`.
    Instances share their arrays and are never changed.
    """

    count: int
    row: Ints
    left: Ints
    right: Ints
    weight: Floats
    factors: Floats

    @staticmethod
    def of(
        count: int, row: Ints, left: Ints, right: Ints, weight: Floats, factors: Floats = NO_FACTORS
    ) -> Quadratics:
        """Build from terms in any order."""
        if count > 1:
            order = np.argsort(row, kind="stable")
            row, left, right, weight = row[order], left[order], right[order], weight[order]
        return Quadratics(count, row, left, right, weight, factors)

    @staticmethod
    def zeros(count: int) -> Quadratics:
        none = np.zeros(0, dtype=np.int64)
        return Quadratics(count, none, none, none, np.zeros(0), NO_FACTORS)

    @staticmethod
    def constants(values: Floats) -> Quadratics:
        row = values.nonzero()[0]
        zero = np.zeros(len(row), dtype=np.int64)
        return Quadratics(len(values), row, zero, zero, values[row], NO_FACTORS)

    @staticmethod
    def monomials(left: Ints, right: Ints, factors: Floats = NO_FACTORS) -> Quadratics:
        """The functions `u[left[r]] * u[right[r]]`."""
        return Quadratics(len(left), np.arange(len(left)), left, right, np.ones(len(left)), factors)

    @staticmethod
    def linear(matrix: Sparse, factors: Floats = NO_FACTORS) -> Quadratics:
        """The functions `z[0] * (matrix @ u)`; the last columns of `matrix` belong to the factors."""
        matrix = sparse.csr_array(matrix)
        count, width = matrix.shape
        right = matrix.indices.astype(np.int64)
        right[right >= width - len(factors)] -= width
        row = np.repeat(np.arange(count), np.diff(matrix.indptr))
        return Quadratics(count, row, np.zeros_like(right), right, matrix.data, factors)

    @property
    def width(self) -> int:
        """The shortest z that the functions can be evaluated on."""
        return max(
            int(self.left.max(initial=0)) + 1, int(self.right.max(initial=0)) + 1, self.factors.shape[1]
        )

    @property
    def lengths(self) -> Ints:
        """The number of terms in each function."""
        return np.bincount(self.row, minlength=self.count)

    @property
    def factored(self) -> Bools:
        """Which terms use a factor."""
        return (self.left < 0) | (self.right < 0)

    def with_weights(self, weight: Floats) -> Quadratics:
        return Quadratics(self.count, self.row, self.left, self.right, weight, self.factors)

    def scaled(self, scale: Floats | float) -> Quadratics:
        """Multiply all functions by one number, or each by its own."""
        return self.with_weights(self.weight * (scale[self.row] if isinstance(scale, np.ndarray) else scale))

    def where(self, keep: Bools) -> Quadratics:
        """Keep the marked terms."""
        if keep.all():
            return self
        return Quadratics(
            self.count, self.row[keep], self.left[keep], self.right[keep], self.weight[keep], self.factors
        )

    def take(self, rows: Ints) -> Quadratics:
        """The functions at these positions, in this order."""
        if 16 * len(rows) > len(self.row) + self.count:
            lengths = self.lengths
            starts, lengths = starts_of(lengths)[rows], lengths[rows]
        else:
            starts = self.row.searchsorted(rows)
            lengths = self.row.searchsorted(rows, "right") - starts
        terms = ranges(starts, lengths)
        row = np.repeat(np.arange(len(rows)), lengths)
        return Quadratics(
            len(rows), row, self.left[terms], self.right[terms], self.weight[terms], self.factors
        )

    def first(self, count: int) -> Quadratics:
        """The first `count` functions."""
        terms = slice(self.row.searchsorted(count))
        return Quadratics(
            count, self.row[terms], self.left[terms], self.right[terms], self.weight[terms], self.factors
        )

    def at_position(self, position: int) -> Quadratics:
        """`take` for one function, quick enough for a user's loop over entries."""
        terms = slice(self.row.searchsorted(position), self.row.searchsorted(position + 1))
        row = self.row[terms] - position
        return Quadratics(1, row, self.left[terms], self.right[terms], self.weight[terms], self.factors)

    def summed(self, groups: Ints, count: int) -> Quadratics:
        """Add function r into function `groups[r]` of `count` new ones."""
        row = np.zeros(len(self.row), dtype=np.int64) if count == 1 else groups[self.row]
        return Quadratics.of(count, row, self.left, self.right, self.weight, self.factors)

    def merged(self) -> Quadratics:
        """The same functions with each monomial once, `abs(left) <= abs(right)` and no zero weight."""
        monomials, group, weight = self.grouped()
        weight = totals(group, weight, 0)
        return monomials.with_weights(weight).where(weight != 0)

    def grouped(self) -> tuple[Quadratics, Ints, Floats]:
        """A term for each distinct monomial, and all weights with the number of the monomial that has each."""
        swap = np.abs(self.left) > np.abs(self.right)
        left, right = np.where(swap, self.right, self.left), np.where(swap, self.left, self.right)
        span = self.width + len(self.factors)
        key = (left % span) * span + right % span
        if self.count * span * span < 2**62:
            key += self.row * (span * span)
            order = np.argsort(key, kind="stable")
        else:
            order = np.lexsort((key, self.row))
        key, row = key[order], self.row[order]
        is_first = np.ones(len(key), dtype=bool)
        is_first[1:] = (key[1:] != key[:-1]) | (row[1:] != row[:-1])
        first = order[is_first]
        terms = self.row[first], left[first], right[first], self.weight[first]
        return Quadratics(self.count, *terms, self.factors), np.cumsum(is_first) - 1, self.weight[order]

    def pruned(self) -> Quadratics:
        """Drop the factors that no term uses."""
        if not len(self.factors):
            return self
        used = marked(np.append(self.left[self.left < 0], self.right[self.right < 0]), len(self.factors))
        if used.all():
            return self
        renamed = np.append(np.arange(self.width), np.cumsum(used) - 1 - used.sum())
        factors = self.factors[used] if used.any() else NO_FACTORS
        return Quadratics(self.count, self.row, renamed[self.left], renamed[self.right], self.weight, factors)

    def extended(self, vectors: Floats) -> Floats:
        """u for one z, or for each column of a matrix."""
        if not len(self.factors):
            return vectors
        return np.concatenate([vectors, self.factors @ vectors[: self.factors.shape[1]]])

    def at(self, points: Floats) -> Floats:
        """The values at z, of shape (count,), or at each column of a matrix, of shape (count, columns)."""
        u = self.extended(points)
        if points.ndim == 1:
            return totals(self.row, self.weight * u[self.left] * u[self.right], self.count)
        terms, starts = np.arange(len(self.row)), np.append(0, self.lengths.cumsum())
        gather = sparse.csr_array((self.weight, terms, starts), shape=(self.count, len(terms)))
        return np.asarray(gather @ (u.take(self.left, axis=0) * u.take(self.right, axis=0)))

    def on_gram(self, factor: Floats) -> Floats:
        """The values at the matrix `factor @ factor.T`."""
        u = self.extended(factor)
        if len(u) ** 2 <= 8 * len(self.row):
            entries = (u @ u.T)[self.left, self.right]
        else:
            # In slices, so that the gathered rows stay in the cache.
            parts = [slice(start, start + 4096) for start in range(0, len(self.row) + 1, 4096)]
            entries = np.concatenate([row_dots(u[self.left[part]], u[self.right[part]]) for part in parts])
        return totals(self.row, self.weight * entries, self.count)

    def absolute(self) -> Quadratics:
        """Every coefficient by its size: at `abs(z)` this bounds each partial sum, and so rounding errors."""
        return Quadratics(
            self.count, self.row, self.left, self.right, np.abs(self.weight), np.abs(self.factors)
        )

    def gradient(self, z: Floats, multipliers: Floats) -> Floats:
        """The gradient at z of the functions' sum, weighted by `multipliers`."""
        u, weight = self.extended(z), self.weight * multipliers[self.row]
        on_u = totals(self.left % len(u), weight * u[self.right], len(u))
        on_u += totals(self.right % len(u), weight * u[self.left], len(u))
        on_u[: self.factors.shape[1]] += on_u[len(z) :] @ self.factors
        return on_u[: len(z)]

    def jacobian(self, z: Floats) -> Sparse:
        u = self.extended(z)
        slopes = np.concatenate([self.weight * u[self.right], self.weight * u[self.left]])
        index = np.concatenate([self.left, self.right])
        return self._on_coordinates(np.tile(self.row, 2), index, slopes, len(z))

    def matrix(self, width: int) -> Sparse:
        """The coefficients on z of functions that are all linear."""
        return self._on_coordinates(self.row, self.right, self.weight, width)

    def basis(self, width: int) -> Sparse:
        """The matrix that maps z to u."""
        factors = sparse.csr_array(self.factors)
        factors.resize((len(self.factors), width))
        return sparse.vstack([sparse.eye_array(width, format="csr"), factors], format="csr")

    def _on_coordinates(self, row: Ints, index: Ints, values: Floats, width: int) -> Sparse:
        span = width + len(self.factors)
        on_u = sparse.csr_array((values, (row, index % span)), shape=(self.count, span))
        return on_u @ self.basis(width) if len(self.factors) else on_u

    def coordinates(self, width: int) -> Bools:
        """Which entries of z occur in any term."""
        occurs = marked(self.left, width + len(self.factors))
        occurs[self.right] = True
        if occurs[width:].any():
            occurs[: self.factors.shape[1]] |= (self.factors != 0)[occurs[width:]].any(axis=0)
        return occurs[:width]


def stack(parts: Sequence[Quadratics]) -> Quadratics:
    """The functions of all parts, one part after another."""
    if len(parts := [part for part in parts if part.count]) <= 1:
        return parts[0] if parts else Quadratics.zeros(0)
    counts = np.array([part.count for part in parts])
    row = np.concatenate([part.row for part in parts])
    row += np.repeat(np.cumsum(counts) - counts, [len(part.row) for part in parts])
    return Quadratics(int(counts.sum()), row, *_joined_terms(parts))


def add(*parts: Quadratics) -> Quadratics:
    """The sum, function by function, of parts with one count."""
    return Quadratics.of(parts[0].count, np.concatenate([part.row for part in parts]), *_joined_terms(parts))


def _joined_terms(parts: Sequence[Quadratics]) -> tuple[Ints, Ints, Floats, Floats]:
    left = np.concatenate([part.left for part in parts])
    right = np.concatenate([part.right for part in parts])
    weight = np.concatenate([part.weight for part in parts])
    tables = {id(part.factors): part.factors for part in parts if len(part.factors)}
    if len(tables) <= 1:
        return left, right, weight, next(iter(tables.values()), NO_FACTORS)
    factors = np.zeros((sum(map(len, tables.values())), max(table.shape[1] for table in tables.values())))
    rows_below, end = {}, 0
    for key, table in tables.items():
        factors[end : end + len(table), : table.shape[1]] = table
        end += len(table)
        rows_below[key] = len(factors) - end
    shift = np.repeat([rows_below.get(id(part.factors), 0) for part in parts], [len(p.row) for p in parts])
    return left - shift * (left < 0), right - shift * (right < 0), weight, factors
