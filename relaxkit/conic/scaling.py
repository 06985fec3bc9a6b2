"""Brings a lifted problem to the scale and the shape that solvers do best on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from relaxkit.conic.problem import ConicProblem, Solution
from relaxkit.control import Status
from relaxkit.linalg.arrays import Floats, maxima, no_columns, power_of_two, totals
from relaxkit.linalg.products import expanded
from relaxkit.linalg.quadratics import Quadratics
from relaxkit.linalg.symmetric import Symmetric

_MOST_MERGED = 5000
"""A longer cost is left unmerged, since the sort would take longer than the repeated terms do."""

_LARGEST_SLACK = 2.0**6
"""A row that holds at the origin by more than this is scaled down, or its slack would dominate the residuals."""


class Scaling:
    """Rows, scalars and cost of about unit size, by powers of two.

    Where row 0 says `X[0, 0] == 1`, multiples of that entry elsewhere become constants, and if nothing else
    is in its block the entry goes altogether. `cost_matrix` is the original's, if that is at hand.
    """

    def __init__(self, original: ConicProblem, pinned: bool, cost_matrix: Symmetric | None = None) -> None:
        self._original, cones = original, original.cones
        rows, cost = original.block_rows, original.block_cost
        if original.orders[0] == 1:
            # With every variable in them fixed, factors are constants.
            rows, cost = expanded(rows), expanded(cost)
        rows = rows.merged()
        if len(cost.row) < _MOST_MERGED:
            cost = cost.merged()
        self._constants, self._cost_constant = np.zeros(cones.size), 0.0
        if pinned:
            moved = (rows.left == 0) & (rows.right == 0) & (rows.row > 0)
            self._constants, rows = (
                totals(rows.row[moved], rows.weight[moved], cones.size),
                rows.where(~moved),
            )
            moved = (cost.left == 0) & (cost.right == 0)
            self._cost_constant, cost = float(cost.weight[moved].sum()), cost.where(~moved)

        matrix = original.matrix
        entry_rows = matrix.tocoo(copy=False).row if matrix.nnz else np.zeros(0, dtype=np.int64)
        sizes = _largest_terms(replace(rows, count=cones.count, row=cones.owner_of(rows.row)))
        np.maximum.at(sizes, cones.owner_of(entry_rows), np.abs(matrix.data))
        # A linear row is a cone of its own.
        linear, constants = sizes[: cones.linear], self._constants[: cones.linear]
        linear[linear == 0] = np.abs(constants[linear == 0])
        linear[cones.zero :] = np.maximum(linear, constants / _LARGEST_SLACK)[cones.zero :]
        self._rows = cones.spread(1 / power_of_two(sizes))
        data = matrix.data * self._rows[entry_rows]
        self._columns = 1 / power_of_two(maxima(matrix.indices, np.abs(data), len(original.cost)))
        if len(data):
            data *= self._columns[matrix.indices]
            matrix = sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True)
        scalar_cost = original.cost * self._columns
        self._cost = float(1 / power_of_two(np.abs(np.append(scalar_cost, _largest_terms(cost))).max()))
        self.problem = replace(
            original,
            cost=scalar_cost * self._cost,
            matrix=matrix,
            offset=(original.offset + self._constants) * self._rows,
            constant=(original.constant + self._cost_constant) * self._cost,
            block_cost=cost.scaled(self._cost),
            block_rows=rows.scaled(self._rows),
        )
        self._dropped = int(pinned and original.orders[0] == 1)
        if self._dropped:
            self.problem = _without_first_entry(self.problem)
        elif cost_matrix is not None:
            constant = np.zeros(original.order)
            constant[0] = self._cost_constant * self._cost
            vars(self.problem)["cost_matrix"] = cost_matrix.scaled(self._cost, -constant)

    @property
    def unit(self) -> float:
        """The size of the original cost's coefficients."""
        return 1 / self._cost

    def back(self, solution: Solution) -> Solution:
        multipliers = np.append(np.zeros(self._dropped), solution.multipliers) * self._rows / self._cost
        is_ray = solution.status is Status.INFEASIBLE
        multipliers[0] += (0 if is_ray else self._cost_constant) - self._constants @ multipliers
        factor = solution.factor
        if self._dropped:
            factor = np.pad(factor, ((1, 0), (0, int(factor.shape[1] == 0))))
            factor[0, 0] = solution.status is not Status.UNBOUNDED
        return replace(
            solution,
            scalars=solution.scalars * self._columns,
            multipliers=multipliers,
            factor=factor,
            value=None if solution.value is None else solution.value / self._cost,
            earlier=None,
        )

    def forward(self, solution: Solution) -> Solution:
        multipliers = solution.multipliers.copy()
        multipliers[0] -= self._cost_constant - self._constants @ multipliers
        return replace(
            solution,
            scalars=solution.scalars / self._columns,
            multipliers=(multipliers * self._cost / self._rows)[self._dropped :],
            factor=solution.factor[self._dropped :],
        )


def _largest_terms(functions: Quadratics) -> Floats:
    if functions.count == 1 and not len(functions.factors):
        return np.array([max(functions.weight.max(initial=0), -functions.weight.min(initial=0))])
    sizes = np.abs(functions.weight)
    if len(functions.factors):
        reach = np.append(np.ones(functions.width), np.sqrt(np.einsum("ij,ij->i", *[functions.factors] * 2)))
        sizes = sizes * reach[functions.left] * reach[functions.right]
    return maxima(functions.row, sizes, functions.count)


def _without_first_entry(problem: ConicProblem) -> ConicProblem:
    def shifted(functions: Quadratics, rows: int) -> Quadratics:
        rest = functions.where(functions.row >= rows)
        return Quadratics.of(rest.count - rows, rest.row - rows, rest.left - 1, rest.right - 1, rest.weight)

    matrix, rows = problem.matrix, problem.cones.size - 1
    return replace(
        problem,
        # Row 0 has no scalars.
        matrix=sparse.csr_array((matrix.data, matrix.indices, matrix.indptr[1:]), (rows, len(problem.cost)))
        if len(problem.cost)
        else no_columns(rows),
        offset=problem.offset[1:],
        cones=replace(problem.cones, zero=problem.cones.zero - 1),
        orders=problem.orders[1:],
        block_cost=shifted(problem.block_cost, 0),
        block_rows=shifted(problem.block_rows, 1),
    )
