import numpy as np
import pytest
from scipy import sparse

import relaxkit as rk
from benchmarks.polynomials import chained_wood, on_balls
from conic_problems import SHAPES, planted
from relaxkit.backend import load_backend
from relaxkit.conic import Cones, Settings, Status, pack
from relaxkit_backends.sparse import scalings
from relaxkit_backends.sparse.normal import NormalEquations


def inside(kind, rng):
    """Three points inside cones of one size, and those cones."""
    if kind is scalings.Semidefinite:
        roots = rng.normal(size=(3, 4, 6))
        return pack(roots @ roots.mT), Cones(semidefinite=(4,) * 3)
    if kind is scalings.Nonnegative:
        return rng.exponential(size=(3, 1)), Cones(nonnegative=3)
    tails = rng.normal(size=(3, 4))
    return np.column_stack([np.linalg.norm(tails, axis=1) + rng.random(3), tails]), Cones(
        second_order=(5,) * 3
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [scalings.Nonnegative, scalings.SecondOrder, scalings.Semidefinite])
def test_a_scaling_keeps_its_identities(kind, seed):
    rng = np.random.default_rng(seed)
    (s, cones), (y, _) = inside(kind, rng), inside(kind, rng)
    scaling, step = kind(s, y), 10 * rng.normal(size=s.shape)
    assert scaling.forward(s) == pytest.approx(scaling.point, abs=1e-9)
    assert scaling.backward(scaling.point) == pytest.approx(y, abs=1e-9)
    hessians = scaling.hessians().reshape(3, s.shape[1], s.shape[1])
    assert (hessians @ step[:, :, None])[:, :, 0] == pytest.approx(scaling.backward(scaling.forward(step)))
    assert scaling.product(scaling.point, scaling.quotient(step)) == pytest.approx(step)
    step -= 20 * scaling.point
    longest = -1 / scaling.extremes(step)[0]
    short, far = (
        cones.shortfall((scaling.point + share * longest * step).ravel()) for share in (0.999, 1.001)
    )
    assert short.max() == 0 < far.max()


def test_the_normal_equations_agree_with_dense_algebra():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(12, 5)) * (rng.random((12, 5)) < 0.6)
    groups, roots = (
        [np.array([[0], [7]]), np.array([[1, 2, 3, 4, 5], [6, 8, 9, 10, 11]])],
        rng.normal(size=(2, 5, 5)),
    )
    hessians, H = [np.array([[[2.0]], [[3.0]]]), roots @ roots.mT], np.zeros((12, 12))
    for rows, block in zip([*groups[0], *groups[1]], [*hessians[0], *hessians[1]], strict=True):
        H[np.ix_(rows, rows)] = block
    equations, right = NormalEquations(sparse.csr_array(A), 0, groups), rng.normal(size=5)
    equations.factorise(hessians)
    assert equations.solve(right, np.zeros(0))[0] == pytest.approx(np.linalg.solve(A.T @ H @ A, right))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_planted_optimum_is_found_from_both_sides(shape):
    problem, value = planted(shape)
    found = load_backend("sparse").solve(problem, Settings(tol=1e-6))
    assert found.status is Status.SOLVED
    assert problem.constant + problem.cost @ found.scalars == pytest.approx(value, rel=1e-6, abs=1e-6)
    assert problem.dual_value(found.multipliers) == pytest.approx(value, rel=1e-6, abs=1e-6)


def test_auto_takes_it_for_a_long_chain_of_moment_matrices():
    model = on_balls(chained_wood, 100)
    result = model.relax().solve(rounding=False)
    assert (result.solver, result.bound) == ("sparse", pytest.approx(1485.8, rel=1e-4))
    assert rk.verify(model, result.certificate) == result.bound


def test_a_long_dense_row_fills_no_matrix_in_the_solver_or_the_proof():
    model = rk.Model()
    x = model.continuous(20_000, lower=0)
    model.add(np.linspace(1, 2, 20_000) @ x >= 1)
    model.minimize(x.sum())
    assert model.solve("sparse").bound == pytest.approx(0.5, rel=1e-4)
