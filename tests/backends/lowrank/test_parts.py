"""The parts of the low-rank solver, against NumPy and SciPy."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, sparse

from relaxkit.conic import Budget, ConePenalty, Cones, ConicProblem, Settings
from relaxkit_backends.lowrank.accuracy import lowest_ritz_value
from relaxkit_backends.lowrank.elastic import ElasticScalars
from relaxkit_backends.lowrank.lagrangian import Lagrangian
from relaxkit_backends.lowrank.lbfgs import descend
from relaxkit_backends.lowrank.mixing.acceptance import Acceptance
from relaxkit_backends.lowrank.mixing.sweeper import Sweeper
from relaxkit_backends.lowrank.newton import inverse_hessian
from relaxkit_backends.lowrank.row_map import RowMap
from relaxkit_backends.lowrank.running_product import RunningProduct
from relaxkit_backends.lowrank.slack import Slack
from relaxkit_backends.lowrank.structure import Structure
from solver_parts import block_problem, entry, functions_of, symmetric, unit_diagonal


def factor(n, rank):
    return np.random.default_rng(0).normal(size=(n, rank))


def test_constraints_are_sorted_by_what_they_ask_of_a_row():
    rows = [
        entry(5, 0, 0),
        2 * entry(5, 1, 1) + entry(5, 4, 4),
        -entry(5, 2, 2),
        entry(5, 0, 3),
        entry(5, 1, 2),
    ]
    structure = Structure(block_problem(np.diag([0, 0, 0, 1.0, 0]), rows, [-1, -6, 4, -2, 1], 2))
    assert structure.on_sphere.tolist() == [True, False, False, False, False]
    assert structure.norms.upper.tolist() == [1, 3, 4, np.inf, 0]
    assert structure.means.lower[3] == 2
    assert structure.is_coupling.tolist() == [False, False, False, False, True]
    assert not structure.is_ratio


def ratio(n):
    ties = [entry(n, i, i) - entry(n, 0, 0) for i in range(1, n)]
    return block_problem(symmetric(n), [np.eye(n) + 0.1, *ties, entry(n, 1, 2)], [-1] + [0] * n, n)


def test_the_ties_of_a_ratio_become_fixed_norms():
    structure = Structure(ratio(5))
    assert structure.is_ratio
    assert structure.on_sphere.all()
    assert structure.is_penalised.tolist() == [False] * 5 + [True]


@pytest.mark.parametrize("n", [30, 150])
def test_dense_listed_and_empty_rows_give_numpys_values_and_products(n):
    matrices = np.array([entry(n, 1, 2), symmetric(n), 0 * np.eye(n), np.eye(n) - entry(n, 0, 5)])
    rows, V, y = RowMap(functions_of(matrices), n), factor(n, 3), np.array([1.0, -2, 3, 0.5])
    np.testing.assert_allclose(rows.values(V), np.tensordot(matrices, V @ V.T), atol=1e-10)
    np.testing.assert_allclose(rows.matrix(y), np.tensordot(y, matrices, 1), atol=1e-12)
    np.testing.assert_allclose(rows.times_factor(y), np.tensordot(y, matrices, 1) @ V, atol=1e-10)


@pytest.mark.parametrize("problem", [unit_diagonal(symmetric(6), 8, balanced=True)[0], ratio(6)])
def test_the_gradient_is_that_of_the_value(problem):
    function, point = Lagrangian(Structure(problem), 2), factor(6, 2).ravel()
    function.update_multipliers(function(point[::-1]))
    function.penalty.stiffen(3)
    expected = optimize.approx_fprime(point, lambda at: function(at).value, 1e-7)
    np.testing.assert_allclose(function(point).gradient, expected, atol=1e-4)


def test_lbfgs_reaches_the_minimum_of_a_penalised_eigenvalue_problem():
    cost = symmetric(10)
    function = Lagrangian(Structure(block_problem(cost, [np.eye(10)], [-1], 1)), 1)
    state, _ = descend(function, function(factor(10, 1).ravel()), lambda g: g, 0.0, 200, Budget())
    # The least of lowest * t + (t - 1)^2 / 2 over the trace t.
    lowest = np.linalg.eigvalsh(cost)[0]
    assert state.value == pytest.approx(lowest - lowest**2 / 2)


def test_newtons_preconditioner_inverts_the_hessian():
    rows, V, definite = [symmetric(6, 1), symmetric(6, 2)], factor(6, 2), symmetric(6) + 3 * np.eye(6)
    function = Lagrangian(Structure(block_problem(definite, rows, [-1, 2], 2)), 2)
    inverse = inverse_hessian(function, function(V.ravel()), np.linalg.inv(definite))
    J = np.array([2 * (row @ V).ravel() for row in rows])
    hessian = 2 * np.kron(definite, np.eye(2)) + J.T @ J
    np.testing.assert_allclose(inverse(hessian @ np.arange(12.0)), np.arange(12.0), atol=1e-8)


@pytest.mark.parametrize("is_exact", [True, False])
def test_the_slack_matrix_shows_its_lowest_eigenvalue_and_a_column_for_it(is_exact):
    cost, y = symmetric(50) - 10 * np.outer(*[np.eye(50)[7]] * 2), np.linspace(-1, 1, 50)
    slack = Slack(Lagrangian(Structure(unit_diagonal(cost)[0]), 2), factor(50, 2), y, is_exact)
    values, vectors = np.linalg.eigh(cost - np.diag(y))
    assert slack.lowest == pytest.approx(values[0], rel=1e-3)
    assert abs(slack.new_columns()[:, 0] @ vectors[:, 0]) == pytest.approx(1, abs=1e-2)
    V = vectors[:, :3] @ factor(3, 3)
    assert lowest_ritz_value(V, (cost - np.diag(y)) @ V) == pytest.approx(values[0])


@pytest.mark.parametrize(("n", "rank"), [(6, 8), (100, 8), (3, 32)])
def test_a_sweep_moves_each_row_past_its_best_place(n, rank):
    cost = symmetric(n)
    sweeper = Sweeper(Structure(unit_diagonal(cost)[0]), None)
    expected = sweeper.projected(factor(n, rank))
    found, momentum = sweeper.advance(expected, 0, 1, np.float64), 1 - 1 / 3.5
    for i in range(n):
        pull = cost[i, i] * expected[i] - cost[i] @ expected
        moved = (1 + momentum) * pull / np.linalg.norm(pull) - momentum * expected[i]
        expected[i] = moved / np.linalg.norm(moved)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_refused_error_of_zero_leaves_a_target_to_divide_by():
    acceptance = Acceptance(Structure(unit_diagonal(symmetric(4))[0]), Settings(), is_thin=False)
    acceptance.note_refusal(0.0)
    assert acceptance.target > 0


@pytest.mark.parametrize("seed", range(5))
def test_elastic_scalars_minimise_the_augmented_lagrangian(seed):
    rng, signs = np.random.default_rng(seed), np.array([1.0, -1, 1, -1])
    matrix = np.vstack([np.diag(signs * rng.uniform(0.5, 2, 4)) for _ in range(2)])
    matrix[7, 3] *= -1  # The last scalar relieves one row and strains the other.
    cost, offset, x = signs * rng.uniform(0.1, 3, 4), rng.normal(size=8), rng.normal(size=4)
    elastic = ElasticScalars(ConicProblem(cost, sparse.csr_array(matrix), offset, Cones(nonnegative=8)))
    penalty = ConePenalty(lambda y: y.clip(0), rng.uniform(0, 2, 8), 1.7)
    best = elastic.at_best(x, offset + matrix @ x, penalty)
    assert elastic.columns.tolist() == [0, 1, 2]
    assert best[3] == x[3]
    slopes = cost - penalty.forces(offset + matrix @ best) @ matrix
    assert slopes[:3] == pytest.approx(0, abs=1e-12)


def test_a_large_problem_sweeps_on_before_it_gains_columns():
    structure = SimpleNamespace(order=5000, is_coupled=False, norms=SimpleNamespace(upper=np.ones(5000)))
    acceptance = Acceptance(structure, Settings(), is_thin=True)
    assert not acceptance.trusts(0.5, condition=10)
    assert acceptance.trusts(0.2, condition=10)
    for error in (0.2, 0.12):
        assert not acceptance.needs_columns(condition=10)
        acceptance.note_refusal(error)
    assert acceptance.needs_columns(condition=10)
    acceptance.note_widening()
    assert not acceptance.needs_columns(condition=10)


def test_a_running_product_gains_digits_as_the_steps_shrink():
    rng = np.random.default_rng(0)
    A, V = rng.normal(size=(500, 500)), factor(500, 3)
    product, errors = RunningProduct(A), []
    for k in range(60):
        V += 0.6**k * rng.normal(size=V.shape)
        errors.append(np.abs(product(V) - A @ V).max())
    assert 1e-9 < max(errors) < 1e-4
    assert errors[-1] < 1e-12
    for far in (1e60 * V, np.nan * V, V, V[:, :2]):
        assert product(far) == pytest.approx(A @ far, nan_ok=True)
