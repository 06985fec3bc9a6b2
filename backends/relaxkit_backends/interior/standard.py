"""A conic problem with only linear rows, and its blocks gathered into a few dense matrices."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, lapack

from relaxkit.conic import (
    Bools,
    ConicProblem,
    Floats,
    Quadratics,
    Solution,
    add,
    block_functions,
    matrix_of,
    stack,
    unpack,
)
from relaxkit_backends._schur import BlockRows

_GATHERED_ORDER = 40
"""Small blocks share one matrix of up to this order, since a call costs more than their arithmetic."""


class Standard:
    """Minimise `cost @ x + sum(<costs[k], X[k]>)` with each of `offset + matrix @ x + rows(X)` zero or nonnegative.

    A row of any other cone is made equal to a function of a new block, which keeps its multiplier.

    Attributes
    ----------
    inequalities : slice
        The rows that are nonnegative.
    edges : list of int
        Where each dense matrix begins among the coordinates, and where the last one ends.
    costs : list of ndarray
    blocks : list of BlockRows
        The cost and the rows on each dense matrix.
    size : float
        About the order of the largest dense matrix in a step.
    has_terms : ndarray of bool, of shape (rows,)
        The rows in which a block occurs.
    """

    def __init__(self, problem: ConicProblem) -> None:
        self.problem, cones = problem, problem.cones
        self.inequalities = slice(cones.zero, cones.linear)
        terms = problem.block_rows if problem.orders else Quadratics.zeros(cones.size)
        if cones.size > cones.linear:
            terms = add(terms, _slack_blocks(problem))
        self.edges = gathered((*problem.orders, *cones.second_order, *cones.semidefinite))
        self.costs: list[Floats] = []
        self.blocks: list[BlockRows] = []
        for first, last in pairwise(self.edges):
            self.costs.append(matrix_of(_within(problem.block_cost, first, last), last - first).toarray())
            self.blocks.append(BlockRows(_within(terms, first, last), last - first))
        self.size = max(self.edges[-1], cones.size / 2)
        self.has_terms: Bools = terms.lengths > 0

    def values(self, matrices: list[Floats]) -> Floats:
        """`rows(X)`."""
        values = np.zeros(len(self.has_terms))
        for block, matrix in zip(self.blocks, matrices, strict=True):
            block.add_values(values, matrix)
        return values

    def matrices_of(self, solution: Solution) -> list[Floats]:
        """The dense matrices of a solution, with the new blocks at the nearest points of their cones."""
        problem, cones, V = self.problem, self.problem.cones, solution.factor
        blocks = [part @ part.T for part in np.split(V, np.cumsum(problem.orders))[:-1]]
        if cones.size > cones.linear:
            values = problem.offset + problem.matrix @ solution.scalars
            values += problem.block_rows.on_gram(V) if problem.orders else 0
            # These cones are their own duals.
            sizes = [*cones.second_order, *(order * (order + 1) // 2 for order in cones.semidefinite)]
            points = np.split(cones.project_dual(values)[cones.linear :], np.cumsum(sizes))[:-1]
            blocks += map(_arrow_block, points[: len(cones.second_order)])
            blocks += map(unpack, points[len(cones.second_order) :], cones.semidefinite)
        groups = np.searchsorted(np.cumsum([len(block) for block in blocks]), self.edges, side="right")
        return [block_diag(*blocks[first:last]) for first, last in pairwise(groups)]

    def factor_of(self, matrices: list[Floats]) -> Floats:
        """A factor of the problem's own blocks."""
        order = self.problem.order
        factor, rank = np.zeros((order, max(map(len, matrices), default=0))), min(order, 1)
        for first, matrix in zip(self.edges, matrices, strict=False):
            if first < order:
                part = matrix[: order - first, : order - first]
                # On a unit diagonal, so that small entries are not lost beside large ones.
                sizes = np.sqrt(part.diagonal())
                root, pivots, own_rank, _ = lapack.dpstrf(part / sizes / sizes[:, None], lower=True)
                factor[first + pivots - 1, :own_rank] = np.tril(root[:, :own_rank]) * sizes[pivots - 1, None]
                rank = max(rank, own_rank)
        return factor[:, :rank]


def gathered(orders: tuple[int, ...]) -> list[int]:
    """Where each dense matrix begins, and where the last one ends, for blocks of these orders."""
    edges, end = [0], 0
    for order in orders:
        if end > edges[-1] and end + order - edges[-1] > _GATHERED_ORDER:
            edges.append(end)
        end += order
    return [*edges, end] if end else edges


def _within(terms: Quadratics, first: int, last: int) -> Quadratics:
    """The terms on these coordinates, which count from 0. Factors belong to the first block."""
    terms = terms.where((terms.right.clip(0) >= first) & (terms.right < last))
    if not first:
        return replace(terms, factors=terms.factors[:, :last])
    return Quadratics.of(terms.count, terms.row, terms.left - first, terms.right - first, terms.weight)


def _arrow_block(point: Floats) -> Floats:
    """A semidefinite Y with `(trace(Y), 2 * Y[0, 1:])` at this point (t, u) of a second-order cone."""
    t, u = point[0], point[1:]
    first = (t + np.sqrt(max(t * t - u @ u, 0.0))) / 2
    column = np.append(first, u / 2)
    return np.asarray(np.outer(column, column) / (first or 1.0))


def _slack_blocks(problem: ConicProblem) -> Quadratics:
    """Minus the points of the cones. A second-order cone is the set of `(trace(Y), 2 * Y[0, 1:])` over Y >> 0."""
    cones, first = problem.cones, problem.order
    parts = [Quadratics.zeros(cones.linear)]
    for size in cones.second_order:
        index = np.arange(size)
        row, weight = np.append(0 * index, index[1:]), np.append(np.ones(size), np.full(size - 1, 2.0))
        left, right = np.append(index, 0 * index[1:]), np.append(index, index[1:])
        parts.append(Quadratics.of(size, row, first + left, first + right, weight))
        first += size
    if cones.semidefinite:
        entries = block_functions(sparse.eye_array(cones.size - cones.semidefinite_start), cones.semidefinite)
        parts.append(replace(entries, left=entries.left + first, right=entries.right + first))
    return stack(parts).scaled(-1.0)
