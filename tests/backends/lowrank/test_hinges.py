"""Douglas-Rachford splitting on the S3VM with the hinge, against an interior-point method and LIBLINEAR."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC

import relaxkit as rk
from relaxkit.models.feature_space import linear_s3vm
from relaxkit_backends import lowrank
from relaxkit_backends.lowrank import douglas_rachford as splitting
from relaxkit_backends.lowrank import hinges


@pytest.fixture(autouse=True)
def small_problems_suit(monkeypatch):
    monkeypatch.setattr(hinges, "LEAST_HINGES", 1)


@pytest.fixture
def without_fallback(monkeypatch):
    monkeypatch.delattr(lowrank, "method_of_multipliers")


def data(seed, points, features, known=8):
    rng = np.random.default_rng(seed)
    truth = np.where(np.arange(points) % 5 < 3, 1.0, -1.0)
    F = (rng.normal(size=(points, features)) + truth[:, None]) * rng.uniform(0.2, 2, features)
    is_known = np.arange(points) < known
    return F, truth * is_known, rng.uniform(0.5, 2, points) * np.where(is_known, 1, 0.03)


@pytest.mark.usefixtures("without_fallback")
@pytest.mark.parametrize(("intercept", "balance"), [(0.4, None), (0.1, 0), (-0.2, 6)])
def test_the_bound_is_that_of_an_interior_point_method(intercept, balance):
    X, labels, _ = data(0, 66, 3)
    K = rbf_kernel(X, gamma=0.3)
    relaxation = rk.models.s3vm(K, labels, 0.5, "hinge", intercept=intercept, balance=balance).relax()
    ours, peer = (relaxation.solve(solver, rounding=False) for solver in ("lowrank", "interior"))
    assert ours.status == "solved"
    assert [ours.bound, ours.relaxation_value] == pytest.approx([peer.bound] * 2, rel=2e-4)


@pytest.mark.usefixtures("without_fallback")
def test_with_every_label_known_it_is_an_svm():
    F, signs, C = data(1, 40, 3, known=40)
    peer = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-9, max_iter=100_000).fit(F, signs, C)
    result = linear_s3vm(F, signs, C, "hinge").relax().solve("lowrank", tol=1e-6, rounding=False)
    assert result.mean("w") == pytest.approx(peer.coef_[0], abs=2e-3)


@pytest.mark.usefixtures("without_fallback")
def test_a_limit_leaves_a_true_bound():
    relaxation = linear_s3vm(*data(2, 30, 3), "hinge").relax()
    stopped = relaxation.solve("lowrank", max_iterations=15, rounding=False)
    assert stopped.status == "iteration_limit"
    assert 0 < stopped.bound <= relaxation.solve("lowrank", rounding=False).relaxation_value


def test_the_general_method_takes_over_where_the_error_does_not_fall(monkeypatch):
    monkeypatch.setattr(splitting, "_HALVING_STEPS", 0)
    relaxation = linear_s3vm(*data(4, 20, 3), "hinge").relax()
    ours, peer = (relaxation.solve(solver, rounding=False) for solver in ("lowrank", "interior"))
    assert (ours.status, ours.bound) == ("solved", pytest.approx(peer.bound, rel=2e-4))


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.add(m["w"][0] <= 0.1),
        lambda m: m.add(m["w"].sum() == 0.1),
        lambda m: m.add(m["y"][10] * m["y"][11] <= 0),
        lambda m: m.add(m["xi"][:5].sum() <= 0.1),
        lambda m: m.minimize(rk.sum_squares(m["w"] - 1) + m["xi"].sum()),
    ],
)
def test_other_problems_are_left_to_other_methods(change, monkeypatch):
    monkeypatch.delattr(splitting, "_Splitting")
    change(model := linear_s3vm(*data(3, 14, 3), "hinge"))
    assert model.relax().solve("lowrank", max_iterations=1, rounding=False).status == "iteration_limit"


def test_auto_tries_it_on_a_few_features():
    result = linear_s3vm(*data(0, 200, 10, known=60), "hinge").relax().solve(rounding=False)
    assert (result.solver, result.status) == ("lowrank", "solved")
