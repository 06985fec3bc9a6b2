"""What all methods ask of the factor V."""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from relaxkit.conic import Floats, Settings, Solution, Status
from relaxkit_backends.lowrank.structure import Structure


class Shortfall(NamedTuple):
    """What the multipliers charge for an infeasible V, and its largest violation."""

    doubt: float = 0.0
    violation: float = 0.0


class Errors(NamedTuple):
    """How far each side is from converged, in units of the tolerance, and the largest violation."""

    primal: float
    dual: float
    violation: float


def judged(
    solution: Solution, structure: Structure, settings: Settings, shortfall: Shortfall, loss: float
) -> tuple[Solution, Errors]:
    """The solution with a value that can be believed, and its errors. `loss` is what a proof is expected to lose."""
    # An infeasible point's cost is too low by what the final multipliers charge for it: more than these do.
    value, dual = (
        (solution.value or 0.0) + 2 * shortfall.doubt,
        structure.problem.dual_value(solution.multipliers),
    )
    # In a dual problem V is what the proof is made from, and that must be able to put it right within the tolerance.
    unsettled = shortfall.violation / (
        0.05 * settings.tol if settings.is_dual else 0.3 * math.sqrt(settings.tol)
    )
    if settings.ceiling - dual <= 0.6 * settings.tol * abs(settings.ceiling) < math.inf:
        value, unsettled = settings.ceiling, 1e-3 * unsettled
    allowed = settings.allowance(value, math.sqrt(max(structure.order, 1)))
    errors = Errors(max(abs(value - dual) / allowed, unsettled), loss / allowed, shortfall.violation)
    multipliers, squares = solution.multipliers, structure.norms.bounds[1]
    if settings.is_dual and 0 < squares.sum() < math.inf:
        # A point must keep the slack matrix definite. Repairing it later would take that matrix's eigenvalues.
        shift = -min(1.5 * loss + 0.02 * allowed, 0.7 * allowed) / squares.sum()
        multipliers, rows = multipliers.copy(), structure.norms.rows[1]
        multipliers[rows[rows >= 0]] += shift / structure.norms.weights[1, rows >= 0]
    return replace(solution, value=value, multipliers=multipliers), errors


def nowhere(structure: Structure) -> Solution:
    """What a method leaves that has no iterate to offer."""
    problem = structure.problem
    scalars, multipliers = np.zeros(len(problem.cost)), np.zeros(problem.cones.size)
    return Solution(Status.INACCURATE, scalars, multipliers, np.zeros((problem.order, 1)))


def report(settings: Settings, progress: str, V: Floats, errors: Errors) -> None:
    if settings.verbose:
        sides = f"primal error {errors.primal:.3g} and dual error {errors.dual:.3g} of tol"
        print(f"lowrank: {progress}, rank {V.shape[1]}, {sides}", file=sys.stderr)


def steps_left(settings: Settings, done: int, wanted: int) -> int:
    return min(wanted, settings.max_iterations - done) if settings.max_iterations else wanted


def limit_after(settings: Settings, done: int) -> Status | None:
    return settings.budget.exhausted() or (
        None if steps_left(settings, done, 1) > 0 else Status.ITERATION_LIMIT
    )


def orthonormal_rows(vectors: Floats) -> Floats:
    """A basis of their span."""
    if not len(vectors):
        return vectors
    vectors = vectors / np.abs(vectors).max(axis=1, initial=1e-300, keepdims=True)
    _, sizes, rows = np.linalg.svd(vectors, full_matrices=False)
    return np.asarray(rows[sizes > 1e-10 * sizes[0]])


def lowest_ritz_value(V: Floats, image: Floats) -> float:
    """The least Rayleigh quotient of S on the span of V, given `image = S @ V`.

    Near a solution the eigenvectors that matter lie in that span, so this is close to the lowest eigenvalue.
    """
    sizes, axes = np.linalg.eigh(V.T @ V)
    kept = sizes > 1e-9 * sizes[-1]
    basis = axes[:, kept] / np.sqrt(sizes[kept])
    return float(np.linalg.eigvalsh(basis.T @ (V.T @ image) @ basis).min(initial=0))
