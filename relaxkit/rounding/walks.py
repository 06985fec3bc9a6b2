"""Sets the compiled loops going from starting points, several at a time where each has enough to do."""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from relaxkit.control import relative_gap
from relaxkit.linalg.arrays import Floats, Ints, marked
from relaxkit.linalg.threads import side_by_side
from relaxkit.rounding.candidates import Candidates
from relaxkit.rounding.coordinate_descent import descend
from relaxkit.rounding.effort import Effort, descents_for, interpreted_steps
from relaxkit.rounding.flips import flips, walk_by_flips
from relaxkit.rounding.kernel import walk
from relaxkit.rounding.landscape import Landscape
from relaxkit.rounding.moves import RANDOM_RANGE, Walker

End = tuple[float, Floats]
_NO_SWEEP: Ints = np.zeros(0, dtype=np.int64)

_TOY = 40
"""A model with no more variables mostly stops after a few runs, before Numba is worth loading."""

_FIRST_TEMPERATURES, _LAST_TEMPERATURE = (0.3, 0.15, 0.45), 0.04
"""Shares of a typical uphill step. The runs take turns, as the best one differs by family, and cool geometrically."""

_BATCH, _LONG_RUN = 4, 50_000
"""Runs of this many steps take several times as long as starting a thread, and go side by side. The batches do not
depend on the number of threads, so neither does the result."""

_REPEATS, _SAME_COST = 4, 1e-7
"""A search that has found its best cost more often than this has little more to find."""

_FEWEST_FOR_DESCENT, _MOST_TERMS_FOR_DESCENT = 60, 30
"""With fewer variables, or more terms for each, Newton's method is quicker than coordinate descent."""

_LEAST_STIFFNESS, _LEAST_SIZE = 0.1, 1 / 16
"""A variable counts as having this share of the mean curvature, and of its unit, however flat or small it is."""

_ROW_TOLERANCE = 1e-12
"""A row's running value may drift by this share of its terms."""

_BAND = 2
"""The edges beyond its boundary that a cut may move by."""

_BAND_STEPS, _MOST_SLOWER = 0.4, 4
"""A narrow band gets this share of the steps of a run on the whole graph, and so cools up to this many times slower."""

_PADDING = 8
"""Threads that write to one cache line hold each other up, so this many numbers lie around a walker's own."""


class _Run(NamedTuple):
    start: Floats
    sweep_order: Ints = _NO_SWEEP
    temperatures: Floats = np.zeros(0)
    moving: Ints | None = None
    """The variables that it moves, if not all."""


def search(
    landscape: Landscape,
    candidates: Candidates,
    points: Floats,
    effort: Effort,
    rng: np.random.Generator,
    is_enough: Callable[[float], bool],
) -> list[End]:
    """The costs and ends of threshold sweeps, and of annealing from the best of those and the `points`. Best first."""
    ends: list[End] = []
    if landscape.is_constrained and len(flippable := landscape.two_valued.nonzero()[0]):
        lowest = np.where(landscape.two_valued, landscape.lower, points[0])
        orders = [flippable[np.argsort(-scores[flippable], kind="stable")] for scores in candidates.scores()]
        # Where -z is as good as z, a sweep from the other end meets the same points.
        ways = (1,) if landscape.is_mirrored else (1, -1)
        ends = _ends(landscape, [_Run(lowest, order[::way].copy()) for order in orders for way in ways], rng)
    cooling = [
        temperature * (_LAST_TEMPERATURE / temperature) ** np.linspace(0, 1, effort.passes)
        for temperature in _FIRST_TEMPERATURES[: effort.runs]
    ]
    runs = [
        _Run(points[run % len(points)], temperatures=cooling[run % len(cooling)])
        for run in range(effort.runs)
    ]
    least, best = min(ends, key=itemgetter(0), default=(math.inf, points[0]))
    if least < math.inf:
        runs[0] = runs[0]._replace(start=best)
        if (near := _near_cut(landscape, best)) is not None:
            slower = int(np.clip(_BAND_STEPS * len(best) / (len(near) + 1), 1, _MOST_SLOWER))
            runs[0] = _Run(best, temperatures=cooling[0].repeat(slower), moving=near)
    batch, costs = _BATCH if _is_long(landscape, runs[0]) else 1, list[float]()
    for first in range(0, len(runs), batch):
        if ends and is_enough(min(cost for cost, _ in ends)):
            break
        ends += (fresh := _ends(landscape, runs[first : first + batch], rng))
        costs += [cost for cost, _ in fresh]
        if sum(relative_gap(cost, min(costs)) < _SAME_COST for cost in costs) > _REPEATS:
            break
    return sorted(ends, key=itemgetter(0))


def _near_cut(landscape: Landscape, z: Floats) -> Ints | None:
    """The spins within a few edges of the cut z, if the cost is the weight of a cut in a sparse graph.

    Annealing refines such a cut by moving its boundary. A spin that flips far from there only flips back.
    """
    cost = landscape.cost
    if (
        cost.is_dense
        or len(cost.weights)
        or landscape.program.denominator is None
        or not landscape.is_mirrored
    ):
        return None
    edges = cost.base.tocoo()
    if (edges.data > 0)[edges.row != edges.col].any():
        return None
    is_near = marked(edges.row[z[edges.row] != z[edges.col]], len(z))
    for _ in range(_BAND):
        is_near[edges.row[is_near[edges.col]]] = True
    return is_near.nonzero()[0]


def descended(landscape: Landscape, z: Floats, rng: np.random.Generator) -> Floats:
    return _ends(landscape, [_Run(z)], rng)[0][1]


def by_coordinates(landscape: Landscape, z: Floats) -> Floats | None:
    """A local optimum in the continuous variables, if the model is large and sparse, and single moves reach one."""
    free, program = landscape.continuous.nonzero()[0], landscape.program
    is_sparse = len(landscape.rows.row) < _MOST_TERMS_FOR_DESCENT * len(free) and not len(
        landscape.rows.factors
    )
    if (
        len(free) < _FEWEST_FOR_DESCENT
        or not is_sparse
        or program.denominator
        or program.cones.semidefinite
        or landscape.tables is None
    ):
        return None
    walker = _walker(landscape, z, 0)
    lower, upper = landscape.limits_at(z)
    stiffness = landscape.cost.row_norms()
    limits = np.column_stack([lower, upper, stiffness.clip(_LEAST_STIFFNESS * stiffness[free].mean() or 1.0)])
    sizes = landscape.functions.absolute().at(np.maximum(np.abs(z), _LEAST_SIZE * landscape.units))
    is_at_rest = descend.for_work(math.inf)(
        landscape.tables, walker, free, limits, sizes, np.zeros((2, len(sizes)))
    )
    return walker.z if is_at_rest else None


def _is_long(landscape: Landscape, run: _Run) -> bool:
    """Rows make a step about three times as dear, about a third of the moves are taken, and a few descents follow."""
    assert landscape.tables is not None
    per_pass = len(run.start) * (3 if landscape.is_constrained else 1) + len(landscape.tables.link_slot) // 3
    return int(landscape.movable.sum()) > _TOY and per_pass * (len(run.temperatures) + 3) >= _LONG_RUN


def _ends(landscape: Landscape, runs: list[_Run], rng: np.random.Generator) -> list[End]:
    movable = landscape.movable.nonzero()[0]
    descents = descents_for(landscape)
    work = (
        sum(interpreted_steps(landscape, len(run.temperatures)) for run in runs)
        if len(movable) <= _TOY
        else math.inf
    )
    tables, seeds = landscape.tables, rng.integers(RANDOM_RANGE, size=len(runs))
    assert tables is not None
    only_flips = not (landscape.is_constrained or len(tables.weights)) and tables.two_valued[movable].all()
    kernel = (flips if only_flips else walk).for_work(work)
    walkers = [_walker(landscape, run.start, seed) for run, seed in zip(runs, seeds, strict=True)]

    def walk_one(number: int) -> None:
        run, walker = runs[number], walkers[number]
        if only_flips:
            walk_by_flips(kernel, tables, walker, movable, run.temperatures, descents)
        else:
            moving = movable if run.moving is None else run.moving
            kernel(tables, walker, moving, run.sweep_order, run.temperatures, descents)

    with np.errstate(all="ignore"):
        side_by_side(walk_one, range(len(runs)), _is_long(landscape, runs[0]))
    return [(float(w.record[0]), w.best if w.record[0] < math.inf else w.z) for w in walkers]


def _walker(landscape: Landscape, start: Floats, seed: int) -> Walker:
    tables, cost = landscape.tables, landscape.cost
    assert tables is not None
    image, projections = cost.base @ start, start @ tables.vectors
    values, tolerances = np.array([0.0, 1.0]), np.zeros(2)
    if landscape.is_constrained:
        values = landscape.functions.at(start)
        values[1] += landscape.program.denominator is None
        tolerances = _ROW_TOLERANCE * landscape.functions.absolute().at(
            np.maximum(np.abs(start), landscape.program.discrete)
        )
    values[0] = start @ image + cost.weights @ projections[: len(cost.weights)] ** 2
    in_slots = landscape.influence @ start if len(tables.slot_row) else np.zeros(0)
    numbers, counters = (
        np.zeros(2 * len(values) + 1 + 2 * _PADDING),
        np.zeros(2 + 2 * _PADDING, dtype=np.int64),
    )
    record, penalties, own_values = np.split(numbers[_PADDING:-_PADDING], [1, 1 + len(values)])
    violated, random = np.split(counters[_PADDING:-_PADDING], 2)
    record[0], own_values[:], random[0] = math.inf, values, seed
    slopes = 2 * image, in_slots, projections
    return Walker(
        start.copy(), own_values, tolerances, *slopes, penalties, start.copy(), record, violated, random
    )
