"""A long cost is rewritten with its linear terms summed, and the bound on its errors still holds."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import relaxkit as rk
from exact_algebra import exact
from fraction_checker import Proof
from relaxkit.checker.facts import Facts
from relaxkit.checker.frame import Coordinates, Frame
from relaxkit.checker.lagrangian import Terms
from relaxkit.linalg.quadratics import Quadratics


@pytest.fixture(autouse=True)
def every_cost_is_long(monkeypatch):
    monkeypatch.setattr("relaxkit.checker.frame._GATHERED_FROM", 1)


def assert_errors_are_covered(cost, shift, scale):
    model, n = rk.Model(), len(shift)
    model.minimize(model.continuous(n).sum())
    program = replace(model.compile(), cost=cost)
    frame = Frame(np.append(0, shift), np.append(1, scale), np.arange(n, 0, -1), np.zeros(0, dtype=np.int64))
    coordinates = Coordinates(Facts.of(program), frame)
    assert coordinates.cost_roundings
    # Row j of `change` gives z[j] in terms of w.
    change = np.zeros((n + 1, n + 1))
    change[:, 0], change[np.arange(n + 1), coordinates.target] = frame.shift, frame.scale
    error = exact(coordinates.cost_matrix.toarray())
    for i, j, weight in zip(program.cost.left, program.cost.right, program.cost.weight, strict=True):
        for k in {0, coordinates.target[i]}:
            for m in {0, coordinates.target[j]}:
                half = Fraction(weight) * Fraction(change[i, k]) * Fraction(change[j, m]) / 2
                error[k, m] -= half
                error[m, k] -= half
    sums = np.abs(error).sum(axis=1)
    assert sums.any()
    assert (sums <= exact(Terms(coordinates).cost_errors[1])).all()


@pytest.mark.parametrize("seed", range(5))
def test_the_errors_are_covered_where_the_sums_cancel(seed):
    rng, n = np.random.default_rng(seed), 12
    Q = rng.normal(size=(n, n)) * 10.0 ** rng.integers(-6, 7, (n, n)) * (rng.random((n, n)) < 0.6)
    shift = rng.normal(size=n) * 10.0 ** rng.integers(0, 8, n) * (rng.random(n) < 0.8)
    whole = np.block([[0.1, -(Q + Q.T) @ shift], [np.zeros((n, 1)), Q]])
    left, right = whole.nonzero()
    cost = Quadratics.of(1, 0 * left, left, right, whole[left, right])
    assert_errors_are_covered(cost, shift, rng.uniform(0.1, 3, n))


def test_the_errors_are_covered_where_each_addition_loses_its_term():
    ones = np.ones(400, dtype=np.int64)
    cost = Quadratics.of(1, 0 * ones, ones, 2 * ones, np.append(1, np.full(399, 2.0**-53)))
    assert_errors_are_covered(cost, np.array([0.0, 1.0]), np.array([1.0, 2.0**-30]))


@pytest.mark.parametrize("seed", range(3))
def test_exact_fractions_confirm_the_bound_of_a_qubo(seed):
    model = rk.Model()
    y = model.binary(6)
    model.minimize(y @ np.random.default_rng(seed).normal(size=(6, 6)) @ y)
    certificate = model.relax().solve("interior").certificate
    assert float(Proof(model.compile()).follow(certificate.steps).bound) == pytest.approx(certificate.bound)
    assert certificate.bound <= model.solve("enumerate").objective
