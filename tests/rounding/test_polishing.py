"""The starts of the local search."""

import numpy as np
import pytest

import relaxkit as rk


def test_points_that_the_relaxation_piles_into_corners_are_spread_out():
    """In a grid, 25 points in a square are a quarter apart, which is known to be the best."""
    m, (i, j) = rk.Model(), np.triu_indices(25, 1)
    x, least = m.continuous((25, 2), 0, 1), m.continuous(lower=0, upper=2)
    m.add(((x[i] - x[j]) ** 2).sum(axis=1) >= least)
    m.maximize(least)
    assert 0.22**2 < m.relax().solve().objective <= 1 / 16 + 1e-5


def test_a_norm_whose_relaxation_is_zero_still_gets_a_point():
    rng, m = np.random.default_rng(7), rk.Model()
    A, x = rng.normal(size=(10, 4)) + 1j * rng.normal(size=(10, 4)), m.complex(4)
    m.add(abs(x) ** 2 == 1)
    m.minimize(rk.norm(A @ x, np.inf))
    result = m.relax().solve()
    assert abs(result[x]) == pytest.approx(np.ones(4), abs=1e-5)
    assert result.objective == pytest.approx(abs(A @ result[x]).max())
