"""A method of multipliers that takes few steps, for a dense slack matrix and few rows beside those on norms.

Its preconditioner is the Hessian itself, with the slack matrix shifted until it is definite. That shift falls with
the error, so the steps turn into Newton's. One costs a factorisation, where an interior point needs a dozen.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from relaxkit.conic import Floats, Settings, Solution, cholesky, inverse_from, row_dots, thin_product
from relaxkit_backends.lowrank.curvature import Inverse
from relaxkit_backends.lowrank.descent import descend
from relaxkit_backends.lowrank.factor import limit_after, lowest_ritz_value, report, steps_left
from relaxkit_backends.lowrank.lagrangian import Lagrangian, State
from relaxkit_backends.lowrank.rounds import assess, started
from relaxkit_backends.lowrank.structure import Structure

_MOST_ROUNDS = 30


def newton_rounds(
    structure: Structure, settings: Settings, start: Solution | None
) -> Generator[Solution, None, Solution | None]:
    """Yield solutions that look converged, each more so than the last, until the rounds run out. Returns the last."""
    function, V, _ = started(structure, settings, start, rank=4)
    rng, cost = np.random.default_rng(settings.seed), structure.cost.toarray()
    if start is None:
        _fit_to_rows(function, V)
    state, strictness, last, is_settled = function(V.ravel()), 0.7, math.inf, False
    # The dearer a factorisation is beside a step, the longer it is kept.
    steps = 7 if structure.general.any() else int(np.clip(len(V) / 40, 7, 30))
    solution, done, tilt = start, 0, np.zeros(len(V))
    for number in range(1, _MOST_ROUNDS):
        V = state.V
        slack = cost - function.map.matrix(state.multipliers) if state.multipliers.any() else cost.copy()
        if not abs(state.value) < 1e12 or function.active(state).sum() > structure.most_newton_rows:
            break
        if structure.on_sphere.any():
            slack.flat[:: len(V) + 1] -= state.radial
        lowest = lowest_ritz_value(V, thin_product(slack, V))
        shift = -2.5 * lowest + 0.3 * float(np.linalg.norm(state.gradient) / np.linalg.norm(V)) + 1e-9
        root, doublings = _shifted_root(slack, shift)
        # The span of V shows the lowest eigenvalue, unless a factorisation has just failed.
        solution, errors = assess(function, state, -shift * 2**doublings if doublings else lowest, settings)
        report(settings, f"{done} Newton steps", V, errors)
        if errors.primal + errors.dual <= strictness:
            yield replace(solution, value=(solution.value or 0.0) + float(tilt @ row_dots(V, V)))
            strictness = 0.3 * (errors.primal + errors.dual)
            if not tilt.any() and (is_free := np.isinf(structure.norms.bounds[1])).any():
                # No shift is allowed on rows of V without a bound. A reward for their length makes the slack definite.
                allowed = settings.allowance(solution.value or 0.0, math.sqrt(len(V)))
                tilt, strictness = is_free * 0.4 * allowed / (1e-9 + row_dots(V, V) @ is_free), 0.1
                function.cost = structure.cost.scaled(1.0, -tilt)
                cost = function.cost.toarray()
        if limit := limit_after(settings, done):
            yield replace(solution, status=limit)

        if is_settled or (number > 1 and errors.dual < errors.primal):
            function.update_multipliers(state)
            if errors.primal > max(0.1 * last, 0.5 * strictness, 0.3 * errors.dual):
                function.penalty *= 2
            last = errors.primal
        if number > 1 and doublings > 1 and V.shape[1] < len(V) and np.linalg.cond(V.T @ V) < 1e3:
            function.widen((V := _widened(V, root, rng)).shape[1])
        with np.errstate(all="ignore"):
            state = function(V.ravel())
            inverse = _inverse_hessian(function, state, inverse_from(root))
            state, taken = descend(
                function, state, inverse, 0.03, steps_left(settings, done, steps), settings.budget
            )
            state, is_settled = function(state.V.ravel()), taken < steps
        done += steps
    return solution


def _fit_to_rows(function: Lagrangian, V: Floats) -> None:
    """Scale a random V to the size of the rows' constants, and the penalty to the size of the cost there."""
    structure, offset = function.structure, function.problem.offset * function.structure.general
    if offset.any():
        reached = np.abs(function(V.ravel()).rows - offset).max() or 1.0
        V[~structure.on_sphere] *= math.sqrt(0.5 * np.abs(offset).max() / reached)
        size = float(np.linalg.norm(structure.cost @ V) * np.linalg.norm(V)) or 1.0
        function.penalty = 1.5 * size / float(np.abs(offset).max()) ** 2


def _widened(V: Floats, root: Floats, rng: np.random.Generator) -> Floats:
    """A direction of descent lies outside the span of V. Inverse iteration finds it, and a few more."""
    fresh = rng.standard_normal((len(V), min(4 + V.shape[1] // 4, len(V) - V.shape[1])))
    for _ in range(2):
        fresh = lapack.dpotrs(root, fresh, 1)[0]
    fresh = np.linalg.qr(np.hstack([V, fresh]))[0][:, V.shape[1] :]
    return np.hstack([V, 0.03 * np.linalg.norm(V) * fresh])


def _shifted_root(slack: Floats, shift: float) -> tuple[Floats, int]:
    """The factor of the slack matrix plus `shift * 2**doublings`, and those doublings."""
    doublings = 0
    while True:
        shifted = slack.copy()
        shifted.flat[:: len(slack) + 1] += shift * 2**doublings
        if (root := cholesky(shifted, clean=True)) is not None:
            return root, doublings
        doublings += 1 + doublings // 2


def _inverse_hessian(function: Lagrangian, state: State, Z: Floats) -> Inverse:
    """By Woodbury's formula, from the shifted slack matrix's inverse Z, at the state that was computed last."""
    structure, V, count = function.structure, state.V, len(state.rows)
    weights = 2 * function.penalty * function.active(state)
    held, rows = structure.on_sphere.nonzero()[0], weights.nonzero()[0]
    slopes = np.array(
        [function.map.pull(np.sqrt(weights) * (np.arange(count) == row)) for row in rows]
    ).reshape(-1, *V.shape)
    if len(rows) and structure.on_sphere.any():
        slopes -= (np.einsum("kij,ij->ki", slopes, V) * structure.on_sphere / row_dots(V, V))[:, :, None] * V
    images, slopes = Z @ slopes, slopes.reshape(len(rows), V.size)
    core = V[held] @ V[held].T.copy()
    core *= Z if len(held) == len(Z) else Z[np.ix_(held, held)]
    if len(rows):
        mixed = np.einsum("kij,ij->ik", images[:, held], V[held])
        core = np.block([[core, mixed], [mixed.T, slopes @ images.reshape(slopes.shape).T]])
    core.flat[:: len(core) + 1] += (np.arange(len(core)) >= len(held)) + 1e-12 * core.diagonal()
    if not len(core) or (root := cholesky(core)) is None:
        return lambda gradient: thin_product(Z, gradient.reshape(V.shape)).ravel() / 2

    def inverse(gradient: Floats) -> Floats:
        gradient = gradient.reshape(V.shape) / 2
        free, along = thin_product(Z, gradient), np.zeros(len(V))
        forces = lapack.dpotrs(root, np.append(row_dots(free, V)[held], slopes @ free.ravel()), 1)[0]
        along[held] = forces[: len(held)]
        free -= thin_product(Z, along[:, None] * V + (forces[len(held) :] @ slopes).reshape(V.shape))
        return np.asarray(free.ravel())

    return inverse
