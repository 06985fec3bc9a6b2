"""The slack matrix S = C - sum_i y_i A_i of an iterate, on the space that the null vectors leave.

Its negative eigenvalues measure what the multipliers cannot yet prove, and their eigenvectors are directions of
descent for a wider factor. Where S is too large to decompose they come from the Lanczos method.

References
----------
Journee, Bach, Absil and Sepulchre, Low-rank optimization on the cone of positive semidefinite matrices,
SIAM Journal on Optimization 20, 2010.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from relaxkit.conic import Floats, Quadratics, Symmetric, matrix_of
from relaxkit_backends.lowrank.lagrangian import Lagrangian

USUAL_DEPTH = 40
"""Lanczos steps that cost about as much as a batch of descent steps, and find any marked negative eigenvalue."""
_BREAKDOWN = 1e-10
"""A Lanczos vector that orthogonalisation shrinks to this share lies in the space so far."""

_MOST_NEW_COLUMNS = 4
_NEGATIVE_SHARE = 0.3
"""V gains at most so many columns at a time, for eigenvalues that are at least this share of the lowest."""
_SPARE_COLUMN = 1e-2
"""V has a column to spare if its last singular value is below this share of its second."""
_OUTSIDE, _FAR_OUTSIDE = 0.5, 0.9
"""The share of an eigenvector that must lie outside the span of V: the second if V has a column to spare."""


class Slack:
    """The slack matrix of these multipliers, near the factor V.

    Parameters
    ----------
    function, V, multipliers
        The Lagrangian, its factor, and the multipliers of all constraints.
    is_exact
        Whether to compute all eigenpairs.
    depth
        If not, the number of Lanczos steps.
    """

    def __init__(
        self, function: Lagrangian, V: Floats, multipliers: Floats, is_exact: bool, depth: int = USUAL_DEPTH
    ) -> None:
        self._cost, self._null, self._V = function.structure.cost, function.penalty.null, V
        self.is_exact, self._depth = is_exact, depth
        rows = function.problem.block_rows
        self._terms = rows.scaled(-multipliers).where(multipliers[rows.row] != 0)

    @cached_property
    def eigenpairs(self) -> tuple[Floats, Floats]:
        """Values in rising order, and vectors as columns: all if `is_exact`, and else the lowest Ritz pairs."""
        if self.is_exact or not len(self._V):
            matrix, null = self._cost.toarray() + matrix_of(self._terms, len(self._V)).toarray(), self._null
            if len(null):
                matrix -= null.T @ (null @ matrix)
                matrix -= (matrix @ null.T) @ null
            return np.linalg.eigh(matrix)
        basis = self._search_space()
        values, axes = np.linalg.eigh(basis.T @ self._times(basis))
        return values, basis @ axes[:, :_MOST_NEW_COLUMNS]

    @property
    def lowest(self) -> float:
        """The lowest eigenvalue that was found, or 0 if that is positive."""
        return float(self.eigenpairs[0].min(initial=0))

    def new_columns(self) -> Floats:
        """Negative eigenvectors that lie outside the span of V, where no gradient will find them."""
        values, vectors = (part[..., :_MOST_NEW_COLUMNS] for part in self.eigenpairs)
        axes, sizes, _ = np.linalg.svd(self._V, full_matrices=False)
        is_full = sizes[-1] > _SPARE_COLUMN * sizes[min(1, len(sizes) - 1)]
        outside = ((vectors - axes @ (axes.T @ vectors)) ** 2).sum(axis=0)
        is_wanted = (values < _NEGATIVE_SHARE * self.lowest) & (
            outside > (_OUTSIDE if is_full else _FAR_OUTSIDE)
        )
        return np.asarray(vectors[:, is_wanted])

    def _search_space(self) -> Floats:
        """An orthonormal basis of the span of V and of a Krylov space away from it, less the null vectors."""
        V, null = self._V, self._null
        known = np.vstack([null, V.T]) if len(null) else V.T
        rows, filled = np.zeros((len(known) + self._depth, len(V))), min(len(known), len(V))
        rows[:filled] = np.linalg.qr(known.T)[0].T
        vector = np.random.default_rng(0).standard_normal(len(V))
        while filled < min(len(rows), len(V)):
            before = np.linalg.norm(vector)
            for _ in range(2):
                vector -= (rows[:filled] @ vector) @ rows[:filled]
            if not (length := np.linalg.norm(vector)) > _BREAKDOWN * before:
                break
            rows[filled], filled = vector / length, filled + 1
            vector = self._times(rows[filled - 1, :, None])[:, 0]
        return np.ascontiguousarray(rows[len(null) : filled].T)

    @cached_property
    def _on_extended(self) -> Symmetric:
        """The constraints' part. Each of their factors is one more coordinate, and is not multiplied out."""
        terms = self._terms
        span = len(self._V) + len(terms.factors)
        return matrix_of(
            Quadratics.of(terms.count, terms.row, terms.left % span, terms.right % span, terms.weight), span
        )

    def _times(self, columns: Floats) -> Floats:
        order, factors = len(columns), self._terms.factors
        image = self._on_extended @ self._terms.extended(columns)
        image[: factors.shape[1]] += factors.T @ image[order:]
        return self._cost @ columns + image[:order]
