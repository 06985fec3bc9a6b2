import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import relaxkit as rk
from relaxkit.estimators import MultipleKernelSVC


def sample(seed, count=24):
    rng = np.random.default_rng(seed)
    X, centring = rng.normal(size=(count, 3)), np.eye(count) - 1 / count
    kernels = [centring @ K @ centring for K in (X @ X.T, rbf_kernel(X, gamma=0.2), rbf_kernel(X, gamma=2))]
    return [K / K.diagonal().mean() for K in kernels], (X[:, 0] + X[:, 1] ** 2 > 0.7).astype(int)


def test_fusion_picks_the_ideal_kernel():
    y = np.array([1, 1, -1, -1])
    result = rk.models.data_fusion([np.outer(y, y), np.eye(4)], y).solve()
    assert result["mu"] == pytest.approx([0.25, 0], abs=1e-4)
    assert result["t"] == pytest.approx(4, rel=1e-4)


@pytest.mark.parametrize("copies", [1, 2])
def test_fusion_of_one_kernel_is_the_svm(copies):
    (_, K, _), classes = sample(0)
    svm = SVC(C=2, kernel="precomputed", tol=1e-8).fit(K, classes)
    beta, support = svm.dual_coef_[0], svm.support_
    value = 2 * np.abs(beta).sum() - beta @ K[np.ix_(support, support)] @ beta
    assert rk.models.data_fusion(
        [K] * copies, 2 * classes - 1, 2, trace=24
    ).solve().objective == pytest.approx(value, 1e-4)


@pytest.mark.parametrize("nonnegative", [True, False])
@pytest.mark.parametrize("C", [None, 0.5])
@pytest.mark.parametrize("labelled", [24, 16])
def test_the_estimator_solves_the_whole_model(nonnegative, C, labelled):
    kernels, classes = sample(labelled)
    known = np.arange(24) < labelled
    model = MultipleKernelSVC("precomputed", C, nonnegative=nonnegative)
    model.fit(np.dstack(kernels), np.where(known, classes, -1))
    whole = rk.models.data_fusion(
        kernels, (2 * classes - 1) * known, C, nonnegative=nonnegative, trace=24
    ).solve()
    assert model.objective_ == pytest.approx(whole.objective, rel=3e-4)
    assert model.objective_ * (1 - 1e-3) <= model.bound_ <= whole.objective * (1 + 1e-6)
    K = np.tensordot(model.weights_, kernels, 1)
    assert np.linalg.eigvalsh(K)[0] > -2e-7
    assert np.trace(K) == pytest.approx(24)
    svm = SVC(C=C or 1e6, kernel="precomputed", tol=1e-6).fit(K[known][:, known], classes[known])
    assert model.decision_function(np.dstack(kernels)) == pytest.approx(
        svm.decision_function(K[:, known]), abs=1e-3
    )


def test_uncentred_precomputed_kernels_cross_validate():
    X, classes = load_iris(return_X_y=True)
    stack = np.dstack([X @ X.T + 100, rbf_kernel(X)])
    assert cross_val_score(MultipleKernelSVC("precomputed", 10, tol=1e-2), stack, classes, cv=2).min() > 0.9


def test_a_hard_margin_on_mixed_classes_is_refused():
    with pytest.raises(rk.ModelError, match="soft margin"):
        MultipleKernelSVC(["linear"], None).fit([[0], [1], [2], [3]], [0, 1, 0, 1])


def test_diagonal_dominance():
    K = [[4, 1, 0], [1, 3, 1], [0, 1, 2]]
    result = rk.models.diagonal_dominance(K).solve()
    assert result.objective == pytest.approx(5, rel=1e-5)
    assert result["d"] == pytest.approx([3, 1, 1], abs=1e-3)
    assert rk.models.reduce_diagonal(K)[1] == pytest.approx([3, 1, 1], abs=1e-3)


@pytest.mark.parametrize("solver", ["lowrank", "cvxopt"])
def test_the_reduced_kernel_is_a_kernel(solver):
    K = sample(0)[0][2] + np.eye(24)
    reduced, d = rk.models.reduce_diagonal(K, solver=solver)
    assert reduced + np.diag(d) == pytest.approx(K)
    assert np.linalg.eigvalsh(reduced)[0] > -1e-12
    assert d.sum() == pytest.approx(rk.models.diagonal_dominance(K).solve().objective, rel=3e-4)


def test_the_fusion_of_centred_kernels_is_proven():
    kernels, classes = sample(0, 40)
    result = rk.models.data_fusion(kernels, 2 * classes - 1, 1, trace=40).solve()
    assert result.objective == pytest.approx(
        MultipleKernelSVC("precomputed", nonnegative=False).fit(np.dstack(kernels), classes).objective_, 3e-4
    )
    assert result.status == "optimal"


@pytest.mark.parametrize("nonnegative", [True, False])
def test_a_spent_time_limit_leaves_valid_weights(nonnegative):
    kernels, classes = sample(0)
    model = MultipleKernelSVC("precomputed", nonnegative=nonnegative, time_limit=0)
    with pytest.warns(ConvergenceWarning, match="gap"):
        model.fit(np.dstack(kernels), classes)
    assert model.weights_.sum() == pytest.approx(1)
    assert (model.predict(np.dstack(kernels)) == classes).mean() > 0.8
