"""Makes a solver's multipliers fit for a proof: inside their cones, and exact on unbounded scalars."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg, sparse

from relaxkit.checker.exactness import Exactness
from relaxkit.cones import pack, unpack
from relaxkit.conic.problem import ConicProblem
from relaxkit.linalg.arrays import Bools, Floats, Sparse, power_of_two
from relaxkit.reductions.lift import Lifted

_BALANCED = 1e-10
"""Reduced costs below this share of their terms are left to `made_exact`."""

_RIDGE = 1e-14
"""Added to the unit diagonal of the normal equations, so that they have a solution whatever their rank."""

_LEAST_WEIGHT = 2.0**-48
_MOST_ENTRIES = 4e6
_MOST_GRAM_ENTRIES = 5e7
"""A row on k open scalars puts k**2 entries in their Gram matrix. More than these take gigabytes."""

_DOMINANT = 0.01
"""Gershgorin's floor under the eigenvalues will do if it is above this."""


def is_unbalanced(problem: ConicProblem, multipliers: Floats, columns: Bools) -> bool:
    """Whether `rebalanced` has work to do. It needs a dense solve, so large problems go without."""
    cones = problem.cones
    if not cones.semidefinite or not columns.any() or cones.size * columns.sum() > _MOST_ENTRIES:
        return False
    sizes = np.abs(problem.cost) + abs(problem.columns) @ np.abs(multipliers)
    return bool((np.abs(problem.cost - problem.columns @ multipliers) > _BALANCED * sizes)[columns].any())


def rebalanced(problem: ConicProblem, multipliers: Floats, columns: Bools) -> Floats:
    """Remove the reduced costs of `columns` by the step that is shortest in the multipliers' own metric.

    For a matrix Y = R R' that step is R E R', which stays in the cone however thin Y is in some directions.
    """
    cones = problem.cones
    if not is_unbalanced(problem, multipliers, columns):
        return multipliers
    freedom = np.append(
        np.full(cones.zero, np.abs(multipliers).max()), multipliers[cones.zero : cones.linear]
    )
    roots = []
    for order, rows in cones.semidefinite_groups:
        values, vectors = np.linalg.eigh(unpack(multipliers[rows], order))
        roots.append((order, rows, vectors * np.sqrt(values.clip(0))[:, None, :]))
    scaled = problem.columns[columns].toarray()
    scaled[:, : cones.linear] *= freedom
    for order, rows, root in roots:
        scaled[:, rows] = pack(root.mT @ unpack(scaled[:, rows], order) @ root)
    residual = (problem.cost - problem.columns @ multipliers)[columns]
    step = linalg.lstsq(scaled, residual, cond=1e-14, check_finite=False)[0]
    if not np.abs(step).max() < 0.5:
        return multipliers
    step[: cones.linear] *= freedom
    for order, rows, root in roots:
        step[rows] = pack(root @ unpack(step[rows], order) @ root.mT)
    return np.asarray(multipliers + step)


def made_exact(lifted: Lifted, multipliers: Floats, is_open: Bools) -> tuple[Floats, Exactness | None]:
    """Multipliers that leave the open scalars reduced costs of rounding size, and the checker's argument for the rest.

    If the reduced costs already have the signs that the scalars' bounds need, nothing changes.
    """
    problem, lagrangian = lifted.problem, lifted.lagrangian
    least = lagrangian.least_on_scalars(multipliers)[is_open]
    if least.sum() > -_BALANCED * abs(multipliers[0]):
        return multipliers, None
    residual, error = lagrangian.reduced_costs(multipliers)
    columns = (is_open & ((error > 0) | (residual != 0))).nonzero()[0]
    if np.sum(np.unique(problem.columns[columns].indices, return_counts=True)[1] ** 2.0) > _MOST_GRAM_ENTRIES:
        return multipliers, None
    # A multiplier close to its cone's boundary may hardly move.
    diagonal, weights = problem.cones.identity_rows, np.zeros(len(multipliers))
    room = (np.abs(multipliers[diagonal]) / (np.abs(multipliers[diagonal]).max(initial=0) or 1)) ** 0.25
    weights[: problem.cones.zero], weights[diagonal] = (
        1,
        np.where(room > _LEAST_WEIGHT, power_of_two(room), 0),
    )
    for rows in problem.cones.second_order_groups:
        weights[rows] = weights[rows[:, :1]]
    exactness = Exactness(columns, weights, 0.0)
    system = exactness.system(lagrangian)
    # Dependent columns cannot be proven exact. Their reduced costs are still made tiny, for a box to pay.
    gram = system.gram + _RIDGE * sparse.diags_array(system.gram.diagonal() + (system.gram.diagonal() == 0))
    solve, multipliers = _solver(sparse.csr_array(gram)), multipliers.copy()
    for _ in range(2):
        residual = (problem.cost - problem.columns @ multipliers)[columns]
        multipliers[system.rows] += system.freedom * (solve(system.scale * residual) @ system.matrix)
    guess = _eigenvalue_guess(system.gram, solve)
    is_independent = system.gram.diagonal().all() and guess > _RIDGE * gram.diagonal().max(initial=0)
    return multipliers, replace(exactness, eigenvalue=guess) if is_independent else None


def _solver(gram: Sparse) -> Callable[[Floats], Floats]:
    if gram.nnz == np.count_nonzero(diagonal := gram.diagonal()):
        return lambda vector: vector / diagonal
    if gram.nnz > gram.shape[0] ** 2 / 25 - 400:
        factor = linalg.cho_factor(gram.toarray(), overwrite_a=True, check_finite=False)
        return partial(linalg.cho_solve, factor, check_finite=False)
    from scipy.sparse.linalg import splu

    try:
        solve: Callable[[Floats], Floats] = splu(
            gram.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0
        ).solve
    except RuntimeError as error:
        raise np.linalg.LinAlgError(error) from None
    return solve


def _eigenvalue_guess(gram: Sparse, solve: Callable[[Floats], Floats]) -> float:
    """Well under the least eigenvalue, from Gershgorin's theorem or a few steps of inverse iteration."""
    ones = np.ones(gram.shape[0])
    if (2 * gram.diagonal() - abs(gram) @ ones).min(initial=1) > 2 * _DOMINANT:
        return _DOMINANT
    direction = np.random.default_rng(0).normal(size=len(ones))
    for _ in range(4):
        direction = solve(direction / np.linalg.norm(direction))
    return 0.1 / float(np.linalg.norm(direction))
