"""Keeps the best point that passed the user's own model."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from relaxkit.control import Settings, relative_gap
from relaxkit.linalg.arrays import Floats
from relaxkit.linalg.symmetric import Symmetric
from relaxkit.reductions.chain import Reduced
from relaxkit.reductions.lift import Lift
from relaxkit.rounding.allowance import Allowance
from relaxkit.rounding.landscape import Landscape
from relaxkit.rounding.structure import Choice, choices
from relaxkit.rounding.subproblem import Subproblem

_NEAR_ZERO = 1e-2
"""Where the bound is below this share of the cost's unit, `tol` is relative to that share instead."""


@dataclass
class Memory:
    """What the heuristics keep from one round to the next."""

    has_tried_all: bool = False
    """Whether every value of the discrete variables has had its turn."""
    has_annealed: bool = False
    has_searched_by_tabu: bool = False
    has_coordinate_descent_failed: bool = False
    polishes: int = 0
    evaluations: int = 0
    """Those that the present series of polishes has spent."""


class Incumbent:
    """The best feasible point so far, and the bound that it is held against.

    Parameters
    ----------
    reduced : Reduced
        Points are offered in its variables.
    settings : Settings
    trusts_bound : bool
        False where the bound rests on the user's cuts. A point that beats it is then kept, and shows them wrong.

    Attributes
    ----------
    point : (width,) array or None
        A z of the user's program.
    cost : float
        The cost there, or infinity.
    """

    def __init__(self, reduced: Reduced, settings: Settings, trusts_bound: bool = True) -> None:
        self.settings, self.rng, self._trusts_bound = (
            settings,
            np.random.default_rng(settings.seed),
            trusts_bound,
        )
        self.bound, self.cost_unit = -math.inf, 1.0
        self._found: list[tuple[float, Floats | None]] = [(math.inf, None)]
        self.memory, self.allowance = Memory(), Allowance(settings.budget)
        self.move_to(reduced)

    def move_to(self, reduced: Reduced) -> None:
        """Take points of another reduction of the same program from now on."""
        self.reduced = reduced
        self._landscape: Landscape | None = None
        self._subproblem: Subproblem | None = None
        self._choices: list[Choice] | None = None
        self._units: Floats | None = None
        self._cost_matrix: Symmetric | None = None

    def use_frame_of(self, lift: Lift) -> None:
        """Search at the lift's scale, and share its matrix of the cost if that is the program's own."""
        if self._units is None:
            coordinates, program = lift.coordinates, self.reduced.program
            self._units = np.where(program.fixed, 1, coordinates.scale + np.abs(coordinates.shift))
            if coordinates.cost.functions is program.cost and lift.order == program.width:
                self._cost_matrix = coordinates.cost_matrix
            self._landscape = self._subproblem = None

    @property
    def landscape(self) -> Landscape:
        if self._landscape is None:
            self._landscape = Landscape(self.reduced, self._units, self._cost_matrix)
        return self._landscape

    @property
    def choices(self) -> list[Choice]:
        if self._choices is None:
            self._choices = choices(self.landscape)
        return self._choices

    @property
    def cost(self) -> float:
        return self._found[-1][0]

    @property
    def point(self) -> Floats | None:
        return self._found[-1][1]

    @property
    def gap(self) -> float:
        return (
            0.0 if self.point is not None and self.bound >= self.cost else relative_gap(self.cost, self.bound)
        )

    @property
    def is_closed(self) -> bool:
        return self.gap <= self.settings.tol

    @property
    def is_out_of_time(self) -> bool:
        """After a limit the search goes on briefly for a first point, unless the rows make even that slow."""
        return self.settings.budget.exhausted() is not None and self.landscape.has_heavy_rows

    def raise_bound(self, bound: float, cost_unit: float | None = None) -> None:
        """Hold points to this bound. One that beats it by more than `tol` was not feasible after all, and goes."""
        self.bound, self.cost_unit = max(self.bound, bound), cost_unit or self.cost_unit
        while self._trusts_bound and self.beats(self.bound):
            self._found.pop()

    def beats(self, bound: float, cost: float | None = None) -> bool:
        """Whether this cost, or else the incumbent's, lies below a bound by more than `tol`."""
        size = max(abs(bound), _NEAR_ZERO * self.cost_unit) if math.isfinite(bound) else 0.0
        return (self.cost if cost is None else cost) < bound - self.settings.tol * size

    @property
    def reported_bound(self) -> float:
        """A point may use its tolerance to get just past the bound, which is then weakened to meet it."""
        return self.bound if self.beats(self.bound) else min(self.bound, self.cost)

    def offer(self, z: Floats) -> float:
        """Keep the point if it is feasible and better. Returns its cost, or infinity if it is not feasible."""
        original, proven = self.reduced.facts.original, self.reduced.facts.program
        with np.errstate(all="ignore"):
            # The lift leaves a pinned entry of a matrix variable open, and the point must have it exactly.
            z = np.where(proven.fixed, proven.lower, self.reduced.program.snapped(z))
            z = original.completed(original.snapped(self.reduced.restored(z)))
            cost = original.cost_at(z) if self.reduced.is_feasible(z) else math.inf
        if math.isnan(cost) or (self._trusts_bound and self.beats(self.bound, cost)):
            return math.inf
        if cost < self.cost:
            self._found.append((cost, z))
        return cost

    def offer_nearby(self, z: Floats) -> float:
        """Offer the point or, if it just misses its constraints, the nearest that does not."""
        if (cost := self.offer(z)) < math.inf or not self.landscape.needs_polish or not np.isfinite(z).all():
            return cost
        if self.is_out_of_time:
            return cost
        with np.errstate(all="ignore"):
            problem = self.subproblem_at(self.landscape.placed(z))
            return self.offer(problem.point(problem.repaired(problem.start, self.allowance)))

    def subproblem_at(self, z: Floats) -> Subproblem:
        """The program in its continuous variables, with the others as in z."""
        last, landscape = self._subproblem, self.landscape
        self._subproblem = last.restarted(z) if last else Subproblem(landscape, z, landscape.continuous)
        return self._subproblem
