"""When an iterate is worth a proof, and when it needs more columns first.

The estimate of the dual error sees only the span of V. It can be trusted once V has a column to spare, which shows
in the condition number of V'V. A large problem often meets the tolerance with fewer columns than its solution has.
There the estimate is only too low by a factor, and further sweeps cost far less than twice the columns do.
"""

from __future__ import annotations

import numpy as np

from relaxkit.conic import Settings
from relaxkit_backends.lowrank.mixing.columns import LOOSE_TOL, is_large
from relaxkit_backends.lowrank.structure import Structure

_BOUNDED_TARGET, _UNBOUNDED_TARGET, _WIDENED_TARGET = 0.6, 0.1, 0.5
"""The error at which a proof is tried. Without bounds on the norms it needs more accuracy than the estimate says."""
_TIGHTENING, _LEAST_TARGET = 0.6, 1e-12
"""The share of a refused error at which it is tried again. An error of exactly 0 must not become the target."""
_SLOW_FALL = 0.8
"""An error below the bounded target that keeps this share of its last value gets a first proof all the same."""

_SPARE_CONDITION, _THIN_SPARE_CONDITION = 100, 20
"""From this condition number V has a column to spare. On a thin graph a proof is cheap, and is tried sooner."""
_DOUBT_PER_REFUSAL = 10
"""Each refusal suggests too few columns, and raises the condition number that is asked for by this factor."""

_SHORTFALL_EXPONENT = 1 / 3
"""On a large problem without a spare column, the target shrinks by this power of what the condition number lacks.
It is a fit to meshes of 10,000 to 30,000 nodes."""
_REFUSALS_PER_RANK, _CONVERGED_TARGET = 2, 0.06
"""A large problem gains columns only after so many refusals with those that it has, or once its target is this low."""

_FUTILE_REFUSALS, _FUTILE_ERROR, _FUTILE_CONDITION = 3, 1e-3, 1e6
"""So many refusals, at so small an error and with columns to spare, come from the proof's own rounding."""


class Acceptance:
    """The error to reach, which tightens with each refusal.

    Attributes
    ----------
    target : float
        In units of the tolerance.
    refusals : int
        The solutions whose proof fell short: so far, or on a large problem since it last gained columns.
    """

    def __init__(self, structure: Structure, settings: Settings, is_thin: bool) -> None:
        self.target = _BOUNDED_TARGET if np.isfinite(structure.norms.upper).all() else _UNBOUNDED_TARGET
        self.refusals, self._last_error = 0, np.inf
        self._is_loose, self._is_large = settings.tol >= LOOSE_TOL, is_large(structure, settings)
        self._spare = _THIN_SPARE_CONDITION if is_thin else _SPARE_CONDITION

    def is_reached(self, error: float) -> bool:
        """Whether the error is small enough, given that after each batch in turn."""
        last_error, self._last_error = self._last_error, error
        has_levelled = not self.refusals and _SLOW_FALL * last_error < error <= _BOUNDED_TARGET
        return error <= self.target or bool(has_levelled)

    def trusts(self, error: float, condition: float) -> bool:
        """Whether V has a column to spare, or the tolerance leaves room for what few columns miss."""
        if self._is_large:
            return bool(error <= _BOUNDED_TARGET * (condition / _SPARE_CONDITION) ** _SHORTFALL_EXPONENT)
        return condition > self._spare or self._is_loose

    def needs_columns(self, condition: float) -> bool:
        """Whether V, converged at its rank, should be widened."""
        if self._is_large and self.refusals < _REFUSALS_PER_RANK and self.target > _CONVERGED_TARGET:
            return False
        return bool(condition < _SPARE_CONDITION * _DOUBT_PER_REFUSAL**self.refusals)

    def is_limited_by_rounding(self, error: float, condition: float) -> bool:
        """Whether no further sweep and no other method can help the proof."""
        return self.refusals >= _FUTILE_REFUSALS and error < _FUTILE_ERROR and condition > _FUTILE_CONDITION

    def note_refusal(self, error: float) -> None:
        """A solution with this error was offered, and the solver has been asked to go on."""
        self.target, self.refusals = max(_TIGHTENING * error, _LEAST_TARGET), self.refusals + 1

    def note_widening(self) -> None:
        """The refusals so far are put down to the rank, so the target starts afresh."""
        self.target = _WIDENED_TARGET
        if self._is_large:
            self.refusals = 0
