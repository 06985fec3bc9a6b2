"""`auto` leaves a solver whose pace says that its rival is quicker."""

from dataclasses import replace

import numpy as np

import relaxkit as rk
from relaxkit.conic import Estimate
from relaxkit.control import Pace, Status
from relaxkit_backends.splitting import Splitting, method


def steps_until_outrun(error_at):
    pace = Pace(usual=100, rival=2000)
    return next((steps for steps in range(10, 5000, 10) if pace.is_outrun(steps, error_at(steps))), None)


def test_a_stalled_solver_is_outrun_after_a_fair_turn():
    assert steps_until_outrun(lambda steps: 100 + 1 / steps) == 600


def test_a_solver_that_will_soon_be_done_keeps_its_turn():
    assert steps_until_outrun(lambda steps: 1e4 * 0.995**steps) is None


def test_auto_moves_on_even_to_a_rival_that_is_thought_slow(monkeypatch):
    def stuck(self, wanted):
        return check(self, wanted)._replace(error=50.0)

    check = method._Judge.check
    monkeypatch.setattr(method._Judge, "check", stuck)
    monkeypatch.setattr(Splitting, "estimate", lambda *_: Estimate(1.0, 0, 2))
    monkeypatch.setattr("relaxkit_backends.interior.Interior.estimate", lambda *_: Estimate(100.0, 0))
    monkeypatch.setattr("relaxkit_backends.interior.LONG_SOLVE_SECONDS", np.inf)
    monkeypatch.setattr("relaxkit.conic.planning.backend_names", lambda: ["interior", "splitting"])
    monkeypatch.setattr("relaxkit.conic.planning._ASKED_FIRST", {})
    result = rk.toys.max_cut(8).relax().solve(rounding=False)
    assert (result.solver, result.status) == ("interior", "solved")


def test_a_result_without_a_bound_says_what_to_add():
    result = rk.toys.max_cut(5).relax().solve()
    assert "advice" not in repr(result)
    assert "give each variable bounds" in repr(replace(result, status=Status.INACCURATE, bound=np.inf))


def test_a_smooth_kernel_goes_to_the_interior_point_method_and_is_proven():
    X = np.random.default_rng(0).normal(size=(160, 8))
    K = np.exp(-((X[:, None] - X) ** 2).sum(axis=2) / 80)
    result = rk.models.diagonal_dominance(K).relax().solve()
    assert (result.solver, result.status) == ("interior", "optimal")
    assert np.linalg.eigvalsh(K - np.diag(result["d"]))[0] > -1e-12
