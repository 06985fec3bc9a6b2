"""Runs the compiled sweeps on a problem, and finds the multipliers of the factor that they leave."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from relaxkit.conic import Floats, Settings, Solution, Status, Symmetric, lanes, no_columns, row_dots
from relaxkit_backends.lowrank.accuracy import Errors, Infeasibility, judge, lowest_ritz_value
from relaxkit_backends.lowrank.mixing.couplings import Couplings
from relaxkit_backends.lowrank.mixing.kernel import no_couplings, scratch_arrays, sweep
from relaxkit_backends.lowrank.structure import Structure

Precision = type[np.floating[Any]]

_DENSE_SHARE = 1 / 3
"""A cost with more than this share of its entries is quicker as a dense matrix."""
_THIN_WORK_PER_ROW = 7.5
"""A graph with a mean degree below about six is *thin*. Changes spread slowly on it, so momentum pays sooner."""
_FIELD_SHARE = 1 / 4
"""The share of the cost's squared entries, off the diagonal, from which its linear terms count as a field."""
_USUAL_SWEEPS = 30
"""The sweeps that a run is taken to make, when it is decided whether the loop is worth compiling."""

_DELAY, _THIN_DELAY, _HEAD_START, _MOST_MOMENTUM = 12, 5, 3.5, 0.97
"""After k sweeps the momentum is 1 - delay / (k + head start * delay): the slower a problem proves, the more pays."""
_SWEEPS_PER_MOMENTUM = 12
"""How often it is raised."""

_FROZEN_SWEEPS, _FROZEN_WORK = 150, 3e9
"""The sweeps that minimise the Lagrangian after a limit, and their most multiplications: a tenth of a second's."""

_DIVERGED = 1e12
"""The data are of unit size, so an entry this large means that the constraints' forces have run away."""
_ON_MEAN_BOUND, _ON_NORM_BOUND = 1e-6, 1e-5
"""The relative distance within which a row lies on its bound, after rounding in single precision."""
_CHUNK = 4096
"""Rows in a temporary array, so that a factor with millions is not copied."""


class Sweeper:
    """The cost and the bounds as the compiled loop reads them.

    Attributes
    ----------
    work : int
        The multiplications of one sweep, for each column.
    is_thin : bool
        Whether the problem is a graph of low degree with all norms fixed.
    has_field : bool
        Whether it is such a graph with strong linear terms, as a QUBO on a lattice is.
    """

    def __init__(self, structure: Structure, couplings: Couplings | None) -> None:
        self._structure, self._couplings = structure, couplings
        cost, order = structure.cost, structure.order
        self._is_dense = cost.is_dense or cost.base.nnz > _DENSE_SHARE * order**2
        self.work = order + (order**2 if self._is_dense else cost.base.nnz)
        is_graph = structure.on_sphere.all() and not len(cost.weights)
        # Linear terms link row 0 to all others. It then hardly moves, and so passes on no change.
        linear = 0 if self._is_dense else 2 * int(cost.base.indptr[1] - 1)
        self.is_thin = bool(is_graph and self.work - linear < _THIN_WORK_PER_ROW * order)
        self.has_field = self.is_thin and _linear_share(cost) > _FIELD_SHARE
        self.work += couplings.work if couplings else 0
        # For each row: its least and greatest length, and its least and greatest first entry.
        self._bounds = np.column_stack([*np.sqrt(structure.norms.values.clip(0)), *structure.means.values])
        # Means are measured along the first axis, so row 0 must stay on it. It is also in so many constraints that
        # moving it would only unsettle them.
        self._holds_first_row = bool(structure.has_mean_bound.any() or (couplings and structure.on_sphere[0]))
        self._costs: dict[Precision, tuple[Any, ...]] = {}

    def projected(self, V: Floats) -> Floats:
        """A copy of V in double precision, with each row moved onto its bounds."""
        V, (shortest, longest, lowest, highest) = V.astype(np.float64), self._bounds.T
        lengths = np.sqrt(row_dots(V, V))
        V[lengths == 0, 0], lengths = 1e-150, lengths.clip(1e-150)
        V *= (lengths.clip(shortest, longest) / lengths)[:, None]
        V[:, 0] = V[:, 0].clip(lowest, highest)
        if self._holds_first_row:
            V[0] = shortest[0] * np.eye(1, V.shape[1])
        return V

    def advance(self, V: Floats, age: int, count: int, precision: Precision) -> Floats | None:
        """V after `count` sweeps with the momentum that is due after `age` of them, or None if it has diverged."""
        couplings, rank = self._couplings, V.shape[1]
        if precision not in self._costs:
            self._costs = {precision: self._cost_arrays(precision)}
        U = lanes.aligned(np.vstack([V, couplings.forms @ V]) if couplings else V, precision)
        data = (
            U,
            (None,) * rank,
            *self._costs[precision],
            scratch_arrays(U, len(self._structure.cost.weights), int(self._structure.is_coupling.sum())),
            self._bounds.astype(precision),
            int(self._holds_first_row),
        )
        run = sweep.for_work(self.work * rank * _USUAL_SWEEPS)
        if couplings:
            with np.errstate(all="ignore"), couplings.arrays(V, precision) as arrays:
                run(*data, precision(couplings.momentum), count, arrays)
        else:
            delay = _THIN_DELAY if self.is_thin else _DELAY
            for first in range(age, age + count, _SWEEPS_PER_MOMENTUM):
                momentum = min(_MOST_MOMENTUM, 1 - delay / (first + _HEAD_START * delay))
                run(
                    *data,
                    precision(momentum),
                    min(_SWEEPS_PER_MOMENTUM, age + count - first),
                    no_couplings(U),
                )
        return self.projected(U[: len(V)]) if U.min() > -_DIVERGED and U.max() < _DIVERGED else None

    def with_dual_function(self, solution: Solution, V: Floats, settings: Settings) -> Solution:
        """An unfinished solution, whose bounds get the multipliers that are best for those of its couplings.

        They are read off the factor that minimises the Lagrangian. V keeps chasing the moving multipliers, so a
        proof from its own residual loses tens of times more.
        """
        if self._couplings is None:
            return solution
        frozen = copy(self)
        frozen._couplings = self._couplings.frozen()
        count = min(_FROZEN_SWEEPS, int(_FROZEN_WORK / (self.work * V.shape[1])))
        if count < _USUAL_SWEEPS or (minimiser := frozen.advance(V, 0, count, np.float32)) is None:
            return solution
        return replace(solution, multipliers=frozen.assess(minimiser, settings)[0].multipliers)

    def free_memory(self) -> None:
        """Drop the copy of the cost. A proof needs the memory, and is usually the end."""
        self._costs = {}

    def _cost_arrays(self, precision: Precision) -> tuple[Any, ...]:
        """The cost's sparse rows, its diagonal and its part of low rank; and then its dense rows, if any."""
        cost = self._structure.cost
        dense, listed = np.zeros((0, 0), precision), no_columns(cost.order) if self._is_dense else cost.base
        data = listed.data.astype(precision)
        if self._is_dense:
            whole = cost.base if cost.is_dense else cost.base.toarray()
            # Variables that are only in constraints often come last.
            used = cost.order - int(whole.any(axis=1)[::-1].argmax())
            dense = whole[:used, :used].astype(precision, order="C")
            np.fill_diagonal(dense, 0)
        else:
            data[cost.places] = 0
        return (
            listed.indptr.astype(np.uint64),
            listed.indices.astype(np.int32, copy=False).view(np.uint32),
            data,
            *(part.astype(precision, order="C") for part in (cost.diagonal(), cost.vectors.T, cost.weights)),
        ), dense

    def assess(self, V: Floats, settings: Settings) -> tuple[Solution, Errors]:
        """V as a solution, with the multipliers that make the residual S V least, and its errors."""
        structure, problem, norms = self._structure, self._structure.problem, self._structure.norms
        residual, multipliers = structure.cost @ V, np.zeros(problem.cones.size)
        value = problem.constant + float(np.vdot(residual, V))
        infeasibility = (
            self._couplings.add_forces(V, residual, multipliers) if self._couplings else Infeasibility()
        )
        if structure.has_mean_bound.any():
            distance = np.abs(V[:, 0] - structure.means.values).min(axis=0)
            forces = structure.means.absorb(
                multipliers, 2 * residual[:, 0], distance <= _ON_MEAN_BOUND * abs(V[:, 0])
            )
            residual[:, 0] -= forces / 2
            residual[0] -= forces @ V / 2
        squares = row_dots(V, V).clip(1e-300)
        is_active = (np.abs(squares - norms.values) <= _ON_NORM_BOUND * squares).any(axis=0)
        forces = norms.absorb(multipliers, row_dots(residual, V) / squares, is_active)
        for first in range(0, len(V), _CHUNK):
            rows = slice(first, first + _CHUNK)
            residual[rows] -= forces[rows, None] * V[rows]
        trace = np.where(np.isfinite(norms.upper), norms.upper, squares).sum()
        solution = Solution(Status.SOLVED, np.zeros(0), multipliers, structure.with_slacks(V), value=value)
        return judge(solution, structure, settings, infeasibility, -trace * lowest_ritz_value(V, residual))


def _linear_share(cost: Symmetric) -> float:
    """That of row 0 and column 0 in the squares of the entries off the diagonal."""
    squares = cost.row_norms() ** 2 - cost.diagonal() ** 2
    return float(2 * squares[0] / (squares.sum() or 1.0))
