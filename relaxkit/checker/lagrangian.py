"""Turns multipliers, however poor, into a proven bound (Jansson, Chaykin and Keil, 2007).

With multipliers y in the dual cones of functions g, and t for the denominator, every point in question has

    cost - t * denominator  >=  cost - t * denominator - y @ g + sum(form * partner)  =  r @ x + <S, X>,

where each form is 0, x holds the scalars and X is semidefinite. If `S - diag(d)` is semidefinite, the right side is
at least `r @ x + d @ diag(X)`, which the box bounds. Each rounding error on the way is bounded by the number of
roundings times the sizes of the terms (Higham, Accuracy and Stability of Numerical Algorithms, section 3.1).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from relaxkit.checker.definite import Prover
from relaxkit.checker.exactness import Exactness, System
from relaxkit.checker.facts import Facts, Step, indices, numbers, require
from relaxkit.checker.frame import Coordinates, Frame, Rounded
from relaxkit.checker.intervals import over_denominator
from relaxkit.checker.rules import Assumed, Rule, stacked
from relaxkit.cones import Cones
from relaxkit.linalg.arrays import EPS, Bools, Floats, Ints, marked, totals
from relaxkit.linalg.compensated import exact_totals
from relaxkit.linalg.quadratics import Quadratics, stack
from relaxkit.linalg.symmetric import Symmetric, matrix_of

_LEAST_MULTIPLIER = 2.0**-200
"""A multiplier that is not 0 counts as at least this in the bounds on errors, so that those cannot underflow."""


@dataclass(frozen=True, eq=False)
class Multipliers:
    """`values` holds t, and then a number for each function of the `rules`: by cone, in the order of `Cones`.

    Each of the `equalities`, a linear row or else one of `Facts.vanishing` after them, has a row of `partners`.
    """

    frame: Frame
    rules: tuple[Rule, ...]
    equalities: Ints
    values: Floats
    partners: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    exactness: Exactness | None = None

    def slack(self, facts: Facts) -> Slack:
        lagrangian = Lagrangian(Terms(Coordinates(facts, self.frame)), self.rules, self.equalities)
        return lagrangian.slack(self.values, self.exactness).with_partners(self.partners)


@dataclass(frozen=True, eq=False)
class Bound(Step):
    """The slack matrix of these multipliers, less this diagonal, is semidefinite. None asks for Gershgorin's."""

    multipliers: Multipliers
    diagonal: Floats | None

    def conclude(self, facts: Facts) -> Facts:
        slack = self.multipliers.slack(facts)
        floor = slack.floor(self.diagonal, facts.prover)
        require(floor is not None, "its slack matrix is not semidefinite")
        return facts if floor is None else replace(slack.conclusion(floor), steps=facts.steps)


class Terms:
    """The cost and the rules' functions in one frame. Each is derived once, however many multipliers are tried."""

    def __init__(self, coordinates: Coordinates) -> None:
        self.coordinates, self.order = coordinates, sum(coordinates.orders)
        self._derived: WeakKeyDictionary[Rule, tuple[Rounded, Cones]] = WeakKeyDictionary()
        self.cost = coordinates.split(coordinates.cost.functions)

    def derived(self, rule: Rule) -> tuple[Rounded, Cones]:
        if rule not in self._derived:
            with np.errstate(all="ignore"):
                self._derived[rule] = rule.derive(self.coordinates)
        return self._derived[rule]

    @cached_property
    def cost_errors(self) -> tuple[Floats, Floats]:
        """The sizes of the cost's terms on the scalars, and a bound on the errors in its matrix."""
        on_scalars, sizes = self.coordinates.split(self.coordinates.cost.majorant())
        roundings = self.roundings(self.cost[1]) + EPS * self.coordinates.cost_roundings
        return (
            totals(on_scalars.right, on_scalars.weight, len(self.coordinates.scalars)),
            roundings * _row_sums(sizes, np.ones(1), self.order),
        )

    def roundings(self, functions: Quadratics) -> Floats:
        """For each row of the functions' matrix, its relative error."""
        return self.assembly_roundings(functions) + self.factor_roundings * bool(len(functions.factors))

    @property
    def factor_roundings(self) -> float:
        """The relative error of the sums that made a term's two factors. A function without factors has none."""
        return EPS * 2 * len(self.coordinates.scale)

    def assembly_roundings(self, functions: Quadratics) -> Floats:
        """For each row of the functions' matrix, the relative error of assembling it.

        That is a rounding for each term that may share an entry, and those of the sums over factors.
        """
        extra, order = len(functions.factors), self.order
        span = order + extra
        left, right = (end % span if extra else end for end in (functions.left, functions.right))
        uses = np.bincount(left, minlength=span) + np.bincount(right, minlength=span)
        in_factors = 600 + 4 * extra + 2 * uses[order:].sum() if extra else 0
        return np.asarray(EPS * (self.coordinates.roundings + uses[:order] + in_factors))


def _row_sums(sizes: Quadratics, weights: Floats, order: int) -> Floats:
    """Those of the matrix of a weighted sum of sizes. As a diagonal they dominate any matrix with smaller entries."""
    weight = sizes.weight * _sizes(weights)[sizes.row]
    if len(sizes.factors):
        sums = sizes.with_weights(weight).gradient(np.ones(order), np.ones(sizes.count)) / 2
        # A factor's entries have no least size. An underflow among them is magnified by a weight and two entries.
        total = float(weight.sum())
        return np.asarray(sums + (total > 0) * 1e-280 * (1 + sizes.factors.max()) ** 2 * (1 + total))
    return (totals(sizes.left, weight, order) + totals(sizes.right, weight, order)) / 2


class Lagrangian:
    """The denominator and the functions of some rules, in `cones`, as terms `on_scalars` and `rows` on X."""

    def __init__(self, terms: Terms, rules: Sequence[Rule], equalities: Ints) -> None:
        self.terms, self.rules, self.equalities = terms, tuple(rules), equalities
        coordinates = self.coordinates = terms.coordinates
        derived = [(coordinates.denominator, Cones(zero=1)), *map(terms.derived, rules)]
        kinds = [
            (cones.nonnegative > 0) + 2 * bool(cones.second_order) + 4 * bool(cones.semidefinite)
            for _, cones in derived
            if cones.size
        ]
        require(kinds == sorted(kinds), "its rules are out of order")
        zero, nonnegative = np.sum([(cones.zero, cones.nonnegative) for _, cones in derived], axis=0).tolist()
        self.cones = Cones(
            zero,
            nonnegative,
            tuple(size for _, cones in derived for size in cones.second_order),
            tuple(order for _, cones in derived for order in cones.semidefinite),
        )
        self.functions = stacked([functions for functions, _ in derived])
        self.on_scalars, self.rows = coordinates.split(self.functions.functions)
        self.last_system: tuple[Exactness, System] | None = None

    @cached_property
    def sizes(self) -> tuple[Quadratics, Quadratics, Floats]:
        """The sizes of `on_scalars` and of `rows`, and the relative errors of assembling the latter."""
        # The constants are summed within one rounding.
        roundings = self.terms.assembly_roundings(self.rows.where(~_is_constant(self.rows))) + 2 * EPS
        return *self.coordinates.split(self.functions.majorant()), roundings

    @cached_property
    def forms(self) -> tuple[Floats, Floats]:
        """The linear functions that are 0, as rows on the coordinates of X, and their sizes."""
        facts, order = self.coordinates.facts, self.terms.order
        if not len(self.equalities):
            return np.zeros((0, order)), np.zeros((0, order))
        known = stack([facts.program.rows.take(np.arange(facts.program.cones.zero)), facts.vanishing])
        forms = self.coordinates.rewritten(
            known.take(indices(self.equalities, known.count, "equality")).pruned()
        )
        is_lifted = forms.functions.width <= self.coordinates.orders[0]
        require(is_lifted and not forms.functions.left.any(), "an equality is not linear in lifted variables")
        # Summing a form's terms rounds once for each, and the factor that it becomes is charged 600 at least.
        sizes = forms.majorant().scaled(1 + forms.functions.lengths / 300)
        return forms.functions.matrix(order).toarray(), sizes.matrix(order).toarray()

    def reduced_costs(self, values: Floats, radius: Floats | None = None) -> tuple[Floats, Floats]:
        """r, and a bound on its distance from the r of any multipliers within the radius."""
        cost, own, sizes, count = (
            self.terms.cost[0],
            self.on_scalars,
            self.sizes[0],
            len(self.coordinates.scalars),
        )
        uses = np.bincount(sizes.right, minlength=count) + np.bincount(cost.right, minlength=count)
        error = self.terms.cost_errors[0] + totals(
            sizes.right, _sizes(values[sizes.row]) * sizes.weight, count
        )
        error *= EPS * (self.coordinates.roundings + uses)
        if radius is not None:
            error += 2 * totals(sizes.right, _sizes(radius[sizes.row]) * sizes.weight, count)
        return totals(cost.right, cost.weight, count) - totals(
            own.right, values[own.row] * own.weight, count
        ), error

    def least_on_scalars(self, values: Floats, radius: Floats | None = None) -> Floats:
        """A lower bound on each `r[j] * x[j]`, but for one rounding."""
        if not len(self.coordinates.scalars):
            return np.zeros(0)
        costs, error = self.reduced_costs(values, radius)
        scalars = slice(self.coordinates.orders[0], self.coordinates.orders[0] + len(costs))
        slopes = np.array([costs - error, costs + error])[:, None]
        ends = np.array([self.coordinates.lower[scalars], self.coordinates.upper[scalars]])
        return np.asarray(np.where((slopes == 0) | (ends == 0), 0.0, slopes * ends).min(axis=(0, 1)))

    def slack(self, values: Floats, exactness: Exactness | None = None) -> Slack:
        values, order, rows = numbers(values, [self.cones.size], "multipliers"), self.terms.order, self.rows
        radius, settled = np.zeros(len(values)), np.zeros(0, dtype=np.int64)
        if exactness is not None:
            radius, settled = exactness.radius(self, values), exactness.columns
        require(self.cones.proven_inside(values, radius), "a multiplier is outside its cone")
        on_scalars = total_below(np.delete(self.least_on_scalars(values, radius), settled))

        charges = rows.with_weights(-values[rows.row] * rows.weight)
        on_diagonal = (rows.left == rows.right) & (rows.left >= 0)
        diagonal = totals(rows.left[on_diagonal], charges.weight[on_diagonal], order)
        # A dense matrix inequality has a constant in each entry, and a plain sum of them all would lose many digits.
        diagonal[0] = _exact_sum(charges.weight[_is_constant(rows)])
        matrix = self.coordinates.cost_matrix.scaled(1.0, diagonal)
        if not on_diagonal.all():
            matrix += matrix_of(charges.where(~on_diagonal), order)
        _, sizes, roundings = self.sizes
        error = self.terms.cost_errors[1] + roundings * _row_sums(sizes, values, order)
        if len(rows.factors):
            has_factors = marked(rows.row[rows.factored], rows.count)
            error += self.terms.factor_roundings * _row_sums(
                sizes.where(has_factors[sizes.row]), values, order
            )
        if radius.any():
            error += 2 * _row_sums(sizes, radius, order)
        multipliers = Multipliers(
            self.coordinates.frame, self.rules, self.equalities, values, exactness=exactness
        )
        return Slack(
            self, multipliers, total_below(np.array([values[0], -radius[0]])), on_scalars, matrix, error
        )


def _is_constant(functions: Quadratics) -> Bools:
    return np.asarray((functions.left == 0) & (functions.right == 0))


def _exact_sum(values: Floats) -> float:
    """Within one rounding."""
    return float(exact_totals(np.zeros(len(values), dtype=np.int64), values, 1)[0][0])


def _sizes(values: Floats) -> Floats:
    return np.where(values == 0, 0, np.maximum(np.abs(values), _LEAST_MULTIPLIER))


def total_below(values: Floats) -> float:
    """A lower bound on the sum of numbers that are each within a rounding or two."""
    count = np.count_nonzero(values)
    total = float(values.sum() - (count + 4) * EPS * np.abs(values).sum()) - count * 2.0**-1000
    return total if total < math.inf else -math.inf


@dataclass(frozen=True, eq=False)
class Floor:
    """The true S less `diag(values)` is semidefinite. Only `Slack.floor` makes one."""

    values: Floats
    diagonal: Floats | None
    failure_probability: float


@dataclass(frozen=True, eq=False)
class Slack:
    """`cost - value * denominator >= on_scalars + <matrix - diag(error), X>` at every point in question.

    `error` bounds the row sums of the sizes of the errors in `matrix`.
    """

    lagrangian: Lagrangian
    multipliers: Multipliers
    value: float
    on_scalars: float
    matrix: Symmetric
    error: Floats

    def with_partners(self, partners: Floats) -> Slack:
        """Add each linear equality times its partner, which is any linear function."""
        if not len(partners):
            return self
        (forms, sizes), terms = self.lagrangian.forms, self.lagrangian.terms
        partners = numbers(partners, forms.shape, "partners")
        require(partners[:, terms.coordinates.orders[0] :] == 0, "a partner is not lifted")
        first, zero = np.arange(-2 * len(forms), -len(forms)), np.zeros(len(forms), dtype=np.int64)
        products, sizes_of_products = (
            Quadratics.monomials(first, first + len(forms), np.vstack(pair)).summed(zero, 1)
            for pair in ((forms, partners), (sizes, _sizes(partners)))
        )
        error = self.error + terms.roundings(products) * _row_sums(sizes_of_products, np.ones(1), terms.order)
        multipliers = replace(self.multipliers, partners=partners)
        return replace(
            self, multipliers=multipliers, matrix=self.matrix + matrix_of(products, terms.order), error=error
        )

    def floor(self, diagonal: Floats | None, prover: Prover) -> Floor | None:
        """What a Cholesky factorisation of S less the diagonal proves, or else Gershgorin's theorem."""
        row_sums = self.row_sums
        if diagonal is None:
            entries = self.matrix.diagonal()
            values = entries + np.abs(entries) - row_sums * (1 + 2 * (self.matrix.order + 4) * EPS)
        else:
            diagonal = numbers(diagonal, [self.matrix.order], "shifts")
            if (excess := prover.excess(self.matrix, diagonal)) is None:
                return None
            # An empty row is decoupled from the rest, so its true floor is 0, whatever pivot it was given.
            values = np.where(row_sums == 0, 0, diagonal - excess)
        return Floor(values - 2 * EPS * np.abs(values) - self.error, diagonal, prover.failure_probability)

    @cached_property
    def row_sums(self) -> Floats:
        return self.matrix.row_sums()

    def least_on_blocks(self, floor: Floor) -> float:
        """A lower bound on `<S, X>`."""
        losses = np.where(floor.values >= 0, 0.0, floor.values * self.lagrangian.coordinates.squares)
        losses[0] = floor.values[0]
        return total_below(losses)

    def conclusion(self, floor: Floor) -> Facts:
        """The facts with the bound that follows, and with the step that proves it."""
        facts = self.assuming()
        rest = (
            total_below(np.array([self.on_scalars, self.least_on_blocks(floor)]))
            * self.multipliers.frame.unit
        )
        bound = total_below(np.array([self.value, over_denominator(rest, facts)]))
        facts = replace(facts, failure_probability=max(facts.failure_probability, floor.failure_probability))
        return facts.with_bound(bound).recording(Bound(self.multipliers, floor.diagonal))

    def assuming(self) -> Facts:
        """The facts, with a count of the cuts that these multipliers take on trust."""
        facts = self.lagrangian.coordinates.facts
        count = sum(rule.cuts.count for rule in self.lagrangian.rules if isinstance(rule, Assumed))
        return replace(facts, assumptions=max(facts.assumptions, count))
