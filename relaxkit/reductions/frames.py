"""Chooses the scale of each variable in the lift, so that the solution has entries of about 1."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from relaxkit.linalg.arrays import EPS, Bools, Floats, power_of_two
from relaxkit.modeling.data import FAR
from relaxkit.modeling.units import balanced_units
from relaxkit.reductions.chain import Reduced

WIDEST = 1e28
"""Scales stay within this factor of 1, and a wider box counts as none."""

LOOSE = 2.0**8
"""A bound this many of the variable's units away is loose: it does not set the scale."""


class Focus(NamedTuple):
    """Where an earlier solve has located the solution: about `units` around the user's point `centre`."""

    centre: Floats
    units: Floats


def change_of_variables(reduced: Reduced, boxed: Bools, focus: Focus | None) -> tuple[Floats, Floats, Bools]:
    """The shift and the scale of each variable, and which of the `boxed` ones they map to [-1, 1].

    There the bounds read `X[i, i] <= X[0, 0]`, so spins, binaries and boxes all look alike to a solver.
    """
    program, proven = reduced.program, reduced.facts.program
    movable = ~program.fixed & ~reduced.kept
    extent = np.maximum(np.abs(program.lower), np.abs(program.upper))
    units = _natural_units(reduced, boxed) if focus is None else np.minimum(focus.units, extent)
    half_width = (proven.upper - proven.lower) / 2
    fitted = boxed & (program.two_valued | ((half_width <= LOOSE * units) & (half_width > 1 / WIDEST)))
    scale = np.where(movable, power_of_two(units.clip(1 / WIDEST, WIDEST)), 1.0 * ~program.fixed)
    shift = np.where(program.fixed, program.lower, 0.0)
    shift[fitted], scale[fitted] = box_to_unit(*_centred_on_holes(reduced)[:, fitted])
    shift[np.abs(shift) < 1e-30] = 0
    scale[0], shift[0] = 1, 0
    return shift, scale, fitted


def box_to_unit(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The shift and the scale under which [-1, 1] covers each interval. A single value gets the scale 0."""
    middle, extent = (low + high) / 2, np.maximum(np.abs(low), np.abs(high))
    # Whole numbers halve exactly. Other boxes are widened by what rounding may have cost.
    is_inexact = (low < high) & ((low != np.round(low)) | (high != np.round(high)))
    return middle * (np.abs(middle) > EPS * (high - low)), (high - low) / 2 + 8 * EPS * extent * is_inexact


def _centred_on_holes(reduced: Reduced) -> Floats:
    """The lower and upper ends of the box. One that tightening has found is widened to be symmetric about its hole.

    The row of the hole then stays a bound on `X[i, i]` alone, which a low-rank solver meets by projection. As a
    penalty it is active for most variables, and the solver stalls.
    """
    box, original, singles = reduced.facts.program, reduced.facts.original, reduced.singles
    ends = np.array([box.lower, box.upper])
    is_inside = (box.lower < singles.hole_lower) & (singles.hole_upper < box.upper)
    chosen = is_inside & (singles.hole_lower < singles.hole_upper) & np.isinf(original.upper - original.lower)
    chosen &= np.isfinite(box.upper - box.lower) & ~box.discrete
    middle = (singles.hole_lower + singles.hole_upper)[chosen] / 2
    reach = np.abs(ends[:, chosen] - middle).max(axis=0)
    ends[:, chosen] = middle - reach, middle + reach
    return ends


def _natural_units(reduced: Reduced, boxed: Bools) -> Floats:
    """The extent of a narrow box. For a wide one, the size at which the variable's terms balance the others."""
    program = reduced.program
    extent = np.maximum(np.abs(program.lower), np.abs(program.upper))
    is_wide = ~program.fixed & (extent > FAR)
    if not is_wide.any():
        return extent
    nearest = np.maximum(np.maximum(program.lower, -program.upper), 1)
    # A nonconvex variable tends to the ends of its box, so it starts from there.
    units = np.where(is_wide & ~boxed, nearest, extent)
    units = balanced_units(program.functions, units, is_wide & ~reduced.kept)
    return np.minimum(np.where(is_wide & (nearest > 1), np.maximum(units, nearest), units), extent)
