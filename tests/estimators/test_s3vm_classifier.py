from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, sparse
from sklearn.datasets import load_digits, load_wine, make_blobs, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import relaxkit as rk
from relaxkit.datasets import load_ssl_book
from relaxkit.estimators import S3VMClassifier, forms, selection
from relaxkit.estimators.kernels import Gaussian
from relaxkit.estimators.scaling import Scaler

POINTS = np.array([(-2, 0), (2, 0), (-1, 1), (-1, -1), (1, 2), (1, -1), (0.2, 0.5), (3, 1)])
TARGETS = [0, 1, *[-1] * 6]
PLAIN = {"C": 1.5, "fit_intercept": False, "balance": None, "unlabeled_weight": 1}


def bell(X, Y):
    return rbf_kernel(X, Y, gamma=1 / 4.5)


def hidden(truth, every):
    return np.where(np.arange(len(truth)) % every, -1, truth)


def blobs(count=60, centres=((-2, 0), (2, 0))):
    X, truth = make_blobs(count, centers=centres, cluster_std=0.6, shuffle=False, random_state=0)
    return X + 5, hidden(truth, 5), truth


def svm_cost(K, signs, C):
    """The squared-hinge SVM's value, from its dual by nonnegative least squares."""
    root = linalg.cholesky((K + np.eye(len(K)) / (2 * C)) * np.outer(signs, signs))
    return optimize.nnls(root, np.linalg.solve(root.T, np.ones(len(K))))[0].sum() / 2


@pytest.mark.parametrize(
    ("kernel", "loss", "optimum", "labels", "bound"),
    [
        (bell, "hinge", 3.278726, [0, 0, 0, 1, 0, 1], 1.929130),
        (bell, "squared_hinge", 2.393471, [0, 0, 0, 1, 0, 1], 1.634195),
        ("linear", "hinge", 1.475, [1, 0, 1, 0, 1, 1], 1.324107),
        ("linear", "squared_hinge", 1.145144, [1, 0, 1, 0, 1, 1], 0.941242),
    ],
)
def test_the_eight_points(kernel, loss, optimum, labels, bound):
    relaxed = S3VMClassifier(kernel, loss=loss, **PLAIN).fit(POINTS, TARGETS).result_
    assert relaxed.bound == pytest.approx(bound, rel=2e-4)
    assert relaxed.objective >= optimum - 1e-5
    exact = S3VMClassifier(kernel, loss=loss, solver="enumerate", **PLAIN).fit(POINTS, TARGETS)
    assert exact.result_.objective == pytest.approx(optimum, rel=1e-5)
    assert list(exact.transduction_[2:]) == list(exact.predict(POINTS[2:])) == labels


@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 2), (2, 3)])
@pytest.mark.parametrize("rounding", ["scores", "objective"])
def test_the_figures_are_those_of_the_labels_returned(seed, classes, rounding):
    X, y = np.random.default_rng(seed).normal(size=(9, 2)) * 2, [*range(classes), *[-1] * (9 - classes)]
    model, K = S3VMClassifier(bell, rounding=rounding, **PLAIN).fit(X, y), bell(X, X)
    for name, result in zip(model.classes_[-len(model.results_) :], model.results_, strict=True):
        signs = np.where(model.transduction_ == name, 1, -1)
        assert (result["y"] == signs).all()
        assert result.objective == pytest.approx(svm_cost(K, signs, 1.5), rel=3e-4)
        choices = product((-1, 1), repeat=9 - classes)
        assert 0 < result.bound <= min(svm_cost(K, [*signs[:classes], *rest], 1.5) for rest in choices)


@pytest.mark.parametrize("kernel", [bell, "linear"])
def test_the_hinge_cost_is_that_of_the_best_svm_for_the_labels(kernel):
    model = S3VMClassifier(kernel, loss="hinge", **PLAIN).fit(POINTS, TARGETS)
    signs = 2 * model.transduction_ - 1
    Q = (POINTS @ POINTS.T if kernel == "linear" else bell(POINTS, POINTS)) * np.outer(signs, signs)
    dual = optimize.minimize(lambda a: a @ Q @ a / 2 - a.sum(), np.zeros(8), bounds=[(0, 1.5)] * 8, tol=1e-12)
    assert model.result_.objective == pytest.approx(-dual.fun, rel=1e-3)


@pytest.mark.parametrize("name", ["bai-full", "bai-blocks"])
def test_the_printed_relaxations_warn_and_prove_nothing(name):
    with pytest.warns(UserWarning, match="always 0"):
        model = S3VMClassifier(bell, relaxation=name, **PLAIN).fit(POINTS, TARGETS)
    assert model.result_.bound == pytest.approx(0, abs=1e-4)
    assert model.result_.objective >= 3.2787
    assert (model.result_["y"] == 2 * model.transduction_ - 1).all()


def test_the_label_matrix_has_the_margin_bound():
    result = S3VMClassifier(bell, relaxation="label-matrix", **PLAIN).fit(POINTS, TARGETS).result_
    assert result.relaxation_value == pytest.approx(1.634195, rel=2e-4)
    assert result.bound <= 1.6342 < 2.3934 < result.objective


@pytest.mark.parametrize("kernel", ["auto", "linear", "gaussian", "graph"])
@pytest.mark.parametrize(
    "options", [{}, {"balance": None}, {"balance": "mean"}, {"loss": "hinge", "balance": None}]
)
def test_new_points_get_the_function_that_was_fitted(kernel, options):
    X, y, truth = blobs(30)
    model = S3VMClassifier(kernel, tol=1e-2, **options).fit(X, y)
    assert model.decision_function(X) == pytest.approx(model.transduction_scores_, abs=1e-3)
    assert (model.transduction_ == truth).all()
    assert list(model.predict([(3, 5), (7, 5)])) == [0, 1]


@pytest.mark.parametrize(("kernel", "reach"), [("auto", 50), ("linear", 50), ("graph", 50), ("graph", 1)])
@pytest.mark.parametrize("balance", ["auto", None])
def test_the_forms_for_many_points(kernel, reach, balance, monkeypatch):
    monkeypatch.setattr(forms, "MOST_DENSE", 20)
    for name, value in {"MOST_DENSE": 20, "_LANDMARKS": 30, "_RANK": 10, "_REACH": reach}.items():
        monkeypatch.setattr(selection, name, value)
    X, y, truth = blobs()
    X = sparse.csr_array(np.pad(X - X.min(axis=0), ((0, 0), (0, 50))))
    model = S3VMClassifier(kernel, balance=balance, tol=1e-2).fit(X, y)
    assert (model.transduction_ == truth).all()
    assert model.decision_function(X) == pytest.approx(model.transduction_scores_, abs=1e-3)
    assert 0 < model.result_.bound <= model.result_.objective


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_feature_model_is_the_kernel_model(loss, is_sparse):
    labels, C, P = [-1, 1, *[0] * 6], np.linspace(1, 2, 8), np.array([[2, 1], [1, 3]]) if is_sparse else None
    K = POINTS @ np.linalg.solve(P, POINTS.T) if is_sparse else POINTS @ POINTS.T
    F = sparse.csr_array(POINTS) if is_sparse else POINTS
    ours = rk.models.linear_s3vm(F, labels, C, loss, intercept=0.2, precision=P).relax().solve()
    assert ours.bound == pytest.approx(
        rk.models.s3vm(K, labels, C, loss, intercept=0.2).relax().solve().bound, 3e-4
    )


def test_balance_fixes_the_mean_or_the_count():
    X, y, _ = blobs(30)
    y[[16, 17, 18, 19]] = 1
    scores = S3VMClassifier("gaussian", balance="mean").fit(X, y).transduction_scores_
    assert scores[y < 0].mean() == pytest.approx((2 * y[y >= 0] - 1).mean())
    model = S3VMClassifier("gaussian", balance=2, tol=1e-2).fit(X, y)
    assert abs((2 * model.transduction_[y < 0] - 1).sum()) == 2
    assert model.result_.objective >= model.result_.bound


def test_without_unlabelled_rows_it_is_an_ordinary_svm():
    X, _, truth = blobs(40, ((-1, 0), (1, 0)))
    model = S3VMClassifier("linear", 1, loss="hinge").fit(X, truth)
    assert model.result_.status == "optimal"
    assert model.decision_function(X) == pytest.approx(
        SVC(kernel="linear").fit(X, truth).decision_function(X), abs=0.1
    )


def test_the_default_follows_manifolds_and_clusters():
    X, truth = make_moons(200, noise=0.06, random_state=0)
    assert (S3VMClassifier().fit(X, hidden(truth, 20)).transduction_ == truth).mean() > 0.98
    truth = np.arange(301) % 2
    X, y = np.random.default_rng(0).normal(size=(301, 60)) + 0.5 * truth[:, None], hidden(truth, 25)
    supervised = SVC().fit(X[y >= 0], y[y >= 0]).score(X, truth)
    assert (S3VMClassifier().fit(X, y).transduction_ == truth).mean() > max(supervised, 0.93)


@pytest.mark.parametrize("kernel", ["auto", "linear", "gaussian", "graph"])
@pytest.mark.parametrize("units", [(1e-6, 1e6), (1e-9, 1e-9), (1e9, 1e9)])
def test_units_do_not_matter(kernel, units):
    X, y, truth = blobs()
    assert (S3VMClassifier(kernel, tol=1e-2).fit(X * units, y).transduction_ == truth).all()


def test_a_far_origin_does_not_matter_in_sparse_input():
    X, y, truth = blobs()
    X = sparse.csr_array(X + 1e9)
    assert (S3VMClassifier().fit(X, y).predict(X) == truth).all()


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_units_that_cannot_be_squared_are_refused(unit):
    with pytest.raises(rk.ModelError, match="rescale X"):
        S3VMClassifier().fit(POINTS * unit, TARGETS)


def test_new_points_are_told_apart_by_density():
    """One class is a tight cloud inside a wide one, so most of a wide point's neighbours are tight."""
    rng, truth = np.random.default_rng(0), np.arange(500) % 2
    X = rng.normal(size=(500, 20)) * (1 + truth[:, None])
    model = S3VMClassifier().fit(X[:300], hidden(truth[:300], 25))
    assert (model.predict(X[300:]) == truth[300:]).mean() > 0.9


def test_wide_sparse_features_are_projected_with_a_warning(monkeypatch):
    for name, value in {"_MOST_EXACT": 20, "_RANK": 3}.items():
        monkeypatch.setattr(selection, name, value)
    X, y, truth = blobs()
    X = sparse.hstack([X, sparse.random_array((60, 600), density=0.01, rng=0)], format="csr")
    with pytest.warns(UserWarning, match="projected on 4 directions"):
        model = S3VMClassifier("linear", scale=False).fit(X, y)
    assert (model.transduction_ == truth).all()
    assert model.decision_function(X) == pytest.approx(model.transduction_scores_, abs=1e-6)


def test_many_labels_keep_detail_that_the_leading_axes_lack(monkeypatch):
    for name, value in {"MOST_DENSE": 20, "_LANDMARKS": 250, "_RANK": 2}.items():
        monkeypatch.setattr(selection, name, value)
    X = np.random.default_rng(0).uniform(0, 3, size=(300, 2))
    truth = X.astype(int).sum(axis=1) % 2
    model = S3VMClassifier().fit(X, np.where(np.arange(300) < 180, truth, -1))
    assert (model.transduction_ == truth)[180:].mean() > 0.8


def test_only_mixed_units_are_standardised():
    words = sparse.random_array((100, 500), density=0.02, format="csr", rng=0)
    for natural in (load_digits().data, 255 - load_digits().data, words, words.toarray()):
        assert abs(Scaler(natural, shift=False)(natural) - natural).max() == 0
    wine = load_wine().data
    assert Scaler(wine)(wine).std(axis=0) == pytest.approx(1)
    assert Scaler(sparse.csr_array(wine))(wine).toarray().std(axis=0) == pytest.approx(1)


def test_an_asymmetric_indefinite_similarity_with_a_rare_class():
    rng, truth = np.random.default_rng(0), np.arange(160) % 10 == 0
    S = 1.0 * (truth[:, None] == truth) + rng.normal(scale=0.4, size=(160, 160))
    y = np.where(np.arange(120) < 40, truth[:120], -1)
    with pytest.warns(UserWarning, match="not symmetric and positive semidefinite"):
        model = S3VMClassifier("precomputed", class_weight="balanced").fit(S[:120, :120], y)
    assert (model.transduction_ == truth[:120]).all()
    assert (model.predict(S[120:, :120]) == truth[120:]).all()
    assert model.decision_function(S[:120, :120]) == pytest.approx(model.transduction_scores_, abs=1e-6)


@pytest.mark.parametrize(
    ("y", "marker", "expected"),
    [
        (["a", -1, "b", -1], -1, ["a", "a", "b", "b"]),
        (pd.Series(["a", -1, "b", -1]), -1, ["a", "a", "b", "b"]),
        (pd.Series(["a", None, "b", None]), np.nan, ["a", "a", "b", "b"]),
        (pd.Series(["a", None, "b", None]), None, ["a", "a", "b", "b"]),
        (pd.Series(["a", None, "b", None], dtype="string"), pd.NA, ["a", "a", "b", "b"]),
        (pd.Series([3, None, 7, None], dtype="Int64"), None, [3, 3, 7, 7]),
        ([3, None, 7, None], None, [3, 3, 7, 7]),
        ([-1, 0, 1, 0], 0, [-1, -1, 1, 1]),
    ],
)
def test_markers(y, marker, expected):
    model = S3VMClassifier(unlabeled=marker).fit([[0], [0.1], [5], [5.1]], y)
    assert (list(model.classes_), list(model.transduction_)) == (expected[1:3], expected)


@pytest.mark.parametrize("y", [[0, np.nan, 1, np.nan], pd.Series(["a", None, "b", None], dtype="string")])
def test_empty_labels_name_the_marker(y):
    with pytest.raises(rk.ModelError, match="unlabeled=None"):
        S3VMClassifier().fit(POINTS[:4], y)


def test_minus_one_as_a_class_names_the_marker():
    with pytest.raises(rk.ModelError, match="parameter unlabeled"):
        S3VMClassifier().fit(POINTS[:4], [-1, -1, 1, 1])


@pytest.mark.parametrize(
    "bad",
    [
        {"kernel": "rbf"},
        {"C": 0},
        {"C": np.nan},
        {"loss": "l2"},
        {"balance": -1},
        {"tol": 2},
        {"n_jobs": 0},
        {"scale": "no"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(rk.ModelError, match=f"^{next(iter(bad))} must be"):
        S3VMClassifier(**bad).fit(POINTS, TARGETS)


def test_a_spent_time_limit_still_gives_labels_and_their_cost():
    X, y, _ = blobs(300)
    model = S3VMClassifier("gaussian", time_limit=0).fit(X, y)
    assert model.result_.status == "time_limit"
    assert (model.result_["y"] == 2 * model.transduction_ - 1).all()
    assert model.result_.bound <= model.result_.objective


def test_the_book_is_loaded_and_g241c_is_learned():
    X, y, truth = load_ssl_book("g241c")
    assert (X.shape, (y >= 0).sum(), set(truth)) == ((1500, 241), 100, {0, 1})
    model = S3VMClassifier("gaussian", tol=1e-2).fit(X, y)
    assert model.result_.bound > 0
    assert (model.transduction_ != truth)[y < 0].mean() < 0.22
    assert set(load_ssl_book("COIL2", 12, labels=10).y) == {-1, 0, 1}
    with pytest.raises(rk.ModelError, match="from 1 to 12"):
        load_ssl_book("BCI", 0)


@pytest.mark.parametrize("features", [1, 2, 12])
def test_an_expansion_in_single_precision_is_close_to_the_exact_one(features):
    rng = np.random.default_rng(0)
    points, new = rng.normal(size=(2, 500, features))
    weights = rng.normal(size=(500, 3)).astype(np.float32)
    kernel = Gaussian(points)
    exact = kernel.expansion(weights.astype(float))(new)
    assert kernel.expansion(weights)(new) == pytest.approx(exact, abs=1e-3 * np.abs(exact).max())
