"""One step of facial reduction in the dual (Borwein and Wolkowicz, 1981).

Let a scalar cost nothing, and occur only in one matrix inequality, with the coefficient a a'. Every feasible multiplier
Y of that inequality then has a'Y a = 0, so the dual has no interior. Stated as the null vector Y a = 0 it has one
again. The scalar is then left out, and is at last made as large as the inequality needs.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from relaxkit.cones import packed_entry, packing_scale, unpack
from relaxkit.conic.dualize import dualize
from relaxkit.conic.problem import ConicProblem, Solution
from relaxkit.conic.steps import Chained, Transformed
from relaxkit.control import Status
from relaxkit.linalg.arrays import EPS, Floats, marked, starts_of, totals
from relaxkit.linalg.dense import cholesky

_WEIGHTS = (0, 1e2, 1e4, 1e6, 1e8)
"""The norms of `scalar * a a'` that are tried, beside the matrix's largest entry. At the last, what is still missing
is as small as the rounding errors that it causes."""


class Square(NamedTuple):
    """A scalar whose only coefficient is `weight * outer(vector, vector)`, in the matrix inequality of this number."""

    scalar: int
    number: int
    weight: float
    vector: Floats


def costless_squares(problem: ConicProblem, least_entries: int = 1) -> list[Square]:
    """The scalars that are as above, and whose a has at least so many entries that are not 0."""
    cones, found = problem.cones, []
    if not cones.semidefinite or problem.cost.all():
        return []
    columns = problem.columns
    lengths = np.diff(columns.indptr)
    candidates = ((problem.cost == 0) & (lengths >= least_entries)).nonzero()[0]
    # The first entry of such a column is on the diagonal of a matrix, and so is the last.
    for ends in (columns.indptr[:-1], columns.indptr[1:] - 1):
        rows = columns.indices[ends[candidates]]
        candidates = candidates[(rows >= cones.semidefinite_start) & np.equal(*cones.diagonal_rows(rows))]
    for scalar in candidates:
        own = slice(*columns.indptr[scalar : scalar + 2])
        rows = columns.indices[own]
        number, last = cones.semidefinite_starts.searchsorted(rows[[0, -1]], "right") - 1
        if number != last or cones.semidefinite[number] < 2:
            continue
        i, j = packed_entry(rows - cones.semidefinite_starts[number])
        entries = columns.data[own] / packing_scale(i, j)
        vector = totals(j[i == i[0]], entries[i == i[0]] / (entries[0] or 1.0), cones.semidefinite[number])
        size = np.count_nonzero(vector)
        is_whole = size * (size + 1) // 2 == len(rows)
        if is_whole and np.allclose(entries[0] * vector[i] * vector[j], entries, rtol=8 * EPS, atol=0):
            found.append(Square(int(scalar), int(number), float(entries[0]), vector))
    return found


def null_squares(problem: ConicProblem) -> list[Square]:
    """Those that become null vectors. With one entry in a, the dual's row is a bound that solvers cope with."""
    return costless_squares(problem, least_entries=2)


def dualize_on_face(problem: ConicProblem) -> Transformed:
    """As `dualize`, with a null vector in place of the row of each of the `null_squares`."""
    if not (squares := null_squares(problem)):
        return dualize(problem)
    is_kept = ~marked(np.array([square.scalar for square in squares]), len(problem.cost))
    smaller = replace(problem, cost=problem.cost[is_kept], matrix=problem.matrix[:, is_kept])
    dual, way_back = dualize(smaller)
    null_vectors, starts = np.zeros((len(squares), dual.order)), starts_of(np.array(dual.orders))
    for row, square in zip(null_vectors, squares, strict=True):
        row[starts[square.number] :][: len(square.vector)] = square.vector
    return replace(dual, null_vectors=null_vectors), Chained((WithSquares(problem, squares), way_back))


@dataclass(frozen=True, eq=False)
class WithSquares:
    """Gives the scalars that were left out their values."""

    problem: ConicProblem
    squares: list[Square]

    def __call__(self, solution: Solution) -> Solution:
        problem, cones = self.problem, self.problem.cones
        x = np.zeros(len(problem.cost))
        x[~marked(np.array([square.scalar for square in self.squares]), len(x))] = solution.scalars
        values = problem.matrix @ x + problem.offset * (solution.status is not Status.UNBOUNDED)
        values += problem.block_rows.on_gram(solution.factor) if problem.orders else 0
        for number in {square.number for square in self.squares}:
            own = [square for square in self.squares if square.number == number]
            order, start = cones.semidefinite[number], cones.semidefinite_starts[number]
            matrix = unpack(values[start : start + order * (order + 1) // 2], order)
            weight = _needed_weight(matrix, np.array([square.vector for square in own]))
            for square in own:
                x[square.scalar] = weight / (square.weight * (square.vector @ square.vector))
        return replace(solution, scalars=x)


def _needed_weight(matrix: Floats, vectors: Floats) -> float:
    """A multiple of the sum of the projections on these vectors that makes the matrix definite, or nearly so."""
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    size, projections = float(np.abs(matrix).max()) or 1.0, units.T @ units
    weights = [share * size for share in _WEIGHTS]
    return next((t for t in weights[:-1] if cholesky(matrix + t * projections) is not None), weights[-1])
