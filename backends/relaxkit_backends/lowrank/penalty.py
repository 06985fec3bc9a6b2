"""The augmented Lagrangian's terms for null vectors N with N V = 0, beside those of `ConePenalty` for the rows.

    penalty = 2 <Z, N V> + sigma |N V|^2

The *forces* Z + sigma N V are half its slopes, and also the next multipliers Z. All three methods use this class.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from relaxkit.conic import ConePenalty, Floats
from relaxkit_backends.lowrank.accuracy import Infeasibility

_DEPENDENT = 1e-10
"""The singular value, beside the largest, below which vectors count as dependent."""


@dataclass
class Penalty(ConePenalty):
    """The multipliers and weights of an augmented Lagrangian.

    Attributes
    ----------
    null : ndarray of shape (vectors, n)
        N.
    null_multipliers : ndarray of shape (vectors, rank)
        Z.
    null_weight : float or ndarray of shape (vectors, 1)
        sigma.
    """

    null: Floats
    null_multipliers: Floats
    null_weight: Any

    def null_forces(self, residual: Floats) -> Floats:
        """Those of the null vectors, where `residual` is N V."""
        return np.asarray(self.null_multipliers + self.null_weight * residual)

    def null_value(self, residual: Floats) -> float:
        """The null vectors' part of the penalty."""
        return float(np.vdot(self.null_forces(residual) + self.null_multipliers, residual))

    def infeasibility(
        self, values: Floats, forces: Floats, V: Floats, denominator: float = 1.0
    ) -> Infeasibility:
        """That of X = V V' / `denominator`, at which the constraints have these values and forces."""
        missed = np.abs(self.project(-values))
        charge, violation = float(np.abs(forces) @ missed), float(missed.max(initial=0))
        if not len(self.null):
            return Infeasibility(charge, violation, violation)
        residual = self.null @ V
        charge += 2 * abs(float(np.vdot(self.null_forces(residual), residual))) / denominator
        off_face = float(np.abs(residual).max()) / denominator**0.5
        move = 2 * off_face * float(np.abs(self.null).max())
        return Infeasibility(charge, max(violation, off_face), max(violation, move))

    def update(self, forces: Floats, V: Floats) -> None:
        """Take the forces at V as the new multipliers."""
        self.multipliers = forces
        if len(self.null):
            self.null_multipliers = self.null_forces(self.null @ V)

    def stiffen(self, factor: float) -> None:
        """Multiply all weights."""
        self.weight, self.null_weight = self.weight * factor, self.null_weight * factor

    def widen(self, rank: int) -> None:
        """Make room for the columns that V has gained."""
        if extra := rank - self.null_multipliers.shape[1]:
            self.null_multipliers = np.hstack([self.null_multipliers, np.zeros((len(self.null), extra))])


def orthonormal_rows(vectors: Floats) -> Floats:
    """An orthonormal basis of the span of these rows."""
    if not len(vectors):
        return vectors
    vectors = vectors / np.abs(vectors).max(axis=1, initial=1e-300, keepdims=True)
    _, sizes, rows = np.linalg.svd(vectors, full_matrices=False)
    return np.asarray(rows[sizes > _DEPENDENT * sizes[0]])
