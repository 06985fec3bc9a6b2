"""Newton rounds: a method of multipliers in few steps, for a dense slack matrix and few constraints.

The Hessian of the augmented Lagrangian in V is 2 S on each column, plus rho J'J for the active constraints'
gradients J. Each round factorises S + shift I, and takes a few L-BFGS steps with the preconditioner

    M = 2 (S + shift I) + rho J'J,      inverted by Woodbury's formula.

The shift falls with the gradient, as in the Levenberg-Marquardt method, so the steps turn into Newton's. A round
costs one or two factorisations, where a step of an interior-point method needs a dozen.

References
----------
Nocedal and Wright, Numerical Optimization, 2nd edition, 2006, sections 3.4 and 17.3.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from relaxkit.conic import Floats, Settings, Solution, cholesky, inverse_from, row_dots, solved_with
from relaxkit_backends.lowrank.accuracy import lowest_ritz_value
from relaxkit_backends.lowrank.lagrangian import Lagrangian, State
from relaxkit_backends.lowrank.lbfgs import descend
from relaxkit_backends.lowrank.preconditioners import Inverse
from relaxkit_backends.lowrank.progress import QuickMethod, limit_after, report, steps_left
from relaxkit_backends.lowrank.starts import first_iterate
from relaxkit_backends.lowrank.structure import Structure

_RANK = 4
"""The columns to start with. Few constraints give a solution of low rank."""
_MOST_ROUNDS, _DIVERGED = 29, 1e12
"""It converges in a dozen rounds or not at all. The data are of unit size, so a value this large is a runaway."""
_HOPELESS_ROUNDS, _HOPELESS_ERROR = 3, 3.0
"""If the estimated loss is still this multiple of the value after so many, the rounds would run out."""
_FEWEST_STEPS, _MOST_STEPS, _ORDER_PER_STEP = 7, 30, 40
"""Steps in a round. If no active set can change, a factorisation is kept the longer the dearer it is."""
_SHARE = 0.03
"""The `share` at which a descent has settled."""
_FIRST_TARGET, _TIGHTENING = 0.7, 0.3
"""The error at which a proof is tried, and the share of a refused error at which it is tried again."""

_SHIFT_PER_EIGENVALUE, _SHIFT_PER_GRADIENT, _LEAST_SHIFT = 2.5, 0.3, 1e-9
"""The first shift to try. The span of V shows only part of the lowest eigenvalue, hence the margin."""
_REGULARISATION = 1e-12
"""Beside the diagonal of Woodbury's inner matrix, which is singular if the constraints are dependent."""

_FIRST_ROW_SIZE, _FIRST_WEIGHT = 0.5, 1.5
"""A random V fills this share of the constraints' constants, and their penalty is this multiple of the cost."""
_SLOW_PRIMAL, _PRIMAL_PER_DUAL = 0.1, 0.3
"""The weight doubles if the primal error keeps the first share of its last value, and is above the second of the
dual error."""

_FULL_RANK_CONDITION = 1e3
"""While V'V has a smaller condition number, V has no column to spare."""
_NEW_COLUMNS, _NEW_COLUMN_SIZE = 4, 0.03
"""V then gains these columns and a quarter more, of this size beside its norm."""

_REWARD_SHARE, _TARGET_WITH_REWARD = 0.4, 0.1
"""The share of the tolerance that `_reward` spends, and the target that leaves room for it."""


def newton_rounds(structure: Structure, settings: Settings, start: Solution | None) -> QuickMethod:
    """Yield solutions that look converged, and return the last iterate once the rounds run out.

    Parameters
    ----------
    structure, settings
        Those of the solve.
    start
        An earlier solution, a point, or the iterate at which the mixing method has stalled.
    """
    function, V, _ = first_iterate(structure, settings, start, _RANK)
    if start is None or not start.multipliers.any():
        _fit_to_constraints(function, V)
    rng, cost, state = np.random.default_rng(settings.seed), structure.cost.toarray(), function(V.ravel())
    steps = int(
        np.clip(0 if structure.is_penalised.any() else len(V) / _ORDER_PER_STEP, _FEWEST_STEPS, _MOST_STEPS)
    )
    solution, reward, target = start, np.zeros(len(V)), _FIRST_TARGET
    last_primal, has_settled = math.inf, False
    for number in range(_MOST_ROUNDS):
        V, done = state.V, number * steps
        if not abs(state.value) < _DIVERGED or function.active(state).sum() > structure.most_newton_rows:
            break
        root, lowest, doublings = _factorised_slack(function, state, cost)
        solution, errors = function.assess(state, lowest, settings)
        report(settings, f"{done} Newton steps", V, errors)
        if settings.has_rival and number >= _HOPELESS_ROUNDS and errors.dual * settings.tol > _HOPELESS_ERROR:
            break
        if errors.total <= target:
            yield replace(solution, value=(solution.value or 0.0) + float(reward @ row_dots(V, V)))
            target = _TIGHTENING * errors.total
            if not reward.any() and (reward := _reward(structure, solution, settings)).any():
                function.cost, target = structure.cost.scaled(1.0, -reward), _TARGET_WITH_REWARD
                cost = function.cost.toarray()
        if limit := limit_after(settings, done, errors):
            yield replace(solution, status=limit)

        if has_settled or (number and errors.dual < errors.primal):
            function.update_multipliers(state)
            if errors.primal > max(_SLOW_PRIMAL * last_primal, target / 2, _PRIMAL_PER_DUAL * errors.dual):
                function.penalty.stiffen(2)
            last_primal = errors.primal
        # A shift that had to grow shows a negative direction outside the span of V.
        if (
            number
            and doublings > 1
            and V.shape[1] < len(V)
            and np.linalg.cond(V.T @ V) < _FULL_RANK_CONDITION
        ):
            V = _widened(V, root, rng)
            function.widen(V.shape[1])
        with np.errstate(all="ignore"):
            state = function(V.ravel())
            inverse = inverse_hessian(function, state, inverse_from(root))
            most = steps_left(settings, done, steps)
            state, taken = descend(function, state, inverse, _SHARE, most, settings.budget)
            state, has_settled = function(state.V.ravel()), taken < steps
    return solution


def _fit_to_constraints(function: Lagrangian, V: Floats) -> None:
    """Scale V to the size of the constraints' constants, and the penalty to the size of the cost there."""
    structure = function.structure
    offset = function.problem.offset * structure.is_penalised
    if largest := float(np.abs(offset).max(initial=0)):
        reached = np.abs(function(V.ravel()).rows - offset).max() or 1.0
        V[~structure.on_sphere] *= math.sqrt(_FIRST_ROW_SIZE * largest / reached)
        cost_size = float(np.linalg.norm(structure.cost @ V) * np.linalg.norm(V)) or 1.0
        function.penalty.stiffen(_FIRST_WEIGHT * cost_size / largest**2 / function.penalty.weight)


def _factorised_slack(function: Lagrangian, state: State, cost: Floats) -> tuple[Floats, float, int]:
    """The Cholesky factor of S + shift I, an estimate of S's lowest eigenvalue, and how often the shift doubled."""
    V, diagonal = state.V, slice(None, None, len(cost) + 1)
    slack = cost - function.map.matrix(state.forces) if state.forces.any() else cost.copy()
    if len(state.radial):
        slack.flat[diagonal] -= state.radial
    lowest = lowest_ritz_value(V, slack @ V)
    steepness = float(np.linalg.norm(state.gradient) / np.linalg.norm(V))
    shift, doublings = -_SHIFT_PER_EIGENVALUE * lowest + _SHIFT_PER_GRADIENT * steepness + _LEAST_SHIFT, 0
    while True:
        shifted = slack.copy()
        shifted.flat[diagonal] += shift * 2**doublings
        if (root := cholesky(shifted, clean=True)) is not None:
            return root, -shift * 2**doublings if doublings else lowest, doublings
        doublings += 1 + doublings // 2


def _reward(structure: Structure, solution: Solution, settings: Settings) -> Floats:
    """What to take off the cost's diagonal, after a refusal, in the rows of V that have no bound.

    A proof cannot pay for a negative eigenvalue there. The multipliers of the changed cost leave the true slack
    matrix definite by this much.
    """
    is_free, V = np.isinf(structure.norms.upper), solution.factor
    allowed = settings.allowance(solution.value or 0.0, math.sqrt(len(V)))
    return np.asarray(is_free * _REWARD_SHARE * allowed / (_LEAST_SHIFT + row_dots(V, V) @ is_free))


def _widened(V: Floats, root: Floats, rng: np.random.Generator) -> Floats:
    """V with the lowest eigenvectors of the slack matrix, from two steps of inverse iteration."""
    fresh = rng.standard_normal((len(V), min(_NEW_COLUMNS + V.shape[1] // 4, len(V) - V.shape[1])))
    for _ in range(2):
        fresh = lapack.dpotrs(root, fresh, 1)[0]
    fresh = np.linalg.qr(np.hstack([V, fresh]))[0][:, V.shape[1] :]
    return np.hstack([V, _NEW_COLUMN_SIZE * np.linalg.norm(V) * fresh])


def inverse_hessian(function: Lagrangian, state: State, Z: Floats) -> Inverse:
    """M^-1, on the directions that keep the fixed norms.

    Parameters
    ----------
    function, state
        The state must be the one that the function computed last.
    Z : ndarray of shape (order, order)
        The inverse of the shifted slack matrix.
    """
    structure, V, count = function.structure, state.V, len(state.rows)
    roots = np.sqrt(2 * function.penalty.weight * function.active(state))
    held, rows = structure.on_sphere.nonzero()[0], roots.nonzero()[0]
    slopes = np.array([function.map.times_factor(roots * (np.arange(count) == row)) for row in rows])
    slopes = slopes.reshape(-1, *V.shape)
    if len(rows) and len(held):
        slopes -= (np.einsum("kij,ij->ki", slopes, V) * structure.on_sphere / row_dots(V, V))[:, :, None] * V
    images, slopes = Z @ slopes, slopes.reshape(len(rows), V.size)

    # A fixed norm is a constraint of infinite weight, so it adds no 1 to the diagonal of the inner matrix.
    inner = V[held] @ V[held].T.copy()
    inner *= Z if len(held) == len(Z) else Z[np.ix_(held, held)]
    if len(rows):
        mixed = np.einsum("kij,ij->ik", images[:, held], V[held])
        inner = np.block([[inner, mixed], [mixed.T, slopes @ images.reshape(slopes.shape).T]])
    inner.flat[:: len(inner) + 1] += (np.arange(len(inner)) >= len(held)) + _REGULARISATION * inner.diagonal()
    if not len(inner) or (root := cholesky(inner)) is None:
        return lambda gradient: (Z @ gradient.reshape(V.shape)).ravel() / 2

    def inverse(gradient: Floats) -> Floats:
        free, radial = Z @ (gradient.reshape(V.shape) / 2), np.zeros(len(V))
        forces = solved_with(root, np.append(row_dots(free, V)[held], slopes @ free.ravel()))
        radial[held] = forces[: len(held)]
        free -= Z @ (radial[:, None] * V + (forces[len(held) :] @ slopes).reshape(V.shape))
        return np.asarray(free.ravel())

    return inverse
