"""Each cone and their product, against the definitions and exact fractions."""

import pickle
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest

from exact_algebra import exact, is_semidefinite
from relaxkit.cones import ROOT_TWO, Cones, lower_triangle_order, pack, triangle, unpack

MIXED = Cones(2, 3, (3, 1, 4, 3), (2, 1, 3, 2))
SCALES = [1e-320, 1e-300, 1e-170, 1.0, 1e170, 1e300]


def test_the_layout():
    assert (MIXED.size, MIXED.count, MIXED.linear, MIXED.semidefinite_start) == (29, 13, 5, 16)
    assert np.bincount(MIXED.owner).tolist() == [1] * 5 + [3, 1, 4, 3] + [3, 1, 6, 3]
    assert MIXED.semidefinite_starts.tolist() == [16, 19, 20, 26]
    assert [rows[:, 0].tolist() for rows in MIXED.second_order_groups] == [[8], [5, 13], [9]]
    assert MIXED.identity().nonzero()[0].tolist() == [2, 3, 4, 5, 8, 9, 13, 16, 18, 19, 20, 22, 25, 26, 28]
    assert lower_triangle_order(Cones(1, semidefinite=(3,))).tolist() == [0, 1, 2, 4, 3, 5, 6]
    assert pickle.loads(pickle.dumps(MIXED)) == MIXED


def test_the_size_of_a_cone_too_large_to_store():
    assert Cones(semidefinite=(10**6,)).size == 500_000_500_000


def test_packing_keeps_inner_products():
    A, B = (half + half.T for half in np.random.default_rng(0).normal(size=(2, 5, 5)))
    assert pack(A) @ pack(B) == pytest.approx(np.trace(A @ B))
    np.testing.assert_allclose(unpack(pack(A), 5), A)


def test_an_unknown_cone_raises():
    @dataclass(frozen=True)
    class More(Cones):
        exponential: int = 0

    with pytest.raises(TypeError, match="unknown cone 'exponential'"):
        More(exponential=1).proven_inside(np.zeros(3), np.zeros(3))


@pytest.mark.parametrize("seed", range(10))
def test_the_projection_gives_moreaus_decomposition(seed):
    vector = np.random.default_rng(seed).normal(size=MIXED.size)
    dual = MIXED.project_dual(vector)
    assert MIXED.shortfall(dual - vector).max() < 1e-14
    assert MIXED.shortfall(dual)[MIXED.zero :].max() < 1e-14
    assert abs(dual @ (dual - vector)) < 1e-13


def test_the_shortfall_is_the_multiple_of_the_identity_that_is_missing():
    vector = np.concatenate([[-2, -3, 4], [1, 3, 4], pack(np.array([[1.0, 7], [7, 1]]))])
    assert Cones(1, 2, (3,), (2,)).shortfall(vector) == pytest.approx([2, 3, 0, 4, 6])


@pytest.mark.parametrize("scale", [1e-100, 1.0, 1e100])
@pytest.mark.parametrize("seed", range(5))
def test_a_moved_point_is_proven_and_next_to_the_projection(seed, scale):
    vector = scale * np.random.default_rng(seed).normal(size=MIXED.size)
    nearest, radius = MIXED.project_dual(vector), np.zeros(MIXED.size)
    assert not MIXED.proven_inside(vector, radius)
    for moved in (MIXED.moved_inside(vector), MIXED.moved_inside(nearest, is_close=True)):
        assert MIXED.proven_inside(moved, radius)
        assert np.abs(moved - nearest).max() < 1e-12 * scale


def test_zero_is_proven_but_leaves_no_room():
    zeros = np.zeros(MIXED.size)
    assert MIXED.proven_inside(zeros, zeros)
    for row in MIXED.identity().nonzero()[0]:
        assert not MIXED.proven_inside(zeros, 5e-324 * np.eye(MIXED.size)[row])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_nothing_is_proven_of_numbers_that_are_not_finite(bad):
    for row in range(MIXED.size):
        spoiled = np.where(np.arange(MIXED.size) == row, bad, 0)
        assert not MIXED.proven_inside(MIXED.identity() + spoiled, np.zeros(MIXED.size))
        assert not MIXED.proven_inside(MIXED.identity(), spoiled)


@pytest.mark.parametrize("scale", SCALES)
def test_points_plainly_inside_and_outside_at_any_scale(scale):
    for cones, inside, outside in [
        (Cones(second_order=(3,)), [8, 5, 5], [[-1, 5, 5], [7, 5, 5], [-8, 5, 5]]),
        (Cones(semidefinite=(2,)), [4, 5, 4], [[4, 6, 4], [0, 1, 0], [-4, 0, -4]]),
    ]:
        assert cones.proven_inside(scale * np.array(inside), np.zeros(3))
        assert not cones.proven_inside(scale * np.array(inside), np.full(3, scale))
        assert not any(cones.proven_inside(scale * np.array(point), np.zeros(3)) for point in outside)


@pytest.mark.parametrize("scale", SCALES)
def test_a_second_order_proof_near_the_boundary_is_true(scale):
    rng, proven = np.random.default_rng(0), 0
    for _ in range(200):
        x, radius = rng.normal(size=4), rng.random(5) * rng.choice([0, 1e-15, 0.1])
        t = np.linalg.norm(np.abs(x) + radius[1:]) * (1 + rng.integers(-5, 40) * 1e-16) + radius[0]
        point, radius = scale * np.append(t, x), scale * radius
        if Cones(second_order=(5,)).proven_inside(point, radius):
            point, radius, proven = exact(point), exact(radius), proven + 1
            assert point[0] >= radius[0]
            assert (point[0] - radius[0]) ** 2 >= ((abs(point) + radius)[1:] ** 2).sum()
    assert 20 < proven < 180


@pytest.mark.parametrize("scale", SCALES)
def test_a_semidefinite_proof_near_the_boundary_is_true(scale):
    rng, proven, (row, column) = np.random.default_rng(0), 0, triangle(4)
    for _ in range(100):
        root, room = rng.normal(size=(4, 3)), rng.random(4) * rng.choice([0, 0.1])
        matrix = root @ root.T + np.diag(room + rng.choice([-1e-16, 0, 1e-16, 1e-14, 1e-12]))
        point, radius = scale * pack(matrix), scale * pack(np.diag(room))
        if Cones(semidefinite=(4,)).proven_inside(point, radius):
            entries, proven = exact(point) - exact(radius), proven + 1
            entries[row != column] /= Fraction(ROOT_TWO)
            worst = np.empty((4, 4), dtype=object)
            worst[row, column] = worst[column, row] = entries
            assert is_semidefinite(worst)
    assert 5 < proven < 95


@pytest.mark.parametrize("cones", [Cones(2, 3, (3, 1, 4), (3, 1, 2)), Cones(semidefinite=(4,)), Cones(2)])
def test_rows_are_found_without_listing_them_all(cones):
    np.testing.assert_array_equal(cones.identity_rows, cones.identity().nonzero()[0])
    sizes = [1] * cones.linear + [*cones.second_order, *(n * (n + 1) // 2 for n in cones.semidefinite)]
    np.testing.assert_array_equal(cones.owner_of(np.arange(cones.size)), np.repeat(range(len(sizes)), sizes))
