"""The Newton system of a step, in the multipliers y and the scalars x:

(schur + diag(s / y)) @ dy + matrix @ dx == first
matrix.T @ dy == second
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lapack

from relaxkit.conic import Floats, marked, solved_with, totals
from relaxkit_backends.interior.standard import Standard

Solve = Callable[[Floats, Floats], tuple[Floats, Floats]]

_DENSE_SHARE, _FREE_ENTRIES = 1 / 20, 500
"""Products with a sparse matrix are quicker only if it has less than this share of its entries, less this many."""
_DAMPINGS = (0, 1e-14, 1e-12, 1e-9, 1e-6)
"""The shares of its diagonal that are added to a singular matrix in turn, from rounding error up."""
_LEAST_ENTRY_SHARE, _ZERO_ENTRY = 1e-3, 1e-9
"""So that a zero on the diagonal is damped too: a share of the least entry, and a number."""
_RELATIVE_PIVOT, _ABSOLUTE_PIVOT = 1e-15, 1e-14
"""About the rounding error. Added to a bordered matrix, it keeps dependent rows from giving a pivot of zero."""


class Newton:
    """A row that only bounds one scalar is eliminated, and that scalar with it. Free scalars border the system."""

    def __init__(self, form: Standard) -> None:
        self._form, matrix = form, form.problem.matrix
        self._reach = matrix.shape[0]
        """Any later rows are bounds, which mostly come last."""
        if not matrix.shape[1]:
            return
        is_bound = np.zeros(matrix.shape[0], dtype=bool)
        is_bound[form.inequalities] = ((np.diff(matrix.indptr) == 1) & ~form.has_terms)[form.inequalities]
        is_bound[is_bound] = matrix.data[matrix.indptr[:-1][is_bound]] != 0
        self._bounds, self._rest = is_bound.nonzero()[0], (~is_bound).nonzero()[0]
        self._reach = int(self._rest.max(initial=-1)) + 1
        entries = matrix.indptr[self._bounds]
        self._columns, self._slopes = matrix.indices[entries], matrix.data[entries]
        self._is_bounded = marked(self._columns, matrix.shape[1])
        rest = matrix[self._rest]
        self._on_free, self._on_bounded = rest[:, ~self._is_bounded].toarray(), rest[:, self._is_bounded]
        if self._on_bounded.nnz > np.prod(self._on_bounded.shape) * _DENSE_SHARE - _FREE_ENTRIES:
            self._on_bounded = self._on_bounded.toarray()

    def bound_prices(self) -> Floats:
        """The multiplier with which each bound alone would pay for its scalar's cost; 0 for other rows."""
        problem = self._form.problem
        prices = np.zeros(len(problem.offset))
        if len(problem.cost):
            prices[self._bounds] = problem.cost[self._columns] / self._slopes
        return prices

    def factorised(self, matrices: list[Floats], inverses: list[Floats], ratios: Floats) -> Solve:
        """A function from `first` and `second` to dy and dx.

        Parameters
        ----------
        matrices, inverses
            The blocks X, and the inverses of their slack matrices.
        ratios : ndarray of shape (rows,)
            Each row's slack over its multiplier, and 0 for an equality.

        Raises
        ------
        ArithmeticError
            If the system is singular.
        """
        schur = np.diag(ratios[: self._reach])
        for block, X, Z in zip(self._form.blocks, matrices, inverses, strict=True):
            block.add_schur(schur, X, Z)
        if not len(self._form.problem.cost):
            alone = _definite_solver(schur)
            return lambda first, second: (alone(first), second)
        bounds, rest, columns, is_bounded = self._bounds, self._rest, self._columns, self._is_bounded
        weights, on_bounded = self._slopes / ratios[bounds], self._on_bounded
        compliance = 1 / totals(columns, weights * self._slopes, len(is_bounded))[is_bounded]
        if len(bounds):
            schur = schur if len(schur) == len(rest) else schur[np.ix_(rest, rest)]
            added = (on_bounded * compliance) @ on_bounded.T
            if isinstance(added, np.ndarray):
                schur += added
            else:
                schur[(added := added.tocoo()).coords] += added.data
        reduced = _bordered_solver(schur, self._on_free)

        def solve(first: Floats, second: Floats) -> tuple[Floats, Floats]:
            own = (totals(columns, weights * first[bounds], len(second)) - second)[is_bounded]
            both = reduced(np.append(first[rest] - on_bounded @ (compliance * own), second[~is_bounded]))
            dy, dx = np.empty_like(first), np.empty_like(second)
            dy[rest], dx[~is_bounded] = both[: len(rest)], both[len(rest) :]
            dx[is_bounded] = compliance * (own + dy[rest] @ on_bounded)
            dy[bounds] = (first[bounds] - self._slopes * dx[columns]) / ratios[bounds]
            return dy, dx

        return solve


def _definite_solver(matrix: Floats) -> Callable[[Floats], Floats]:
    """Dependent rows, and rounding near the optimum, can leave it singular: it is then damped as little as will do."""
    if not len(matrix):
        return lambda vector: vector
    for damping in _DAMPINGS:
        if damping:
            matrix.flat[:: len(matrix) + 1] += damping * (
                matrix.diagonal() + _LEAST_ENTRY_SHARE * matrix.diagonal().min() + _ZERO_ENTRY
            )
        root, failure = lapack.dpotrf(matrix.T, lower=True, clean=False)
        if not failure:
            return partial(solved_with, root)
    raise ArithmeticError("the Newton system is singular")


def _bordered_solver(matrix: Floats, border: Floats) -> Callable[[Floats], Floats]:
    size, extra = border.shape
    if not extra:
        return _definite_solver(matrix)
    whole = np.zeros((size + extra, size + extra))
    whole[:size, :size], whole[:size, size:], whole[size:, :size] = matrix, border, border.T
    whole.flat[:: len(whole) + 1] += np.append(
        _RELATIVE_PIVOT * matrix.diagonal() + _ABSOLUTE_PIVOT, np.full(extra, -_ABSOLUTE_PIVOT)
    )
    factors, pivots, failure = lapack.dgetrf(whole.T, overwrite_a=True)
    if failure:
        raise ArithmeticError("the Newton system is singular")
    return lambda vector: lapack.dgetrs(factors, pivots, vector)[0]
