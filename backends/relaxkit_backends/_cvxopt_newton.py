"""The Newton system of CVXOPT's cone solver, formed from sparse data.

CVXOPT's own routines scale every column of G as a dense matrix, which costs `order**3` a column even if
the column holds one entry. Here the Schur complement G' inv(W'W) G comes from the entries alone.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from relaxkit.conic import (
    ConicProblem,
    Floats,
    Ints,
    Sparse,
    block_functions,
    packing_scale,
    solved_with,
    triangle,
)
from relaxkit_backends._schur import BlockRows

LARGEST_BATCHED_ORDER = 10
"""Blocks up to this order are scaled in stacks, since a call costs more than their arithmetic."""
_ENTRIES_PER_NONZERO, _FREE_ENTRIES = 8, 5000
"""A matrix with at most this many entries for each nonzero, or in all, is quicker to multiply as a dense one."""


def for_products(matrix: Sparse) -> Any:
    """The matrix as a NumPy array if it is small or well filled, since products are then quicker."""
    is_dense = matrix.shape[0] * matrix.shape[1] <= max(_ENTRIES_PER_NONZERO * matrix.nnz, _FREE_ENTRIES)
    return matrix.toarray() if is_dense else matrix


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def congruence(scaling: Floats, rows: tuple[Ints, Ints], columns: tuple[Ints, Ints]) -> Floats:
    """The matrix of the map A -> P A P on packed vectors, at these packed entries, for a stack of P."""
    (a, b), (c, d) = rows, columns
    first, second = scaling[..., a, :] * packing_scale(a, b)[:, None], scaling[..., b, :] / 2
    return np.asarray((first[..., c] * second[..., d] + first[..., d] * second[..., c]) * packing_scale(c, d))


class NewtonSystem:
    """Factorises [[G' inv(W'W) G, A'], [A, 0]] for the scalings W of a flat problem."""

    def __init__(self, problem: ConicProblem) -> None:
        cones, matrix = problem.cones, problem.matrix
        self.equalities = matrix[: cones.zero].toarray()
        self.vector_rows = for_products(matrix[cones.zero : cones.semidefinite_start])
        self.cone_of = cones.owner[cones.linear : cones.semidefinite_start] - cones.linear
        self.large: list[tuple[int, BlockRows]] = []
        self.batches: list[tuple[Ints, Sparse, tuple[Ints, Ints]]] = []
        for order, rows in cones.semidefinite_groups:
            numbers = np.searchsorted(cones.semidefinite_starts, rows[:, 0])
            if order <= LARGEST_BATCHED_ORDER:
                self.batches.append((numbers, for_products(matrix[rows.ravel()]), triangle(order)))
            else:
                self.large += [
                    (k, BlockRows(block_functions(matrix[at].T, [order]), order))
                    for k, at in zip(numbers, rows, strict=True)
                ]

    def factor(self, scaling: dict[str, Any]) -> Callable[[Floats], Floats]:
        """A function that solves the system. Raises ArithmeticError if it is singular."""
        schur = np.ascontiguousarray(self._vector_part(scaling))
        roots = [np.asarray(root) for root in scaling["rti"]]
        for numbers, rows, entries in self.batches:
            stack = np.array([roots[k] for k in numbers])
            blocks, place = congruence(stack @ stack.mT, entries, entries), np.arange(len(stack) + 1)
            if sparse.issparse(rows):
                image = sparse.bsr_array((blocks, place[:-1], place)).tocsr() @ rows
            else:
                image = (blocks @ rows.reshape(*blocks.shape[:2], -1)).reshape(rows.shape)
            schur += _dense(rows.T @ image)
        for k, block in self.large:
            block.add_schur(schur, square := roots[k] @ roots[k].T, square)
        return _factorise(schur, self.equalities)

    def _vector_part(self, scaling: dict[str, Any]) -> Floats:
        """On a second-order cone inv(W'W) is (2 w w' - J) / beta**2, with w = 2 v[0] J v - e."""
        diagonal, rows = np.asarray(scaling["di"]).ravel() ** 2, self.vector_rows
        if not scaling["v"]:
            return _dense(rows.T @ (rows * diagonal[:, None]))
        v = np.concatenate([np.asarray(part).ravel() for part in scaling["v"]])
        head = np.diff(self.cone_of, prepend=-1) > 0
        sign, beta = np.where(head, 1.0, -1.0), np.array(scaling["beta"])[self.cone_of]
        w = (2 * v[head][self.cone_of] * sign * v - head) / beta
        outer = sparse.csr_array((w, (self.cone_of, len(diagonal) + np.arange(len(v))))) @ rows
        weights = np.append(diagonal, -sign / beta**2)
        return _dense(rows.T @ (rows * weights[:, None]) + 2 * outer.T @ outer)


def _factorise(schur: Floats, equalities: Floats) -> Callable[[Floats], Floats]:
    if not np.isfinite(schur).all():
        raise ArithmeticError("the Newton system is not finite")
    if not len(equalities):
        lower, failed = lapack.dpotrf(schur.T, lower=True, clean=False)
        if not failed:
            return partial(solved_with, lower)
    # Near the optimum rounding can cost the matrix its definiteness; pivoting still gives a useful step.
    whole = np.block([[schur, equalities.T], [equalities, np.zeros((len(equalities),) * 2)]])
    factors, pivots, failed = lapack.dgetrf(whole.T, overwrite_a=True)
    if failed:
        raise ArithmeticError("the Newton system is singular")
    return lambda vector: np.asarray(lapack.dgetrs(factors, pivots, vector)[0])
