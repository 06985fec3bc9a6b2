"""The splitting solver and its parts, against closed forms and the interior-point solver."""

from itertools import combinations

import numpy as np
import pytest

import relaxkit as rk
from relaxkit.conic import Quadratics, pack, unpack
from relaxkit.conic.scaling import Scaling
from relaxkit_backends._anderson import Anderson
from relaxkit_backends.splitting.cone import Block, Cone
from relaxkit_backends.splitting.form import Form, corner
from relaxkit_backends.splitting.polyhedron import Polyhedron
from relaxkit_backends.splitting.repair import Repair, diagonal_direction


def paley_edges(prime):
    squares = {k * k % prime for k in range(1, prime)}
    return np.array([pair for pair in combinations(range(prime), 2) if pair[1] - pair[0] in squares]).T


def theta(prime):
    """A Paley graph is self-complementary and vertex-transitive, so its theta is the root of its order."""
    m, (i, j) = rk.Model(), paley_edges(prime)
    X = m.psd(prime)
    m.maximize(X.sum())
    m.add([rk.trace(X) == 1, X[i, j] == 0])
    return m


def clustering(seed, moved=0.0):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(26, 2)) + moved * rng.normal(size=(26, 2))
    m = rk.Model()
    Z = m.psd(len(points))
    m.minimize((((points[:, None] - points) ** 2).sum(axis=2) * Z).sum())
    m.add([Z.sum(axis=1) == 1, rk.trace(Z) == 3, Z >= 0])
    return m


def nonnegative_products(seed):
    m, Q = rk.Model(), np.random.default_rng(seed).normal(size=(9, 9))
    x = m.binary(9)
    m.minimize(x @ Q @ x)
    m.add([x.sum() == 3, rk.outer(x, x) >= 0])
    return m


def form_of(model):
    return Form(Scaling(model.relax().conic(), True).problem)


def test_theta_of_a_paley_graph_goes_to_splitting_by_itself():
    model = theta(101)
    result = model.solve()
    assert (result.solver, result.status) == ("splitting", "optimal")
    assert 101**0.5 <= result.bound <= 101**0.5 * (1 + 1e-4)
    assert rk.verify(model, result.certificate) == result.bound


@pytest.mark.parametrize("build", [clustering, nonnegative_products])
@pytest.mark.parametrize("tol", [1e-3, 1e-6])
def test_bounds_are_within_the_tolerance(build, tol):
    relaxation = build(0).relax()
    truth = relaxation.solve("interior", tol=1e-8, rounding=False).relaxation_value
    result = relaxation.solve("splitting", tol=tol, rounding=False)
    assert result.status == "solved"
    assert -1e-7 <= (truth - result.bound) / abs(truth) <= tol


def test_a_start_saves_steps():
    earlier, relaxation = (
        clustering(1).relax().solve("splitting", rounding=False),
        clustering(1, 1e-4).relax(),
    )
    limits = {"solver": "splitting", "rounding": False, "max_iterations": 30, "tol": 3e-4}
    assert relaxation.solve(**limits).status == "iteration_limit"
    assert relaxation.solve(**limits, start=earlier).status == "solved"


def test_products_of_bounds_become_bounds_on_entries():
    form = form_of(nonnegative_products(0))
    assert form.shift == pytest.approx([0] + [-1] * 9)
    assert (unpack(form.lower, 10)[1:, 1:] == 0).all()
    assert form.matrix.shape[0] == 9


def test_few_products_leave_the_corner_alone():
    assert not corner(Quadratics.monomials(np.array([1, 0]), np.array([2, 1])), 3).any()


@pytest.mark.parametrize(("kind", "accuracy"), [("d", 1e-12), ("f", 1e-5)])
def test_the_projection_on_a_face_meets_moreaus_conditions(kind, accuracy):
    rng = np.random.default_rng(0)
    basis, square = np.linalg.qr(rng.normal(size=(30, 27)))[0], rng.normal(size=(30, 30))
    block, matrix = Block(0, 30, basis), square + square.T - 12 * np.eye(30)
    for _ in range(2):  # The second call knows that the rank is low.
        nearest = unpack(block.project(pack(matrix), kind), 30)
        rest = basis.T @ (nearest - matrix) @ basis
        assert nearest == pytest.approx(basis @ basis.T @ nearest, abs=10 * accuracy)
        assert min(np.linalg.eigvalsh(part)[0] for part in (nearest, rest)) > -30 * accuracy
        assert np.vdot(basis.T @ nearest @ basis, rest) == pytest.approx(0, abs=300 * accuracy)


@pytest.mark.parametrize("dense_rows", [0, 1000])
def test_sweeps_converge_to_the_projection_on_the_polyhedron(dense_rows, monkeypatch):
    monkeypatch.setattr("relaxkit_backends.splitting.polyhedron.DENSE_ROWS", dense_rows)
    form = form_of(clustering(0))
    polyhedron, image = Polyhedron(form), np.zeros(len(form.offset))
    target = np.random.default_rng(0).normal(size=len(form.cost)) / 10
    for _ in range(300):
        point, on_rows, on_box, image = polyhedron.sweep(target, image)
    assert form.matrix @ point + form.offset == pytest.approx(0, abs=1e-6)
    assert point == pytest.approx(target + on_rows @ form.matrix + on_box)
    assert min(point.min(), on_box.min(), -abs(point @ on_box)) > -1e-6


@pytest.mark.parametrize("build", [clustering, nonnegative_products])
def test_any_multipliers_are_repaired_to_a_semidefinite_slack(build):
    form = form_of(build(0))
    block, cones = Cone(form).blocks[0], form.problem.cones
    given = cones.project_dual(np.random.default_rng(0).normal(size=cones.size))
    repaired = Repair(form, block, diagonal_direction(form.problem)).repaired(given)
    slack = block.square(form.reduced_cost(repaired))
    slack = slack if block.basis is None else block.basis.T @ slack @ block.basis
    assert np.linalg.eigvalsh(slack)[0] == pytest.approx(0, abs=1e-7)


def test_anderson_solves_a_small_linear_iteration_in_few_steps():
    rates, state, anderson = np.array([0.5, 0.9, 0.99]), np.ones(3), Anderson(3, 5)
    for _ in range(15):
        state = anderson.next(state, (rates - 1) * state)
    assert np.abs(state).max() < 1e-4
