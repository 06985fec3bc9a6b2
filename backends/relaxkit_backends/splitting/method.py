"""Runs the iteration, and decides when it has converged, diverged or stalled."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from relaxkit.conic import ConicProblem, Floats, Settings, Solution, Status
from relaxkit_backends.splitting.form import Form
from relaxkit_backends.splitting.iteration import Iteration
from relaxkit_backends.splitting.repair import Repair, diagonal_direction

_CHECK_EVERY = 10
"""A check costs about as much as a step, and one that repairs the multipliers as much as four."""

_REBALANCE_GROWTH = 1.2
"""sigma is reconsidered whenever the number of steps has grown by this factor, so that it settles."""

_GAP_SHARE = 0.85
"""The share of the tolerance that the gap may take. The rest is for the proof."""

_VALUE_MARGIN = 0.4
"""An infeasible point's cost may be too low by this share of what the multipliers charge for its residual."""

_RESIDUAL_SHARE = 5.0
"""The multiple of the tolerance that the residuals may reach. They bound errors which mostly cancel."""

_TIGHTENING, _FINEST = 0.25, 1e-11
"""Each solution that does not prove enough is followed by one for this share of its tolerance, down to the finest."""

_PATIENCE, _PATIENCE_GROWTH = 2000, 3
"""It has stalled if the error has not halved in that many steps, nor since a third of them had been taken."""

_RAY, _RAY_ERROR = 1e-6, 1e-5
"""An iterate counts as a ray once the data, and what it misses its constraints by, are these shares of its value."""


class _Check(NamedTuple):
    """`error` is a multiple of what the tolerance allows."""

    error: float
    value: float
    multipliers: Floats


def admm(problem: ConicProblem, settings: Settings, start: Solution | None) -> Iterator[Solution]:
    """Ever more accurate solutions, and last the iterate at a limit, a stall or a ray."""
    iteration = Iteration(form := Form(problem), start)
    judge, share, steps, rebalance_at = _Judge(iteration, settings), 1.0, 0, float(_CHECK_EVERY)
    least_error, halved_at = np.inf, 0
    while True:
        steps += 1
        limit = settings.budget.exhausted()
        if settings.max_iterations and steps >= settings.max_iterations:
            limit = limit or Status.ITERATION_LIMIT
        is_checked = bool(limit) or not steps % _CHECK_EVERY
        iteration.evaluate(is_exact=is_checked)
        if not is_checked:
            iteration.advance()
            continue
        if steps > max(halved_at + _PATIENCE, _PATIENCE_GROWTH * halved_at):
            limit = limit or Status.INACCURATE
        error, value, multipliers = judge.check(share if not limit else np.inf)
        if settings.verbose:
            print(f"splitting: step {steps}, value {value:.8g}, error {error:.3g} of tol", file=sys.stderr)
        if error <= share:
            yield form.solution(Status.SOLVED, iteration.x, multipliers, value)
            share = _TIGHTENING * min(share, max(error, _TIGHTENING * share))
            if share * settings.tol < _FINEST:
                return
        if not limit and settings.pace is not None and settings.pace.is_outrun(steps, error):
            limit, multipliers = Status.ITERATION_LIMIT, judge.check(np.inf).multipliers
        if limit:
            yield form.solution(limit, iteration.x, multipliers, value)
            return
        if ray := judge.ray(multipliers):
            yield ray
            return
        if error < least_error / 2:
            least_error, halved_at = error, steps
        if steps >= rebalance_at:
            rebalance_at = _REBALANCE_GROWTH * steps
            if iteration.rebalance():
                continue
        iteration.advance()


class _Judge:
    """Measures the iterate against the tolerance, and keeps the best multipliers that are feasible for the dual."""

    def __init__(self, iteration: Iteration, settings: Settings) -> None:
        self._iteration, self._settings, form = iteration, settings, iteration.form
        self._repair: Repair | None = None
        self._best: Floats | None = None
        if len(form.problem.orders) == 1 and (direction := diagonal_direction(form.problem)) is not None:
            with suppress(np.linalg.LinAlgError):
                self._repair = Repair(form, iteration.cone.blocks[0], direction)
        self._is_exact = not len(form.problem.cost) and self._repair is not None
        """Whether repaired multipliers give a true bound. Those of scalars keep a residual."""

    def check(self, wanted: float) -> _Check:
        """The multipliers are repaired only if the error may be as small as is `wanted`."""
        iteration, settings = self._iteration, self._settings
        form, problem, x = iteration.form, iteration.form.problem, iteration.x
        multipliers, slack, size = iteration.multipliers(), iteration.slack, float(norm(x))
        primal, dual = problem.constant + float(form.cost @ x), problem.dual_value(multipliers)
        # What mending each side's residual may do to the value, to first order.
        charge = float(np.abs(iteration.residual) @ np.abs(form.cost - slack))
        value = max(primal, dual) + _VALUE_MARGIN * charge
        allowed = settings.allowance(value, 1.0)
        if not self._is_exact:
            charge += float(norm(form.reduced_cost(multipliers) - slack)) * max(size, 1)
        error = max(charge / allowed, float(norm(iteration.residual)) / (settings.tol * max(size, 1e-3)))
        error = max(error / _RESIDUAL_SHARE, (value - min(primal, dual)) / (_GAP_SHARE * allowed))
        may_close = self._is_exact and dual >= settings.cutoff - allowed
        if self._repair is None or not (error <= wanted or may_close):
            return _Check(error, value, multipliers)
        multipliers = self._repair.repaired(multipliers)
        if self._is_exact and self._best is not None:
            multipliers = max(multipliers, self._best, key=problem.dual_value)
        self._best, bound = multipliers, problem.dual_value(multipliers)
        if may_close and (below := (settings.cutoff - bound) / (_GAP_SHARE * allowed)) <= min(wanted, 1):
            return _Check(max(below, 0), max(settings.cutoff, bound), multipliers)
        return _Check(max(error, (value - bound) / (_GAP_SHARE * allowed)), value, multipliers)

    def ray(self, multipliers: Floats) -> Solution | None:
        """Without a solution the iterates grow without end, along a ray that proves it."""
        iteration, form, x = self._iteration, self._iteration.form, self._iteration.x
        rise, fall = -float(form.problem.offset @ multipliers), -float(form.cost @ x)
        if _RAY * rise > norm(form.cost):
            multipliers = self._repair.repaired(multipliers) if self._repair else multipliers
            # By Moreau's theorem this is what the ray's slack lacks of the dual cone.
            missed = iteration.cone.project(form.cost - form.reduced_cost(multipliers), is_rough=False)
            iteration.schedule.require_exact()
            if _RAY_ERROR * (rise := -float(form.problem.offset @ multipliers)) > norm(missed):
                return form.solution(Status.INFEASIBLE, 0 * x, multipliers / rise, None)
        if _RAY * fall > norm(form.problem.offset):
            missed = np.append(form.matrix @ x + form.offset, x - x.clip(form.lower, form.upper))
            if _RAY_ERROR * fall > norm(missed):
                return form.solution(Status.UNBOUNDED, x / fall, 0 * multipliers, None)
        return None
