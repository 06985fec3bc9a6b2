"""Each method of the low-rank solver, on models large enough to reach it, against an outside solver or NumPy."""

from itertools import product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, sparse

import relaxkit as rk
from relaxkit_backends import lowrank

N = 54


def knapsacks(m, rng):
    x, weights = m.binary(N), rng.integers(1, 20, (3, N))
    m.add(weights @ x <= weights.sum(axis=1) // 3)
    return x


def assignment(m, rng):
    x = m.binary((N // 3, 3))
    m.add(x.sum(axis=1) == 1)
    return x.ravel()


def parallel_equalities(m, rng):
    x, rows = m.continuous(N, lower=0, upper=1), rng.uniform(1, 2, (4, N))
    m.add(rows @ x == rows @ rng.uniform(0.3, 0.7, N))
    return x


def neighbours(m, rng):
    x = m.continuous(N, lower=-1, upper=2)
    m.add(x[:-1] * x[1:] <= 0.5)
    return x


def squared_form(m, rng):
    x = m.spin(N)
    m.add((rng.uniform(1, 2, N) @ x) ** 2 <= 4)
    return x


@pytest.fixture
def methods(monkeypatch):
    """The names of the methods that have been called."""
    called = set()
    for name in ("fiedler_iteration", "mixing_method", "newton_rounds", "method_of_multipliers"):
        method = getattr(lowrank, name)
        monkeypatch.setattr(lowrank, name, lambda *given, run=method: called.add(run.__name__) or run(*given))
    return called


def with_random_cost(constraints, seed):
    rng, m = np.random.default_rng(seed), rk.Model()
    x = constraints(m, rng)
    m.minimize(x @ rng.normal(size=(N, N)) @ x + rng.normal(size=N) @ x)
    return m


def assert_is_tight(result, truth):
    assert result.status in ("solved", "optimal")
    assert truth - 1e-4 * abs(truth) <= result.bound <= truth + 1e-7 * abs(truth)


@pytest.mark.parametrize(
    "constraints", [knapsacks, assignment, parallel_equalities, neighbours, squared_form]
)
def test_mixing_alone_solves_coupled_problems(constraints, methods):
    relaxation = with_random_cost(constraints, 0).relax()
    result = relaxation.solve("lowrank", rounding=False)
    assert methods == {"mixing_method"}
    assert_is_tight(result, relaxation.solve("cvxopt", tol=1e-7, rounding=False).bound)


def test_a_variable_in_no_product_leaves_a_box_qp_to_mixing(methods):
    rng = np.random.default_rng(0)
    Q, c, slopes = rng.normal(size=(70, 70)), rng.normal(size=70), np.array([2.0, -3, 0])

    def solved(solver, loners, **settings):
        m = rk.Model()
        x = m.continuous(70, lower=0, upper=1)
        m.minimize(x @ Q @ x + c @ x + (slopes @ m.continuous(3, -1, 4, name="t") if loners else 0))
        return m.relax().solve(solver, **settings)

    result = solved("lowrank", True)
    assert methods == {"mixing_method"}
    assert result["t"][:2].tolist() == [-1, 4]
    assert_is_tight(result, solved("interior", False, tol=1e-7).relaxation_value - 14)


@pytest.mark.parametrize("balance", [0.0, 2, 20])
def test_mixing_alone_balances_labels_that_have_no_cost(balance, methods):
    classes = np.resize([1.0, 1, 1, -1], 60)
    X = np.random.default_rng(0).normal(size=(60, 3)) + classes[:, None]
    K, labels = np.exp(-((X[:, None] - X) ** 2).sum(axis=2) / 8), np.where(np.arange(60) < 8, classes, 0)
    relaxation = rk.models.s3vm(K, labels, np.where(labels, 1, 0.1), balance=balance).relax()
    result = relaxation.solve("lowrank", rounding=False)
    assert methods == {"mixing_method"}
    assert_is_tight(result, relaxation.solve("interior", tol=1e-7, rounding=False).relaxation_value)


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.sampled_from([knapsacks, assignment, neighbours]), st.integers(0, 10**6), st.integers(1, 40))
def test_a_bound_from_few_sweeps_is_still_a_bound(constraints, seed, sweeps):
    relaxation = with_random_cost(constraints, seed).relax()
    early = relaxation.solve("lowrank", max_iterations=sweeps, rounding=False)
    truth = relaxation.solve("interior", tol=1e-7, rounding=False).relaxation_value
    assert -np.inf < early.bound <= truth + 1e-6 * abs(truth)


def test_mixing_goes_on_between_rounds_of_cuts(methods):
    # An odd cycle's triangle inequalities leave exactly one edge uncut.
    rings = linalg.block_diag(*[np.roll(np.eye(5), 1, axis=1)] * 11)
    result = rk.models.max_cut(rings + rings.T).relax(cuts=["triangle"]).solve("lowrank")
    assert methods == {"mixing_method"}
    assert (result.objective, result.bound) == pytest.approx((44, 44), rel=2e-4)


def test_auto_hands_a_problem_without_an_interior_on(methods):
    m = rk.Model()
    x = m.binary(120)
    m.add(x[:10] * x[10:20] == 1)
    m.minimize(x @ np.random.default_rng(0).normal(size=(120, 120)) @ x)
    result = m.relax().solve()
    assert methods == {"mixing_method"}
    assert (result.solver, result.status) == ("interior", "solved")


def test_after_a_stalled_trial_a_chain_is_decomposed():
    m = rk.Model()
    x, u = m.continuous(250, lower=-1, upper=1), m.continuous(249, lower=-1, upper=1)
    m.add([x[1:] - x[:-1] == 0.05 * u, x[:-9] * x[9:] <= 0.5])
    m.minimize(np.random.default_rng(250).normal(size=250) @ x - x @ x / 2 + u @ u / 10)
    result = m.relax().solve(rounding=False)
    assert (result.solver, result.status) == ("clarabel", "solved")


def test_an_infeasible_coupled_problem_is_proven_so():
    m = with_random_cost(lambda m, _: m.spin(N, name="y"), 0)
    y = m["y"]
    m.add([y[0] * y[1] >= 0.9, y[1] * y[2] >= 0.9, y[0] * y[2] <= -0.9])
    assert m.relax().solve("lowrank").status == "infeasible"


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_newton_rounds_find_a_generalised_eigenvalue(scale, methods):
    rng, m = np.random.default_rng(0), rk.Model()
    Q, root, x = rng.normal(size=(N, N)), rng.normal(size=(N, 2 * N)), m.continuous(N)
    m.add(x @ (root @ root.T) @ x <= scale)
    m.minimize(x @ Q @ x)
    result = m.relax().solve("lowrank")
    assert methods == {"newton_rounds"}
    assert_is_tight(result, scale * linalg.eigvalsh((Q + Q.T) / 2, root @ root.T)[0])


def test_newton_rounds_solve_a_problem_on_several_ellipsoids(methods):
    def ellipsoids(m, rng):
        x = m.continuous(N)
        m.add([x @ (root @ root.T) @ x + root[0] @ x <= N for root in rng.normal(size=(6, N, N))])
        return x

    relaxation = with_random_cost(ellipsoids, 1).relax()
    result = relaxation.solve("lowrank", rounding=False)
    assert methods == {"newton_rounds"}
    assert_is_tight(result, relaxation.solve("cvxopt", tol=1e-7, rounding=False).bound)


def test_newton_rounds_take_over_an_ill_conditioned_kernel(methods):
    X = np.random.default_rng(0).normal(size=(120, 10))
    K = np.exp(-((X[:, None] - X) ** 2).sum(axis=2) / 12)
    result = rk.models.diagonal_dominance(K).solve("lowrank")
    assert methods == {"mixing_method", "newton_rounds"}
    assert result.status == "optimal"
    assert result.bound == pytest.approx(rk.models.diagonal_dominance(K).solve("cvxopt").bound, rel=2e-4)
    assert np.linalg.eigvalsh(K - np.diag(result["d"]))[0] > -1e-6


def image(height, width, seed):
    """A grid whose weights run from 1e-6 to 1, with the lightest around a few patches."""
    rng, grid = np.random.default_rng(seed), nx.grid_2d_graph(height, width)
    edges, pixels = sparse.triu(nx.to_scipy_sparse_array(grid)).tocoo(), np.array(list(grid))
    patch = ((pixels[:, None] - rng.uniform(0, [height, width], (4, 2))) ** 2).sum(axis=2).argmin(axis=1)
    brightness = patch + 0.1 * rng.normal(size=len(patch)) + (rng.random(len(patch)) < 0.01) * 9
    weights = np.exp(-15 * np.abs(brightness[edges.row] - brightness[edges.col])) + 1e-6
    upper = sparse.csr_array((weights, (edges.row, edges.col)), shape=edges.shape)
    return upper + upper.T


@pytest.mark.parametrize("seed", range(3))
def test_the_fiedler_iteration_proves_the_spectral_bound_on_an_image(seed, methods):
    A = image(18, 25, seed)
    model, D = rk.models.normalized_cut(A), np.diag(A.sum(axis=1))
    result = model.relax().solve("lowrank")
    assert (methods, result.status) == ({"fiedler_iteration"}, "solved")
    assert linalg.eigvalsh(D - A, D)[1] * (1 - 1e-4) <= result.bound <= result.objective
    assert rk.verify(model, result.certificate) == pytest.approx(result.bound, rel=1e-9)


def test_the_fiedler_iteration_needs_no_factorisation(methods, monkeypatch):
    monkeypatch.setattr("relaxkit_backends.lowrank.fiedler._LARGEST_DENSE", 0)
    monkeypatch.setattr("relaxkit_backends.lowrank.preconditioners._MOST_FILL", 0)
    A = nx.to_scipy_sparse_array(nx.random_regular_graph(6, 500, seed=0), dtype=float)
    result = rk.models.normalized_cut(A).relax().solve("lowrank", rounding=False)
    assert (methods, result.status) == ({"fiedler_iteration"}, "solved")
    spectral = 1 - linalg.eigvalsh(A.toarray())[-2] / 6
    assert spectral <= result.bound <= 1.01 * spectral


@pytest.mark.parametrize(
    ("graph", "hands_over"),
    [(nx.grid_2d_graph(5, 8), False), (nx.barbell_graph(15, 4), False), (nx.cycle_graph(30), True)],
)
def test_a_typed_normalised_cut_against_an_outside_solver(graph, hands_over, methods):
    A, m = nx.to_numpy_array(graph), rk.Model()
    d, y = A.sum(axis=1), m.spin(len(A))
    m.add((d @ y) ** 2 <= (d.sum() - 2 * d.min()) ** 2)
    m.minimize(d.sum() * (y @ (np.diag(d) - A) @ y) / (d.sum() ** 2 - (d @ y) ** 2))
    result = m.relax().solve("lowrank", rounding=False)
    assert methods == {"fiedler_iteration"} | ({"method_of_multipliers"} if hands_over else set())
    assert_is_tight(result, m.relax().solve("cvxopt", tol=1e-7, rounding=False).relaxation_value)


@pytest.mark.parametrize("seed", [1, 3])
def test_the_floor_under_a_cuts_weight_excludes_no_cut(seed):
    A = image(3, 3, seed)
    floored = rk.models.normalized_cut(A)
    assert floored.compile().cones.nonnegative == 2
    sides = np.array(list(product((0, 1), repeat=9)))[1:-1]
    cuts, volumes = ((sides @ A) * (1 - sides)).sum(axis=1), sides @ A.sum(axis=1)
    best = (cuts / volumes + cuts / (A.sum() - volumes)).min()
    assert floored.solve("enumerate").objective == pytest.approx(best, rel=1e-6)
    assert 0 < floored.relax().solve().bound <= best


def test_auto_begins_a_dense_graph_with_light_edges_with_the_fiedler_iteration(methods):
    x = np.random.default_rng(0).normal(size=70) / 4 + 4.5 * (np.arange(70) < 30)
    A = np.exp(-((x - x[:, None]) ** 2))
    model, D = rk.models.normalized_cut(A), np.diag(A.sum(axis=1))
    result = model.relax().solve(rounding=False)
    assert (model.compile().cones.nonnegative, result.solver, methods) == (
        2,
        "lowrank",
        {"fiedler_iteration"},
    )
    assert result.bound == pytest.approx(linalg.eigvalsh(D - A, D)[1], rel=1e-3)


@pytest.mark.parametrize("min_share", [None, 0.01])
def test_a_tiny_component_is_cut_off_at_once_unless_it_is_too_small(min_share, methods):
    graph = nx.disjoint_union(nx.barabasi_albert_graph(60, 1 + bool(min_share), seed=0), nx.path_graph(2))
    result = rk.models.normalized_cut(graph, min_share=min_share).relax().solve("lowrank")
    assert (result.objective == 0) == (min_share is None)
    assert min_share or (methods, result.status) == ({"fiedler_iteration"}, "optimal")
