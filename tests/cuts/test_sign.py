from itertools import product

import numpy as np
import pytest
from scipy.optimize import lsq_linear

import relaxkit as rk
from relaxkit.checker.rules import SignCliques


def away_from_zero(A, radii, linear=0.0):
    m = rk.Model()
    v = m.continuous(len(A), name="v")
    m.add(v**2 >= radii**2)
    m.minimize(v @ A @ v + (linear * v).sum())
    return m


def optimum_over_signs(A, radii, linear):
    """For each choice of signs the rest is a bounded least-squares problem."""
    root = np.linalg.cholesky(A).T
    target, values = -np.linalg.solve(root.T, linear) / 2, []
    for signs in map(np.array, product((1, -1), repeat=len(A))):
        v = signs * lsq_linear(root * signs, target, (radii, np.inf), "bvls").x
        values.append(v @ A @ v + linear @ v)
    return min(values)


def test_sign_cuts_close_a_frustrated_triangle():
    m = away_from_zero(np.eye(3) * 3 + np.ones((3, 3)), np.ones(3))
    assert m.relax().solve().bound == pytest.approx(9, rel=1e-3)
    result = m.relax(cuts=["sign"]).solve()
    assert (result.status, result.objective) == ("optimal", pytest.approx(10))
    assert rk.verify(m, result.certificate) == result.bound


@pytest.mark.parametrize("seed", range(6))
def test_sign_cuts_keep_the_optimum(seed):
    rng = np.random.default_rng(seed)
    F, radii, linear = rng.normal(size=(6, 3)), rng.uniform(0.5, 2, 6), rng.normal(size=6) * (seed % 2)
    A = (8 * np.eye(6) + F @ F.T) / np.outer(radii, radii)
    m, optimum = away_from_zero(A, radii, linear), optimum_over_signs(A, radii, linear)
    assert m.relax().solve().bound < m.relax(cuts=["sign"]).solve().bound <= optimum
    assert m.solve("branch").objective == pytest.approx(optimum, rel=1e-4)


def test_each_sign_clique_holds_wherever_the_rows_do():
    rng, radii = np.random.default_rng(0), np.array([0.5, 1, 2, 3, 1, 1, 4])
    lift = away_from_zero(np.eye(7), radii).relax().recipe.lift
    rows = np.array([rng.permutation(8)[:7] for _ in range(60)])
    slopes = rng.choice([-1, 1], rows.shape) * np.append(1.000001 / radii, 1)[rows]
    slopes[np.arange(7) >= rng.choice([1, 3, 5, 7], 60)[:, None]] = 0
    cuts = lift.terms.derived(SignCliques(rows, slopes))[0].functions
    sizes = 1 + rng.exponential(size=(500, 7)) * (rng.random((500, 7)) < 0.3)
    points = np.column_stack([np.ones(500), rng.choice([-1, 1], (500, 7)) * sizes * radii])
    values = np.array([cuts.at(z / lift.coordinates.scale) for z in points])
    assert 0 <= values.min() < 1e-4


@pytest.mark.parametrize(
    ("rows", "slopes", "cause"),
    [
        ([0, 1, 2], [1.1, 1.1, 0.99], "between -1 and 1"),
        ([0, 1, 3], [1.1, 1.1, 1.1], "between -1 and 1"),
        ([0, 1, 2], [1.1, 1.1, 0], "not odd"),
        ([0, 1, 5], [1.1, 1.1, 1.1], "no such row"),
    ],
)
def test_the_checker_refuses_a_false_sign_clique(rows, slopes, cause):
    m = away_from_zero(np.eye(3), np.ones(3))
    m.add(m["v"][0] ** 2 + m["v"][1] ** 2 >= 3)
    with pytest.raises(rk.CertificateError, match=cause):
        m.relax().recipe.lift.terms.derived(SignCliques(np.array([rows]), np.array([slopes])))


def test_sign_cuts_need_a_variable_that_keeps_away_from_zero():
    with pytest.raises(rk.ModelError, match=r"v\*\*2 >= 1"):
        rk.toys.box_qp(4).relax(cuts=["sign"])
