"""How much annealing a model gets. It depends on the model alone, never on the clock.

A *step* is one trial move of one variable, and a *pass* tries each variable once.
"""

from __future__ import annotations

from typing import NamedTuple

from relaxkit.rounding.landscape import Landscape

_TINY = 12
"""With no more variables and no rows, the hyperplanes have already tried a good share of the corners."""

_STEPS_IF_SMALL, _STEPS_IF_LARGE, _SMALL = 300_000, 200_000, 400
"""The steps of all runs together, which take a few milliseconds. A larger model's steps miss the cache."""

_LINKS_PER_STEP = 10
"""Updating this many slopes of rows takes as long as a step."""

_PASSES_PER_VARIABLE, _FEWEST_PASSES = 4, 10
_MOST_PASSES, _MOST_CONSTRAINED_PASSES, _CONSTRAINED_UP_TO = 100, 300, 1000
"""The length of a run. Rows call for slower cooling, where the model is small enough to afford it."""

_USEFUL_PASSES, _STEPS_OF_A_RUN = 30, 30_000_000
"""A huge model gets a run of about a second, but no shorter than it takes to cool."""

_FEWEST_RUNS, _VARIABLES_PER_RUN, _VARIABLES_PER_CONSTRAINED_RUN = 3, 5, 2
"""The most runs grow with the model, since a small one has few valleys."""

_DENSE_ENTRIES, _FEWEST_DENSE_PASSES = 4_000_000, 8
"""A continuous variable moves at almost every step, so a pass then reads all of a dense cost."""

_FEWEST_DESCENTS, _DESCENTS, _CONTINUOUS_DESCENTS = 3, 30, 1000
"""Discrete moves soon run out, while continuous ones converge only linearly."""

_DEARER_WITH_ROWS = 4
"""Even one row makes an interpreted step this many times dearer, since a forbidden move tries several partners."""


class Effort(NamedTuple):
    runs: int
    passes: int


def effort_for(landscape: Landscape) -> Effort:
    """A few hundred thousand steps in all, but at least one run that is long enough to be of use."""
    assert landscape.tables is not None
    size, is_constrained = int(landscape.movable.sum()), landscape.is_constrained
    if size <= _TINY and not is_constrained:
        return Effort(runs=2, passes=4)
    in_rows = len(landscape.tables.link_slot) // _LINKS_PER_STEP
    longest = _MOST_CONSTRAINED_PASSES if is_constrained and size <= _CONSTRAINED_UP_TO else _MOST_PASSES
    affordable = min(_STEPS_IF_SMALL // (in_rows + 1), _STEPS_OF_A_RUN // size)
    least = _FEWEST_DESCENTS if landscape.has_heavy_rows else _USEFUL_PASSES
    passes = min(max(_PASSES_PER_VARIABLE * size, _FEWEST_PASSES), longest, max(least, affordable))
    runs = (_STEPS_IF_SMALL if size <= _SMALL else _STEPS_IF_LARGE) // ((size + in_rows) * passes)
    each = _VARIABLES_PER_CONSTRAINED_RUN if is_constrained else _VARIABLES_PER_RUN
    runs = min(max(runs, 1), _FEWEST_RUNS + size // each)
    if landscape.continuous.any() and landscape.cost.is_dense:
        passes = min(passes, max(_FEWEST_DENSE_PASSES, _DENSE_ENTRIES // size**2))
    return Effort(runs, passes)


def descents_for(landscape: Landscape) -> int:
    """The most passes that only go down. Where a polish follows, dense rows are left to that."""
    assert landscape.tables is not None
    if landscape.needs_polish or landscape.has_heavy_rows:
        return min(max(_STEPS_IF_SMALL // (len(landscape.tables.link_slot) + 1), _FEWEST_DESCENTS), _DESCENTS)
    return _CONTINUOUS_DESCENTS if landscape.continuous.any() else _DESCENTS


def interpreted_steps(landscape: Landscape, passes: int) -> float:
    """The work of one run as `Kernel` counts it, with a few descents, and a third of the slopes updated at a step."""
    size = int(landscape.movable.sum())
    # The first row of a ratio mostly just keeps its denominator positive, and forbids next to no move.
    has_rows = landscape.rows.count > (landscape.program.denominator is not None)
    return size * (passes + 5) * (8 + size // 3) * (_DEARER_WITH_ROWS if has_rows else 1)
