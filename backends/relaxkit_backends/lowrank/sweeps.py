"""Over-relaxed exact minimisation in one row of V at a time."""

from __future__ import annotations

import math
import sys
from collections.abc import Generator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from relaxkit.conic import Floats, Settings, Solution, Status, lanes, no_columns, row_dots
from relaxkit_backends.lowrank.couplings import Couplings
from relaxkit_backends.lowrank.factor import Errors, Shortfall, judged, lowest_ritz_value
from relaxkit_backends.lowrank.row_updates import sweep
from relaxkit_backends.lowrank.structure import Structure

_MOST_SWEEPS = 6000
_MOST_DENSE_SWEEPS = 800
_MOST_COUPLED_SWEEPS = 1500
_BATCH = 12
_WIDEST = 256
_CHUNK = 4096
_LOOSE = 2e-3
_ROUGH_SWEEPS = 96


class _Rows:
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

    def advance(self, V: Floats, done: int, count: int) -> Floats:
        couplings, precision, each = self._couplings, self.precision, (0,) * V.shape[1]
        working = lanes.aligned(np.vstack([V, couplings.forms @ V]) if couplings else V, precision)
        fixed = working, each, self.cost, self.limits.astype(precision), self.visits
        run = sweep.for_work(self.steps * V.shape[1] * 30)
        if couplings:
            run(*fixed, precision(couplings.push), count, couplings.arrays(V, precision))
        for first in () if couplings else range(done, done + count, _BATCH):
            # The slower the problem proves to be, the more over-relaxation pays.
            push = precision(min(0.97, 1 - self._caution / (first + 3.5 * self._caution)))
            run(*fixed, push, min(_BATCH, done + count - first), None)
        return self.feasible(working[: len(V)])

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


def row_sweeps(
    structure: Structure, settings: Settings, start: Solution | None
) -> Generator[Solution, None, Solution | None]:
    """Yield solutions that look converged. Returns the last one if another method should take over."""
    rng, order = np.random.default_rng(settings.seed), structure.order
    couplings = Couplings(structure, start.multipliers if start else None) if structure.is_coupled else None
    rows = _Rows(structure, np.float32 if settings.tol >= 1e-5 else np.float64, couplings)
    # An ill-conditioned dense cost stalls row updates, and the other method can precondition it.
    can_stall, last = structure.cost.is_dense and structure.is_small and not couplings, math.inf
    most = _MOST_COUPLED_SWEEPS if couplings else _MOST_DENSE_SWEEPS if can_stall else _MOST_SWEEPS
    V = rows.feasible(
        _resumed(start.factor, rng) if start and couplings else _first_factor(structure, settings, rng)
    )
    # Without bounds on the norms a proof needs more accuracy than the estimate suggests.
    done, strictness, refusals = 0, 0.6 if np.isfinite(structure.norms.bounds[1]).all() else 0.1, 0
    first_count = _BATCH * (6 if rows.is_thin and settings.tol < _LOOSE else 3)
    while True:
        # An assessment costs as much as dozens of sweeps. The limit on work keeps time limits and Ctrl-C prompt.
        count = (
            max(2 * _BATCH, done // 4) if couplings else max(3 * _BATCH if done else first_count, done // 2)
        )
        count = min(count, max(3, int(3e10 / (rows.steps * V.shape[1]))))
        count = min(count, (settings.max_iterations or most + 1) - done)
        V = rows.advance(V, done, count)
        done += count
        solution, errors = rows.assess(V, settings)
        loss = errors.primal + errors.dual
        if settings.verbose:
            print(f"lowrank: {done} sweeps, rank {V.shape[1]}, {errors}", file=sys.stderr)
        if couplings and settings.rough and done >= _ROUGH_SWEEPS:
            yield solution
        if loss <= strictness:
            # The estimate sees only the span of V. It can be trusted once V has a column to spare,
            # or if the tolerance leaves room for what few columns miss.
            spread = np.linalg.cond(V.T @ V) if V.shape[1] < min(order, _WIDEST) else math.inf
            if spread > (20 if rows.is_thin else 100) or settings.tol >= _LOOSE:
                del rows.cost  # The proof needs the memory, and is usually the end.
                yield solution
                strictness, refusals = 0.6 * loss, refusals + 1
                # Refused at this accuracy, the proof is limited by its own rounding, and more sweeps cannot help.
                if refusals > 2 and loss < 1e-3 and spread > 1e6:
                    return None
            if spread < 100 * 10**refusals:
                V, strictness = rows.feasible(np.hstack([V, 0.03 * rng.standard_normal(V.shape)])), 0.5
        if limit := settings.budget.exhausted() or (
            done == settings.max_iterations and Status.ITERATION_LIMIT
        ):
            yield replace(solution, status=limit)
        if can_stall and loss > max(30, last / 2):
            if structure.suits_newton:
                return solution
            if settings.has_rival and order <= 800:
                yield replace(solution, status=Status.ITERATION_LIMIT)
        last = loss
        if couplings and couplings.adapt(errors.primal / strictness, errors.dual / strictness):
            # Under too soft a penalty V may have lost columns that it needs.
            V = rows.feasible(V + min(0.02, 0.02 * errors.violation) * rng.standard_normal(V.shape))
        if done >= most or refusals > 6:
            return solution
        if rows.precision is np.float32 and (refusals > 3 or done > _MOST_SWEEPS / 3):
            rows = _Rows(structure, np.float64, couplings)


def _first_factor(structure: Structure, settings: Settings, rng: np.random.Generator) -> Floats:
    """Random, with a power of two of columns: the kernel is compiled once for each width."""
    order, (low, high) = structure.order, structure.norms.bounds[:, 1:]
    is_convex = not ((low > 0) | np.isfinite(high)).any()
    wanted = (
        8
        if order <= 40 or is_convex
        else 16
        if order <= 1000 or settings.tol >= _LOOSE or structure.is_coupled
        else 32
    )
    rank = 8 * 2 ** max(0, math.ceil(math.log2(settings.options.get("rank", wanted) / 8)))
    V: Any = rng.random((order, rank), np.float32)
    V -= 0.5
    V *= math.sqrt(12 / rank)
    return V * np.eye(1, rank) if is_convex and structure.is_walled.any() else V


def _resumed(factor: Floats, rng: np.random.Generator) -> Floats:
    """The leading directions of an earlier factor, with row 0 on the first axis, and some fresh ones."""
    axis = factor[0] / (np.linalg.norm(factor[0]) or 1.0)
    left, sizes, _ = np.linalg.svd(factor - np.outer(factor @ axis, axis), full_matrices=False)
    kept = int((sizes > 0.03 * sizes[0]).sum())
    V = 3e-3 * rng.standard_normal((len(factor), max(16, 2 ** math.ceil(math.log2(kept + 2)))))
    V[:, 0], V[:, 1 : kept + 1] = factor @ axis, left[:, :kept] * sizes[:kept]
    return V
