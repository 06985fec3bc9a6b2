"""Kernels on a set of training points, and their extension to new points."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import euclidean_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array, gen_batches
from sklearn.utils.extmath import safe_sparse_dot

from relaxkit.errors import ModelError
from relaxkit.estimators.scaling import dense
from relaxkit.linalg.arrays import Bools, Floats, Ints, Sparse, row_dots

Function = Callable[[Any], Floats]
"""Takes points to values. Those made here can be pickled, and keep no kernel matrix alive."""

_FARTHEST, _LEAST_EXPONENT = 1e6, -40
"""In single precision these keep squares from overflowing, and products from the slow subnormal numbers."""

_MOST_CENTRES, _UNEXPLAINED = 300, 1e-9
"""A Gaussian expansion is shortened if so many of its centres leave at most this share of any other's variance."""


class Kernel(ABC):
    @abstractmethod
    def matrix(self) -> Floats:
        """The kernel among the training points, as a new array."""

    @abstractmethod
    def expansion(self, weights: Floats) -> Function:
        """The function that takes x to the sum of `weights[i] * k(x, x_i)`."""


class Pairwise(Kernel):
    """A kernel given as a function of two sets of points."""

    def __init__(self, X: Any, between: Callable[[Any, Any], Any]) -> None:
        self._X, self._between = X.copy(), between
        self._K: Floats = check_array(between(X, X), dtype=np.float64, input_name="kernel")
        if self._K.shape != (X.shape[0],) * 2 or not _is_kernel(self._K):
            raise ModelError(
                "kernel(X, X) must be a symmetric positive semidefinite matrix with a row for each point; "
                "pass any other similarity as a precomputed matrix"
            )

    def matrix(self) -> Floats:
        return self._K.copy()

    def expansion(self, weights: Floats) -> Function:
        return partial(_expanded, self._between, self._X, weights)


def _expanded(between: Callable[[Any, Any], Any], points: Any, weights: Floats, X: Any) -> Floats:
    return _product(lambda rows: between(rows, points), weights, X)


class Gaussian(Kernel):
    """exp(-distance^2 / (2 sigma^2)), with sigma `width` times the median nonzero distance."""

    def __init__(self, X: Any, width: float = 1.0) -> None:
        squares = euclidean_distances(X[:: 1 + X.shape[0] // 2000], squared=True)
        squares = squares[np.triu(squares > 1e-14 * squares.max())]
        self._X, self._variance = X, width**2 * np.median(squares) if len(squares) else 1.0

    def matrix(self) -> Floats:
        return _gaussian(self._variance, self._X, self._X)

    def expansion(self, weights: Floats) -> Function:
        """Weights in single precision ask for no more accuracy than that, which makes dense points much quicker."""
        exact = partial(_gaussian, self._variance)
        if weights.dtype != np.float32 or sparse.issparse(self._X):
            return partial(_expanded, exact, self._X, weights)
        if (spanning := self._spanning()) is None:
            return partial(_expanded, partial(_single_gaussian, self._variance), self._X, weights)
        centres, L = spanning
        shortened = linalg.solve_triangular(L[:, centres], L @ weights)
        return partial(_expanded, exact, self._X[centres], shortened)

    def _spanning(self) -> tuple[list[int], Floats] | None:
        """A few points whose kernel functions span the others', as happens in few dimensions, and L with K = L'L.

        This is Cholesky's method with pivoting. Unlike LAPACK's it needs no matrix, and gives up early.
        """
        X = self._X
        L, unexplained = np.zeros((_MOST_CENTRES, len(X))), np.ones(len(X))
        centres: list[int] = []
        while unexplained[pivot := int(unexplained.argmax())] > _UNEXPLAINED:
            if (done := len(centres)) == _MOST_CENTRES:
                return None
            row = np.exp(-cdist(X[[pivot]], X, "sqeuclidean")[0] / (2 * self._variance))
            L[done] = (row - L[:done, pivot] @ L[:done]) / unexplained[pivot] ** 0.5
            unexplained -= L[done] ** 2
            centres.append(pivot)
        return centres, L[: len(centres)]


def _gaussian(variance: float, X: Any, Y: Any) -> Floats:
    K: Floats = euclidean_distances(X, Y, squared=True)
    K *= -0.5 / variance
    return np.exp(K, out=K)


def _single_gaussian(variance: float, X: Floats, Y: Floats) -> Floats:
    """The exponent x'y - |x|^2 / 2 - |y|^2 / 2 is one product, of points with two more coordinates."""
    centre, unit = np.median(Y, axis=0), variance**0.5
    X, Y = ((dense(each) - centre).clip(-_FARTHEST * unit, _FARTHEST * unit) / unit for each in (X, Y))
    left = np.column_stack([X, -row_dots(X, X) / 2, np.ones(len(X))])
    right = np.column_stack([Y, np.ones(len(Y)), -row_dots(Y, Y) / 2])
    K: Any = left.astype(np.float32) @ right.astype(np.float32).T
    return np.asarray(np.exp(K.clip(_LEAST_EXPONENT, 0, out=K), out=K))


class Linear(Kernel):
    """Inner products of features: the points themselves, or what `features_of` makes of them."""

    def __init__(self, X: Any, features_of: Function | None = None) -> None:
        self.features: Any = X if features_of is None else features_of(X)
        self._features_of = features_of

    def matrix(self) -> Floats:
        return np.asarray(safe_sparse_dot(self.features, self.features.T, dense_output=True))

    def expansion(self, weights: Floats) -> Function:
        return self.function(self.features.T @ weights)

    def function(self, w: Floats) -> Function:
        return partial(_product, self._features_of, w)


def _product(features_of: Function | None, w: Floats, X: Any) -> Floats:
    if features_of is None:
        return np.asarray(X @ w)
    return np.concatenate([features_of(X[batch]) @ w for batch in gen_batches(X.shape[0], 2000)])


def additive(X: Any) -> Linear:
    """Nearly a sum of Gaussian kernels that each read one standardised feature."""
    return Linear(X, partial(_bumps, StandardScaler().fit(dense(X))))


def _bumps(scaler: Any, X: Any) -> Floats:
    deviations = scaler.transform(dense(X)).clip(-3, 3)
    return np.asarray(np.exp(-((deviations[:, :, None] - np.arange(-3, 4)) ** 2)).reshape(X.shape[0], -1))


class Precomputed(Kernel):
    """A similarity matrix S. If it is no kernel, (S S')^(1/2) = S R stands in; R turns new rows too."""

    def __init__(self, S: Any) -> None:
        if S.shape[0] != S.shape[1]:
            raise ModelError(f"a precomputed kernel must be square, not of shape {S.shape}")
        self._K: Floats = dense(S)
        self._rotation: Floats | None = None
        if not _is_kernel(self._K):
            warnings.warn(
                "the precomputed matrix S is not symmetric and positive semidefinite; (S S')^(1/2) is used",
                stacklevel=2,
            )
            rotation, self._K = linalg.polar(self._K, side="left")
            self._rotation = rotation.T

    def matrix(self) -> Floats:
        return self._K.copy()

    def expansion(self, weights: Floats) -> Function:
        return partial(_product, None, weights if self._rotation is None else self._rotation @ weights)


def _is_kernel(S: Floats) -> bool:
    slack = 1e-7 * max(S.max(), -S.min()) or 1.0
    if not linalg.issymmetric(S, atol=slack):
        return False
    shifted = S.copy()
    shifted[np.diag_indices(len(S))] += slack * len(S) ** 0.5
    return not linalg.lapack.dpotrf(shifted.T, overwrite_a=True, clean=False)[1]


class Graph(Kernel):
    """(L + shift I)^-power, with L the normalised Laplacian of the graph of nearest neighbours.

    An edge weighs exp(-distance^2 / scale), with a quarter of the longest squared edge at the same point as
    scale. The kernel is divided by the degrees' roots, which makes constants the smoothest functions, and a
    new point takes its neighbours' mean value.
    """

    def __init__(self, X: Any, neighbours: int = 10, shift: float = 0.01, power: Literal[1, 2] = 1) -> None:
        self._index = NearestNeighbors(n_neighbors=max(1, min(neighbours, X.shape[0] // 6))).fit(X)
        self._X, self._shift, self._power = X, shift, power

    @cached_property
    def _neighbours(self) -> tuple[Floats, Ints]:
        """For each point, the squared distances of its neighbours, nearest first, and their numbers."""
        distances, nearest = self._index.kneighbors()
        return distances**2, nearest

    def _scale(self, squares: Floats) -> Any:
        return squares[:, -1:] / 4

    @cached_property
    def affinity(self) -> Sparse:
        squares, nearest = self._neighbours
        W = _by_rows(_edge_weights(squares, self._scale(squares)), nearest, len(nearest))
        return (W + W.T) / 2

    @cached_property
    def precision(self) -> Sparse:
        """The inverse of the kernel of power 1."""
        degrees = self.affinity.sum(axis=1)
        units = sparse.diags_array((degrees / self._masses) ** -0.5)
        return sparse.csr_array(
            units @ (sparse.diags_array((1 + self._shift) * degrees) - self.affinity) @ units
        )

    @cached_property
    def _masses(self) -> Floats:
        degrees: Floats = self.affinity.sum(axis=1)
        return np.asarray(degrees / degrees.mean())

    @cached_property
    def _inverse(self) -> Floats:
        lower = linalg.lapack.dpotri(linalg.cholesky(self.precision.toarray(), lower=True), lower=True)[0]
        return np.asarray(lower + np.tril(lower, -1).T)

    def matrix(self) -> Floats:
        if self._power == 1:
            return self._inverse.copy()
        root = self._inverse * self._masses**0.5
        return root @ root.T

    def expansion(self, weights: Floats) -> Function:
        values = self._inverse @ weights
        return self.function(values if self._power == 1 else (self._inverse * self._masses) @ values)

    def function(self, values: Floats) -> Function:
        return partial(_interpolated, self._index, values)


class DensityGraph(Graph):
    """One scale for all edges, and no division by the degrees: smooth functions fade where points are sparse."""

    def _scale(self, squares: Floats) -> Any:
        return squares.mean()

    @cached_property
    def _masses(self) -> Floats:
        return np.ones(self.affinity.shape[0])

    def function(self, values: Floats) -> Function:
        joined = partial(_joined, self._X, self._neighbours[0], self.affinity.sum(axis=1))
        return partial(_product, joined, values)


def _edge_weights(squares: Floats, scale: Any) -> Floats:
    # The floor keeps an outlier attached.
    return np.asarray(np.exp(-squares / np.where(scale > 0, scale, 1)) + 1e-6)


def _by_rows(entries: Floats, columns: Ints, width: int) -> Sparse:
    starts = np.arange(len(entries) + 1) * entries.shape[1]
    return sparse.csr_array((entries.ravel(), columns.ravel(), starts), (len(entries), width))


def _interpolated(index: Any, values: Floats, X: Any) -> Floats:
    """Weights of 1 / distance^2 give a training point its own value back."""
    distances, nearest = index.kneighbors(X)
    weights = 1 / (distances**2 + 1e-14 * distances[:, -1:] ** 2 + 1e-300)
    return np.asarray(_by_rows(weights / weights.sum(axis=1, keepdims=True), nearest, len(values)) @ values)


def _joined(points: Any, squares: Floats, degrees: Floats, X: Any) -> Sparse:
    """Each point's row of the normalised affinity, were it a node. A training point gets its own value."""
    apart, count = euclidean_distances(X, points, squared=True), squares.shape[1]
    reaches = np.partition(apart, count - 1, axis=1)[:, count - 1]
    is_linked = (apart <= reaches[:, None]) | (apart <= squares[:, -1])
    rows, nodes = np.divmod(np.flatnonzero(is_linked), apart.shape[1])
    lengths, size = apart[rows, nodes], len(apart)
    links = 0.5 * (lengths <= reaches[rows]) + 0.5 * (lengths <= squares[nodes, -1])
    weights = links * _edge_weights(lengths, squares.mean())
    weights /= np.sqrt(np.bincount(rows, weights, size)[rows] * degrees[nodes])
    same = lengths <= 1e-9 * squares.mean()
    copies = np.bincount(rows, same, size)[rows]
    return sparse.csr_array((np.where(copies, same / copies.clip(1), weights), (rows, nodes)), apart.shape)


NAMED: dict[str, Callable[[Any], Kernel]] = {"linear": Linear, "gaussian": Gaussian, "graph": Graph}


def centre(K: Floats, on: Bools) -> Floats:
    """Move the origin of feature space to the mean of these points, in place. Returns that mean's old row."""
    means: Floats = K @ (on / on.sum())
    K -= means
    K -= (means - means[on].mean())[:, None]
    return means


def whitening(gram: Floats) -> Floats:
    """The combinations, as columns, that make vectors with these inner products orthonormal."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-8 * values[-1]
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]))
