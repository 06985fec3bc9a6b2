"""The moment hierarchy, against published values, grids and enumeration."""

import itertools
import pickle

import numpy as np
import pytest

import relaxkit as rk
from benchmarks.polynomials import FAMILIES, on_balls
from random_polynomials import random_polynomial_model
from relaxkit.formats.conic_files import export_text

CAMEL = -1.031628


def camel(reach=3):
    model = rk.Model()
    a, b = model.continuous(2, reach and -reach, reach, name="x")
    model.minimize(4 * a**2 - 2.1 * a**4 + a**6 / 3 + a * b - 4 * b**2 + 4 * b**4)
    return model


def two_ellipses():
    model = rk.Model()
    x = model.continuous(2, name="x")
    model.add([x @ x <= 1, 3 * x[0] ** 2 + x[1] ** 2 <= 2])
    model.minimize(-4 * x[0] ** 2 + 2 * x[0] * x[1] - 2 * x[1] ** 2 + x.sum())
    return model


def test_the_second_order_closes_a_quadratic_model():
    table = rk.compare(two_ellipses(), ["shor", "order2", "order2+full+rlt"], truth=-4)
    assert [row.bound for row in table] == pytest.approx([-4.25, -4, -4], rel=1e-4)


@pytest.mark.parametrize("solver", ["auto", "clarabel", "cvxopt", "scs", "branch"])
@pytest.mark.parametrize("reach", [3, None])
def test_one_of_two_minimisers(solver, reach):
    model = camel(reach)
    result = model.relax().solve(solver)
    assert result.status == "optimal"
    assert rk.verify(model, result.certificate) == pytest.approx(CAMEL, rel=1e-4)
    assert abs(result.solution) == pytest.approx([0.0898, 0.7127], abs=1e-2)
    assert result.mean(model["x"] ** 4) == pytest.approx(result[model["x"] ** 4], abs=1e-2)


@pytest.mark.parametrize("reach", [100, 1e5])
def test_a_loose_box(reach):
    result = camel(reach).relax().solve()
    assert [result.bound, result.objective] == pytest.approx([CAMEL] * 2, rel=1e-4)


def test_a_far_box():
    model = rk.Model()
    t = model.continuous((), 1e6 - 2, 1e6 + 2)
    model.minimize((t - 1e6) ** 4 - 2 * (t - 1e6) ** 2)
    result = model.relax().solve()
    assert [result.bound, result.objective] == pytest.approx([-1, -1], rel=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_no_bound_passes_the_optimum_and_orders_rise(seed):
    model, least = random_polynomial_model(seed)
    second, third = (model.relax(order=order).solve() for order in (2, 3))
    assert second.bound - 2e-4 * np.clip(abs(second.bound), 1, 1e9) <= third.bound <= least + 1e-12
    assert second.bound <= least + 1e-12
    assert rk.verify(model, third.certificate) >= third.bound


@pytest.mark.parametrize(("family", "published"), list(zip(FAMILIES, (38.049, 574.51, 31.234), strict=True)))
def test_sparse_families(family, published):
    relaxation = on_balls(family, 40).relax()
    assert not relaxation.keeps_bound
    assert relaxation.solve(rounding=False).bound == pytest.approx(published, rel=1e-4)


def test_auto_tries_the_cliques_of_terms_before_a_large_moment_matrix():
    model = on_balls(FAMILIES[1], 8)
    quick, whole = model.relax().solve(), model.relax("chordal").solve()
    assert (quick.status, quick.objective) == ("optimal", pytest.approx(whole.objective, rel=1e-4))
    assert quick.rows < whole.rows / 2
    assert rk.verify(model, quick.certificate) == quick.bound


def test_auto_goes_on_to_the_large_moment_matrix_if_a_gap_is_left():
    model, A = rk.Model(), np.random.default_rng(1).normal(size=(9, 9))
    x = model.continuous(9, lower=-1, upper=1)
    model.minimize(x @ A @ x + A[0] @ x)
    result, optimum = model.relax(order=2).solve(), model.solve("enumerate").objective
    assert model.relax("terms", order=2).solve().status == "solved"
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum, rel=1e-4))


def test_low_autocorrelation():
    def energy(s):
        return sum((s[:-k] @ s[k:]) ** 2 for k in range(1, 7))

    model = rk.Model()
    model.minimize(energy(model.spin(7)))
    least = min(energy(np.array(s)) for s in itertools.product([-1, 1], repeat=7))
    assert model.solve("enumerate").objective == least
    assert model.relax(order=4).solve().bound == pytest.approx(least, rel=1e-4)


def test_a_polynomial_matrix_inequality():
    """The last diagonal entry keeps the cost above -4, and (0, 2) reaches that."""
    model = rk.Model()
    a, b = model.continuous(2)
    model.add(rk.concatenate([1 - 4 * a * b, a, a, 4 - a**2 - b**2]).reshape(2, 2) >> 0)
    model.minimize(-(a**2) - b**2)
    result = model.relax(order=2).solve()
    assert [result.bound, result.objective] == pytest.approx([-4, -4], rel=1e-4)


def test_branching_closes_what_the_root_leaves():
    """A test problem of Floudas and Pardalos, whose optimum is -5.508013."""
    model = rk.Model()
    a, b = model.continuous(2, 0, [3, 4])
    model.add(b <= 2 * a**4 - 8 * a**3 + 8 * a**2 + 2)
    model.add(b <= 4 * a**4 - 32 * a**3 + 88 * a**2 - 96 * a + 36)
    model.minimize(-a - b)
    assert model.relax().solve().bound < -6
    assert model.relax(order=4).solve().bound == pytest.approx(-5.508013, rel=1e-4)
    result = model.solve(tol=1e-2)
    assert (result.status, result.solver) == ("optimal", "branch")
    assert result.bound <= -5.508013 <= result.objective + 1e-5
    stopped = model.relax(order=3).solve("branch", max_iterations=1)
    assert stopped.bound >= model.relax(order=3).solve().bound - 1e-3


def test_a_ratio_and_a_maximum():
    model, grid = rk.Model(), np.linspace(-2, 2, 100_001)
    x = model.continuous((), -2, 2)
    model.maximize((x**3 + x) / (1 + x**4))
    result = model.relax().solve()
    assert [result.bound, result.objective] == pytest.approx(
        [((grid**3 + grid) / (1 + grid**4)).max()] * 2, rel=2e-4
    )


def test_groups_of_monomials():
    model = two_ellipses()
    x = model["x"]
    assert model.relax(blocks=[[1, x, rk.outer(x, x)]]).solve().bound == pytest.approx(-4, rel=1e-4)
    assert -4.2501 < model.relax(blocks=[[1, x, x[0] * x[1]]]).solve().bound < -4 + 1e-9
    with pytest.raises(rk.ModelError, match=r"x\[0\] \* x\[1\] is in no block"):
        model.relax(blocks=[[1, x[0], x[0] ** 2], [1, x[1]]])
    with pytest.raises(rk.ModelError, match="lists monomials"):
        model.relax(blocks=[[1, x**2 + 1]])


def test_cuts_check_start_and_export():
    model = camel()
    a, b = model["x"]
    assert model.relax(cuts=[a * b <= 0]).solve(start=[0.0, 0.7]).status == "optimal"
    assert not rk.check(model.relax(cuts=[a * b >= 1]), time_limit=1)
    assert export_text(model.relax(), "cbf")
    assert model.relax().to_picos().solve(solver="cvxopt").value == pytest.approx(CAMEL, rel=1e-4)
    assert len(model.to_pyomo().hidden) == 4


def test_an_infeasible_model():
    model = rk.Model()
    x = model.continuous(2, -2, 2)
    model.add([x[0] ** 3 * x[1] >= 1, x[0] * x[1] ** 3 <= -1])
    result = model.relax(order=4).solve()
    assert result.status == "infeasible"
    assert rk.verify(model, result.certificate) == np.inf


def test_without_a_box_the_cure_is_named():
    model = rk.Model()
    a, b = model.continuous(2, name="x")
    model.minimize(a**4 * b**2 + a**2 * b**4 - 3 * a**2 * b**2 + 1)
    result = model.relax().solve()
    assert result.bound == -np.inf
    assert "give x bounds on both sides" in result.advice


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"order": 1}, rk.ModelError, "use order=2"),
        ({"order": 2.5}, rk.ModelError, "whole number"),
        ({"blocks": "pairs"}, rk.ModelError, "blocks must be"),
        ({"order": 4, "blocks": "full"}, rk.TooLargeError, "order 635,376"),
        ({"order": 9}, rk.TooLargeError, "lower order"),
    ],
)
def test_refusals(arguments, error, message):
    model = rk.Model()
    model.minimize(model.continuous(60, -1, 1).sum() ** 2 * model["x0"][0])
    with pytest.raises(error, match=message):
        model.relax(**arguments)


def test_storage(tmp_path):
    model = camel()
    z = model.complex(name="z")
    model.add([abs(z) <= 1, (z**3).real <= model["x"][0] ** 2])
    relaxation = model.relax()
    things = model, relaxation, relaxation.solve(), z**3
    rk.save(things, tmp_path / "all")
    for own, relaxed, result, cube in (rk.load(tmp_path / "all"), pickle.loads(pickle.dumps(things))):
        assert rk.verify(own, result.certificate) == pytest.approx(CAMEL, rel=1e-4)
        assert relaxed.order.order == 3
        assert result[cube] == pytest.approx(result["z"] ** 3)
        assert result.mean(own["x"] ** 4) == pytest.approx(things[2].mean(model["x"] ** 4))
