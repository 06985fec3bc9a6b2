"""An estimate of how far an iterate is from a proof within the tolerance.

For any feasible X and multipliers y with the slack matrix S,

    <C, X> >= dual value of y + min(0, lowest eigenvalue of S) * trace(X).

The *primal error* is the distance from the iterate's value to the dual value, and the *dual error* is the
last term. Nothing here is trusted: it only decides when a proof is worth trying.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from relaxkit.conic import Floats, Settings, Solution
from relaxkit_backends.lowrank.structure import Structure

_VALUE_MARGIN = 2
"""An infeasible point's cost is too low by what the final multipliers charge for it, which is more than these do."""
_VIOLATION_PER_ROOT_TOL = 0.3
"""The violation that counts as converged. An error e in the moments moves the value by about e squared."""
_DUAL_VIOLATION_PER_TOL = 0.05
"""The same in a dual problem. There V is what the proof is made from, and its repair must cost less than `tol`."""
_CUTOFF_SHARE = 0.6
"""A dual value within this share of `tol` of a known point's cost ends the solve, and leaves the rest to the proof."""
_VIOLATION_WEIGHT_AT_CUTOFF = 1e-3
"""The moments then matter little, since that point is the answer."""

_SHIFT_PER_LOSS, _LEAST_SHIFT, _MOST_SHIFT = 1.5, 0.02, 0.7
"""In a dual problem, how much value is given up to make the slack matrix definite: a multiple of the estimated
loss, which may be too low, plus a share of the tolerance, and at most another share."""

_NEGLIGIBLE_COLUMN = 1e-9
"""The squared length, beside the longest, below which a direction of V is rounding noise."""


class Infeasibility(NamedTuple):
    """What the multipliers charge for an iterate's violations, and the largest of those.

    `repair` is the most by which an entry of X must move. For a long null vector that is far less than its violation.
    """

    charge: float = 0.0
    violation: float = 0.0
    repair: float = 0.0


class Errors(NamedTuple):
    """How far each side is from converged, in units of the tolerance, and the largest violation."""

    primal: float
    dual: float
    violation: float

    @property
    def total(self) -> float:
        """Below 1, a proof is expected to succeed."""
        return self.primal + self.dual


def judge(
    solution: Solution, structure: Structure, settings: Settings, infeasibility: Infeasibility, loss: float
) -> tuple[Solution, Errors]:
    """Estimate the errors of an iterate.

    Parameters
    ----------
    solution
        The iterate, with its cost as the value.
    structure, settings
        Those of the solve.
    infeasibility
        That of the iterate.
    loss
        What a proof is expected to lose to the negative eigenvalues of the slack matrix.

    Returns
    -------
    solution : Solution
        The same iterate, with a value that allows for its infeasibility.
    errors : Errors
    """
    value = (solution.value or 0.0) + _VALUE_MARGIN * infeasibility.charge
    dual_value, tol = structure.problem.dual_value(solution.multipliers), settings.tol
    violation_error, cutoff = (
        infeasibility.violation / (_VIOLATION_PER_ROOT_TOL * math.sqrt(tol)),
        settings.cutoff,
    )
    if settings.is_dual:
        violation_error = infeasibility.repair / (_DUAL_VIOLATION_PER_TOL * tol)
    surplus = 0.0
    if cutoff - dual_value <= _CUTOFF_SHARE * tol * abs(cutoff) < math.inf:
        # In a tree the dual value may pass the cutoff by far, and a proof can afford to lose the difference.
        surplus = max(min(value, dual_value) - cutoff, 0.0)
        value, violation_error = cutoff, _VIOLATION_WEIGHT_AT_CUTOFF * violation_error
    allowed = settings.allowance(value, math.sqrt(max(structure.order, 1)))
    primal_error = max(abs(value + surplus - dual_value) / (allowed + surplus), violation_error)
    multipliers = solution.multipliers
    if settings.is_dual:
        given_up = min(_SHIFT_PER_LOSS * loss + _LEAST_SHIFT * allowed, _MOST_SHIFT * allowed)
        multipliers = _with_definite_slack(multipliers, structure, given_up)
    errors = Errors(primal_error, loss / (allowed + surplus), infeasibility.violation)
    return replace(solution, value=value, multipliers=multipliers), errors


def _with_definite_slack(multipliers: Floats, structure: Structure, given_up: float) -> Floats:
    """Add a multiple of the identity to the slack matrix, through the multipliers of the bounds on the norms.

    In a dual problem the multipliers are the user's point, which is feasible only if that matrix is semidefinite.
    """
    norms = structure.norms
    if not 0 < (trace := norms.upper.sum()) < math.inf:
        return multipliers
    multipliers, rows = multipliers.copy(), norms.rows[1]
    multipliers[rows[rows >= 0]] -= given_up / trace / norms.weights[1, rows >= 0]
    return multipliers


def lowest_ritz_value(V: Floats, image: Floats) -> float:
    """The least Rayleigh quotient of S on the span of V, or 0 if that is positive.

    Near a solution the eigenvectors that matter lie in that span, so this is close to the lowest eigenvalue.

    Parameters
    ----------
    V, image : ndarray of shape (n, rank)
        The factor, and `S @ V`.
    """
    sizes, axes = np.linalg.eigh(V.T @ V)
    kept = sizes > _NEGLIGIBLE_COLUMN * sizes[-1]
    basis = axes[:, kept] / np.sqrt(sizes[kept])
    return float(np.linalg.eigvalsh(basis.T @ (V.T @ image) @ basis).min(initial=0))
