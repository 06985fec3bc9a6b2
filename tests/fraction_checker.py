"""A second checker, in exact fractions, written from the description in docs/bounds.md.

A quadratic is a symmetric matrix of fractions on z = (1, x). It takes the steps that a small model with a box needs.
Where the real checker rounds, this one takes its figures and confirms that they err on the safe side.
"""

import math
from fractions import Fraction
from itertools import combinations

import numpy as np

from exact_algebra import exact, is_semidefinite
from relaxkit.checker.facts import Facts, minimising_denominator


def matrices(functions, width):
    factors = np.zeros((len(functions.factors), width))
    factors[:, : functions.factors.shape[1]] = functions.factors
    u, found = exact(np.vstack([np.eye(width), factors])), [exact(np.zeros((width, width)))] * functions.count
    for row, i, j, weight in zip(
        functions.row, functions.left, functions.right, functions.weight, strict=True
    ):
        found[row] = found[row] + Fraction(weight) * times(u[i], u[j])
    return found


def times(one, other):
    return (np.outer(one, other) + np.outer(other, one)) / 2


def linear(matrix):
    assert not matrix[1:, 1:].any()
    return 2 * matrix[0] - np.eye(len(matrix), dtype=int)[0] * matrix[0, 0]


def greatest(matrix, lower, upper):
    """An upper bound on the box: each variable's own parabola at its peak, and each product at its best corner."""
    matrix, total = matrix.copy(), matrix[0, 0]
    for j in range(1, len(matrix)):
        if lower[j] == upper[j]:
            change = exact(np.eye(len(matrix)))
            change[j, j], change[j, 0] = 0, lower[j]
            matrix = change.T @ matrix @ change
            total = matrix[0, 0]
    for j in range(1, len(matrix)):
        square, slope = matrix[j, j], 2 * matrix[0, j]
        places = [
            lower[j],
            upper[j],
            min(max(-slope / (2 * square), lower[j]), upper[j]) if square else lower[j],
        ]
        total += max(square * x * x + slope * x for x in places)
    for i, j in combinations(range(1, len(matrix)), 2):
        total += max(2 * matrix[i, j] * a * b for a in (lower[i], upper[i]) for b in (lower[j], upper[j]))
    return total


class Proof:
    """The exact counterpart of `Facts`, which it follows step by step."""

    def __init__(self, program):
        self.facts, self.width, self.cones = Facts.of(program), program.width, program.cones
        self.cost, self.denominator, *self.rows = matrices(program.functions, self.width)
        self.lower, self.upper = exact(program.lower), exact(program.upper)
        self.vanishing, self.bound, self.least_denominator = (
            [],
            -math.inf,
            Fraction(program.denominator is None),
        )

    def follow(self, steps):
        for step in steps:
            after = self.facts.after(step)
            getattr(self, type(step).__name__)(step)
            self.facts = after
            assert after.bound <= self.bound
            if self.bound < math.inf:
                assert (after.program.lower <= self.lower).all()
                assert (after.program.upper >= self.upper).all()
                self.lower, self.upper = exact(after.program.lower), exact(after.program.upper)
        return self

    def signed_row(self, number):
        return self.rows[number] if number < self.cones.size else -self.rows[number - self.cones.size]

    def VanishingSquares(self, step):
        for row in step.rows:
            square, pivot = self.rows[row], self.rows[row].diagonal().nonzero()[0][0]
            assert (square * square[pivot, pivot] == np.outer(square[pivot], square[pivot])).all()
            assert row < self.cones.zero or square[pivot, pivot] < 0
            self.vanishing.append(times(np.eye(self.width, dtype=int)[0], 2 * square[pivot]))

    def Centre(self, step):
        change = exact(np.eye(self.width))
        change[1:, 0] = exact(step.centre[1:])
        self.cost, self.denominator = (change.T @ part @ change for part in (self.cost, self.denominator))
        self.rows, self.vanishing = (
            [change.T @ row @ change for row in rows] for rows in (self.rows, self.vanishing)
        )
        self.lower, self.upper = self.lower - exact(step.centre), self.upper - exact(step.centre)

    def Narrow(self, step):
        lower, upper, steps = self.lower.copy(), self.upper.copy(), self.facts.program.step
        for row, j, side, limit in zip(step.rows, step.variables, step.sides, step.limits, strict=True):
            # The row fails on all of the part that is cut off, up to any distance from the limit.
            limit, low, high = Fraction(side * limit), self.lower.copy(), self.upper.copy()
            (high if side > 0 else low)[j] = limit - Fraction(int(side), 10**60)
            assert low[j] > high[j] or greatest(self.signed_row(row), low, high) < 0
            if steps[j]:
                limit = math.ceil(limit) if side > 0 else math.floor(limit)
                limit += int(side) * (steps[j] == 2 and limit == 0)
            lower[j], upper[j] = (
                (max(lower[j], limit), upper[j]) if side > 0 else (lower[j], min(upper[j], limit))
            )
        self.lower, self.upper = lower, upper
        if (lower > upper).any():
            self.bound = math.inf

    def Refute(self, step):
        assert greatest(self.signed_row(step.row), self.lower, self.upper) < 0
        self.bound = math.inf

    def DropCost(self, step):
        self.cost, self.bound = 0 * self.cost, -math.inf

    def DenominatorFloor(self, step):
        inner = Proof.__new__(Proof)
        vars(inner).update(vars(self), facts=minimising_denominator(self.facts), cost=self.denominator)
        inner.denominator, inner.least_denominator, inner.bound = (
            exact(np.diag(np.eye(self.width)[0])),
            1,
            -math.inf,
        )
        original = self.facts.original
        is_whole = (
            not (original.denominator.weight % 1).any()
            and original.discrete[1:][self.denominator[1:].any(axis=1)].all()
        )
        self.least_denominator = max(inner.follow(step.steps).bound, int(is_whole))

    def over_denominator(self, least):
        if self.facts.program.denominator is None:
            return least
        return 0 if least >= 0 else least / self.least_denominator if self.least_denominator else -math.inf

    def TermByTerm(self, step):
        # A spin's square is 1, which the box alone does not show.
        cost, spins = self.cost.copy(), (self.facts.program.step == 2).nonzero()[0]
        cost[0, 0] += cost[spins, spins].sum()
        cost[spins, spins] = 0
        self.bound = max(self.bound, self.over_denominator(-greatest(-cost, self.lower, self.upper)))

    def CostLessRow(self, step):
        assert step.multiple >= 0
        cost = self.cost
        self.cost = cost - Fraction(step.multiple) * self.signed_row(step.row)
        self.TermByTerm(step)
        self.cost = cost

    def Bound(self, step):
        given, slack = step.multipliers, step.multipliers.slack(self.facts)
        frame, coordinates = given.frame, slack.lagrangian.coordinates
        assert given.exactness is None
        assert not len(frame.blocks)
        listed, order = coordinates.listed, coordinates.orders[0]
        change = exact(np.zeros((self.width, len(listed))))
        change[:, 0], change[listed, np.arange(len(listed))] = exact(frame.shift), exact(frame.scale[listed])
        lower, upper = exact(coordinates.lower), exact(coordinates.upper)
        assert (change @ lower <= self.lower)[listed].all()
        assert (change @ upper >= self.upper)[listed].all()

        functions = [change.T @ self.denominator @ change / Fraction(frame.unit)]
        for rule in given.rules:
            functions += self.derived(rule, change, coordinates, lower, upper)
        values = exact(given.values)
        lagrangian = change.T @ self.cost @ change / Fraction(frame.unit)
        lagrangian -= sum(value * function for value, function in zip(values, functions, strict=True))
        cones = slack.lagrangian.cones
        assert (values[cones.zero : cones.linear] >= 0).all()
        assert cones.size == cones.linear
        equalities = [*self.rows[: self.cones.zero], *self.vanishing]
        for number, partner in zip(given.equalities, given.partners, strict=False):
            partner = exact(np.pad(partner, (0, len(listed) - order)))
            lagrangian += times(linear(change.T @ equalities[number] @ change), partner)

        floor = exact(slack.floor(step.diagonal, self.facts.prover).values)
        assert is_semidefinite(lagrangian[:order, :order] - np.diag(floor))
        assert not lagrangian[1:, order:].any()
        least = floor[0] + sum(min(floor[i], 0) * max(lower[i] ** 2, upper[i] ** 2) for i in range(1, order))
        least += sum(
            min(2 * lagrangian[0, i] * end for end in (lower[i], upper[i])) for i in range(order, len(listed))
        )
        self.bound = max(self.bound, values[0] + self.over_denominator(least * Fraction(frame.unit)))

    def derived(self, rule, change, coordinates, lower, upper):
        unit, kind = exact(np.eye(change.shape[1])), type(rule).__name__

        def form(name):
            if name >= 2 * self.width:
                row = name - 2 * self.width
                row = self.rows[row] if row < self.cones.linear else -self.rows[row - self.cones.linear]
                return linear(change.T @ row @ change)
            k = coordinates.target[name % self.width]
            return unit[k] - lower[k] * unit[0] if name < self.width else upper[k] * unit[0] - unit[k]

        if kind == "ModelRows":
            return [change.T @ self.rows[row] @ change for row in rule.rows]
        if kind == "Secants":
            return [times(form(j), form(self.width + j)) for j in rule.variables]
        if kind == "Products":
            return [times(form(first), form(second)) for first, second in rule.pairs]
        if kind == "Cliques":
            sums = [
                exact(signs) @ unit[coordinates.target[members]]
                for members, signs in zip(rule.members, rule.signs, strict=True)
            ]
            squares = [times(total, total) - np.diag(total * total) for total in sums]
            return [
                (square + times(unit[0], unit[0]) * (int(np.abs(signs).sum()) - 1)) / 2
                for square, signs in zip(squares, rule.signs, strict=True)
            ]
        assert kind == "Bounds"
        side, found = int(rule.side), []
        for j, limit in zip(rule.variables, rule.limits, strict=True):
            bounds = np.zeros(self.width)
            bounds[j], k = limit, coordinates.target[j]
            limit = Fraction(coordinates.limits(np.array([j]), bounds, side)[0])
            assert limit <= (lower[k] if side > 0 else -upper[k])
            found.append(times(unit[0], side * unit[k] - limit * unit[0]))
        return found
