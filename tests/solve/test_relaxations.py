"""Blocks, cuts and tightening."""

import itertools
import math
import pickle

import numpy as np
import pytest
from scipy import sparse

import relaxkit as rk
from random_models import random_case

BATCHES = [range(start, start + 50) for start in (300, 350)]


def cycle(n):
    return np.roll(np.eye(n), 1, axis=1) + np.roll(np.eye(n), -1, axis=1)


@pytest.mark.parametrize("seeds", BATCHES, ids=str)
def test_pairs_then_full_then_cuts_then_the_optimum(seeds):
    strictly = np.zeros(2)
    for seed in seeds:
        case = random_case(seed, largest=5)
        relaxations = [
            case.model.relax("pairs"),
            case.model.relax("full"),
            case.model.relax("full", ["rlt", "triangle"]),
        ]
        results = [relaxation.solve() for relaxation in relaxations]
        for result in results:
            case.check(result)
        if math.isfinite(case.optimum):
            rises = np.diff([case.sign * result.bound for result in results]) / abs(results[1].bound)
            assert (rises >= -2e-4).all(), seed
            strictly += rises > 1e-3
    assert (strictly >= 5).all()


@pytest.mark.parametrize("shape", ["random", "bipartite", "disconnected"])
@pytest.mark.parametrize(("seed", "solver"), list(enumerate(["clarabel"] * 3 + ["cvxopt"] * 3)))
def test_chordal_equals_whole(seed, shape, solver):
    rng, n = np.random.default_rng(seed), 26
    side = np.arange(n) % 2
    allowed = {"random": 1, "bipartite": side[:, None] != side, "disconnected": side[:, None] == side}[shape]
    Q = rng.normal(size=(n, n)) * (rng.random((n, n)) < 0.09) * allowed
    m = rk.Model()
    x = rk.concatenate([m.spin(10), m.binary(6), m.continuous(10, lower=-1, upper=2)])
    m.add(x[0] * x[2] + x[20] <= 0.5)
    if seed % 3 == 0:
        m.add(x[10] + x[12] + x[22] == 1)
    m.minimize(x @ Q @ x + (seed % 2) * rng.normal(size=n) @ x)
    chordal = m.relax("chordal")
    assert max(map(len, chordal.pattern())) < n / 2
    assert chordal.keeps_bound
    result = chordal.solve(solver)
    assert result.bound == pytest.approx(m.relax("full").solve("cvxopt").bound, rel=1e-4)
    # The completed matrix is semidefinite and has the value that the blocks had.
    factor = result.moments.factor(x)
    assert np.sum((Q @ factor) * factor) == pytest.approx(result.mean(x @ Q @ x), abs=1e-2)


def test_a_long_band_is_decomposed():
    n, m = 1500, rk.Model()
    y = m.spin(n)
    weights = np.random.default_rng(0).normal(size=n - 1)
    m.minimize(y @ sparse.diags_array(weights, offsets=1) @ y)
    result = m.relax("chordal").solve("clarabel")
    assert result.status == "optimal"
    assert result.objective == pytest.approx(-np.abs(weights).sum())


def test_a_product_outside_the_groups_is_named():
    m = rk.Model()
    x = m.spin(4, name="x")
    m.minimize(x[0] * x[1] + x[1] * x[3])
    with pytest.raises(rk.ModelError, match=r"x\[1\] \* x\[3\]"):
        m.relax([x[:2], x[2:]])
    assert m.relax([x[:2], [x[1], x[3]]]).keeps_bound


def test_groups_say_when_they_may_weaken_the_bound():
    m = rk.models.max_cut(cycle(5))
    relaxation = m.relax([m["y"][[i, (i + 1) % 5]] for i in range(5)])
    assert not relaxation.keeps_bound
    assert "may be weaker" in str(relaxation)
    assert "5 of order 3" in str(relaxation)
    assert relaxation.solve().bound == pytest.approx(5, rel=1e-4)


def test_an_uncovered_convex_quadratic_stays_a_cone():
    m = rk.Model()
    y = m.spin(3)
    m.minimize((y.sum() - 0.5) ** 2)
    assert m.relax([y[0], y[1], y[2]]).solve().relaxation_value == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("solver", ["clarabel", "lowrank"])
def test_rlt_reaches_the_value_of_all_its_rows(solver):
    rng, m, n = np.random.default_rng(1), rk.Model(), 9
    x = m.continuous(n, lower=0, upper=1)
    m.add(x.sum() <= 4)
    m.minimize(x @ rng.normal(size=(n, n)) @ x + rng.normal(size=n) @ x)
    forms = rk.concatenate([x, 1 - x, 4 - x.sum()])
    every_row = m.relax(cuts=[rk.outer(forms, forms) >= 0]).solve("cvxopt").bound
    assert m.relax().solve().bound < every_row - 0.01
    assert m.relax(cuts=["rlt"]).solve(solver).bound == pytest.approx(every_row, rel=1e-3)


def test_rlt_on_the_simplex_is_the_doubly_nonnegative_relaxation():
    """Motzkin and Straus: for the 5-cycle it gives 1 over Schrijver's theta, which is sqrt(5)."""
    m = rk.Model()
    x = m.continuous(5, lower=0)
    m.add(x.sum() == 1)
    m.minimize(x @ (np.eye(5) + cycle(5)) @ x)
    result = m.relax(cuts=["rlt"]).solve()
    assert (result.bound, result.objective) == pytest.approx((5**-0.5, 0.5), rel=1e-4)


@pytest.mark.parametrize("blocks", ["auto", "chordal"])
@pytest.mark.parametrize("solver", ["clarabel", "cvxopt", "interior", "lowrank", "scs"])
def test_triangles_close_an_odd_cycle(solver, blocks):
    result = rk.models.max_cut(cycle(7)).relax(blocks, ["triangle"]).solve(solver)
    assert (result.status, result.objective) == ("optimal", 6)
    assert [step.bound for step in result.history] == sorted(
        (step.bound for step in result.history), reverse=True
    )


def test_a_function_sees_the_moments_and_its_cuts_are_kept():
    m = rk.models.max_cut(np.ones((5, 5)))
    y = m["y"]

    def odd_sum(moments):
        return y.sum() ** 2 >= 1 if moments.moment(y).sum() < 0.99 else None

    result = m.relax(cuts=[odd_sum]).solve()
    assert (result.status, result.objective, len(result.cuts)) == ("optimal", 6, 1)


def test_the_built_in_solver_takes_tens_of_thousands_of_cuts():
    A = np.triu(np.random.default_rng(0).random((34, 34)) < 0.3, 1) * 1.0
    m = rk.models.max_cut(A + A.T)
    y, (i, j, k) = m["y"], np.array(list(itertools.combinations(range(34), 3))).T
    cuts = [s * y[i] * y[j] + t * y[i] * y[k] + s * t * y[j] * y[k] >= -1 for s in (1, -1) for t in (1, -1)]
    result = m.relax(cuts=cuts).solve("lowrank")
    assert result.rows > 23_000
    assert result.bound == pytest.approx(m.relax(cuts=["triangle"]).solve("cvxopt").bound, rel=3e-4)


@pytest.mark.parametrize("balance", [None, "mean"])
@pytest.mark.parametrize("seed", range(2))
def test_tightening_lets_rlt_work_without_a_box(seed, balance):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(12, 2)) + np.outer(np.resize([1.2, -1.2], 12), [1, 0])
    K, labels = np.exp(-((X[:, None] - X) ** 2).sum(axis=2) / 4), np.append([1, -1, 1, -1], np.zeros(8))
    m = rk.models.s3vm(K, labels, C=np.where(labels, 2, 0.5), balance=balance)
    optimum, plain, cut = m.solve("enumerate").objective, m.relax().solve(), m.relax(cuts=["rlt"]).solve()
    assert cut.bound <= optimum * (1 + 1e-7)
    assert optimum - cut.bound <= 0.8 * (optimum - plain.bound) + 1e-4 * optimum


def test_a_relaxation_is_a_snapshot_and_pickles_with_its_result():
    m = rk.models.max_cut(cycle(5))
    relaxation = m.relax(cuts=["triangle"])
    m.add(m["y"] == 1)
    result = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(relaxation)).solve()))
    assert result.objective == 4
    assert (result[m["y"]] != np.roll(result["y"], 1)).sum() == 4


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.relax("banded"), "blocks must be"),
        (lambda m: m.relax([m["y"] + 1]), "lists variables"),
        (lambda m: m.relax(cuts=["square"]), "unknown cuts 'square'"),
        (lambda m: m.relax(cuts=[rk.Model().spin() >= 0]), "another model"),
        (lambda m: m.relax(cuts=[lambda moments: 3]).solve(), "not int"),
        (lambda m: m.relax().solve(tol=0), "tol must be"),
        (lambda m: m.relax().solve(time_limit=-1), "time_limit must be"),
        (lambda m: m.relax().solve("gurobi"), "unknown solver 'gurobi'"),
        (lambda m: m.solve("cvxopt"), r"relax\(\)"),
        (lambda m: m.relax().solve().moment(m["y"] ** 2), "linear expression"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(rk.RelaxkitError, match=cause):
        call(rk.models.max_cut(cycle(5)))
