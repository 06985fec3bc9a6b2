"""Steps that restate the program, in arithmetic that is exact or within one rounding of each coefficient."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from relaxkit.checker.facts import Facts, Step, indices, numbers, require
from relaxkit.linalg.arrays import Floats, Ints, marked
from relaxkit.linalg.compensated import (
    exactly_merged,
    exactly_scaled,
    shifted,
    two_sum,
    with_linear_terms_expanded,
)
from relaxkit.linalg.products import product
from relaxkit.linalg.quadratics import Quadratics, add, stack


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """Refuse the step if a number leaves the range in which `linalg.compensated` is exact."""
    try:
        with np.errstate(all="raise"):
            yield
    except FloatingPointError:
        require(False, "a coefficient underflows or overflows")


@dataclass(frozen=True, eq=False)
class IdleDirection(Step):
    """No function changes along `direction`, which moves only free variables. So entry `pivot` may be taken as 0."""

    direction: Floats
    pivot: int

    def conclude(self, facts: Facts) -> Facts:
        program, terms = facts.program, facts.program.functions
        require(facts.is_as_stored, "an idle direction must come before the centre")
        direction = numbers(self.direction, [program.width], "entries of a direction")
        pivot, moving = indices(self.pivot, program.width, "variable"), direction != 0
        is_free = np.isinf(program.lower) & np.isinf(program.upper) & ~program.discrete
        require(moving[pivot] and is_free[moving].all(), "a direction moves a variable that is not free")
        require(terms.factors[:, moving[: terms.factors.shape[1]]] == 0, "a direction changes a function")
        on_u, zero = np.append(direction, np.zeros(len(terms.factors))), 0 * terms.left
        with exact_arithmetic():
            halves = [
                exactly_scaled(replace(terms, left=zero, right=other), on_u[end])
                for end, other in ((terms.left, terms.right), (terms.right, terms.left))
            ]
            require(not len(exactly_merged(add(*halves)).row), "a direction changes a function")
        fixed = np.where(np.arange(program.width) == pivot, 0.0, np.nan)
        return facts.with_box(fixed, fixed)


@dataclass(frozen=True, eq=False)
class VanishingSquares(Step):
    """Each of these rows says `(a @ z)**2 <= 0`, so `a @ z == 0`."""

    rows: Ints

    def conclude(self, facts: Facts) -> Facts:
        program, forms = facts.program, [facts.vanishing]
        require(facts.is_as_stored, "a square must come before the centre")
        for row in indices(self.rows, program.cones.linear, "row").tolist():
            form = root_of(program.rows.at_position(row), row < program.cones.zero)
            require(form is not None, f"row {row} is no square that must vanish")
            forms += [form] if form else []
        return replace(facts, vanishing=stack(forms))


def root_of(function: Quadratics, of_any_sign: bool) -> Quadratics | None:
    """A multiple of the linear form whose square is exactly minus this function, or None.

    A symmetric M has rank one if and only if `M[i, j] * M[p, p] == M[i, p] * M[j, p]` for a pivot p.
    """
    left, right, matrix = function.left, function.right, defaultdict[tuple[int, int], Fraction](Fraction)
    for i, j, weight in zip(left.tolist(), right.tolist(), function.weight.tolist(), strict=True):
        matrix[i, j] += Fraction(weight)
        matrix[j, i] += Fraction(weight)
    entries = {place: entry for place, entry in matrix.items() if entry}
    pivot = min((i for i, j in entries if i == j), default=None)
    if pivot is None or not (of_any_sign or entries[pivot, pivot] < 0):
        return None
    column = {i: entry for (i, j), entry in entries.items() if j == pivot}
    if len(entries) != len(column) ** 2 or any(
        entry * column[pivot] != column.get(i, 0) * column.get(j, 0) for (i, j), entry in entries.items()
    ):
        return None
    form = add(
        replace(function, left=0 * left).where(left == pivot),
        replace(function, left=0 * left, right=left).where(right == pivot),
    )
    with exact_arithmetic():
        return with_linear_terms_expanded(form)


@dataclass(frozen=True, eq=False)
class Centre(Step):
    """Write the program in `z - centre`, before any rounding can cancel against a far offset."""

    centre: Floats

    def conclude(self, facts: Facts) -> Facts:
        program = facts.program
        require(facts.is_as_stored, "it has a second centre")
        centre = numbers(self.centre, [program.width], "entries of the centre")
        stays = (program.step == 2) | (np.arange(program.width) == 0)
        require(
            (centre[stays] == 0).all() and (centre[program.discrete] % 1 == 0).all(),
            "a centre is off its grid",
        )
        with exact_arithmetic():
            cost, rows, vanishing = (
                shifted(part, centre) for part in (program.cost, program.rows, facts.vanishing)
            )
            denominator = program.denominator and shifted(program.denominator, centre)
        lower, upper = sum_below(program.lower, -centre), -sum_below(-program.upper, centre)
        program = replace(program, cost=cost, denominator=denominator, rows=rows, lower=lower, upper=upper)
        return replace(facts, program=program, centre=centre, vanishing=vanishing, is_as_stored=False)


def sum_below(first: Floats, second: Floats) -> Floats:
    """The sum, rounded down."""
    total, error = two_sum(first, second)
    return np.asarray(np.where(error < 0, np.nextafter(total, -np.inf), total))


@dataclass(frozen=True, eq=False)
class SignSquares(Step):
    """Each row says `y * f(x) >= b >= 0` for its spin y and a linear f. It gives way to `f(x)**2 >= b**2`."""

    rows: Ints
    spins: Ints

    def conclude(self, facts: Facts) -> Facts:
        program = facts.program
        # A squared row has been rounded, and must not be merged again.
        require(not any(isinstance(step, SignSquares) for step in facts.steps), "it squares rows twice")
        rows = indices(self.rows, program.cones.linear, "row")
        require(
            (rows >= program.cones.zero).all() and (np.diff(rows) > 0).all(), "it has no such inequalities"
        )
        forms, margins = self.parts(facts)
        each = np.arange(len(rows))
        with exact_arithmetic():
            squares = add(product(forms, each, forms, each), Quadratics.constants(-(margins**2)))
        others = program.rows.where(~marked(rows, program.rows.count)[program.rows.row])
        restated = add(others, squares.summed(rows, others.count)).pruned()
        return replace(facts, program=replace(program, rows=restated), is_as_stored=False)

    def parts(self, facts: Facts) -> tuple[Quadratics, Floats]:
        """The forms f and the margins b."""
        program = facts.program
        spins = indices(self.spins, program.width, "variable")
        require(spins.shape == self.rows.shape and (program.step[spins] == 2).all(), "it has no such spins")
        terms = exactly_merged(program.rows.take(self.rows), keeps_low=False)
        is_constant, is_left = terms.right == 0, terms.left == spins[terms.row]
        require(is_constant | is_left | (terms.right == spins[terms.row]), "a term lacks its row's spin")
        margins = -terms.where(is_constant).at(np.ones(program.width))
        require(margins >= 0, "a margin is negative")
        forms = replace(terms, left=0 * terms.left, right=np.where(is_left, terms.right, terms.left))
        return forms.where(~is_constant), margins
