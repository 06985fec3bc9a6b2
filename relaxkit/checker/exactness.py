"""Proves that multipliers close to the given ones leave some scalars a reduced cost of exactly 0.

A scalar without bounds needs that, and no floating-point vector achieves it. Let A hold these scalars' columns, with
its rows scaled by how freely their multipliers may move. The shortest step that removes a residual r is no longer
than `norm(r)` over the least singular value of A (Jansson, Chaykin and Keil, 2007, section 3).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from relaxkit.checker.definite import Prover
from relaxkit.checker.facts import indices, numbers, require
from relaxkit.linalg.arrays import EPS, Floats, Ints, Sparse, marked, maxima, power_of_two, totals
from relaxkit.linalg.symmetric import Symmetric

if TYPE_CHECKING:
    from relaxkit.checker.lagrangian import Lagrangian


class System(NamedTuple):
    """The multipliers of `rows` move by `freedom * step`, and `scale * r` then falls by `matrix @ step`."""

    rows: Ints
    freedom: Floats
    scale: Floats
    matrix: Sparse
    gram: Sparse
    gram_error: Floats


@dataclass(frozen=True, eq=False)
class Exactness:
    """`columns` numbers the scalars. With `weights` d, the multiplier of a row may move in proportion to d**2, and
    entry (i, j) of a matrix in proportion to the d of its two diagonal entries. `eigenvalue` is a guess, from below,
    at the least eigenvalue of `System.gram`.
    """

    columns: Ints
    weights: Floats
    eigenvalue: float

    def system(self, lagrangian: Lagrangian) -> System:
        """The search asks for it before `radius` does, so the last one is kept."""
        last = lagrangian.last_system
        if last is None or last[0].columns is not self.columns or last[0].weights is not self.weights:
            last = lagrangian.last_system = self, self._assembled(lagrangian)
        return last[1]

    def _assembled(self, lagrangian: Lagrangian) -> System:
        cones, place = lagrangian.cones, np.full(len(lagrangian.coordinates.scalars), -1)
        count, weights = len(self.columns), numbers(self.weights, [cones.size], "weights")
        place[indices(self.columns, len(place), "scalar")] = np.arange(count)
        used = weights[weights != 0]
        require((used > 2.0**-50) & (used <= 1), "a weight is out of range")
        own, sizes = (
            part.where(place[part.right] >= 0) for part in (lagrangian.on_scalars, lagrangian.sizes[0])
        )
        rows, position = np.unique(sizes.row, return_inverse=True)
        freedom, column = weights[cones.diagonal_rows(rows)].prod(axis=0), place[sizes.right]
        entries = sizes.weight * freedom[position]
        scale = 1 / power_of_two(maxima(column, entries, count))
        entries *= scale[column]
        roundings = EPS * (3 * np.bincount(column).max(initial=0) + 2 * lagrangian.coordinates.roundings + 8)
        error = roundings * totals(column, entries * totals(position, entries, len(rows))[position], count)
        where = place[own.right], rows.searchsorted(own.row)
        matrix = sparse.csr_array(
            (own.weight * freedom[where[1]] * scale[where[0]], where), shape=(count, len(rows))
        )
        gram = matrix @ matrix.T
        return System(rows, freedom, scale, matrix, sparse.csr_array((gram + gram.T) / 2), error)

    def radius(self, lagrangian: Lagrangian, values: Floats) -> Floats:
        """How far each multiplier may be from those that are exact. A matrix may change by D E D, where E has a norm
        of at most 1, and the radius on its diagonal is that of D D.
        """
        system, cones = self.system(lagrangian), lagrangian.cones
        gram, ones = system.gram, np.ones(len(self.columns))
        floor = 2 * gram.diagonal() - abs(gram) @ ones * (1 + (len(ones) + 4) * EPS)
        guess = numbers(self.eigenvalue, [], "eigenvalues") * ones
        if (floor < guess).any():
            excess = Prover().excess(Symmetric.of(gram), guess)
            require(excess is not None, "the columns of its free scalars are not independent")
            floor = guess - (0 if excess is None else excess)
        least = (floor - system.gram_error).min(initial=1)
        require(least > 0, "the columns of its free scalars are not independent")
        costs, error = lagrangian.reduced_costs(values)
        residual = system.scale * (np.abs(costs) + error)[self.columns]
        # The sum of the residuals bounds their norm, and cannot underflow. The margin covers this line's rounding.
        length = 1.01 * min(residual.sum(), np.linalg.norm(np.maximum(residual, 1e-150))) / np.sqrt(least)
        # In a matrix, the rows that move and the diagonal are all that need a radius.
        touched = marked(cones.owner_of(system.rows[system.freedom > 0]), cones.count)
        rows = np.append(system.rows, cones.identity_rows)
        rows = rows[touched[cones.owner_of(rows)]]
        radius = np.zeros(cones.size)
        radius[rows] = length * self.weights[cones.diagonal_rows(rows)].prod(axis=0)
        return radius
