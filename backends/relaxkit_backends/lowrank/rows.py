"""A problem as the loop of row updates reads it, and what a factor that it leaves is worth."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from relaxkit.conic import Floats, Settings, Solution, Status, lanes, no_columns, row_dots
from relaxkit_backends.lowrank.couplings import Couplings
from relaxkit_backends.lowrank.factor import Errors, Shortfall, judged, lowest_ritz_value
from relaxkit_backends.lowrank.row_updates import sweep
from relaxkit_backends.lowrank.structure import Structure

BATCH = 12
_CHUNK = 4096


class Rows:
    """The cost and the limits as the kernel reads them. Single precision halves the memory traffic."""

    def __init__(
        self, structure: Structure, precision: type[np.floating[Any]], couplings: Couplings | None
    ) -> None:
        self.structure, self.precision, self._couplings = structure, precision, couplings
        cost, order = structure.cost, structure.order
        self._is_dense = cost.is_dense or cost.base.nnz > order * order / 3
        self.steps = order + (order * order if self._is_dense else cost.base.nnz)
        # News spreads slowly on a graph of low degree, so over-relaxation pays sooner there.
        self.is_thin = self.steps < 7.5 * order and structure.on_sphere.all() and not len(cost.weights)
        self.steps += couplings.steps if couplings else 0
        self._caution = 5 if self.is_thin else 12
        walls = np.where(structure.is_walled, structure.first.bounds, [[-np.inf], [np.inf]])
        self.limits = np.column_stack([*np.sqrt(structure.norms.bounds.clip(0)), *walls])
        # Walls are measured along the first axis, so the constant's row must stay on it. It is in so many
        # constraints that it would only unsettle them.
        self.first = int(structure.is_walled.any() or (couplings is not None and structure.on_sphere[0]))
        self.visits = np.arange(self.first, order)
        if not self._is_dense:
            # On a mesh each row would wait for the one before it. Taking every other one lets them overlap.
            whole = len(self.visits) // 64 * 64
            self.visits[:whole] = self.visits[:whole].reshape(-1, 32, 2).mT.ravel()

    @cached_property
    def cost(self) -> tuple[Any, ...]:
        cost, order, precision = self.structure.cost, self.structure.order, self.precision
        dense, listed = np.zeros((0, 0), dtype=precision), no_columns(order) if self._is_dense else cost.base
        data = listed.data.astype(precision)
        if self._is_dense:
            dense = (cost.base if cost.is_dense else cost.base.toarray()).astype(precision)
            np.fill_diagonal(dense, 0)
        else:
            data[cost.places] = 0
        return (
            listed.indptr.astype(np.uint64),
            listed.indices.astype(np.int32, copy=False).view(np.uint32),
            data,
            dense,
            *(part.astype(precision, order="C") for part in (cost.diagonal(), cost.vectors.T, cost.weights)),
        )

    def feasible(self, V: Floats) -> Floats:
        V = V.astype(np.float64)
        norms = np.sqrt(row_dots(V, V)).clip(1e-300)
        V *= (norms.clip(self.limits[:, 0], self.limits[:, 1]) / norms)[:, None]
        V[:, 0] = V[:, 0].clip(self.limits[:, 2], self.limits[:, 3])
        if self.first:
            V[0] = self.limits[0, 0] * np.eye(1, V.shape[1])
        return V

    def advance(self, V: Floats, done: int, count: int) -> Floats | None:
        """V after `count` more sweeps, or None if the forces of its constraints have driven it to infinity."""
        couplings, precision, each = self._couplings, self.precision, (0,) * V.shape[1]
        working = lanes.aligned(np.vstack([V, couplings.forms @ V]) if couplings else V, precision)
        fixed = working, each, self.cost, self.limits.astype(precision), self.visits
        run = sweep.for_work(self.steps * V.shape[1] * 30)
        if couplings:
            with np.errstate(all="ignore"):
                run(*fixed, precision(couplings.push), count, couplings.arrays(V, precision))
            return self.feasible(working[: len(V)]) if np.abs(working).max() < 1e12 else None
        for first in range(done, done + count, BATCH):
            # The slower the problem proves to be, the more over-relaxation pays.
            push = precision(min(0.97, 1 - self._caution / (first + 3.5 * self._caution)))
            run(*fixed, push, min(BATCH, done + count - first), None)
        return self.feasible(working)

    def assess(self, V: Floats, settings: Settings) -> tuple[Solution, Errors]:
        """The multipliers that best explain the gradient, and an estimate of what they will fail to prove."""
        structure, problem = self.structure, self.structure.problem
        residual = structure.cost @ V
        value, multipliers = problem.constant + float(np.vdot(residual, V)), np.zeros(problem.cones.size)
        shortfall = self._couplings.charge(V, residual, multipliers) if self._couplings else Shortfall()
        if structure.is_walled.any():
            at_wall = structure.is_walled & (
                np.abs(V[:, :1] - self.limits[:, 2:]).min(axis=1) <= 1e-6 * np.abs(V[:, 0])
            )
            force = structure.first.assign(multipliers, 2 * residual[:, 0], at_wall)
            residual[:, 0] -= force / 2
            residual[0] -= force @ V / 2
        squares = row_dots(V, V).clip(1e-300)
        at_limit = (np.abs(squares - structure.norms.bounds) <= 1e-5 * squares).any(axis=0)
        forces = structure.norms.assign(multipliers, row_dots(residual, V) / squares, at_limit)
        for first in range(0, len(V), _CHUNK):
            residual[first : first + _CHUNK] -= (
                forces[first : first + _CHUNK, None] * V[first : first + _CHUNK]
            )
        trace = np.where(np.isfinite(structure.norms.bounds[1]), structure.norms.bounds[1], squares).sum()
        solution = Solution(Status.SOLVED, np.zeros(0), multipliers, structure.with_slacks(V), value=value)
        return judged(solution, structure, settings, shortfall, -trace * lowest_ritz_value(V, residual))
