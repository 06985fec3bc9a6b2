"""The matrix of a weighted sum of quadratic forms, as a dense or sparse part plus a part of low rank."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from relaxkit.control import require_memory
from relaxkit.linalg.arrays import Floats, Ints, Sparse, row_dots, totals
from relaxkit.linalg.multiply import sparse_product
from relaxkit.linalg.quadratics import Quadratics

_ALWAYS_DENSE = 150
"""Up to this order, making a sparse array takes longer than all that is done with a dense one."""
_DENSE_FROM = 1 / 8
"""The share of entries that have a term, or of factors to the order, from which a dense array is the quicker."""
_STACKED_BELOW = 50
"""The order below which a second stack of matrices costs less than a loop over them."""
_TILE, _STRIP = 128, 32
"""Two square tiles of the first order fit in the cache, and so do a few strips of so many rows."""


@dataclass(frozen=True, eq=False)
class Symmetric:
    """The matrix `base + vectors.T @ diag(weights) @ vectors`.

    Attributes
    ----------
    base : (n, n) dense or CSR array
        Exactly symmetric, with no entry stored twice.
    vectors : (rank, n) array
    weights : (rank,) array
    places : (n,) array or None
        Where the data of a CSR array hold its diagonal, if that is known to be stored whole.
    """

    base: Any
    vectors: Floats
    weights: Floats
    places: Ints | None = None

    @staticmethod
    def of(base: Floats | Sparse) -> Symmetric:
        """The matrix with no low-rank part."""
        return Symmetric(base, np.zeros((0, base.shape[0])), np.zeros(0))

    @property
    def order(self) -> int:
        return int(self.base.shape[0])

    @property
    def is_dense(self) -> bool:
        return isinstance(self.base, np.ndarray)

    def __matmul__(self, columns: Floats) -> Floats:
        result: Floats = self.base @ columns if self.is_dense else sparse_product(self.base, columns)
        if len(self.weights):
            result += (self.vectors.T * self.weights) @ (self.vectors @ columns)
        return result

    def __add__(self, other: Symmetric) -> Symmetric:
        return Symmetric(
            self.base + other.base,
            np.vstack([self.vectors, other.vectors]),
            np.append(self.weights, other.weights),
        )

    def _with_entries(self, change: Callable[[Floats], Floats]) -> Any:
        """A base with changed entries. A sparse one shares its pattern, which SciPy's operators would copy."""
        base = self.base
        if self.is_dense:
            return change(base)
        return sparse.csr_array((change(base.data), base.indices, base.indptr), shape=base.shape)

    def absolute(self) -> Symmetric:
        """Every number by its size, which bounds the matrix and each partial sum in a product with it."""
        return Symmetric(self._with_entries(np.abs), np.abs(self.vectors), np.abs(self.weights), self.places)

    def scaled(self, factor: float, shift: Floats) -> Symmetric:
        """`factor * self + diag(shift)`, with a base of its own."""
        base = self._with_entries(lambda entries: entries * factor)
        if self.is_dense:
            base.flat[:: self.order + 1] += shift
        elif self.places is not None:
            base.data[self.places] += shift
        else:
            base = sparse.csr_array(base + sparse.diags_array(shift))
        return replace(self, base=base, weights=self.weights * factor)

    def congruent(self, scale: Floats, shift: Floats) -> Symmetric:
        """`D (self + diag(shift)) D` for D = diag(scale), with a base of its own and weights of 1 or -1.

        An entry of the base or of a vector takes at most three roundings.
        """
        if self.is_dense:
            base = np.empty(self.base.shape)
            for rows in _slices(self.order, _STRIP):
                np.multiply.outer(scale[rows], scale, out=base[rows])
                base[rows] *= self.base[rows]
            np.fill_diagonal(base, (self.base.diagonal() + shift) * (scale * scale))
        else:
            base = self.scaled(1.0, shift).base
            factors = np.repeat(scale, np.diff(base.indptr))
            base.data *= np.multiply(factors, scale.take(base.indices), out=factors)
        vectors = self.vectors * scale * np.sqrt(np.abs(self.weights))[:, None]
        return replace(self, base=base, vectors=vectors, weights=np.where(self.weights < 0, -1.0, 1.0))

    def diagonal(self) -> Floats:
        """The diagonal of the whole matrix."""
        return np.asarray(self.base_diagonal() + self.weights @ self.vectors**2)

    def base_diagonal(self) -> Floats:
        """The diagonal of `base` alone."""
        return np.asarray(self.base.diagonal() if self.places is None else self.base.data[self.places])

    def row_sums(self) -> Floats:
        """The row sums of `absolute()`, to rounding."""
        ones = np.ones(self.order)
        if not self.is_dense or self.order <= _ALWAYS_DENSE:
            return self.absolute() @ ones
        sums = np.concatenate([np.abs(self.base[rows]) @ ones for rows in _slices(self.order, _STRIP)])
        sizes = np.abs(self.vectors)
        return np.asarray(sums + (sizes.T * np.abs(self.weights)) @ (sizes @ ones))

    def row_norms(self) -> Floats:
        """About the length of each row. Of the low-rank part only the diagonal counts."""
        base = self.base
        squares = (
            row_dots(base, base)
            if self.is_dense
            else totals(np.repeat(np.arange(self.order), np.diff(base.indptr)), base.data**2, self.order)
        )
        return np.asarray(np.sqrt(squares + (self.weights @ self.vectors**2) ** 2))

    def toarray(self) -> Floats:
        """A new dense array."""
        array: Floats = self.base.copy() if isinstance(self.base, np.ndarray) else self.base.toarray()
        if len(self.weights):
            array += (self.vectors.T * self.weights) @ self.vectors
        return array


def _slices(order: int, length: int) -> list[slice]:
    return [slice(start, start + length) for start in range(0, order, length)]


def matrix_of(functions: Quadratics, order: int) -> Symmetric:
    """Assemble the symmetric S with `z @ S @ z` equal to the sum of the functions.

    Parameters
    ----------
    functions : Quadratics
    order : int
        The length of z.

    Returns
    -------
    Symmetric
        It is dense only where that is cheaper.

    Notes
    -----
    Let R[i] be the sum of row i when every weight and every entry of a factor is taken by its size. Let t[i]
    terms touch coordinate i, and f terms touch one of the k factors. Every entry is a sum of products, so unless
    one of those underflows, the errors in row i add up to at most

        (t[i] + 2 f + 2 k + 8) EPS R[i]

    (Higham, Accuracy and Stability of Numerical Algorithms, section 3.1). `_low_rank` keeps to that too.
    """
    extra = len(functions.factors)
    span = order + extra
    left, right = (
        (functions.left % span, functions.right % span) if extra else (functions.left, functions.right)
    )
    factors = functions.factors
    if span <= _ALWAYS_DENSE or (len(left) >= _DENSE_FROM * span**2 and extra == 0):
        on_u = totals(left * span + right, functions.weight / 2, span * span).reshape(span, span)
        if extra:
            basis = np.vstack([np.eye(order), _widened(factors, order)])
            on_u = basis.T @ on_u @ basis
        return Symmetric.of(on_u + on_u.T)
    if extra >= _DENSE_FROM * order:
        on_u = _assembled(left, right, functions.weight, span)[0]
        plain, cross, inner = on_u[:order, :order], on_u[:order, order:], on_u[order:, order:]
        return Symmetric.of(_dense(plain, cross, inner, factors))
    if not extra:
        base, places = _assembled(left, right, functions.weight, order)
        return Symmetric(base, np.zeros((0, order)), np.zeros(0), places)
    own = functions.where(~functions.factored)
    base, places = _assembled(own.left, own.right, own.weight, order)
    return Symmetric(base, *_low_rank(functions.where(functions.factored), order), places)


def _assembled(left: Ints, right: Ints, weight: Floats, order: int) -> tuple[Sparse, Ints]:
    """The sparse matrix of these terms, and the places of its diagonal, which is stored even where it is 0."""
    on_diagonal = (left == right).nonzero()[0]
    # Narrow indices spare a quarter of the memory traffic in all that follows.
    half = sparse.csr_array(
        (weight / 2, (left.astype(np.int32), right.astype(np.int32))), shape=(order, order)
    )
    # SciPy keeps a NaN where it would drop a zero. Among the terms, these would make it sort every row.
    each = np.arange(order + 1, dtype=np.int32)
    matrix = half + sparse.csr_array((np.full(order, np.nan), each[:-1], each)) + half.T
    places = np.isnan(matrix.data).nonzero()[0]
    if len(places) > order:
        places = _diagonal_places(matrix)
    matrix.data[places] = totals(left[on_diagonal], weight[on_diagonal], order)
    return matrix, places


def _diagonal_places(matrix: Sparse) -> Ints:
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return np.flatnonzero(matrix.indices == rows)


def matrices_of(functions: Quadratics, order: int) -> Floats:
    """One dense symmetric matrix for each function, as an array of shape (count, order, order)."""
    plain = functions.where(~functions.factored)
    places = (plain.row * order + plain.left) * order + plain.right
    matrices = totals(places, plain.weight / 2, functions.count * order * order).reshape(-1, order, order)
    if plain is functions and order < _STACKED_BELOW:
        return matrices + matrices.mT
    rest = functions.where(functions.factored)
    starts = rest.row.searchsorted(np.arange(rest.count + 1))
    # One at a time, so that no second stack is needed.
    for matrix, first, last in zip(matrices, starts, starts[1:], strict=False):
        if first < last:
            _add_products(
                matrix,
                rest.factors,
                rest.left[first:last],
                rest.right[first:last],
                rest.weight[first:last] / 2,
            )
        matrix += matrix.T
    return matrices


def _add_products(matrix: Floats, factors: Floats, left: Ints, right: Ints, weight: Floats) -> None:
    """Add terms that have a factor at one end or both. Each goes in as itself or as its transpose."""
    low, high, width = np.minimum(left, right), np.maximum(left, right), factors.shape[1]
    forms, is_single = factors[low] * weight[:, None], high >= 0
    if is_single.all() and (np.diff(high) > 0).all():
        matrix[high, :width] += forms
        return
    np.add.at(matrix[:, :width], high[is_single], forms[is_single])
    matrix[:width, :width] += factors[high[~is_single]].T @ forms[~is_single]


def _widened(factors: Floats, order: int) -> Floats:
    return factors if factors.shape[1] == order else np.pad(factors, ((0, 0), (0, order - factors.shape[1])))


def _dense(plain: Sparse, cross: Sparse, inner: Sparse, factors: Floats) -> Floats:
    """`plain + cross F + F' cross' + F' inner F`, for the factors F."""
    order = plain.shape[0]
    require_memory(
        16.0 * order * order, f"a dense matrix of order {order:,}", "use a sparse or factored model"
    )
    factors = _widened(factors, order)
    array: Floats = cross @ factors
    if inner.data.any():
        # Often only a few of the factors multiply a factor.
        used = (abs(inner).sum(axis=1) != 0).nonzero()[0]
        array += factors[used].T @ (inner[used] @ factors / 2)
    # Tile by tile, which needs no second copy and keeps the transposed reads in the cache.
    tiles = _slices(order, _TILE)
    for number, rows in enumerate(tiles):
        for columns in tiles[number:]:
            total = array[rows, columns] + array[columns, rows].T
            array[rows, columns], array[columns, rows] = total, total.T
    entries = plain.tocoo()
    array[entries.row, entries.col] += entries.data
    return array


def _low_rank(terms: Quadratics, order: int) -> tuple[Floats, Floats]:
    """Terms with factors as the vectors and weights of squares.

    Each factor f has a square of its own and a product with a partner g.
    With a = f / |f| and b = g / |g|, that product is  f g' + g f' = |f| |g| ((a + b)(a + b)' - (a - b)(a - b)') / 2.
    Rounding a + b and a - b spoils row i by 2 EPS (|f[i]| |g| + |g[i]| |f|) in all. The norm is the 1-norm, so
    this is 2 EPS times the product's own row sum; under any other norm, errors would cross between rows.
    """
    factors, count = _widened(terms.factors, order), len(terms.factors)
    owner, other_end = np.minimum(terms.left, terms.right) + count, np.maximum(terms.left, terms.right)
    is_square, is_single = terms.left == terms.right, other_end >= 0
    squares, halves = totals(owner[is_square], terms.weight[is_square], count), terms.weight / 2
    partners = totals((owner * order + other_end)[is_single], halves[is_single], count * order).reshape(
        count, order
    )
    if (is_pair := ~is_square & ~is_single).any():
        pairs = halves[is_pair], (owner[is_pair], other_end[is_pair] + count)
        partners += sparse.csr_array(pairs, shape=(count, count)) @ factors
    norms, partner_norms = np.abs(factors).sum(axis=1), np.abs(partners).sum(axis=1)
    # A NaN must reach the result, so the test is for 0.
    paired = (norms != 0) & (partner_norms != 0)
    one, other = factors[paired] / norms[paired, None], partners[paired] / partner_norms[paired, None]
    sizes = (norms * partner_norms)[paired] / 2
    vectors = np.vstack([factors, one + other, one - other])
    weights = np.concatenate([squares, sizes, -sizes])
    used = (weights != 0) & vectors.any(axis=1)
    return vectors[used], weights[used]
