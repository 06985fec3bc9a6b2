"""The proofs of semidefiniteness, against NumPy's eigenvalues and exact fractions."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import relaxkit as rk
from exact_algebra import exact, is_semidefinite
from relaxkit.checker.cholesky import partial_cholesky
from relaxkit.checker.definite import RISK, Prover
from relaxkit.linalg.ordering import TooMuchFill, elimination_of
from relaxkit.linalg.symmetric import Symmetric


def pattern(kind, order, rng):
    if kind == "mesh":
        side = round(order**0.5)
        path = sparse.eye_array(side, k=1)
        links = sparse.kronsum(path, path, format="csr")
    elif kind == "cliques":
        links = sparse.block_diag([np.ones((110, 110))] + [np.ones((10, 10))] * ((order - 110) // 10), "csr")
        links = sparse.csr_array(links + sparse.eye_array(links.shape[0], k=17))
    else:
        links = sparse.random_array((order, order), density=1.5 / order, rng=rng, format="lil")
        if kind == "hubs":
            links[[3, order // 2], :] = 0.05
        links = links.tocsr()
    links.data *= rng.normal(size=links.nnz)
    return sparse.csr_array(links + links.T)


KINDS = ["random", "mesh", "hubs", "cliques"]


@pytest.fixture(autouse=True)
def sparse_from_500(monkeypatch):
    """Smaller matrices than usual then take the sparse route."""
    monkeypatch.setattr("relaxkit.checker.definite._DENSE_UP_TO", 500)


@pytest.fixture
def too_much_fill(monkeypatch):
    def refuse(*_):
        raise TooMuchFill

    monkeypatch.setattr("relaxkit.checker.definite.elimination_of", refuse)


def example(kind, order, rank):
    rng = np.random.default_rng(order + rank)
    base = pattern(kind, order, rng)
    order = base.shape[0]
    matrix = Symmetric(base, rng.normal(size=(rank, order)), np.array([5, -6, 2])[:rank] / order)
    return matrix, np.full(order, np.linalg.eigvalsh(matrix.toarray())[0])


@pytest.mark.parametrize("rank", [0, 1, 3])
@pytest.mark.parametrize(("kind", "order"), [("random", 40), *((kind, 1200) for kind in KINDS)])
def test_the_factorisation_separates_shifts_below_and_above_the_lowest_eigenvalue(kind, order, rank):
    matrix, lowest = example(kind, order, rank)
    prover = Prover(seed=0)
    assert 0 < prover.excess(matrix, lowest - 1e-3).max() < 1e-8
    assert prover.excess(matrix, lowest + 1e-9) is None
    assert prover.failure_probability == 0


def test_a_positive_square_may_make_up_for_a_negative_direction_of_the_sparse_part():
    links = abs(pattern("mesh", 900, np.random.default_rng(0)))
    laplacian = sparse.csr_array(sparse.diags_array(links.sum(axis=1)) - links)
    second = np.full(900, np.linalg.eigvalsh(laplacian.toarray())[1])
    matrix = Symmetric(laplacian, np.ones((1, 900)), np.ones(1) / 900)
    assert Prover().excess(matrix, 0.999 * second) is not None
    assert Prover().excess(matrix, 1.001 * second) is None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_the_core_is_the_schur_complement(kind, seed):
    rng = np.random.default_rng(seed)
    links = pattern(kind, 300 + 100 * seed, rng)
    order = links.shape[0]
    signs = np.where(rng.random(order) < 0.02, -1, 1)
    matrix = sparse.csr_array(links + sparse.diags_array(signs * (abs(links).sum(axis=1) + 1)))
    last = rng.random(order) < 0.01
    plan = elimination_of(matrix, last)
    assert sorted(plan.nodes) == list(range(order))
    first = plan.edges[-2]
    assert first > order / 2
    assert not last[plan.nodes[:first]].any()
    core, _, spare = partial_cholesky(matrix, plan, order)
    array = matrix.toarray()[np.ix_(plan.nodes, plan.nodes)]
    head, side = array[:first, :first], array[:first, first:]
    expected = array[first:, first:] - side.T @ np.linalg.solve(head, side)
    assert np.abs(np.tril(core - expected)).max() < 1e-10
    assert order - spare == (np.linalg.eigvalsh(head) < 0).sum()


@pytest.mark.usefixtures("too_much_fill")
@pytest.mark.parametrize("rank", [0, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_the_randomised_test_separates_them_too_and_owns_up_to_its_risk(kind, rank):
    matrix, lowest = example(kind, 1200, rank)
    assert Prover().excess(matrix, lowest - 1e-3) is None
    prover = Prover(seed=rank)
    for above in (1e-9, 1e-6, 1e-3):
        assert prover.excess(matrix, lowest + above) is None
    assert prover.failure_probability == 0
    assert 0 < prover.excess(matrix, lowest - 1e-3).max() < 1e-8
    assert 0 < prover.failure_probability < 1e-9


def test_a_huge_matrix_is_factorised_only_if_a_short_test_does_not_decide(monkeypatch):
    monkeypatch.setattr("relaxkit.checker.definite._HUGE", 1000)
    path = sparse.csr_array(sparse.eye_array(3000, k=1) + sparse.eye_array(3000, k=-1))
    for margin, risk in ((1e-9, 0), (0.1, RISK)):
        prover = Prover(seed=0)
        assert prover.excess(Symmetric.of(path), np.full(3000, -2 - margin)) is not None
        assert prover.failure_probability == risk


def test_a_result_says_when_its_proof_is_randomised(request):
    relaxation = rk.models.max_cut(abs(pattern("random", 1500, np.random.default_rng(0)))).relax()
    certain = relaxation.solve(tol=1e-5)
    assert certain.failure_probability == 0
    assert "failure" not in repr(certain)
    request.getfixturevalue("too_much_fill")
    likely = pickle.loads(pickle.dumps(relaxation.solve(tol=1e-2)))
    assert (likely.status, likely.failure_probability) == ("solved", RISK)
    assert certain.relaxation_value <= likely.bound <= 1.01 * certain.bound
    assert "failure_probability=1e-10" in repr(likely)


@pytest.fixture(params=["dense", "sparse"])
def path(request, monkeypatch):
    """Sends small matrices down either path."""
    if request.param == "sparse":
        monkeypatch.setattr("relaxkit.checker.definite._DENSE_UP_TO", 0)
        monkeypatch.setattr("relaxkit.checker.definite._DENSE_SHARE", 1)


def small_example(rng, rank, order=16):
    links = sparse.diags_array(rng.normal(size=order - 1), offsets=1)
    base = sparse.csr_array(links + links.T + sparse.diags_array(rng.normal(size=order)))
    return Symmetric(base, rng.normal(size=(rank, order)), np.array([0.5, -0.1, 2])[:rank])


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("scale", [1e-280, 1.0, 1e280])
@pytest.mark.parametrize("rank", [0, 1, 3])
def test_an_excess_at_the_lowest_eigenvalue_holds_in_exact_fractions(rank, scale):
    rng, passed = np.random.default_rng(rank), 0
    for margin in (-1e-15, -1e-16, 0, 1e-16, 1e-15, 1e-14, 1e-7):
        matrix = small_example(rng, rank)
        lowest = np.full(16, np.linalg.eigvalsh(matrix.toarray())[0] - margin)
        # Rows of very different sizes, by powers of two, which keeps the matrix on the boundary.
        rows = 2.0 ** rng.integers(-10, 10, 16)
        base = sparse.csr_array(matrix.base.toarray() * np.outer(rows, rows) * scale)
        matrix, shift = (
            Symmetric(base, matrix.vectors * rows, matrix.weights * scale),
            lowest * rows**2 * scale,
        )
        if (excess := Prover().excess(matrix, shift)) is not None:
            whole = exact(base.toarray()) + np.diag(exact(excess) - exact(shift))
            for weight, vector in zip(exact(matrix.weights), exact(matrix.vectors), strict=True):
                whole += weight * np.outer(vector, vector)
            assert is_semidefinite(whole)
            assert (excess < 1e-9 * rows**2 * scale).all()
            passed += 1
    assert passed


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, -1e308, -1e200])
@pytest.mark.parametrize("where", ["diagonal", "off the diagonal", "vector", "weight", "shift"])
def test_numbers_that_are_not_finite_or_overflow_prove_nothing(where, bad):
    matrix, shift = small_example(np.random.default_rng(0), 2), np.full(16, -10.0)
    assert Prover().excess(matrix, shift) is not None
    if where == "diagonal":
        matrix.base[3, 3] = bad
    elif where == "off the diagonal":
        matrix.base[3, 4] = matrix.base[4, 3] = bad
    elif where == "vector":
        matrix.vectors[1, 3] = bad
    elif where == "weight":
        matrix.weights[0] = bad
    else:
        shift[3] = -bad
    assert Prover(seed=0).excess(matrix, shift) is None


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("scale", [5e-324, 1e-310, 1e-170, 1e170, 5e307])
def test_an_indefinite_matrix_fails_at_any_scale(scale):
    matrix = Symmetric.of(sparse.csr_array(scale * np.array([[2.0, 3], [3, 2]])))
    assert Prover().excess(matrix, np.zeros(2)) is None


def test_an_empty_matrix_and_a_weight_of_zero():
    assert len(Prover().excess(Symmetric.of(np.zeros((0, 0))), np.zeros(0))) == 0
    matrix = Symmetric(sparse.eye_array(600, format="csr"), np.ones((1, 600)), np.zeros(1))
    assert Prover().excess(matrix, np.zeros(600)).max() < 1e-14


def test_the_error_of_the_partial_factorisation_covers_that_of_the_core():
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array(small_example(rng, 0, 40).base + 6 * sparse.eye_array(40))
    plan = elimination_of(matrix, np.arange(40) % 9 == 0)
    (core, error, _), first = partial_cholesky(matrix, plan, 0), plan.edges[-2]
    assert first > 20
    whole = exact(matrix.toarray()[np.ix_(plan.nodes, plan.nodes)])
    whole[first:, first:] -= exact(core + np.tril(core, -1).T)
    assert is_semidefinite(whole + np.diag(exact(error)))
    assert not is_semidefinite(whole - np.diag(exact(error)))


@pytest.mark.parametrize("field", ["nodes", "edges", "starts", "rows"])
def test_a_wrong_plan_is_refused_or_harmless(field):
    rng = np.random.default_rng(0)
    links = pattern("mesh", 100, rng)
    matrix = sparse.csr_array(links + sparse.diags_array(abs(links).sum(axis=1) + 1))
    plan, refused = elimination_of(matrix, np.zeros(100, dtype=bool)), 0
    for _ in range(200):
        changed = getattr(plan, field).copy()
        changed[rng.integers(len(changed))] += rng.choice([-1000, -2, -1, 1, 2, 1000])
        wrong = replace(plan, **{field: changed})
        if (found := partial_cholesky(matrix, wrong, 0)) is None:
            refused += 1
            continue
        array, first = matrix.toarray()[np.ix_(wrong.nodes, wrong.nodes)], wrong.edges[-2]
        expected = np.linalg.inv(np.linalg.inv(array)[first:, first:])
        assert np.abs(np.tril(found[0] - expected)).max() < 1e-10
    assert refused > 150
