"""The choice of an exact solver, and what uses it."""

import numpy as np
import pytest

import relaxkit as rk
from relaxkit.estimators import NormalizedCut, S3VMClassifier
from relaxkit.solve.branch.strategy import exact_solver, with_suitable_cuts


def built(build):
    build(m := rk.Model())
    return m


def knapsack_of_prices(m):
    x = m.binary(30)
    m.maximize(np.arange(30) @ x)
    m.add(np.arange(5, 35) @ x <= 100)


def switched_amounts(m):
    x, z = m.continuous(20, lower=0, upper=1), m.binary(20)
    m.maximize(x @ np.ones((20, 20)) @ x - z.sum())
    m.add(x <= z)


def dead_zone(m):
    u = m.continuous(6)
    m.add(u**2 >= 0.25)
    m.minimize(rk.sum_squares(np.tri(6) @ u - 0.1) + u @ u)


def best_subset(m):
    A, x, z = np.random.default_rng(0).normal(size=(40, 12)), m.continuous(12, lower=0, upper=1), m.binary(12)
    m.minimize(rk.sum_squares(A @ x - 1))
    m.add([x <= z, z.sum() <= 3])


@pytest.mark.parametrize(
    ("model", "solver", "cuts"),
    [
        (rk.toys.max_cut(12), "enumerate", ("clique",)),
        (rk.toys.max_cut(30), "branch", ("clique",)),
        (rk.toys.box_qp(10), "branch", ("rlt", "clique")),
        (rk.toys.normalized_cut(30), "branch", ("rlt", "clique")),
        (rk.toys.s3vm(10), "branch", ("rlt", "sign")),
        (built(knapsack_of_prices), "scip", ("rlt", "clique")),
        (built(switched_amounts), "scip", ("rlt", "clique")),
        (built(dead_zone), "branch", ("rlt", "sign")),
        (built(best_subset), "branch", ("rlt", "triangle")),
        (built(lambda m: m.minimize(m.continuous() * m.continuous())), "scip", ("rlt",)),
    ],
)
def test_the_structure_decides(model, solver, cuts):
    recipe = model.relax().recipe
    assert (exact_solver(recipe), with_suitable_cuts(recipe).cuts.names) == (solver, cuts)


def test_scip_takes_over_where_the_tree_cannot_close_the_gap():
    m = rk.Model()
    v, w, y = m.continuous(), m.continuous(), m.spin()
    m.add(y * v >= 1)
    m.add(v * w == 1)
    m.minimize(v**2 + w)
    result = m.solve(time_limit=20)
    assert exact_solver(m.relax().recipe) == "branch"
    assert (result.solver, result.status) == ("scip", "optimal")
    assert result.objective == pytest.approx(0, abs=1e-5)


def test_compare_and_check_reach_past_enumeration():
    model = rk.toys.max_cut(36)
    (row,) = rk.compare(model, "shor")
    (tree,) = rk.compare(model, "clique", "branch", truth="branch")
    assert row.optimum == tree.optimum == tree.objective < row.bound
    report = rk.check(model.relax(cuts=[model["y"][:35].sum() ** 2 >= 1]))
    assert report
    assert report.exhaustive


def test_the_estimators_take_branch():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10, 2)), np.array([0, 1] + [-1] * 8)
    for estimator in (S3VMClassifier(kernel="gaussian", C=1.0), NormalizedCut()):
        ours, truth = (
            estimator.set_params(solver=solver).fit(X, y).result_.objective
            for solver in ("branch", "enumerate")
        )
        assert ours == pytest.approx(truth, rel=2e-4)
