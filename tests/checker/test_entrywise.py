"""The rules for doubly nonnegative relaxations and for faces hold at every feasible point, or are refused."""

from contextlib import suppress
from itertools import combinations, product

import numpy as np
import pytest

import relaxkit as rk
from relaxkit.checker.facts import Facts
from relaxkit.checker.frame import Coordinates, Frame
from relaxkit.checker.rules import Conflicts, Congruence, DoublyNonnegative
from relaxkit.cones import unpack
from relaxkit.reductions.conflicts import conflicts


def plain_coordinates(model):
    program = model.compile()
    frame = Frame(np.zeros(program.width), np.ones(program.width), np.arange(1, program.width), np.arange(0))
    return Coordinates(Facts.of(program), frame)


def is_accepted(rule, coordinates):
    try:
        with np.errstate(all="ignore"):
            rule.derive(coordinates)
    except rk.CertificateError:
        return False
    return True


@pytest.mark.parametrize("seed", range(8))
def test_a_conflict_is_accepted_and_found_exactly_if_its_row_rules_the_pair_out(seed):
    rng, m = np.random.default_rng(seed), rk.Model()
    x, weights, limit = m.binary(5), rng.integers(-1, 5, 5), int(rng.integers(2, 6))
    m.minimize(x.sum())
    m.add(weights @ x <= limit)
    coordinates, points = plain_coordinates(m), np.array(list(product([0, 1], repeat=5)))
    feasible, true = points[points @ weights <= limit], set()
    for i, j in combinations(np.flatnonzero(weights), 2):
        is_true = not (feasible[:, i] * feasible[:, j]).any()
        assert is_accepted(Conflicts(np.array([0]), np.array([[i + 1, j + 1]])), coordinates) == is_true
        true |= {(i + 1, j + 1)} if is_true and min(weights[[i, j]]) > 0 else set()
    found = conflicts(coordinates.facts.program, np.arange(6) > 0)
    assert set(map(tuple, found.pairs.tolist())) == true


def ring_bisection(order, coefficient=None):
    """The dual of the bisection of a ring, in which t costs nothing. Its value is minus order times Fiedler's."""
    m, ring = rk.Model(), np.roll(np.eye(order), 1, axis=1)
    x, t = m.continuous(order), m.continuous()
    m.minimize(x.sum())
    m.add(
        rk.diag(x) + t * (np.ones((order, order)) if coefficient is None else coefficient)
        >> ring + ring.T - 2 * np.eye(order)
    )
    return m, -order * (2 - 2 * np.cos(2 * np.pi / order))


def test_a_congruence_proves_a_bound_where_the_dual_has_no_interior():
    model, optimum = ring_bisection(8)
    result = model.solve()
    assert result.status == "optimal"
    assert optimum * (1 + 1e-4) <= rk.verify(model, result.certificate) <= optimum
    # With slightly more on the diagonal, t can lower the cost without end.
    with suppress(rk.CertificateError):
        other = ring_bisection(8, np.ones((8, 8)) + 2.0**-52 * np.eye(8))[0]
        assert rk.verify(other, result.certificate) == -np.inf


def test_a_congruence_has_the_values_of_its_definition_or_is_refused():
    rng, m = np.random.default_rng(0), rk.Model()
    x, squares = m.continuous(2), rng.integers(-3, 4, (3, 4, 4))
    matrices, z = squares + squares.mT, np.array([1, 0.3, -0.7])
    m.minimize(x.sum())
    m.add(matrices[0] + x[0] * matrices[1] + x[1] * matrices[2] >> 0)
    coordinates, pairs, signs = (
        plain_coordinates(m),
        np.array([[1, 0], [2, 2], [3, 1]]),
        np.array([1.0, 0, -1]),
    )
    B = np.eye(4)[:, pairs[:, 0]] - signs * np.eye(4)[:, pairs[:, 1]]
    functions = Congruence(0, pairs, signs).derive(coordinates)[0].functions
    assert unpack(functions.at(z), 3) == pytest.approx(B.T @ np.tensordot(z, matrices, 1) @ B)
    for fields in [
        (1, pairs, signs),
        (0, pairs + 1, signs),
        (0, pairs[:, :1], signs),
        (0, pairs, signs / 2),
        (0, pairs[:2], signs),
    ]:
        assert not is_accepted(Congruence(*fields), coordinates)


def test_a_congruence_cancels_only_what_is_equal():
    def terms_left(entry):
        m, M = rk.Model(), np.zeros((3, 3))
        M[2, :2] = M[:2, 2] = 0.3, entry
        m.minimize((x := m.continuous()) + 0)
        m.add(np.eye(3) + x * M >> 0)
        rule = Congruence(0, np.array([[1, 0], [2, 2]]), np.array([1.0, 0]))
        return rule.derive(plain_coordinates(m))[0].functions.right.sum()

    assert terms_left(0.3) == 0
    assert terms_left(0.3 + 2e-16) == 2


def test_tampered_rules_are_refused():
    m = rk.Model()
    x, t, y = m.binary(3), m.continuous(lower=0, upper=1), m.spin(1)
    m.minimize(x.sum() + t + y[0])
    m.add([x[0] + x[1] + t == 1, 0.1 * x[1] + 0.1 * x[2] <= 0.2])
    coordinates = plain_coordinates(m)
    assert is_accepted(Conflicts(np.array([2]), np.array([[1, 2]])), coordinates)
    for rows, pairs in [
        ([0], [[1, 2]]),
        ([2], [[1, 1]]),
        ([2], [[1, 3]]),
        ([2], [[1, 4]]),
        ([2], [[0, 1]]),
        ([2], [[1, 9]]),
        ([1], [[2, 3]]),
        ([3], [[1, 2]]),
        ([2, 2], [[1, 2]]),
    ]:
        assert not is_accepted(Conflicts(np.array(rows), np.array(pairs)), coordinates), (rows, pairs)
    assert is_accepted(DoublyNonnegative(np.array([1, 2, 4])), coordinates)
    for variables in ([1, 5], [1, -2], [1, 6], [1, 0], [[1, 2], [3, 4]]):
        assert not is_accepted(DoublyNonnegative(np.array(variables)), coordinates), variables
