"""A bound over spins whose rounding errors vanish where all spins agree, as a normalised cut's numerator does.

`Bound` pays for the errors of S with a constant, about 1e-14 of its trace. The weight of a cut can be as small as that.
Here they are paid for with the squared distance from the all-ones vector u, as if the graph were grounded at a node.

Let no function have a linear term, and let y be the spins, so that w'Sw = S[0, 0] + y'Sy. The matrix
K = S - diag(Su) has Ku = 0. Write y = c u + x, with c the spin at the `pivot`, so that x is 0 there and at most 2 in
size elsewhere. Since y[i]**2 = 1 = c**2, each x[i]**2 + 2 c x[i] is 0. So for any vector r and any `reserve` k > 0,

    y'Sy  =  u'Su + x'(K + diag(r))x + 2 c r'x  >=  u'Su - k + x'(K + diag(r) - r r' / k)x.

S[0, 0] + u'Su is the Lagrangian at the point of all ones, which is summed exactly from the program's own terms.
For r we take the computed matrix M times u. With E = S - M,

    K + diag(r)  =  M + (E - diag(Eu)) + diag(r - Mu).

The row sums of |E| are at most `Slack.error`, so twice that, as a diagonal, dominates the bracket. The last term is the
rounding error of one product. What is left is to show that M - r r' / k exceeds those diagonals, where x is not 0.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from relaxkit.checker.definite import Prover
from relaxkit.checker.facts import Facts, Step, indices, numbers, require
from relaxkit.checker.intervals import over_denominator
from relaxkit.checker.lagrangian import Lagrangian, Multipliers, Slack, total_below
from relaxkit.checker.rewriting import exact_arithmetic
from relaxkit.checker.rules import ModelRows, Secants
from relaxkit.linalg.arrays import EPS, Floats, marked, totals
from relaxkit.linalg.compensated import exact_totals
from relaxkit.linalg.quadratics import Quadratics
from relaxkit.linalg.symmetric import Symmetric

_GROUND = 2.0**50
"""Where x is 0, any number may be added to the diagonal. This is its multiple of the largest row sum."""

_RANGE = 1e100
"""The reserve lies between its inverse and it."""


@dataclass(frozen=True, eq=False)
class GroundedBound(Step):
    """`M - r r' / reserve - diag(diagonal)` is semidefinite on the vectors that are 0 at the constant and the pivot."""

    multipliers: Multipliers
    pivot: int
    reserve: float
    diagonal: Floats

    def conclude(self, facts: Facts) -> Facts:
        grounding = Grounding(self.multipliers.slack(facts))
        floor = grounding.floor(self, facts.prover)
        require(floor is not None, "its slack matrix is not semidefinite")
        return facts if floor is None else replace(grounding.conclusion(floor), steps=facts.steps)


@dataclass(frozen=True, eq=False)
class GroundedFloor:
    """`K + diag(r) - r r' / reserve - diag(values)` is semidefinite there. Only `Grounding.floor` makes one."""

    values: Floats
    step: GroundedBound
    failure_probability: float


def can_ground(lagrangian: Lagrangian) -> bool:
    """Whether it is made of a ratio and rows as the user stored them, all of even degree in unscaled spins."""
    coordinates = lagrangian.coordinates
    program, spins = coordinates.facts.program, coordinates.listed[1:]
    if not (
        coordinates.facts.is_as_stored
        and program.denominator is not None
        and coordinates.orders == (len(coordinates.listed),)
        and ((program.step == 2) & (coordinates.shift == 0) & (coordinates.scale == 1))[spins].all()
        and all(
            isinstance(rule, ModelRows) or (isinstance(rule, Secants) and rule.are_equalities)
            for rule in lagrangian.rules
        )
    ):
        return False
    rows = [program.rows.take(rule.rows) for rule in lagrangian.rules if isinstance(rule, ModelRows)]
    is_other = ~marked(coordinates.listed, program.width)
    return not any(
        ((functions.left == 0) != (functions.right == 0)).any()
        or functions.factors[:, :1].any()
        or (is_other.any() and functions.coordinates(program.width)[is_other].any())
        for functions in (program.cost, program.denominator, *rows)
    )


class Grounding:
    """What does not depend on the pivot, the reserve and the diagonal.

    Attributes
    ----------
    at_ones : float
        A lower bound on S[0, 0] + u'Su.
    slopes : (order,) array
        r.
    error : (order,) array
        `K + diag(r) - M + diag(error)` is semidefinite.
    """

    def __init__(self, slack: Slack) -> None:
        require(can_ground(slack.lagrangian) and not len(slack.multipliers.partners), "it cannot be grounded")
        self.slack, matrix, order = slack, slack.matrix, slack.matrix.order
        self.at_ones = _lagrangian_at_ones(slack)
        self.slopes = matrix @ np.append(0.0, np.ones(order - 1))
        # A row of the base rounds once for each entry, and the part of low rank for each entry of a vector.
        # Only the latter can underflow, and `slack.error` allows for an underflow among factors.
        entries, sizes = order if matrix.is_dense else np.diff(matrix.base.indptr), np.abs(matrix.vectors)
        in_low_rank = (np.abs(matrix.weights) * sizes.sum(axis=1)) @ sizes
        drift = EPS * ((entries + 2) * slack.row_sums + (order + len(sizes) + 2) * in_low_rank)
        self.error = 2 * slack.error + drift

    def floor(self, step: GroundedBound, prover: Prover) -> GroundedFloor | None:
        """What a Cholesky factorisation proves. The step's multipliers must be those of the slack."""
        matrix = self.slack.matrix
        require(1 / _RANGE < step.reserve < _RANGE, "its reserve is out of range")
        is_grounded = marked(indices([0, step.pivot], matrix.order, "pivot"), matrix.order)
        require(step.pivot > 0, "its pivot is no spin")
        diagonal = numbers(step.diagonal, [matrix.order], "shifts")
        vectors = np.vstack([matrix.vectors, self.slopes * ~is_grounded])
        tested = Symmetric(matrix.base, vectors, np.append(matrix.weights, -1 / step.reserve), matrix.places)
        excess = prover.excess(tested, np.where(is_grounded, -_GROUND * self.slack.row_sums.max(), diagonal))
        if excess is None:
            return None
        values = diagonal - excess - self.error - 2 * EPS * (np.abs(diagonal) + excess + self.error)
        return GroundedFloor(np.where(is_grounded, 0, values), step, prover.failure_probability)

    def conclusion(self, floor: GroundedFloor) -> Facts:
        """The facts with the bound that follows, and with the step that proves it."""
        slack, facts = self.slack, self.slack.lagrangian.coordinates.facts
        losses = total_below(4 * np.minimum(floor.values, 0))
        rest = (
            total_below(np.array([self.at_ones, -floor.step.reserve, losses])) * slack.multipliers.frame.unit
        )
        bound = total_below(np.array([slack.multipliers.values[0], over_denominator(rest, facts)]))
        facts = replace(facts, failure_probability=max(facts.failure_probability, floor.failure_probability))
        return facts.with_bound(bound).recording(floor.step)


def _lagrangian_at_ones(slack: Slack) -> float:
    """A lower bound on `(cost - t * denominator) / unit - y @ g` where all spins are 1. A secant is 0 there."""
    lagrangian, values = slack.lagrangian, slack.multipliers.values
    program, unit, start = lagrangian.coordinates.facts.program, slack.multipliers.frame.unit, 1
    assert program.denominator is not None
    with exact_arithmetic():
        parts = [
            _products_below(program.cost, np.array([1 / unit])),
            _products_below(program.denominator, -values[:1] / unit),
        ]
        for rule in lagrangian.rules:
            end = start + lagrangian.terms.derived(rule)[1].size
            if isinstance(rule, ModelRows):
                parts.append(_products_below(program.rows.take(rule.rows), -values[start:end]))
            start = end
    return total_below(np.concatenate(parts))


def _products_below(functions: Quadratics, multiples: Floats) -> Floats:
    """Lower bounds on each function at the point of all ones times its multiple, which may be off by a rounding.

    The sums are within one rounding each. So a plain term is exact, and one with two factors takes four roundings.
    """
    count, width = functions.factors.shape
    sums = exact_totals(np.arange(count).repeat(width), functions.factors.ravel(), count)[0]
    u, is_factored = np.append(np.ones(functions.width), sums), functions.factored
    terms = functions.weight * u[functions.left] * u[functions.right]
    values = exact_totals(functions.row, terms, functions.count)[0]
    sizes = np.abs(values) + totals(functions.row[is_factored], np.abs(terms[is_factored]), functions.count)
    return np.asarray(multiples * values - 4 * EPS * np.abs(multiples) * sizes)
