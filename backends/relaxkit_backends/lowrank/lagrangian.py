"""The augmented Lagrangian of a conic problem, as a smooth function of the factor and the scalars.

    L(V, x) = <C, V V'> + c'x + penalty(b + A x + rows(V V'), N V)

Rows of V whose norm is fixed are normalised inside the function, so those constraints always hold, and
`ElasticScalars` are set to their best values. In a ratio the cost and the constraints are divided by the
denominator.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from relaxkit.conic import Bools, Floats, Quadratics, Settings, Solution, Status, row_dots
from relaxkit_backends.lowrank.accuracy import Errors, judge
from relaxkit_backends.lowrank.elastic import ElasticScalars
from relaxkit_backends.lowrank.penalty import Penalty, orthonormal_rows
from relaxkit_backends.lowrank.row_map import RowMap
from relaxkit_backends.lowrank.structure import Structure

_NULL_WEIGHT = 4.0
"""Beside the constraints' weight. N V is linear in V, where a constraint is quadratic and has twice the slope."""


class State(NamedTuple):
    """A point with all that was computed there. In a ratio, V and x are not yet divided by the denominator.

    Attributes
    ----------
    point, gradient : ndarray
        V by rows and then x, before V is normalised, and the gradient of L in those.
    value, objective : float
        L, and the cost alone.
    rows, forces : ndarray of shape (constraints,)
        The constraints' values, and the penalty's forces.
    radial : ndarray of shape (order,)
        The multipliers of the fixed norms; empty if there are none.
    """

    point: Floats
    value: float
    gradient: Floats
    V: Floats
    scalars: Floats
    objective: float
    denominator: float
    rows: Floats
    forces: Floats
    radial: Floats


class Lagrangian:
    """L for a factor with `rank` columns, at first with multipliers of 0 and a weight of 1.

    Attributes
    ----------
    penalty : Penalty
    terms : Quadratics
        The constraints that are penalised, and a ratio's denominator.
    map : RowMap
        Of those terms.
    """

    def __init__(self, structure: Structure, rank: int) -> None:
        problem = self.problem = structure.problem
        self.structure, self.rank, self.cost = structure, rank, structure.cost
        terms = problem.block_rows if problem.orders else Quadratics.zeros(problem.cones.size)
        self.terms = terms.where(structure.is_penalised[terms.row] | (structure.is_ratio & (terms.row == 0)))
        self.map = RowMap(self.terms, structure.order)
        self._offset = problem.offset * structure.is_penalised
        self._elastic = ElasticScalars(problem)
        self._radius = np.sqrt(np.where(structure.on_sphere, structure.norms.lower, 1))
        self._has_spheres = bool(structure.on_sphere.any())
        null, multipliers = orthonormal_rows(problem.null_vectors), np.zeros(problem.cones.size)
        self.penalty = Penalty(
            problem.cones.project_dual, multipliers, 1.0, null, np.zeros((len(null), rank)), _NULL_WEIGHT
        )

    def __call__(self, point: Floats) -> State:
        """Evaluate L and its gradient. The value is infinite where a ratio's denominator is not positive."""
        problem, structure, penalty = self.problem, self.structure, self.penalty
        size = structure.order * self.rank
        V, x = point[:size].reshape(structure.order, self.rank), point[size:]
        if self._has_spheres:
            stretch = np.where(structure.on_sphere, self._radius / np.sqrt(row_dots(V, V) + 1e-300), 1)[
                :, None
            ]
            V = V * stretch

        image, rows = self.cost @ V, self.map.values(V)
        objective, denominator = float(np.vdot(image, V)), 1.0
        if len(self._elastic.columns) and not structure.is_ratio:
            x = self._elastic.at_best(x, rows + self._offset + problem.matrix @ x, penalty)
        if len(x):
            objective += float(problem.cost @ x)
            rows += problem.matrix @ x
        if structure.is_ratio:
            denominator, rows[0] = float(rows[0] / -problem.offset[0]), 0
            if not denominator > 0:
                return State(point, np.inf, point, V, x, np.inf, 1.0, rows, penalty.multipliers, V[:, 0])
            objective, rows = objective / denominator, rows / denominator
        else:
            rows += self._offset

        forces, null_value = penalty.forces(rows), 0.0
        if len(penalty.null):
            residual = penalty.null @ V
            null_value = penalty.null_value(residual) / denominator
            image += penalty.null.T @ penalty.null_forces(residual)
        value = objective + penalty.value(forces) + null_value
        if structure.is_ratio:
            # The quotient rule acts as a multiplier on the denominator.
            forces[0] = (objective - float(forces @ rows) + null_value) / -problem.offset[0]

        image -= self.map.times_factor(forces)
        radial = np.zeros(0)
        if self._has_spheres:
            radial = row_dots(image, V) * structure.on_sphere / self._radius**2
            image -= radial[:, None] * V
            image *= stretch
        gradient = image.ravel()
        gradient *= 2 / denominator
        if len(x):
            gradient = np.append(gradient, (problem.cost - problem.columns @ forces) / denominator)
        return State(point, value, gradient, V, x, objective, denominator, rows, forces, radial)

    def active(self, state: State) -> Bools:
        """The constraints whose penalty acts at this point."""
        is_equality = np.arange(len(state.rows)) < self.problem.cones.zero
        return np.asarray(((state.forces != 0) | is_equality) & self.structure.is_penalised)

    def multipliers_at(self, state: State) -> Floats:
        """The best estimate of all multipliers, those of the fixed norms included."""
        multipliers = state.forces.copy()
        if self._has_spheres:
            self.structure.norms.absorb(multipliers, state.radial, self.structure.on_sphere)
        return multipliers

    def gain(self, state: State) -> float:
        """By about how much an update of the multipliers would raise the dual value."""
        penalty = self.penalty
        change = state.forces * self.structure.is_penalised - penalty.multipliers
        residual = penalty.null @ state.V if len(penalty.null) else np.zeros(0)
        on_null = penalty.null_weight * np.vdot(residual, residual) / state.denominator
        return float(change @ change / penalty.weight + on_null)

    def update_multipliers(self, state: State) -> None:
        """Take the forces at this point as the new multipliers."""
        self.penalty.update(state.forces * self.structure.is_penalised, state.V)

    def widen(self, rank: int) -> None:
        """Take factors with this many columns from now on."""
        self.rank = rank
        self.penalty.widen(rank)

    def assess(self, state: State, lowest: float, settings: Settings) -> tuple[Solution, Errors]:
        """The state as a solution, and its errors, if `lowest` is the lowest eigenvalue of its slack matrix."""
        structure, denominator = self.structure, state.denominator
        factor, scalars = state.V / math.sqrt(denominator), state.scalars / denominator
        solution = Solution(
            Status.SOLVED,
            scalars,
            self.multipliers_at(state),
            factor,
            value=self.problem.constant + state.objective,
            penalty=self.penalty.weight,
        )
        forces = state.forces * structure.is_penalised
        infeasibility = self.penalty.infeasibility(state.rows, forces, state.V, denominator)
        loss = -lowest * float(np.vdot(factor, factor))
        loss += float(np.linalg.norm(state.gradient[factor.size :]) * (1 + np.linalg.norm(state.scalars)))
        return judge(solution, structure, settings, infeasibility, loss)
