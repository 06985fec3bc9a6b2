"""The exact backends on compiled programs, against NumPy and against each other."""

import itertools
import math
import os
import signal
import threading

import numpy as np
import pytest
from scipy.optimize import minimize, nnls

import relaxkit as rk
from relaxkit.backend import load_backend, usable_backend
from relaxkit.control import Budget, Settings, Status
from relaxkit.exact.backend import ExactSolution

both = pytest.mark.parametrize("solver", ["enumerate", "scip"])


def run(solver, model, **settings):
    program = model.compile()
    with (budget := settings.pop("budget", Budget())).catching_interrupts():
        found = usable_backend(solver).solve(program, Settings(**{"tol": 1e-6, **settings}, budget=budget))
    return program, found


def optimum(solver, model):
    program, found = run(solver, model)
    assert found.status == "solved"
    assert program.is_feasible(found.point)
    assert found.bound == pytest.approx(program.cost_at(found.point), rel=2e-5, abs=0)
    return program.sign * program.cost_at(found.point)


def all_spins(n):
    return 1.0 - 2 * (np.arange(2**n)[:, None] >> np.arange(n) & 1)


def spin_model(Q):
    m = rk.Model()
    y = m.spin(len(Q), name="y")
    m.minimize(y @ Q @ y)
    return m


@both
def test_twenty_spins(solver):
    rng = np.random.default_rng(0)
    Q = rng.normal(size=(20, 20)) * (rng.random((20, 20)) < 0.25)
    halves = all_spins(10)
    own = [((halves @ Q[part, part]) * halves).sum(1) for part in (slice(10), slice(10, 20))]
    truth = (own[0][:, None] + own[1] + halves @ (Q[:10, 10:] + Q[10:, :10].T) @ halves.T).min()
    assert optimum(solver, spin_model(Q)) == pytest.approx(truth, rel=1e-12)


@both
@pytest.mark.parametrize("cap", [True, False])
def test_normalised_cut_of_fourteen_nodes(solver, cap):
    A = np.triu(np.random.default_rng(1).random((14, 14)) < 0.3, 1) | np.eye(14, k=1, dtype=bool)
    A = 1.0 * (A | A.T)
    d, Y = A.sum(1), all_spins(14)[1:-1]
    L, s = np.diag(d) - A, d.sum()
    m = rk.Model()
    y = m.spin(14)
    m.minimize(s * (y @ L @ y) / (s**2 - (d @ y) ** 2))
    if cap:
        m.add((d @ y) ** 2 <= (s - 2 * d.min()) ** 2)
    assert optimum(solver, m) == pytest.approx((s * ((Y @ L) * Y).sum(1) / (s**2 - (Y @ d) ** 2)).min())


@both
def test_svm_with_nine_unlabelled_points(solver):
    points = np.random.default_rng(2).normal(size=(11, 2))
    K = np.exp(-((points[:, None] - points) ** 2).sum(2) / 2) + np.eye(11) / 3
    root = np.linalg.inv(np.linalg.cholesky(K))
    labellings = [y for y in all_spins(11) if y[0] == 1 and y[1] == -1]
    # With v = y (1 + t), each labelling is a least-squares problem in t >= 0.
    truth = min(nnls(root * y, -root @ y)[1] ** 2 / 2 for y in labellings)
    m = rk.Model()
    y, v = m.spin(11), m.continuous(11, -10, 10)
    m.add([y[:2] == [1, -1], y * v >= 1])
    m.minimize(v @ np.linalg.inv(K) @ v / 2)
    assert optimum(solver, m) == pytest.approx(truth, rel=1e-5)


@both
@pytest.mark.parametrize(
    ("is_linear", "loss", "value", "sides"),
    [
        (False, "hinge", 3.278726, "---+-+"),
        (False, "squared_hinge", 2.393471, "---+-+"),
        (True, "hinge", 1.475, "+-+-++"),
        (True, "squared_hinge", 1.145144, "+-+-++"),
    ],
)
def test_the_shipped_svm(solver, is_linear, loss, value, sides):
    points = np.array([[-2, 0], [2, 0], [-1, 1], [-1, -1], [1, 2], [1, -1], [0.2, 0.5], [3, 1]])
    K = points @ points.T if is_linear else np.exp(-((points[:, None] - points) ** 2).sum(2) / 4.5)
    result = rk.models.s3vm(K, [-1, 1, 0, 0, 0, 0, 0, 0], C=1.5, loss=loss).solve(solver)
    assert (result.status, result.objective) == ("optimal", pytest.approx(value, rel=1e-4))
    assert "".join("+" if side > 0 else "-" for side in result["y"][2:]) == sides


@both
def test_box_qp(solver):
    rng = np.random.default_rng(3)
    Q, c = rng.normal(size=(10, 10)) + np.eye(10), rng.normal(size=10)
    m = rk.Model()
    x = m.continuous(10, 0, 1)
    m.minimize(x @ Q @ x + c @ x)
    descents = [
        minimize(lambda x: x @ Q @ x + c @ x, start, bounds=[(0, 1)] * 10) for start in rng.random((30, 10))
    ]
    assert optimum(solver, m) == pytest.approx(min(descent.fun for descent in descents), rel=1e-5)


@both
@pytest.mark.parametrize("seed", range(8))
def test_random_discrete_models(solver, seed):
    rng = np.random.default_rng(seed)
    m = rk.Model()
    x = rk.concatenate([m.spin(3), m.binary(2), m.integer(2, [-2, 1], [2, 3])])
    X = np.array(list(itertools.product(*[[-1, 1]] * 3, *[[0, 1]] * 2, range(-2, 3), range(1, 4))))
    (Q, R), (a, b), inside = rng.normal(size=(2, 7, 7)), rng.integers(-2, 3, (2, 7)), X[rng.integers(len(X))]
    m.add([x @ R @ x <= inside @ R @ inside + 0.5, a @ x == a @ inside])
    X = X[(((X @ R) * X).sum(1) <= inside @ R @ inside + 0.5) & (X @ a == a @ inside)]
    values = ((X @ Q) * X).sum(1) / (1 + seed % 2 * (X @ b) ** 2)
    (m.maximize if seed % 4 < 2 else m.minimize)(x @ Q @ x / (1 + seed % 2 * (b @ x) ** 2))
    assert optimum(solver, m) == pytest.approx(values.max() if seed % 4 < 2 else values.min())


def mixed_model(seed):
    """Even seeds leave a convex remainder with a ball, odd seeds a nonconvex one on a polytope."""
    rng = np.random.default_rng(seed)
    m = rk.Model()
    y, x = m.spin(2), m.continuous(3, -1, [1, 2, 3])
    Q = rng.normal(size=(3, 3))
    m.minimize(x @ (Q if seed % 2 else Q @ Q.T) @ x + y @ rng.normal(size=(2, 3)) @ x + y[0])
    m.add([rng.normal(size=(2, 3)) @ x + y * x[:2] <= 1, x.sum() == y[1] / 4])
    if seed % 2 == 0:
        m.add(rk.sum_squares(x) <= 1 + y[0] / 2)
    return m


@pytest.mark.parametrize("seed", range(10))
def test_solvers_agree_on_mixed_models(seed):
    assert optimum("scip", mixed_model(seed)) == pytest.approx(
        optimum("enumerate", mixed_model(seed)), rel=2e-5
    )


@both
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("size", [None, 1e-6, 1, 1e6])
def test_any_scale(solver, scale, size):
    m = rk.Model()
    x = m.spin(2) if size is None else m.continuous(2, -size, size) / size
    m.minimize(scale * x[0] * x[1] + scale * x[0] / 2)
    assert optimum(solver, m) == pytest.approx(-1.5 * scale, rel=1e-5, abs=0)


@both
@pytest.mark.parametrize("box", [1e3, 1e6, 1e9, None])
def test_a_loose_box_costs_no_accuracy(solver, box):
    m = rk.Model()
    y, x = m.spin(), m.continuous(2, box and -box, box)
    m.minimize(rk.sum_squares(x - np.array([0.25, 0.5])) + 1)
    m.add(y * x[0] >= 1)
    assert optimum(solver, m) == pytest.approx(1 + 0.75**2, rel=1e-5)


@both
def test_a_heavy_penalty_does_not_hide_the_objective(solver):
    c = np.random.default_rng(0).random(10)
    m = rk.Model()
    x = m.binary(10)
    m.minimize(1e8 * (x.sum() - 3) ** 2 + c @ x)
    assert optimum(solver, m) == pytest.approx(np.sort(c)[:3].sum(), rel=1e-6)


@both
def test_discrete_constraints_hold_exactly(solver):
    m = rk.Model()
    x = m.binary(3)
    m.add(np.array([10**8, 10**8 + 1, 10**8 + 2]) @ x <= 2 * 10**8 + 1)
    m.maximize(np.array([1, 2, 4]) @ x)
    assert optimum(solver, m) == 4


@both
def test_matrix_inequalities(solver):
    m = rk.Model()
    y, t = m.spin(2), m.continuous(lower=-5, upper=5)
    m.add(rk.block([[t + 1, y[0] + 2], [y[0] + 2, 2 + y[1]]]) >> 0)
    m.minimize(t)
    assert optimum(solver, m) == pytest.approx(1 / 3 - 1, rel=1e-5)
    m = rk.Model()
    k = m.integer(2, -5, 5)
    m.add(rk.block([[4, k[0]], [k[0], k[1]]]) >> 0)
    m.maximize(2 * k[0] - k[1])
    assert optimum(solver, m) == 4


@both
def test_factors_and_pinned_variables(solver):
    rng = np.random.default_rng(0)
    F, known = rng.normal(size=(130, 130)), rng.choice([-1, 1], 125)
    m = rk.Model()
    y = m.spin(130)
    m.add(y[5:] == known)
    m.minimize(y @ (F @ y) + (F[0] @ y) ** 2)
    Y = np.hstack([all_spins(5), np.tile(known, (32, 1))])
    assert m.compile().cost.factored.any()
    assert optimum(solver, m) == pytest.approx((((Y @ F) * Y).sum(1) + (Y @ F[0]) ** 2).min())


def test_an_integer_range_longer_than_a_batch():
    m = rk.Model()
    k, y = m.integer(lower=-3, upper=300_000), m.spin()
    m.maximize(k * y)
    assert optimum("enumerate", m) == 300_000


@both
def test_an_optimum_of_zero(solver):
    m = rk.Model()
    m.spin()
    assert optimum(solver, m) == 0
    x = m.continuous(2)
    m.minimize(rk.sum_squares(x - 0.3))
    assert optimum(solver, m) == pytest.approx(0, abs=1e-6)


@both
def test_infeasible(solver):
    for constraints in (
        lambda y, x: y[0] + y[1] == 3,
        lambda y, x: [y[0] >= 0, y[0] <= 0, y[0] * y[1] >= 0],
        lambda y, x: [x[0] >= 2 + y[0], x[0] <= y[1] - 1],
    ):
        m = rk.Model()
        y, x = m.spin(2), m.continuous(2)
        m.add(constraints(y, x))
        m.minimize(x[1])
        found = run(solver, m)[1]
        assert (found.status, found.bound, found.point) == ("infeasible", math.inf, None)


@both
@pytest.mark.parametrize(
    "objective",
    [lambda x, y: x[0] * x[1], lambda x, y: -(x[0] ** 2), lambda x, y: x[0] * y, lambda x, y: x[0]],
)
def test_unbounded(solver, objective):
    m = rk.Model()
    x, y = m.continuous(3), m.spin()
    m.add(x.sum() == 1)
    m.minimize(objective(x, y))
    found = run(solver, m, budget=Budget(20))[1]
    assert (found.status, found.bound) == ("unbounded", -math.inf)


@both
def test_unbounded_along_a_curve_is_not_solved(solver):
    m = rk.Model()
    x = m.continuous(2)
    m.add(x[1] >= x[0] ** 2)
    m.minimize(x[0])
    found = run(solver, m)[1]
    assert found.status in ("unbounded", "inaccurate")
    assert found.bound == -math.inf


def test_scip_gives_up_where_it_finds_no_bound(monkeypatch):
    monkeypatch.setattr("relaxkit_backends.pyomo._PATIENCE", 0.3)
    m = rk.Model()
    x = m.continuous(3)
    m.add(x[2] == x[0] * x[1])
    m.minimize(x[2])
    with pytest.raises(rk.SolverError, match="might run for ever"):
        run("scip", m)


def test_a_far_optimum_is_not_taken_for_unbounded():
    m = rk.Model()
    x = m.continuous(2, lower=0)
    m.add([x[0] - x[1] <= 1, x[1] <= 0.9999 * x[0] + 1])
    m.minimize(-x[0] * x[1])
    assert optimum("scip", m) == pytest.approx(-20_000 * 19_999, rel=1e-4)


HARD = np.random.default_rng(0).normal(size=(31, 31))


@both
@pytest.mark.parametrize(
    ("status", "settings"),
    [("iteration_limit", lambda: {"max_iterations": 1}), ("time_limit", lambda: {"budget": Budget(0.3)})],
)
def test_a_limit_gives_an_interval(solver, status, settings):
    model = spin_model(HARD)
    program, found = run(
        solver, model, **settings(), options={"separating/maxroundsroot": 1} if solver == "scip" else {}
    )
    assert found.status == status
    assert -math.inf < found.bound < -250
    assert found.point is None or program.is_feasible(found.point)


@both
def test_ctrl_c_gives_an_interval(solver):
    run(solver, spin_model(HARD[:2, :2]))
    timer = threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    found = run(solver, spin_model(HARD))[1]
    timer.cancel()
    assert found.status == "interrupted"
    assert -math.inf < found.bound < -250


@pytest.mark.parametrize("seed", [0, 1])
def test_an_iteration_limit_on_continuous_remainders(seed):
    found = run("enumerate", mixed_model(seed), max_iterations=2)[1]
    assert found.status == "iteration_limit"
    assert found.bound <= optimum("enumerate", mixed_model(seed))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda m: m.minimize(m.spin(60).sum() ** 2), "60 discrete variables"),
        (lambda m: m.minimize(m.integer() ** 2), "integer variable has no bounds"),
        (lambda m: m.minimize(-rk.sum_squares(m.continuous(40, 0, 1))), "40 continuous variables"),
        (lambda m: m.add(rk.sum_squares(m.continuous(2, -1, 1)) >= 1), "not all linear"),
        (lambda m: m.minimize(m.spin() / m.continuous(lower=1, upper=2)), "denominator"),
        (lambda m: m.minimize(m.continuous(lower=0) * m.continuous(lower=0)), "has no bounds"),
    ],
)
def test_enumerate_refuses_with_the_cause(build, cause):
    m = rk.Model()
    build(m)
    with pytest.raises(rk.SolverError, match=f"{cause}.*scip"):
        run("enumerate", m)


def test_scip_prints_only_when_asked(capfd):
    run("scip", spin_model(HARD[:6, :6]))
    assert capfd.readouterr() == ("", "")
    # A line for each node overfills the pipe that Pyomo reads the log from.
    options = {
        "display/freq": 1,
        "display/headerfreq": 1,
        "separating/maxrounds": 0,
        "separating/maxroundsroot": 0,
    }
    run("scip", spin_model(HARD[:20, :20]), verbose=True, max_iterations=300, options=options)
    assert len(capfd.readouterr().out) > 2**16


@both
def test_a_wrong_option_is_named(solver):
    with pytest.raises(rk.SolverError, match="no/such"):
        run(solver, spin_model(HARD[:3, :3]), options={"no/such": 1})


@pytest.mark.parametrize("solver", ["pyomo", "pyomo:scip_persistent", "pyomo:highs", "pyomo:appsi_highs"])
def test_other_solvers_through_pyomo(solver):
    if "highs" in solver:
        pytest.importorskip("highspy")
    m = rk.Model()
    x = m.binary(4)
    m.add(np.array([3, 4, 5, 6]) @ x <= 10)
    m.maximize(np.array([4, 5, 6, 8]) @ x)
    assert optimum(solver, m) == 13


def test_a_local_solver_proves_nothing_on_a_nonconvex_model(monkeypatch):
    monkeypatch.setattr("relaxkit_backends.pyomo._GLOBAL", ())
    assert run("scip", mixed_model(1))[1].status == "inaccurate"
    m = rk.Model()
    m.minimize(rk.sum_squares(m.continuous(2, 1, 2)))
    assert optimum("scip", m) == pytest.approx(2)


def test_obstacles_are_named():
    assert "remote" in load_backend("pyomo:_neos").obstacle()
    assert "knows no solver" in load_backend("pyomo:no_such_solver").obstacle()


def test_scip_starts_from_our_point():
    model = rk.toys.max_cut(40)
    point = model.relax().solve().solution
    start, one_node = np.append(1.0, point), {"max_iterations": 1, "options": {"presolving/maxrounds": 0}}
    program = model.compile()
    found = usable_backend("scip").solve(program, Settings(start=start, budget=Budget(0.5), **one_node))
    assert program.cost_at(found.point) <= program.cost_at(start)


def test_a_remote_bound_without_a_box_is_not_believed(monkeypatch):
    stopped = ExactSolution(Status.TIME_LIMIT, -1e16, None)
    monkeypatch.setattr("relaxkit_backends.pyomo.Scip.solve", lambda *_: stopped)
    m = rk.Model()
    x, y = m.continuous(lower=0), m.continuous()
    m.add((x - y) ** 2 <= 1)
    m.minimize(-x * y)
    monkeypatch.setattr("relaxkit.solve.exact._relaxed", lambda *_: None)
    assert m.solve("scip", start=[1, 1]).bound == -np.inf


def test_scip_giving_up_on_an_unbounded_model_is_a_status():
    m = rk.Model()
    k, x, z = m.integer(), m.continuous(), m.binary()
    m.minimize(2.0**-30 * ((k - x) ** 2 - k + z - 1e9))
    result = m.solve("scip", max_iterations=100_000)
    assert result.status in ("inaccurate", "unbounded", "iteration_limit")
    assert result.bound == -np.inf
