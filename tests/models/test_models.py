import csv
import itertools

import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import kneighbors_graph
from sklearn.svm import LinearSVC

import relaxkit as rk
from relaxkit.datasets import load_ssl_book
from relaxkit.models.feature_space import hinge_weights, squared_hinge_weights

POINTS = np.array([(-2, 0), (2, 0), (-1, 1), (-1, -1), (1, 2), (1, -1), (0.2, 0.5), (3, 1)])
LABELS = [-1, 1, 0, 0, 0, 0, 0, 0]
KERNELS = {
    "gaussian": np.exp(-((POINTS[:, None] - POINTS) ** 2).sum(axis=2) / (2 * 1.5**2)),
    "linear": POINTS @ POINTS.T,
}
S3VM_CASES = [
    ("gaussian", "hinge", 3.278726, [-1, -1, -1, 1, -1, 1], 1.929130),
    ("gaussian", "squared_hinge", 2.393471, [-1, -1, -1, 1, -1, 1], 1.634195),
    ("linear", "hinge", 1.475000, [1, -1, 1, -1, 1, 1], 1.324107),
    ("linear", "squared_hinge", 1.145144, [1, -1, 1, -1, 1, 1], 0.941242),
]
PATH = np.eye(4, k=1) + np.eye(4, k=-1)


def ncut_cost(A, y):
    d, cut = A.sum(axis=1), A[y > 0][:, y < 0].sum()
    return cut / d[y > 0].sum() + cut / d[y < 0].sum()


@pytest.mark.parametrize(("kernel", "loss", "optimum", "labels", "bound"), S3VM_CASES)
def test_s3vm_on_eight_points(kernel, loss, optimum, labels, bound):
    m = rk.models.s3vm(KERNELS[kernel], LABELS, C=1.5, loss=loss)
    truth = m.solve("enumerate")
    assert truth.objective == pytest.approx(optimum, abs=1e-6)
    assert truth["y"].tolist() == [-1, 1, *labels]
    label_matrix = rk.models.s3vm_relaxation("label-matrix", KERNELS[kernel], LABELS, C=1.5, loss=loss)
    for result in (m.relax().solve("lowrank"), m.relax().solve("cvxopt"), label_matrix.solve(rounding=False)):
        assert bound * (1 - 1e-4) <= result.bound <= bound + 1e-6
        assert result.objective is None or optimum - 1e-5 <= result.objective <= 1.1 * optimum


@pytest.mark.parametrize("name", ["bai-full", "bai-blocks"])
def test_the_relaxations_of_bai_chen_and_niu_are_zero(name):
    result = rk.models.s3vm_relaxation(name, KERNELS["gaussian"], LABELS, C=1.5).solve(rounding=False)
    assert (result.status, result.bound) == ("solved", 0)
    assert result.relaxation_value == pytest.approx(0, abs=1e-6)


def test_s3vm_keeps_both_forms_of_balance():
    by_count = rk.models.s3vm(KERNELS["gaussian"], LABELS, C=1.5, balance=0).relax().solve()
    by_mean = rk.models.s3vm(KERNELS["gaussian"], LABELS, C=1.5, balance="mean").relax().solve()
    assert by_count["y"][2:].sum() == 0
    assert by_mean["v"][2:].mean() == pytest.approx(0, abs=1e-6)
    assert min(by_count.bound, by_mean.bound) > 1.634195


@pytest.mark.parametrize("solver", ["lowrank", "cvxopt"])
def test_normalised_cut_of_a_path(solver):
    m = rk.models.normalized_cut(PATH)
    assert m.relax().solve(solver).bound == pytest.approx(0.583515, rel=1e-4)
    result = m.relax(cuts=["triangle"]).solve(solver)
    assert (result.status, result.objective) == ("optimal", pytest.approx(2 / 3))


def test_without_the_cap_the_relaxation_is_the_spectral_bound():
    result = rk.models.normalized_cut(PATH, cap=False).relax().solve(tol=1e-2)
    assert result.relaxation_value == pytest.approx(0.5, rel=2e-2)
    assert result.bound <= 2 / 3


@pytest.mark.parametrize("weight", [1, 0.1])
def test_components_are_split_at_no_cost(weight):
    result = rk.models.normalized_cut(weight * np.kron(np.eye(2), 1 - np.eye(2))).relax().solve()
    assert (result.status, result.bound, result.objective) == ("optimal", 0, 0)
    assert result["y"][0] == result["y"][1] == -result["y"][2] == -result["y"][3]


def test_a_node_without_edges_changes_nothing():
    result = rk.models.normalized_cut(np.pad(PATH, (0, 1))).relax().solve()
    assert (result.bound, result.objective) == pytest.approx((0.583515, 2 / 3), rel=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_normalised_cut_with_labels_and_a_share_against_enumeration(seed):
    rng = np.random.default_rng(seed)
    A = np.triu(rng.random((9, 9)) ** 4, 1)
    A, labels, share = A + A.T, np.append([1, -(seed % 2)], np.zeros(7)), (None, 0.4)[seed % 4 // 2]
    d, known = A.sum(axis=1), labels != 0
    sides = [y for y in map(np.array, itertools.product([-1, 1], repeat=9)) if (y == labels)[known].all()]
    optimum = min(ncut_cost(A, y) for y in sides if abs(d @ y) < d.sum() * (1 - 2 * (share or 1e-9)))
    result = rk.models.normalized_cut(A, labels, share).relax().solve("lowrank")
    assert 0 < result.bound <= optimum
    assert result.objective == pytest.approx(ncut_cost(A, result["y"])) == pytest.approx(optimum)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: rk.models.normalized_cut(PATH - 2 * np.eye(4)[::-1]), r"A\[0, 3\] is -2"),
        (lambda: rk.models.normalized_cut(np.where(PATH, np.nan, 0)), r"NaN at index \[0, 1\]"),
        (lambda: rk.models.normalized_cut(PATH, min_share=0.7), "min_share"),
        (lambda: rk.models.max_cut(np.eye(3, k=1)), "symmetric"),
        (lambda: rk.models.s3vm(np.eye(3), [0, 1, 2]), r"labels\[2\] is 2"),
        (lambda: rk.models.s3vm(-np.eye(2), [1, 0], C=9), "semidefinite"),
        (lambda: rk.models.s3vm(np.eye(2), [1, 0], C=0), "C must be"),
    ],
)
def test_bad_data_is_named(build, cause):
    with pytest.raises(rk.ModelError, match=cause):
        build()


@pytest.mark.parametrize("kind", ["spin", "binary", "continuous"])
def test_a_typed_max_cut_takes_the_road_of_the_shipped_one(kind):
    edges = sparse.triu(sparse.random_array((400, 400), density=0.02, rng=0), 1).tocoo()
    m = rk.Model()
    y = 2 * m.binary(400) - 1 if kind == "binary" else getattr(m, kind)(400)
    if kind == "continuous":
        m.add(y**2 == 1)
    m.maximize(edges.data @ (1 - y[edges.row] * y[edges.col]) / 2)
    typed, shipped = m.relax().solve(), rk.models.max_cut(edges + edges.T).relax().solve()
    # Both are solved on a factor of few columns.
    assert typed.solver == shipped.solver == "lowrank"
    assert typed.moments.vectors.shape[1] <= shipped.moments.vectors.shape[1] + 1
    assert typed.bound == pytest.approx(shipped.bound, rel=1e-4)
    assert typed.objective == pytest.approx(shipped.objective, rel=1e-2)


def test_transduction_on_a_neighbour_graph_of_usps():
    X, y, truth = load_ssl_book("USPS", labels=10)
    A = kneighbors_graph(X, 10)
    A, labels = sparse.csr_array(A + A.T), np.where(y < 0, 0, 2 * y - 1)
    result = rk.models.normalized_cut(A, labels).relax().solve()
    assert result.status == "solved"
    assert 0 < result.bound <= result.objective <= ncut_cost(A, 2 * truth - 1)


def references(folder):
    with (folder / "reference.csv").open() as table:
        return list(csv.DictReader(table))


def test_gset(data_dir):
    for row in references(data_dir / "gset"):
        result = rk.read(data_dir / "gset" / row["file"]).relax().solve()
        has_both_signs = " -1" in (data_dir / "gset" / row["file"]).read_text()
        assert -2e-6 <= result.bound / float(row["sdp_bound"]) - 1 <= 1e-4, row["file"]
        assert result.objective >= float(row["value"]) * (0.95 if has_both_signs else 0.98), row["file"]


@pytest.mark.parametrize(("folder", "cuts"), [("biqmac", []), ("boxqp", ["rlt"])])
def test_known_optima_are_bounded_and_found(data_dir, folder, cuts):
    rows, found = references(data_dir / folder), 0
    for row in rows:
        result, optimum = (
            rk.read(data_dir / folder / row["file"]).relax(cuts=cuts).solve(tol=1e-3),
            float(row["value"]),
        )
        # The published optima are rounded to nine digits.
        assert result.program.sign * (result.bound - optimum) <= 1e-8 * abs(optimum), row["file"]
        found += result.objective == pytest.approx(optimum, rel=1e-7)
    assert found >= 0.9 * len(rows)


@pytest.mark.parametrize(
    ("name", "cut", "spectral"),
    [
        ("karate.mtx", 0.256410, 0.1322),
        ("dolphins.mtx", 0.090616, 0.0395),
        ("football.gml", 0.197443, 0.1368),
    ],
)
def test_real_graphs_are_cut_optimally(data_dir, name, cut, spectral):
    m = rk.models.normalized_cut(rk.read(data_dir / "graphs" / name) > 0)
    plain = m.relax().solve()
    assert plain.objective == pytest.approx(cut, abs=1e-6)
    assert spectral <= plain.bound
    assert m.relax(cuts=["triangle"]).solve(tol=1e-3).status == "optimal"


def test_sdplib(data_dir):
    """The duals of hinf and qap have no interior, and allow no proof. Larger files are left to the benchmarks."""
    for row in references(data_dir / "sdplib"):
        if int(row["n"]) <= 150:
            result = rk.read(data_dir / "sdplib" / row["file"]).solve()
            if not row["value"]:
                assert result.status == ("infeasible" if "primal" in row["value_is"] else "unbounded")
                continue
            assert result.objective == pytest.approx(float(row["value"]), rel=1e-4), row["file"]
            is_ill_posed = row["file"].startswith(("hinf", "qap"))
            assert result.status == ("inaccurate" if is_ill_posed else "optimal"), row["file"]


def test_the_hinge_weights_are_those_of_liblinear():
    rng = np.random.default_rng(0)
    F, C = rng.normal(size=(80, 5)), rng.uniform(0.1, 2, 80)
    signs = np.sign(F[:, 0] + rng.normal(size=80))
    peer = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-8, max_iter=10**6).fit(F, signs, C)
    assert hinge_weights(F, signs, C, 0.0, 1e-8, lambda: False) == pytest.approx(peer.coef_[0], abs=1e-3)


def test_max_cut_of_a_large_dense_array_weighs_the_edges_between_the_sides():
    rng = np.random.default_rng(0)
    upper, sides = np.triu(rng.integers(-5, 9, (500, 500))), rng.choice([-1.0, 1.0], 500)
    A = upper + upper.T
    program = rk.models.max_cut(A).compile()
    assert program.sign * program.cost_at(np.append(1, sides)) == A[sides > 0][:, sides < 0].sum()


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_the_squared_hinge_weights_are_those_of_liblinear(scale):
    rng = np.random.default_rng(0)
    F, C = rng.normal(size=(80, 5)), scale * rng.uniform(0.1, 2, 80)
    signs = np.sign(F[:, 0] + rng.normal(size=80) / 5)
    peer = LinearSVC(fit_intercept=False, dual=False, tol=1e-12).fit(F, signs, C)
    assert squared_hinge_weights(F, signs, C, 0.0) == pytest.approx(peer.coef_[0], rel=1e-4)
