"""Looks for a `GroundedBound`, which proves a normalised cut's bound however light its best cut is."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from relaxkit.certify.denominator import stated_floor
from relaxkit.checker.definite import Prover
from relaxkit.checker.facts import Facts
from relaxkit.checker.grounding import GroundedBound, Grounding, can_ground
from relaxkit.checker.lagrangian import Slack
from relaxkit.errors import CertificateError
from relaxkit.linalg.arrays import Floats
from relaxkit.reductions.lift import Lifted

_CLOSE_TO_ZERO = 1e-2
"""Grounding pays where the denominator may fall below this share of its mean, and the numerator with it."""

_SMALL_LOSSES, _FULL_LOSS, _GREATER_LOSSES = (0.02, 0.1), 0.99, (2, 8, 32)
"""As multiples of what the target allows. The small ones mostly keep a cut's bound above the spectral one."""

_ROUNDING, _TERMS_PER_ROW = 1e-12, 100
"""About what rounding errors cost, as a share of the numerator's mean over the denominator's. Each so many terms in
a row cost as much again."""

_FOR_RESERVE = 1 / 4
"""The share of a loss that goes to the reserve. The rest makes the matrix strictly definite."""

_FOR_DIAGONAL = 1 / 12
"""The share of a loss that the first diagonal takes. Grounding at one node makes it several times dearer than that."""

_SAFETY = 1.25
"""The second diagonal is this multiple of the errors that the first factorisation had."""

_KEPT_BACK = 1e-9
"""The share of the reserve that pays for the roundings of the last sum."""


def grounded_bounds(
    lifted: Lifted, multipliers: Floats, target: float, prover: Prover, persist: bool
) -> Iterator[Facts]:
    """What the checker proves as ever more of the value is given up. It ends with the first that meets its aim.

    There are no tries unless the problem is a ratio over spins that is 0 / 0 where they all agree, and whose rows
    barely exclude that point. Without `persist`, none aims below the target.
    """
    value, problem = float(multipliers[0]), lifted.problem
    if not (value > max(target, 0) and _suits_grounding(lifted)):
        return
    allowance, mean = value - target, _mean_denominator(lifted)
    trace = lifted.lagrangian.coordinates.cost_matrix.diagonal().sum()
    least = (
        _ROUNDING
        * (1 + len(problem.block_cost.row) / problem.order / _TERMS_PER_ROW)
        * trace
        / mean
        / allowance
    )
    losses = [loss for loss in sorted({max(loss, least) for loss in _SMALL_LOSSES}) if loss < _FULL_LOSS]
    losses += [_FULL_LOSS, *(loss * max(least, 1) for loss in _GREATER_LOSSES if persist)]
    # Scaling the multipliers down frees a share of the numerator. A row that states its floor can fill the reserve.
    floor = stated_floor(problem)
    for loss in losses:
        share, goal = min(1.0, loss * allowance / value), value - loss * allowance
        blended = (1 - (1 - _FOR_RESERVE) * share) * multipliers
        if floor is not None:
            blended[1:] += _FOR_RESERVE * share * floor[1:]
        with suppress(CertificateError, np.linalg.LinAlgError):
            facts = _checked(
                lifted.lagrangian.slack(blended), goal, _FOR_DIAGONAL * (value - goal) * mean, prover
            )
            yield facts
            if facts.bound >= goal - _KEPT_BACK * value:
                return


def _suits_grounding(lifted: Lifted) -> bool:
    if not lifted.is_ratio or len(lifted.problem.cost):
        return False
    coordinates = lifted.lagrangian.coordinates
    at_ones = coordinates.denominator.functions.at(np.ones(len(coordinates.listed)))[0]
    floor = coordinates.facts.least_denominator / coordinates.frame.unit
    return max(floor, abs(at_ones)) < _CLOSE_TO_ZERO * _mean_denominator(lifted) and can_ground(
        lifted.lagrangian
    )


def _mean_denominator(lifted: Lifted) -> float:
    """Its mean over all values of the spins, if its factors occur only as squares."""
    terms = lifted.lagrangian.coordinates.denominator.functions
    on_u = np.append(np.ones(terms.width), (terms.factors**2).sum(axis=1))
    return float(terms.weight @ (on_u[terms.left] * (terms.left == terms.right)))


def _checked(slack: Slack, goal: float, trace: float, prover: Prover) -> Facts:
    """What the checker proves with a reserve that aims at the goal, and at first a diagonal of this trace."""
    coordinates, grounding = slack.lagrangian.coordinates, Grounding(slack)
    floor_in_unit = coordinates.facts.least_denominator / coordinates.frame.unit
    reserve = (1 - _KEPT_BACK) * (grounding.at_ones + (slack.value - goal) * floor_in_unit)
    sizes = slack.row_sums * (np.arange(slack.matrix.order) > 0)
    step = GroundedBound(
        slack.multipliers, _pivot(grounding.slopes, sizes), reserve, trace * sizes / sizes.sum()
    )
    floor = grounding.floor(step, prover)
    if floor is not None and floor.values.min() < 0:
        errors = step.diagonal - floor.values
        floor = grounding.floor(replace(step, diagonal=_SAFETY * errors), prover)
    return coordinates.facts if floor is None else grounding.conclusion(floor)


def _pivot(slopes: Floats, sizes: Floats) -> int:
    """A heavy node with a typical slope. One in a small part that hangs by light edges would be a poor ground."""
    heavy = (sizes >= sizes.mean()).nonzero()[0]
    return int(heavy[np.argsort(slopes[heavy] / sizes[heavy])[len(heavy) // 2]]) if len(heavy) else 0
