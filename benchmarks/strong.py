"""Doubly nonnegative relaxations and theta, typed as a user would, beside CVXPY with SCS in its best formulation."""

import statistics
import time
import warnings
from functools import partial

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.preprocessing import scale

import relaxkit as rk
from benchmarks.page import Table
from benchmarks.timing import Time, instances, measured

ACCURACY = 1e-4
CAP = 30
"""The peer is stopped at this many times our time."""


def assignment(A, B):
    m = rk.Model()
    x = m.binary(A.shape)
    m.add([x.sum(axis=0) == 1, x.sum(axis=1) == 1])
    m.minimize(((A @ x) * (x @ B)).sum())
    return m.relax(cuts=["rlt"]).solve()


def assignment_peers(A, B):
    """With the face as equalities, and with the matrix on that face (Zhao, Karisch, Rendl and Wolkowicz)."""
    n = len(A)
    eye, others, cost = np.eye(n), 1 - np.eye(n), np.pad(np.kron(A, B), (1, 0))
    is_zero = np.pad(np.kron(eye, others) + np.kron(others, eye), (1, 0)) > 0
    zeros, rest = np.triu(is_zero).nonzero(), np.triu(~is_zero, 1).nonzero()

    def problem(Y, *more):
        return cp.Problem(
            cp.Minimize(cp.sum(cp.multiply(cost, Y))), [Y[0, 0] == 1, Y[zeros] == 0, Y[rest] >= 0, *more]
        )

    def with_equalities():
        sums = np.vstack([np.kron(eye, np.ones(n)), np.kron(np.ones(n), eye)])
        Y = cp.Variable(cost.shape, PSD=True)
        return problem(Y, sparse.csr_array(np.column_stack([-np.ones(2 * n), sums])) @ Y == 0)

    def on_face():
        differences = sparse.eye_array(n, n - 1) - sparse.eye_array(n, n - 1, k=-1)
        V = sparse.block_array(
            [[np.ones((1, 1)), None], [np.full((n * n, 1), 1 / n), sparse.kron(differences, differences)]]
        )
        return problem(V @ cp.Variable((V.shape[1],) * 2, PSD=True) @ V.T)

    return with_equalities, on_face


def theta(adjacency, is_plus):
    i, j = sparse.triu(adjacency, 1).nonzero()
    m = rk.Model()
    x = m.binary(adjacency.shape[0])
    m.add(x[i] * x[j] == 0)
    if is_plus:
        m.add(rk.outer(x, x) >= 0)
    m.maximize(x.sum())
    return m.relax().solve()


def theta_peers(adjacency, is_plus):
    """Lovasz's form with a unit trace, and the lift of the binary model."""
    n, edges = adjacency.shape[0], sparse.triu(adjacency, 1).nonzero()
    rest = np.triu(adjacency.toarray() == 0, 1).nonzero()

    def rows(X):
        return [X[edges] == 0, *[X[rest] >= 0] * is_plus]

    def with_trace():
        X = cp.Variable((n, n), PSD=True)
        return cp.Problem(cp.Maximize(cp.sum(X)), [cp.trace(X) == 1, *rows(X)])

    def lifted():
        Y = cp.Variable((n + 1, n + 1), PSD=True)
        return cp.Problem(cp.Maximize(cp.sum(Y[n, :n])), [Y[n, n] == 1, cp.diag(Y)[:n] == Y[n, :n], *rows(Y)])

    return with_trace, lifted


def max_k_cut(A, k):
    m = rk.Model()
    X = m.psd(len(A))
    m.add([rk.diag(X) == 1, -1 / (k - 1) <= X])
    m.maximize((k - 1) / (2 * k) * (A * (1 - X)).sum())
    return m.relax().solve(rounding=False)


def max_k_cut_peers(A, k):
    def frieze_jerrum():
        X = cp.Variable(A.shape, PSD=True)
        cut = (k - 1) / (2 * k) * cp.sum(cp.multiply(A, 1 - X))
        return cp.Problem(cp.Maximize(cut), [cp.diag(X) == 1, cp.upper_tri(X) >= -1 / (k - 1)])

    return (frieze_jerrum,)


def k_means(points, k):
    m = rk.Model()
    Z = m.psd(len(points))
    m.add([Z.sum(axis=1) == 1, rk.trace(Z) == k, Z >= 0])
    m.minimize((cdist(points, points, "sqeuclidean") * Z).sum() / 2)
    return m.relax().solve(rounding=False)


def k_means_peers(points, k):
    def peng_wei():
        Z = cp.Variable((len(points),) * 2, PSD=True)
        cost = cp.sum(cp.multiply(cdist(points, points, "sqeuclidean"), Z)) / 2
        return cp.Problem(cp.Minimize(cost), [cp.sum(Z, axis=1) == 1, cp.trace(Z) == k, cp.upper_tri(Z) >= 0])

    return (peng_wei,)


def cases(seed):
    """The name, our solve, the peer's formulations, and the data of both."""
    for name in ("nug12", "tai12a"):
        A, B = np.array(instances("qaplib")[f"{name}.dat"][0].read_text().split()[1:], float).reshape(
            2, 12, 12
        )
        yield f"assignment {name}", assignment, assignment_peers, (A, B)
    for name in ("keller4", "brock200_1", "sanr400_0.5"):
        lines = instances("dimacs")[f"{name}.stb"][0].read_text().splitlines()
        ends = np.array([line.split()[1:] for line in lines if line.startswith("e")], int).T - 1
        graph = sparse.coo_array((np.ones(ends.shape[1]), ends), shape=(ends.max() + 1,) * 2)
        for kind in ("theta", "theta-plus"):
            yield f"{kind} {name}", theta, theta_peers, (graph + graph.T, kind == "theta-plus")
    rng = np.random.default_rng(seed)
    for n, k in ((150, 3), (250, 5), (500, 4)):
        A = np.triu(rng.random((n, n)) < 0.2, 1) * 1.0
        yield f"max-{k}-cut {n}", max_k_cut, max_k_cut_peers, (A + A.T, k)
    yield "k-means iris", k_means, k_means_peers, (load_iris().data, 3)
    yield "k-means wine", k_means, k_means_peers, (scale(load_wine().data), 3)
    yield "k-means digits 400", k_means, k_means_peers, (load_digits().data[:400], 10)


def peer_time(formulations, ours, cap):
    """The quickest formulation, at the loosest tolerance whose value is as near as ours to the relaxation's."""
    low, high = sorted([ours.bound, ours.relaxation_value])
    best, margin = Time(cap, is_capped=True), ACCURACY * abs(high)
    for formulation in formulations:
        for eps in (1e-2, 1e-3, 1e-4, 1e-5, 1e-6):
            started = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):
                value = formulation().solve(cp.SCS, eps=eps, time_limit_secs=best.seconds)
            if (seconds := time.perf_counter() - started) >= best.seconds:
                break
            if low - margin <= value <= high + margin:
                best = Time(seconds)
                break
    return best


def tables(options):
    table, ratios = (
        Table("strong", "Problem", "Bound", "Solver", "Ours", "CVXPY with SCS", "Its time / ours"),
        [],
    )
    for name, solve, formulations, data in cases(options.seed):
        if options.wants(name):
            solve(*data)  # This loads and compiles what the model needs.
            seconds, result = measured(partial(solve, *data), seconds=3)
            assert result.status in ("optimal", "solved")
            theirs = peer_time(formulations(*data), result, CAP * seconds)
            ratios.append(theirs._replace(seconds=theirs.seconds / seconds))
            table.add(name, f"{result.bound:.7g}", result.solver, seconds, theirs, ratios[-1])
    if ratios:
        mean = statistics.geometric_mean(ratio.seconds for ratio in ratios)
        over = "over " * any(ratio.is_capped for ratio in ratios)
        table.note(
            f"Its time over ours is {over}{mean:.2g} as a geometric mean, and at least {min(ratios).seconds:.2g}."
        )
    return [table]
