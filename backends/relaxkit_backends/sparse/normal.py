"""The normal equations of a step, and their sparse Cholesky factor.

With A for the rows in cones, G for the equalities and H for the block-diagonal Hessian of the scaling:

    A'HA dx - G' dy == first,    G dx == second

The matrix that is factorised is A'HA + G' diag(penalty) G, which solves the system but for dy / penalty in its second
equation. The caller's iterative refinement removes that error, as the method of multipliers would.
"""

from __future__ import annotations

from contextlib import suppress

import cvxopt
import numpy as np
from cvxopt import cholmod
from scipy import sparse

from relaxkit.conic import Floats, Ints, Sparse, ranges

_PENALTY = 100.0
"""An equality's penalty over the stiffness of its variables. More loses digits, and less needs more refinement."""

_DAMPINGS = (1e-15, 1e-13, 1e-11, 1e-9, 1e-6)
"""The shares of its diagonal that are added to the matrix in turn, until rounding lets it be factorised."""


class NormalEquations:
    """Their pattern is found once. The entries are a fixed linear function of those of H.

    Parameters
    ----------
    matrix : sparse array
        All rows of the problem, the equalities first.
    equalities : int
    groups : list of (cones, size) arrays
        The other rows, in the order in which their Hessians will be given.
    """

    def __init__(self, matrix: Sparse, equalities: int, groups: list[Ints]) -> None:
        count, self._G = matrix.shape[1], matrix[:equalities]
        parts, start = [], 0
        for rows in [np.arange(equalities)[:, None], *groups]:
            first, second, entry, weight = _pairs(matrix[rows.ravel()], rows.shape[1])
            parts.append((first * count + second, start + entry, weight))
            start += rows.size * rows.shape[1]
        keys, entry, weight = map(np.concatenate, zip(*parts, strict=True))
        # Each diagonal entry gets a place, even that of a variable in no row.
        keys = np.append(keys, diagonal := np.arange(count) * (count + 1))
        order = keys.argsort(kind="stable")
        is_first = np.diff(keys[order], prepend=-1) > 0
        self._assembly = sparse.csr_array(
            (
                *(np.pad(part, (0, count))[order] for part in (weight, entry)),
                np.append(is_first.nonzero(), len(keys)),
            ),
            shape=(is_first.sum(), max(start, 1)),
        )
        keys = keys[order[is_first]]
        self._diagonal, self._squares = keys.searchsorted(diagonal), self._G.power(2)
        self._from_penalties, self._entries = (
            self._assembly[:, :equalities],
            np.zeros(self._assembly.shape[1]),
        )
        column, row = map(cvxopt.matrix, np.divmod(keys, count))
        self._matrix = cvxopt.spmatrix(1.0, row, column, (count, count))
        self._factor = cholmod.symbolic(self._matrix)

    def factorise(self, hessians: list[Floats]) -> None:
        """Raises `ArithmeticError` if no damping helps."""
        start = equalities = self._G.shape[0]
        for part in hessians:
            self._entries[start : start + part.size], start = part.ravel(), start + part.size
        values = self._assembly @ self._entries
        stiffness, norms = values[self._diagonal], self._squares.sum(axis=1).clip(1e-300)
        typical = np.median(stiffness) or 1.0
        self._penalty = _PENALTY * np.maximum(self._squares @ stiffness / norms, typical) / norms
        if equalities:
            values += self._from_penalties @ self._penalty
        diagonal = values[self._diagonal]
        for damping in _DAMPINGS:
            values[self._diagonal] = diagonal + damping * np.where(diagonal > 0, diagonal, 1)
            self._matrix.V = cvxopt.matrix(values)
            with suppress(ArithmeticError):
                cholmod.numeric(self._matrix, self._factor)
                return
        raise ArithmeticError("the normal equations are singular")

    def solve(self, first: Floats, second: Floats) -> tuple[Floats, Floats]:
        """dx, and dy for the equalities."""
        solution = cvxopt.matrix(first + (self._penalty * second) @ self._G)
        cholmod.solve(self._factor, solution)
        dx = np.array(solution).ravel()
        return dx, self._penalty * (second - self._G @ dx)


def _pairs(rows: Sparse, size: int) -> tuple[Ints, Ints, Ints, Floats]:
    """Each pair of coefficients within a cone of `size` rows, where the first is in no later column than the second.

    Returns their columns, the entry of the stacked Hessians that joins their rows, and their product.
    """
    row = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    order = np.lexsort((rows.indices, row // size))
    row, column, data = row[order], rows.indices[order].astype(np.int64), rows.data[order]
    keys = row // size * rows.shape[1] + column
    starts, ends = keys.searchsorted(keys), rows.indptr[(row // size + 1) * size]
    counts = ends - starts
    second = ranges(starts, counts)
    entry = (row * size).repeat(counts) + (row % size)[second]
    return column.repeat(counts), column[second], entry, data.repeat(counts) * data[second]
