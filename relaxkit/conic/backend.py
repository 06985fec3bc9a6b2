"""The interface of a conic solver."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from relaxkit.backend import Backend
from relaxkit.cones import Cones
from relaxkit.conic.problem import ConicProblem, Solution
from relaxkit.control import Settings, Status
from relaxkit.linalg.arrays import Floats


@dataclass(frozen=True, eq=False)
class Size:
    """The dimensions of the problem that a backend would be given, known before that problem is built."""

    scalars: int
    nonzeros: float
    cones: Cones
    orders: tuple[int, ...] = ()
    coupling_rows: int = 0
    """How many rows tie entries of X together, rather than bound one of its coordinates."""
    stored: int = 0
    """How many coefficients the rows have while their factors are not multiplied out."""
    lengths: Floats = field(default_factory=lambda: np.zeros(0))
    """The `effective_lengths` of the rows on X, followed by one for each null vector."""
    entry_rows: int = 0
    """How many linear rows speak of one entry of X, besides its first row, and of no scalar."""
    pairs: float = 0.0
    """The sum over the cones of the square of their number of coefficients. Each linear row is a cone."""
    has_dense_cost: bool = False
    """Whether the cost on X has factors, or terms in a good share of the entries."""


class Estimate(NamedTuple):
    seconds: float
    memory: float
    """In bytes."""
    iterations: int | None = None
    """For a first-order method, how many the time allows for. `auto` gives up on it after many more."""


class Trial(Estimate):
    """For a quick method that may stall. All backends are then asked again, this one for its next method."""


class ConicBackend(Backend, ABC):
    """A solver for `ConicProblem`. Implement `solve`; implement `estimate` to take part in `auto`.

    The problem arrives scaled, finite and in the orientation with the better estimate. Unless `takes_blocks`
    is set it is flat, has at least one variable and one row, and its equalities and columns are independent.
    """

    takes_blocks: ClassVar[bool] = False
    warm_starts: ClassVar[bool] = False
    """Whether it goes on cheaply from an earlier solution, as a first-order method does."""
    bounds_entries: ClassVar[bool] = False
    """Whether a bound on every entry of a block costs it little. It then gets all such cuts at once."""

    @abstractmethod
    def solve(self, problem: ConicProblem, settings: Settings) -> Solution:
        """Solve to `settings.tol`, and return the last iterate once `settings.budget` is exhausted."""

    def estimate(self, size: Size) -> Estimate | None:
        """The time and memory that a problem of this size needs, or None to stay out of `auto`."""
        return None

    def clique_cost(self, order: int) -> float:
        """The relative cost of one block, by which a chordal decomposition merges its cliques."""
        return float(order + 4) ** 3

    def attempts(
        self, problem: ConicProblem, settings: Settings, start: Solution | None
    ) -> Iterator[Solution]:
        """Ever more accurate solutions. They are drawn until one of them proves a bound within `tol`.

        A proof loses some accuracy, so `solve` is asked for more than the user was.
        """
        for tightening in (1e-2, 1e-5):
            solution = self.solve(problem, replace(settings, tol=max(settings.tol * tightening, 1e-12)))
            yield solution
            if solution.status is not Status.SOLVED:
                return
