"""Keeps the best point that passed the original model's check, and looks for a better one."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from relaxkit.algebra.arrays import Floats, Ints
from relaxkit.control import Settings
from relaxkit.relax.presolve import Reduced
from relaxkit.relax.result import relative_gap
from relaxkit.relax.rounding.candidates import Candidates
from relaxkit.relax.rounding.effort import effort_for, interpreted_steps
from relaxkit.relax.rounding.kernel import walk
from relaxkit.relax.rounding.landscape import Landscape
from relaxkit.relax.rounding.moves import Walker
from relaxkit.relax.rounding.polish import Subproblem

_NO_SWEEP: Ints = np.zeros(0, dtype=np.int64)


class Incumbent:
    """`point` is a z of the original program, or None, and `cost` is its cost there.

    The effort depends on the model's size and never on the clock, so a seed gives the same point every time.
    """

    def __init__(self, reduced: Reduced, settings: Settings) -> None:
        self._reduced, self._settings = reduced, settings
        self._rng = np.random.default_rng(settings.seed)
        self.point: Floats | None = None
        self.cost = math.inf
        self._evaluations, self._polishes, self._has_walked = 0, 0, False

    @cached_property
    def _landscape(self) -> Landscape:
        return Landscape(self._reduced)

    def closes(self, bound: float) -> bool:
        return self.point is not None and (
            bound >= self.cost or relative_gap(self.cost, bound) <= self._settings.tol
        )

    def offer(self, z: Floats) -> float:
        """Keep the point if it is feasible and better. Returns its cost, or infinity if it is infeasible."""
        original = self._reduced.original
        z = self._reduced.restored(original.snapped(z))
        with np.errstate(all="ignore"):
            if not (np.abs(z) < 1e100).all() or not original.is_feasible(z):
                return math.inf
        cost = original.cost_at(z)
        if cost < self.cost:
            self.point, self.cost = z, cost
        return cost

    def offer_nearby(self, z: Floats) -> float:
        """Offer the point or, if it just misses its constraints, the nearest that does not."""
        if (cost := self.offer(z)) < math.inf or not self._landscape.needs_polish:
            return cost
        problem = Subproblem(self._landscape, self._landscape.placed(z), self._landscape.continuous)
        return self.offer(problem.point(problem.repaired(problem.start)))

    def improve(self, vectors: Floats, bound: float, is_convex: bool) -> None:
        if is_convex:
            self.offer_nearby(vectors @ vectors[0])
            return
        landscape = self._landscape
        size = int(landscape.movable.sum())
        if (every := landscape.all_points()) is not None:
            # So few points are tried sooner than a search is set up.
            if self.point is None:
                self.offer(every[landscape.ranking(every)[0]])
            if self.point is not None:
                return
        candidates = Candidates(landscape, vectors)
        points = candidates.points(
            self._rng, int(np.clip(2e6 // (len(landscape.rows.row) + 250 * size + 1), 4, 30))
        )
        points = points[landscape.ranking(points)]
        if size <= 100:
            self.offer_nearby(points[0])
        if size and not self.closes(bound):
            starts = [landscape.placed(candidates.mean)]
            if landscape.needs_polish and not landscape.has_jumps:
                self._polish_several([points[0], starts.pop()], bound)
            # Without jumps the walk only offers other starts, which a nearly closed gap has no need of.
            if starts or relative_gap(self.cost, bound) > 0.02:
                starts += self._walked(candidates, points, bound)[:3]
            if landscape.needs_polish and not self.closes(bound):
                self._polish_several([*starts, *points[1 - landscape.has_jumps :]], bound)
            # With no feasible point in sight the relaxation is a poor guide, so start further from it.
            for spread in range(2, 8) if size <= 300 and not landscape.needs_polish else ():
                if self.point is None and not self._settings.budget.exhausted():
                    scattered = points + spread / 4 * landscape.program.units * self._rng.normal(
                        size=points.shape
                    )
                    self._walked(candidates, landscape.placed(scattered), bound)
            if self.point is None and (landscape.movable & ~landscape.continuous).any():
                self._dive(candidates.mean)

    def polish(self, z: Floats) -> None:
        if self._landscape.continuous.any():
            self._polished(self._landscape.placed(z))

    def _is_over(self, bound: float) -> bool:
        return self.closes(bound) or self._settings.budget.exhausted() is not None

    def _walked(self, candidates: Candidates, points: Floats, bound: float) -> list[Floats]:
        """Run the local search from threshold sweeps and from the best points; return its ends, best first."""
        landscape = self._landscape
        # One continuous variable cannot move along an equality, so there the walk is only for the jumps.
        is_stuck = landscape.is_equality.any() or landscape.program.cones.semidefinite or len(points[0]) <= 50
        if (landscape.needs_polish and is_stuck and not landscape.has_jumps) or landscape.arrays is None:
            self.offer(points[0])
            return []
        size, (runs, passes) = int(landscape.movable.sum()), effort_for(landscape)
        # Later rounds of a cut loop start close to where the first one did, and get less.
        if self._has_walked and self.point is not None:
            runs = 1 + runs // 5
        self._has_walked = True
        starts = [(points[run % len(points)], _NO_SWEEP, passes) for run in range(runs)]
        if landscape.is_constrained and len(flippable := landscape.two_valued.nonzero()[0]):
            lowest = np.where(landscape.two_valued, landscape.lower, points[0])
            orders = [
                flippable[np.argsort(-scores[flippable], kind="stable")] for scores in candidates.scores()
            ]
            starts = [(lowest, order[::way].copy(), 0) for order in orders for way in (1, -1)] + starts
        ends: list[tuple[float, Floats]] = []
        repeats, least = 0, math.inf
        for number, (start, order, count) in enumerate(starts):
            if (
                count
                and ends
                and number == len(starts) - runs
                and (best := min(ends, key=_first))[0] < math.inf
            ):
                start = best[1]
            heat = (0.3, 0.15, 0.45)[(number + runs - len(starts)) % 3]
            # A toy mostly stops after a few runs, before Numba is worth loading; a larger model needs it at once.
            kernel = walk.for_work(interpreted_steps(size, count) if size <= 40 else math.inf)
            ends.append(self._walk(start, order, heat * (0.04 / heat) ** np.linspace(0, 1, count), kernel))
            cost = ends[-1][0]
            if count:
                repeats, least = _repeats(repeats, cost, least), min(least, cost)
            if (
                self._settings.budget.exhausted()
                or relative_gap(cost, bound) <= self._settings.tol
                or repeats == 4
            ):
                break
        ends.sort(key=_first)
        for cost, z in ends:
            if cost >= self.cost or self.offer(z) < math.inf:
                break
        return [z for _, z in ends]

    def _walk(
        self, start: Floats, order: Ints, heats: Floats, kernel: Callable[..., Any]
    ) -> tuple[float, Floats]:
        landscape, arrays = self._landscape, self._landscape.arrays
        assert arrays is not None
        values = landscape.functions.at(start)
        values[0] = start @ (landscape.cost @ start[:, None])[:, 0]
        values[1] += landscape.program.denominator is None
        tolerances = 1e-12 * landscape.functions.absolute().at(
            np.maximum(np.abs(start), landscape.program.discrete)
        )
        in_slots = start @ landscape.influence if len(arrays.slot_row) else np.zeros(0)
        slopes = (2 * (landscape.cost.base @ start), in_slots, start @ arrays.vectors)
        descents = 30 if landscape.needs_polish or not landscape.continuous.any() else 1000
        movable, seed = landscape.movable.nonzero()[0], int(self._rng.integers(2**31))
        counters = np.full(1, math.inf), np.zeros(1, dtype=np.int64), np.full(1, seed)
        walker = Walker(
            start.copy(), values, tolerances, *slopes, np.zeros(len(values)), start.copy(), *counters
        )
        with np.errstate(all="ignore"):
            kernel(arrays, walker, movable, order, heats, descents)
        return float(walker.record[0]), walker.best if walker.record[0] < math.inf else walker.z

    def _polished(self, z: Floats, ceiling: float = math.inf) -> tuple[float, Floats]:
        problem = Subproblem(self._landscape, z, self._landscape.continuous)
        if ceiling < math.inf:
            ceiling -= min(1e-6, self._settings.tol / 10) * abs(ceiling)
        # Soft penalties can lead every start into one valley, so some starts are held close to where they are.
        self._polishes += 1
        x = problem.optimised(self._settings.budget, ceiling, is_firm=self._polishes % 3 == 0)
        self._evaluations += problem.evaluations
        return (math.inf, z) if x is None else (self.offer(z := problem.point(x)), z)

    def _polish_several(self, starts: list[Floats], bound: float) -> None:
        landscape = self._landscape
        size, jumps = int(landscape.continuous.sum()), (landscape.has_hole & landscape.movable).nonzero()[0]
        self._evaluations, idle, seen = 0, 0, set()
        best = (math.inf if len(jumps) else self.cost, starts[0])

        def is_spent(evaluations: int) -> bool:
            patience = 1 if self.point is not None else 10
            return self._is_over(bound) or self._evaluations * (1 + size / 100) > evaluations * patience

        for z in starts:
            key = (z[jumps] <= landscape.hole_lower[jumps]).tobytes() if len(jumps) else z.tobytes()
            if key not in seen:
                seen.add(key)
                found = self._polished(z, best[0])
                best, idle = (found, 0) if found[0] < best[0] else (best, idle + 1)
            gap = relative_gap(self.cost, bound)
            most_idle = 2 if gap < 0.02 else min(2 + size // 3, 12) if gap < 0.25 else 20
            if is_spent(400) or (idle >= most_idle and self.point is not None):
                break
        # Sending one variable across its hole pays only once the others have followed it.
        for j in np.tile(jumps, 2) if best[0] < math.inf else ():
            if is_spent(600):
                break
            z = best[1].copy()
            z[j] = landscape.hole_upper[j] if z[j] <= landscape.hole_lower[j] else landscape.hole_lower[j]
            best = min(best, self._polished(z, best[0]), key=_first)

    def _dive(self, mean: Floats) -> None:
        """Treat the discrete variables as continuous, and fix those closest to a value, a share at a time."""
        landscape = self._landscape
        z, free = mean.clip(landscape.lower, landscape.upper), landscape.movable.copy()
        while (
            len(open_ := (free & ~landscape.continuous).nonzero()[0])
            and not self._settings.budget.exhausted()
        ):
            problem = Subproblem(landscape, z, free)
            x = problem.optimised(self._settings.budget)
            z = z if x is None else problem.point(x)
            distance = np.abs(z - (whole := landscape.program.snapped(z)))[open_]
            chosen = open_[np.argsort(distance, kind="stable")[: 1 + len(open_) // 3]]
            z[chosen], free[chosen] = whole[chosen], False
        z = landscape.placed(z)
        if landscape.arrays is not None:
            self.offer(z := self._walk(z, _NO_SWEEP, np.zeros(0), walk.for_work(300.0 * len(z)))[1])
        if self.point is None and landscape.continuous.any():
            self._polished(z)


def _repeats(so_far: int, cost: float, best: float) -> int:
    """How often the best cost has been found again. A search that keeps finding it has little more to find."""
    return so_far + 1 if relative_gap(cost, best) < 1e-7 else so_far if cost >= best else 0


def _first(pair: tuple[float, Floats]) -> float:
    return pair[0]
