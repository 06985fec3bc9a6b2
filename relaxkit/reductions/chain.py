"""The reductions of a program, in their order, and what is left after them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from relaxkit.checker.facts import DenominatorFloor, Facts
from relaxkit.checker.frame import NEARLY_FIXED
from relaxkit.errors import CertificateError
from relaxkit.linalg.arrays import Bools, Floats
from relaxkit.linalg.products import substituted
from relaxkit.linalg.quadratics import Quadratics
from relaxkit.modeling.feasibility import is_feasible
from relaxkit.modeling.program import Program, canonical
from relaxkit.reductions.centring import Centring
from relaxkit.reductions.holes import SingleRows, single_rows
from relaxkit.reductions.idle import IdleDirections
from relaxkit.reductions.reduction import Reduction
from relaxkit.reductions.signs import SignElimination
from relaxkit.reductions.squares import Squares

_LEAST_RANGE = 1e-5
_LEAST_CONSTANT = 1e-30
"""A variable that is fixed closer to 0 than this, but not at 0, is outside the range of a frame's shifts."""


def reductions(kept: Bools, removable: Bools, centre: Floats | None) -> tuple[Reduction, ...]:
    """The chain up to the lift. `Lift`, `Scaling` and `Blocks` follow, and end in a conic problem.

    Parameters
    ----------
    kept : (width,) bool array
        The entries of matrix variables, which are neither moved nor fixed.
    removable : (width,) bool array
        The spins that no block or cut speaks of.
    centre : (width,) array or None
        Where the solution is known to lie.
    """
    return (
        IdleDirections(kept),
        Squares(),
        Centring(kept, centre),
        SignElimination(removable),
    )


def reduce(facts: Facts, kept: Bools, removable: Bools, centre: Floats | None = None) -> Reduced:
    """Apply the `reductions`. One whose steps the checker refuses is left out."""
    chain = reductions(kept, removable, centre)
    for reduction in chain:
        if facts.bound < np.inf:
            with suppress(CertificateError):
                facts = reduction.apply(facts)
    return Reduced(facts, chain, kept)


@dataclass(frozen=True, eq=False)
class Reduced:
    """The facts after the chain, and a plain view of them for the lift and the search for points.

    Variables and rows keep their numbers throughout.
    """

    facts: Facts
    chain: tuple[Reduction, ...]
    kept: Bools

    @property
    def infeasible(self) -> bool:
        """Whether no point is left, or under a cutoff none that is good enough."""
        return self.facts.bound == np.inf

    @cached_property
    def program(self) -> Program:
        """The centred program with its fixed variables written out."""
        program = self.facts.program
        is_untouched = all(isinstance(step, DenominatorFloor) for step in self.facts.steps)
        if is_untouched and not program.fixed[1:].any():
            return program
        lower, upper = _tidied(program.lower), _tidied(program.upper)
        with np.errstate(invalid="ignore"):
            middle = _tidied((program.lower + program.upper) / 2)
            is_fixed = program.upper - program.lower <= NEARLY_FIXED / 2 * np.abs(middle)
        is_fixed &= np.isfinite(middle) & ~self.kept & ((middle == 0) | (np.abs(middle) > _LEAST_CONSTANT))
        is_fixed &= program.fixed | ~program.discrete
        middle = np.where(program.fixed, program.lower, middle)
        if (signs := SignElimination.step_of(self.facts)) is not None:
            is_fixed[signs.spins], middle[signs.spins] = True, 1
        is_open = ~is_fixed & (lower >= upper)
        lower = np.where(is_fixed, middle, np.where(is_open, np.nextafter(program.lower, -np.inf), lower))
        upper = np.where(is_fixed, middle, np.where(is_open, np.nextafter(program.upper, np.inf), upper))
        is_fixed[0] = False

        def written_out(functions: Quadratics) -> Quadratics:
            shift = np.where(is_fixed, middle, 0)
            return canonical(
                substituted(functions, np.arange(program.width), (~is_fixed).astype(float), shift)
            )

        cost, rows = written_out(program.cost), written_out(program.rows)
        denominator = program.denominator and written_out(program.denominator)
        return replace(program, cost=cost, denominator=denominator, rows=rows, lower=lower, upper=upper)

    @cached_property
    def singles(self) -> SingleRows:
        return single_rows(self.program)

    def is_feasible(self, z: Floats) -> bool:
        """The rule of feasibility for a point of the user's, with the ranges that the rows imply.

        A loose box then lets no more pass than a tight one.
        """
        program = self.facts.program
        # A variable that rows have pinned is only known to within `NEARLY_FIXED` of its value.
        ranges = np.maximum(program.upper - program.lower, _LEAST_RANGE * np.abs(z - self.facts.centre))
        return is_feasible(self.facts.original, z, ranges)

    def restored(self, z: Floats) -> Floats:
        """The user's point for one of `program`."""
        vectors = z[:, None].copy()
        for reduction in reversed(self.chain):
            vectors = reduction.invert(self.facts, vectors)
        return vectors[:, 0]

    def centred(self, z: Floats) -> Floats:
        """The point of `program` for one of the user's."""
        return np.where(self.program.fixed, self.program.lower, z - self.facts.centre)


def _tidied(values: Floats) -> Floats:
    """A number that a checked step has left a hair's breadth from a short decimal is taken as that decimal."""
    values, is_ragged = values.copy(), (np.abs(values) > _LEAST_CONSTANT) & (np.abs(values) < 1e9)
    ragged = values[is_ragged]
    unit = 10.0 ** (9 - np.floor(np.log10(np.abs(ragged))))
    short = np.round(ragged * unit) / unit
    values[is_ragged] = np.where(np.abs(short - ragged) <= NEARLY_FIXED / 4 * np.abs(ragged), short, ragged)
    return values
