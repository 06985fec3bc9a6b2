"""The interface of a rounding heuristic, and the loop that runs them in turn."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from relaxkit.linalg.arrays import Floats
from relaxkit.modeling.moments import Moments
from relaxkit.reductions.lift import Lift
from relaxkit.rounding.candidates import Candidates
from relaxkit.rounding.incumbent import Incumbent

_WORK, _WORK_PER_VARIABLE, _FEWEST, _MOST = 2_000_000, 250, 4, 30
"""The random hyperplanes of one round: as many as this much work allows, within these limits."""


class Round:
    """What the heuristics share while they round one solution. All points are those of the reduced program.

    Attributes
    ----------
    starts : list of (width,) arrays
        Promising points that may still miss their rows, for the polish.
    is_over : bool
        Set by a heuristic after which no other can gain.
    """

    def __init__(
        self, incumbent: Incumbent, vectors: Floats, is_convex: bool, given: Sequence[Floats]
    ) -> None:
        self.incumbent, self.vectors, self.is_convex, self.given = incumbent, vectors, is_convex, given
        self.starts: list[Floats] = []
        self.is_over = False

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(self.vectors @ self.vectors[0])

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates(self.incumbent.landscape, self.vectors)

    @cached_property
    def points(self) -> Floats:
        """The user's own points, and then those of the hyperplanes, best first. Each is a row."""
        landscape = self.incumbent.landscape
        work = len(landscape.rows.row) + _WORK_PER_VARIABLE * int(landscape.movable.sum()) + 1
        points = self.candidates.points(self.incumbent.rng, int(np.clip(_WORK // work, _FEWEST, _MOST)))
        points = points[landscape.ranking(points)]
        return np.vstack([*map(landscape.placed, self.given), points]) if self.given else points


class Heuristic(NamedTuple):
    """`run` offers points to the round's incumbent. Heuristics run by increasing `stage`."""

    stage: int
    run: Callable[[Round], None]


@cache
def heuristics() -> list[Heuristic]:
    names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    modules = (import_module(f"{__package__}.{name}") for name in names)
    return sorted(
        (module.HEURISTIC for module in modules if hasattr(module, "HEURISTIC")), key=lambda item: item.stage
    )


def round_moments(incumbent: Incumbent, lift: Lift, moments: Moments, given: Sequence[Floats] = ()) -> None:
    """Look for a better point than the incumbent's, until it meets the bound.

    The effort depends on the model and not on the clock, so a seed gives the same point, unless a limit cuts in
    or the polish uses up its `Allowance`.

    Parameters
    ----------
    incumbent : Incumbent
    lift : Lift
        That of the solve which gave the moments.
    moments : Moments
    given : sequence of (width,) arrays
        Points z = (1, x) from the user's own rounding.
    """
    incumbent.use_frame_of(lift)
    given = [lift.reduced.centred(z) for z in given]
    for z in given:
        incumbent.offer_nearby(z)
    current = Round(incumbent, _with_all_variance(moments, incumbent.rng), lift.is_convex, given)
    with np.errstate(all="ignore"):
        for heuristic in heuristics():
            if current.is_over or incumbent.is_closed:
                break
            if incumbent.is_out_of_time:
                incumbent.offer(incumbent.landscape.placed(current.mean))
                break
            heuristic.run(current)


def _with_all_variance(moments: Moments, rng: np.random.Generator) -> Floats:
    """The factor, with a random column for the variance that weak blocks have left outside it."""
    if moments.correction is None:
        return moments.vectors
    spread = np.sqrt(moments.correction.diagonal().clip(0)) * rng.normal(size=len(moments.vectors))
    spread[0] = 0
    return np.column_stack([moments.vectors, spread])
