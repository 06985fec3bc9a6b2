"""Scalars that cost nothing and multiply a square, against the same inequality on the square's null space."""

import numpy as np
import pytest
from scipy.linalg import eigvalsh, null_space

import relaxkit as rk
from relaxkit.conic.dual_face import null_squares


def lowest_eigenvalue_model(C, vectors, weights, **bounds):
    m = rk.Model()
    level, t = m.continuous(), m.continuous(len(vectors), **bounds)
    squares = sum(
        t[k] * weight * np.outer(a, a) for k, (a, weight) in enumerate(zip(vectors, weights, strict=True))
    )
    m.add(C - level * np.eye(len(C)) + squares >> 0)
    m.maximize(level)
    return m


@pytest.mark.parametrize("solver", ["interior", "clarabel"])
@pytest.mark.parametrize("seed", range(3))
def test_the_point_is_feasible_and_reaches_the_eigenvalue_on_the_face(solver, seed):
    rng, n = np.random.default_rng(seed), 9
    C, vectors = rng.normal(size=(n, n)), rng.normal(size=(1 + seed, n)) * (rng.random((1 + seed, n)) < 0.7)
    C, basis = C + C.T, null_space(vectors)
    relaxation = lowest_eigenvalue_model(C, vectors, [2.5, -1, 1e-3][: 1 + seed]).relax()
    assert len(null_squares(relaxation.conic())) == 1 + seed
    result, truth = relaxation.solve(solver), eigvalsh(basis.T @ C @ basis)[0]
    assert result.objective == pytest.approx(truth, rel=1e-3)
    assert result.bound >= truth


@pytest.mark.parametrize("limit", [0.5, 1e4])
def test_a_bounded_scalar_is_no_costless_square(limit):
    C, a = np.diag([1.0, 2, 3, 4]), np.ones(4)
    result = lowest_eigenvalue_model(C, [a], [1], lower=-limit, upper=limit).relax().solve()
    assert result.status == "optimal"
    assert result.objective == pytest.approx(eigvalsh(C + limit * np.outer(a, a))[0], rel=1e-4)


def test_a_matrix_of_rank_two_is_no_square():
    m = rk.Model()
    level, t = m.continuous(), m.continuous()
    m.add(np.eye(3) * (1 - level) + t * (np.ones((3, 3)) - np.diag([0, 0, 2])) >> 0)
    m.maximize(level)
    assert null_squares(m.relax().conic()) == []
