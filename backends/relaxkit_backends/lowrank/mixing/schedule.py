"""How many sweeps to make between assessments, in which precision, and when to give up."""

from __future__ import annotations

import math

import numpy as np

from relaxkit.conic import Settings
from relaxkit_backends.lowrank.mixing.columns import LOOSE_TOL
from relaxkit_backends.lowrank.mixing.sweeper import Precision, Sweeper
from relaxkit_backends.lowrank.progress import steps_left
from relaxkit_backends.lowrank.structure import Structure

# An assessment costs as much as dozens of sweeps, so the batches are long, and grow with the sweeps so far.
_BATCH, _GROWTH = 36, 1 / 2
_COUPLED_BATCH, _COUPLED_GROWTH = 24, 1 / 4
"""Shorter, since the penalties are tuned between batches."""
_LAST_BATCH, _LAST_GROWTH, _NEAR_ERROR = 8, 1 / 4, 10
"""On a dense cost an assessment is only a few sweeps' work, so batches are short once the error is below the last."""
_FIRST_THIN_BATCH, _FIRST_FIELD_BATCH = 72, 108
"""A thin graph never converges in fewer, unless the tolerance is loose. In a field the last errors are local, so that
the estimate misses them, and a proof after the first number of sweeps mostly fails."""
_WARM_BATCH = 8
"""From an earlier solution the batches start this short."""
_WARM_AGE = 36
"""An earlier solution counts as the result of this many sweeps, since only the slow part of its error is left."""
_MOST_WORK, _FEWEST_SWEEPS = 3e10, 3
"""The multiplications in a batch: about a second's worth, which keeps time limits and Ctrl-C prompt."""
_SWEEPS_FOR_CUTS = 96
"""After these the moments are good enough to find cuts."""

_SINGLE_PRECISION_TOL, _SINGLE_PRECISION_SWEEPS, _SINGLE_PRECISION_REFUSALS = 1e-5, 2000, 3
"""Single precision halves the memory traffic. It serves down to this `tol`, until either count is passed."""

_MOST_SWEEPS, _MOST_COUPLED_SWEEPS, _MOST_DENSE_SWEEPS = 6000, 1500, 800
"""The last is for a dense cost that the other methods can afford to precondition."""
_MOST_REFUSALS = 6
_HOPELESS_SWEEPS, _HOPELESS_ERROR = 375, 300
"""A coupled problem that still has this error after these sweeps does not converge within the limit."""
_ILL_CONDITIONED_ERROR = 30
"""A dense cost is ill-conditioned if a batch leaves the error above this, and does not halve it."""


class Schedule:
    """The course of one run.

    Parameters
    ----------
    structure, settings, sweeper
        Those of the run.
    is_warm
        Whether it starts from an earlier solution.

    Attributes
    ----------
    done : int
        The sweeps so far, which the caller counts.
    """

    def __init__(self, structure: Structure, settings: Settings, sweeper: Sweeper, is_warm: bool) -> None:
        self._structure, self._settings, self._sweeper, self._is_warm = structure, settings, sweeper, is_warm
        self._can_be_preconditioned = structure.cost.is_dense and structure.is_factorisable
        self.done, self._last_error = 0, math.inf

    def next_batch(self, rank: int) -> int:
        """The sweeps to make before the next assessment, on a factor with this many columns."""
        if self._structure.is_coupled:
            count = max(_COUPLED_BATCH, int(_COUPLED_GROWTH * self.done))
        elif not self.done and self._sweeper.is_thin and self._settings.tol < LOOSE_TOL:
            count = _FIRST_FIELD_BATCH if self._sweeper.has_field else _FIRST_THIN_BATCH
        elif self._structure.cost.is_dense and self._last_error < _NEAR_ERROR:
            count = max(_LAST_BATCH, int(_LAST_GROWTH * self.done))
        else:
            count = max(_BATCH, int(_GROWTH * self.done))
        if self._is_warm and not self._settings.rough:
            count = min(
                count, max(_WARM_BATCH, self.done if self._structure.is_coupled else int(_GROWTH * self.done))
            )
        affordable = max(_FEWEST_SWEEPS, int(_MOST_WORK / (self._sweeper.work * rank)))
        return steps_left(self._settings, self.done, min(count, affordable))

    @property
    def age(self) -> int:
        """The sweeps by which the momentum is set."""
        return self.done + _WARM_AGE * self._is_warm

    def precision(self, refusals: int) -> Precision:
        """That of the next batch."""
        is_spent = refusals > _SINGLE_PRECISION_REFUSALS or self.done > _SINGLE_PRECISION_SWEEPS
        return np.float64 if is_spent or self._settings.tol < _SINGLE_PRECISION_TOL else np.float32

    @property
    def is_enough_for_cuts(self) -> bool:
        """Whether a rough solution is wanted, and this one will do."""
        return self._structure.is_coupled and self._settings.rough and self.done >= _SWEEPS_FOR_CUTS

    def has_stalled(self, error: float, refusals: int) -> bool:
        """Whether another method should take over, given the error after each batch in turn."""
        structure, last_error, self._last_error = self._structure, self._last_error, error
        if refusals > _MOST_REFUSALS:
            return True
        if structure.is_coupled:
            return self.done >= _MOST_COUPLED_SWEEPS or (
                self.done > _HOPELESS_SWEEPS and error > _HOPELESS_ERROR
            )
        if not self._can_be_preconditioned:
            return self.done >= _MOST_SWEEPS
        is_ill_conditioned = error > max(_ILL_CONDITIONED_ERROR, last_error / 2) and self.done > _BATCH
        suits_newton = structure.suits_newton and structure.is_penalised.sum() <= structure.most_newton_rows
        return self.done >= _MOST_DENSE_SWEEPS or bool(is_ill_conditioned and suits_newton)
