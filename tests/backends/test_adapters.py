"""The adapters on flat problems, with none of the shared code between."""

import warnings
from importlib.util import find_spec

import cvxopt
import numpy as np
import pytest
from cvxopt import misc
from scipy import sparse

from conic_problems import SHAPES, planted
from relaxkit.backend import load_backend
from relaxkit.conic import (
    Budget,
    Cones,
    ConicProblem,
    Settings,
    Size,
    SolverError,
    Status,
    cvxopt_matrix,
    pack,
    packed_position,
)
from relaxkit_backends._cvxopt_run import ConeRun
from solver_names import CONIC, usable


@pytest.fixture(params=[name for name in CONIC if name not in ("lowrank", "interior", "sparse", "splitting")])
def backend(request, monkeypatch):
    return load_backend(usable(request.param, monkeypatch))


@pytest.mark.parametrize("shape", SHAPES)
def test_planted_optimum_is_found_from_both_sides(backend, shape, capfd):
    problem, value = planted(shape)
    with warnings.catch_warnings(action="error"):
        found = backend.solve(problem, Settings(tol=1e-6))
    x, y = found.scalars, found.multipliers
    assert found.status is Status.SOLVED
    assert [problem.cost @ x + problem.constant, problem.dual_value(y)] == pytest.approx(
        [value] * 2, abs=1e-3
    )
    assert problem.matrix.T @ y == pytest.approx(problem.cost, abs=1e-4)
    assert problem.cones.project_dual(y) == pytest.approx(y, abs=1e-5)
    assert problem.cones.shortfall(problem.offset + problem.matrix @ x).max() < 1e-4
    assert capfd.readouterr() == ("", "")


def test_infeasible_problem_gives_a_ray(backend):
    # [[x, 1], [1, -x]] is never semidefinite.
    matrix = sparse.csr_array(pack(np.diag([1.0, -1.0]))[:, None])
    problem = ConicProblem(np.ones(1), matrix, pack(1 - np.eye(2)), Cones(semidefinite=(2,)))
    found = backend.solve(problem, Settings())
    assert found.status is Status.INFEASIBLE
    assert abs(matrix.T @ found.multipliers).max() < -1e-5 * (problem.offset @ found.multipliers)


def test_unbounded_problem_gives_a_ray(backend):
    matrix = sparse.csr_array([[1.0, -1.0], [1.0, 0.0]])
    found = backend.solve(ConicProblem(np.array([0.0, -1.0]), matrix, np.ones(2), Cones(1, 1)), Settings())
    assert found.status is Status.UNBOUNDED
    assert found.scalars[1] > 0
    assert found.scalars[0] == pytest.approx(found.scalars[1], rel=1e-4)


def test_limits_return_the_last_iterate(backend):
    problem, _ = planted("all cones")
    found = backend.solve(problem, Settings(max_iterations=3))
    assert found.status is Status.ITERATION_LIMIT
    assert found.multipliers.any()
    assert backend.solve(problem, Settings(budget=Budget(0))).status is Status.TIME_LIMIT


LIMIT_OPTIONS = {
    "clarabel": "max_iter",
    "cvxopt": "maxiters",
    "picos": "max_iterations",
    "scs": "max_iters",
    "mosek": "MSK_IPAR_INTPNT_MAX_ITERATIONS",
}


def test_options_reach_the_solver(backend):
    problem, name = planted("all cones")[0], LIMIT_OPTIONS[backend.name]
    assert backend.solve(problem, Settings(options={name: 2})).status is Status.ITERATION_LIMIT
    for bad in ({name: "many"}, {"no_such_option": 1}):
        with pytest.raises(SolverError, match=next(iter(bad))):
            backend.solve(problem, Settings(options=bad))


@pytest.mark.parametrize("name", ["clarabel", "cvxopt", "picos", "scs"])
def test_verbose_prints_and_cvxopts_global_options_stay(name, capfd, monkeypatch):
    pytest.importorskip(name)
    monkeypatch.setitem(cvxopt.solvers.options, "maxiters", 1)
    before = dict(cvxopt.solvers.options)
    assert load_backend(name).solve(planted("linear")[0], Settings(verbose=True)).status is Status.SOLVED
    assert cvxopt.solvers.options == before
    assert capfd.readouterr().out


@pytest.mark.parametrize("name", ["cvxopt", "picos"])
def test_cvxopt_keeps_its_best_iterate_without_an_interior(name):
    # With a unit diagonal and entries that sum to zero, the entries off the diagonal of X sum to -4.
    diagonal = np.eye(10)[packed_position(np.arange(4), np.arange(4))]
    matrix = sparse.csr_array(np.vstack([diagonal, pack(np.ones((4, 4))), np.eye(10)]))
    cost = pack(np.diag([1.0, 2.0, 3.0], 1) + np.diag([1.0, 2.0, 3.0], -1))
    problem = ConicProblem(cost, matrix, np.append(-np.ones(4), np.zeros(11)), Cones(5, 0, (), (4,)))
    found = load_backend(name).solve(problem, Settings(tol=1e-12))
    assert found.status is Status.INACCURATE
    assert problem.dual_value(found.multipliers) == pytest.approx(-12, rel=1e-3)  # at (1, -1, 1, -1)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", ["all cones", "sparse block", "many blocks", "tiny blocks"])
def test_newton_step_agrees_with_cvxopts_own(shape, seed):
    problem, rng = planted(shape, seed)[0], np.random.default_rng(seed)
    matrix, cones = problem.matrix.toarray(), problem.cones
    matrix[:, 0] = rng.normal(size=cones.size)
    problem = ConicProblem(problem.cost, sparse.csr_array(matrix), problem.offset, cones)
    run = ConeRun(problem, Settings())
    dims = {"l": cones.nonnegative, "q": list(cones.second_order), "s": list(cones.semidefinite)}
    inside = (
        run.storing @ (cones.project_dual(rng.normal(size=cones.size)) + cones.identity()) for _ in "sz"
    )
    scaling = misc.compute_scaling(*map(cvxopt.matrix, inside), cvxopt.matrix(0.0, (cones.size, 1)), dims)
    theirs = misc.kkt_ldl(cvxopt_matrix(run.inequalities), dims, cvxopt_matrix(problem.matrix[: cones.zero]))
    sides = rng.normal(size=len(problem.cost)), rng.normal(size=cones.zero), run.storing @ problem.offset
    answers = []
    for step in (run.kktsolver(scaling), theirs(scaling)):
        x, y, z = map(cvxopt.matrix, sides)
        step(x, y, z)
        answers.append(np.concatenate([np.ravel(x), np.ravel(y), run.packing @ np.ravel(z)]))
    assert answers[0] == pytest.approx(answers[1], abs=1e-7)


def fastest(size):
    names = ["clarabel", "cvxopt", "picos", "scs"]
    return min(names, key=lambda name: load_backend(name).estimate(size).seconds)


def test_estimates_tell_the_solvers_apart():
    one_block = Size(400, 400, Cones(semidefinite=(400,)))
    assert fastest(one_block) == "cvxopt"
    assert load_backend("clarabel").estimate(one_block).memory > 1e11
    assert fastest(Size(20_000, 30_000, Cones(semidefinite=(3,) * 5000))) == "clarabel"


def test_picos_names_the_solvers_it_has():
    assert "cvxopt" in load_backend("picos:nothing").obstacle()
    assert load_backend("picos:cvxopt").obstacle() is None
    assert load_backend("picos:mosek").obstacle() == load_backend("mosek").obstacle() or not find_spec(
        "mosek"
    )
