"""What happens when a solver fails, or is asked for something that it would ignore."""

import numpy as np
import pytest

import relaxkit as rk
from relaxkit.testing.conic import PENTAGON
from relaxkit_backends import mosek as mosek_backend
from relaxkit_backends.interior import Interior
from worker_jobs import pentagon


def fail(*_):
    raise ZeroDivisionError("inside the solver")


def test_auto_moves_on_from_a_solver_that_raises(monkeypatch):
    monkeypatch.setattr(Interior, "attempts", fail)
    m = rk.Model()
    x = m.continuous(3)
    m.add(x.sum() == 3)
    m.minimize(x @ x)
    with pytest.warns(UserWarning, match="interior failed"):
        bounds = [pentagon("auto"), m.solve().bound]
    assert bounds == pytest.approx([PENTAGON, 3], rel=1e-4)
    with pytest.raises(ZeroDivisionError):
        pentagon("interior")


@pytest.mark.parametrize("option", ["timelimit", "gurobi_params", "pool_size", "duals", "mosek_server"])
def test_picos_refuses_an_option_that_cvxopt_would_never_see(option):
    with pytest.raises(rk.SolverError, match=option):
        rk.toys.knapsack(5).relax().solve("picos", options={option: 1})


def test_a_mosek_licence_without_cones_is_an_obstacle(monkeypatch):
    mosek = pytest.importorskip("mosek")

    def check_out(_, feature):
        if feature == mosek.feature.pton:
            raise mosek.Error(mosek.rescode.err_license_feature, "not in this licence")

    monkeypatch.setattr(mosek.Env, "checkoutlicense", check_out)
    assert "PTON" in mosek_backend._licence_obstacle.__wrapped__()


@pytest.mark.parametrize("name", ["lowrank", "interior", "sparse", "splitting", "cvxopt", "clarabel"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_matrix_inequality_whose_variables_are_all_fixed(name, sign):
    m = rk.Model()
    y = m.binary()
    m.add([y == 1, sign * y * np.eye(2) >> 0])
    m.minimize(y)
    result = m.relax().solve(name)
    assert (result.status, result.objective) == (("optimal", 1) if sign > 0 else ("infeasible", None))
