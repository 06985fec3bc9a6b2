"""Chooses where to split a node, from the solution of its relaxation."""

from __future__ import annotations

import math

import numpy as np

from relaxkit.checker.branch import Split, is_best_at_an_end
from relaxkit.checker.facts import Facts
from relaxkit.linalg.arrays import Bools, Floats, row_dots, totals
from relaxkit.linalg.quadratics import Quadratics
from relaxkit.modeling.moments import Moments
from relaxkit.reductions.lift import Lift

_CLEARLY_UNDECIDED = 0.02
"""A variable with separate values is split before any interval if it is this far, on a scale of 1, from taking one."""

_LEAST_DEVIATION = 1e-5
"""An interval is split only if its variable's standard deviation is this share of it. Less is the solver's error."""

_LEAST_TENSION = 0.05
"""Intervals go before the other discrete variables only if their products explain this share of the gap. Under a big M,
a binary that is off by 1e-7 may explain all of it."""

_NARROWEST = 1e-9
"""No interval is split once it is this share of its ends."""

_END_SHARE = 0.25
"""An interval is split at the mean, but no nearer than this share to an end, so that both sides shrink."""

_IDLE_WEIGHT = 0.01
"""The weight of a variable in no term with a multiplier, relative to that of the heaviest."""


def split_of(facts: Facts, variable: int, mean: float) -> Split:
    """A split of this variable near its mean, with a smaller box on either side."""
    program = facts.program
    lower, upper = float(program.lower[variable]), float(program.upper[variable])
    if program.discrete[variable]:
        return Split(variable, min(max(float(math.floor(mean)), lower), upper - 1))
    if is_best_at_an_end(facts, variable):
        return Split(variable, None)
    margin = _END_SHARE * (upper - lower)
    return Split(variable, min(max(float(mean), lower + margin), upper - margin))


def chosen_split(
    lift: Lift, moments: Moments | None, row_weights: Floats, intervals: bool, lacking: float
) -> Split | None:
    """The split that promises most, or None if none would help.

    Parameters
    ----------
    lift : Lift
    moments : Moments or None
        None if the relaxation has no solution to go by.
    row_weights : (rows,) array
        The sizes of the multipliers of the program's rows.
    intervals : bool
        Whether continuous variables and unbounded whole numbers may be split.
    lacking : float
        How far the relaxation's value is from pruning the node.
    """
    facts, program, singles = lift.reduced.facts, lift.program, lift.reduced.singles
    extent, hole = program.upper - program.lower, (singles.hole_lower + singles.hole_upper) / 2
    has_hole = (singles.hole_lower < singles.hole_upper) & (program.lower < hole) & (hole < program.upper)
    has_hole &= ~program.discrete
    jumps = has_hole | (program.discrete & ~program.fixed & (intervals | np.isfinite(extent)))

    def split(scores: Floats, among: Bools, mean: Floats) -> Split:
        j = int(np.where(among, scores, -1).argmax())
        return Split(j, float(hole[j])) if has_hole[j] else split_of(facts, j, mean[j])

    if moments is None:
        middle = np.where(np.isfinite(extent), program.lower, 0) + np.nan_to_num(extent, posinf=0) / 2
        return split(np.where(program.in_products, 1.0, 0.0), jumps, middle) if jumps.any() else None
    mean = moments.vectors @ moments.vectors[0]
    deviations = moments.vectors - np.outer(mean, moments.vectors[0])
    variance = row_dots(deviations, deviations) + (
        0 if moments.correction is None else moments.correction.diagonal()
    )
    deviation = np.sqrt(variance.clip(0))
    # The square of a variable with a hole is held by the hole's row on either side of a split, and says nothing.
    weights = _tension(program.cost, np.ones(1), deviations, has_hole)
    weights += _tension(program.rows, row_weights, deviations, has_hole)
    tension, weights = weights, weights / (weights.max() or 1) + _IDLE_WEIGHT

    offset = np.abs(
        mean - np.where(has_hole, hole, program.lower + np.where(program.two_valued, extent, 0) / 2)
    )
    with np.errstate(all="ignore"):
        undecided = np.where(
            has_hole | program.two_valued,
            1 - offset / np.hypot(offset, deviation).clip(np.where(has_hole, 1e-300, extent / 2)),
            np.maximum(2 * np.abs(mean - np.round(mean)), deviation.clip(max=1)),
        )
        spread = deviation / extent
    if (clear := jumps & (undecided > _CLEARLY_UNDECIDED)).any():
        return split(undecided * weights, clear, mean)
    is_wide = extent > _NARROWEST * np.maximum(np.abs(program.lower), np.abs(program.upper))
    is_spread = program.in_products & ~program.discrete & lift.boxed & is_wide & (spread > _LEAST_DEVIATION)
    explains_gap = tension[is_spread].sum() >= _LEAST_TENSION * lacking
    if intervals and is_spread.any() and (explains_gap or not jumps.any()):
        return split(spread * weights, is_spread, mean)
    return split(undecided * weights, jumps, mean) if jumps.any() else None


def _tension(functions: Quadratics, weights: Floats, deviations: Floats, has_hole: Bools) -> Floats:
    """For each variable, how far the weighted terms that hold it are from their values at the mean."""
    is_held = (functions.left == functions.right) & ~functions.factored & has_hole[functions.left.clip(0)]
    terms, width = functions.where((functions.left != 0) & ~is_held), len(deviations)
    covariances = Quadratics.monomials(terms.left, terms.right, terms.factors).on_gram(deviations)
    sizes = np.abs(weights[terms.row] * terms.weight * covariances)
    return sum(
        (totals(end[end > 0], sizes[end > 0], width) for end in (terms.left, terms.right)), np.zeros(width)
    )
