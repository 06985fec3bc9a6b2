"""Chooses the diagonal shift of the slack matrix S, and the partners that cancel S along the equalities."""

from __future__ import annotations

import math

import numpy as np
from scipy import linalg

from relaxkit.checker.definite import Prover
from relaxkit.checker.lagrangian import Floor, Slack
from relaxkit.linalg.arrays import EPS, Bools, Floats, power_of_two

EIGENVALUES_UP_TO = 160
"""Up to this order the best shift is computed. Above it, a factorisation just tests the shift that is needed."""

_SPENT = 0.98
"""The share of the spare value that a shift takes. The rest is for the factorisation's rounding errors."""


def with_equalities(slack: Slack, stiffness: float = 1.0) -> Slack:
    """Replace S, outside the null space of the equalities, by a multiple of the identity.

    The multiple is `stiffness` times the mean of S's diagonal.
    """
    forms = slack.lagrangian.forms[0]
    if not len(forms):
        return slack
    sizes = power_of_two(np.abs(forms).max(axis=1))[:, None]
    inverse = np.asarray(np.linalg.pinv(forms / sizes, rcond=1e-10).T, dtype=np.float64)
    along = (slack.matrix @ inverse.T).T
    level = stiffness * np.abs(slack.matrix.diagonal()).mean() or 1.0
    partners = (along @ inverse.T) @ (forms / sizes) + level * inverse - 2 * along
    partners[:, slack.lagrangian.coordinates.orders[0] :] = 0
    return slack.with_partners(partners / sizes)


def best_floor(slack: Slack, is_open: Bools, goal: float, prover: Prover) -> Floor:
    """A floor under S that costs little enough to reach the goal, or else the best that was proven.

    Parameters
    ----------
    slack : Slack
    is_open : (order,) bool array
        The coordinates without bounds, which can afford no loss.
    goal : float
        Minus infinity asks only for Gershgorin's floor.
    prover : Prover
    """
    matrix, error, row_sums = slack.matrix, slack.error, slack.row_sums
    coordinates, order = slack.lagrangian.coordinates, matrix.order
    is_ratio = coordinates.facts.program.denominator is not None
    squares = np.where(is_open, 0, coordinates.squares)
    floors = [floor for floor in [slack.floor(None, prover)] if floor]
    if order == 1 or not row_sums.any() or goal == -math.inf:
        return floors[0]
    # A guess at the factorisation's errors. They grow with its dense part, and too small a guess costs a second try.
    dense = order if matrix.is_dense else min(order, 1000)
    shift = (8 + min(dense, 2000) / 30) * (dense + 8) * EPS * row_sums + 2 * error
    is_empty = row_sums == 0
    is_alone = coordinates.orders[0] == 1 or (is_ratio and row_sums[0] == matrix.diagonal()[0] > 0)
    is_shifted = ~is_open & ~is_empty
    if is_alone:
        # The constant has a block to itself, or shares no entry with the rest, so all of its entry counts.
        shift[0], is_shifted[0] = matrix.diagonal()[0] - shift[0], False
    shift[is_empty] = -1.0

    def tried(level: float) -> float:
        """Try this shift of the bounded coordinates, and return the part of the loss that is due to rounding."""
        shift[is_shifted] = level
        floor = slack.floor(shift.copy(), prover)
        if floor is not None and (is_short := is_open & ~is_empty & (floor.values < 0)).any():
            shift[is_short] = 4 * (shift - floor.values)[is_short]
            floor = slack.floor(shift.copy(), prover)
        floors.extend([floor] if floor else [])
        return float(((shift - floor.values - error) * ~is_empty) @ squares) if floor else 0.0

    if order <= EIGENVALUES_UP_TO:
        lowest = _lowest_eigenvalue(matrix.toarray() - np.diag(np.where(is_shifted, 0, shift)), is_shifted)
        if lowest is not None:
            tried(lowest)
    else:
        facts = coordinates.facts
        denominator = (
            1.0 if facts.program.denominator is None else facts.least_denominator / coordinates.frame.unit
        )
        spare = (slack.value - goal) * denominator + slack.on_scalars - 2 * float(error @ squares)
        spare += matrix.diagonal()[0] if is_alone else 0
        if is_ratio and is_alone and spare < 0 < matrix.diagonal()[0]:
            return floors[0]  # What the constant holds does not even pay for the errors that are known.
        trace = float(squares[is_shifted].sum()) or 1.0
        if (1 - _SPENT) * spare < (rounding := tried(-_SPENT * spare / trace)) < spare:
            tried(-(_SPENT * spare - 1.1 * rounding) / trace)
    return max(floors, key=slack.least_on_blocks)


def _lowest_eigenvalue(array: Floats, is_shifted: Bools) -> float | None:
    """A little under the largest multiple of the identity that the shifted coordinates can give up."""
    if not is_shifted.any():
        return 0.0
    part, size = array[np.ix_(is_shifted, is_shifted)], np.abs(array[is_shifted]).sum(axis=1).max()
    try:
        if not is_shifted.all():
            root = np.linalg.cholesky(array[np.ix_(~is_shifted, ~is_shifted)])
            coupling = linalg.solve_triangular(root, array[np.ix_(~is_shifted, is_shifted)], lower=True)
            part = part - coupling.T @ coupling
            size += 1e3 * float((coupling**2).sum())
        return float(np.linalg.eigvalsh(part)[0] - 4 * (len(array) + 8) * EPS * size)
    except (np.linalg.LinAlgError, ValueError):
        return None
