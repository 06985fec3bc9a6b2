"""How good the rounded points are, and what cuts and blocks gain, on public instances."""

import itertools
import time
import tracemalloc
from functools import partial

import cvxpy as cp
import numpy as np
from scipy import sparse

import relaxkit as rk
from benchmarks import generated
from benchmarks.families import box_qp_data
from benchmarks.page import Table
from benchmarks.timing import instances, measured
from relaxkit.formats import read_graph

PEER_SECONDS = 60


def wanted(folder, options):
    return [(name, *file) for name, file in instances(folder).items() if options.wants(name)]


def typed_by_hand(A):
    edges, m = sparse.triu(A, 1).tocoo(), rk.Model()
    y = m.spin(A.shape[0])
    m.maximize(edges.data @ (1 - y[edges.row] * y[edges.col]) / 2)
    return m.relax().solve()


def gset(options):
    table = Table(
        "cuts gset", "File", "Bound over reference", "Cut under best known", "Time by hand / shipped"
    )
    for name, path, facts in wanted("gset", options):
        A = read_graph(path, "gset").adjacency
        seconds, result = measured(lambda A=A: rk.models.max_cut(A).relax().solve())
        over, under = (
            result.bound / float(facts["sdp_bound"]) - 1,
            1 - result.objective / float(facts["value"]),
        )
        by_hand = measured(partial(typed_by_hand, A))[0]
        table.add(name.removesuffix(".txt"), f"{over:.1e}", f"{under:.1%}", by_hand / seconds)
    return table


def triangle_loop_in_cvxpy(A, best_cut):
    """Seconds until SCS's value, which proves nothing, is within 0.1% of the best cut; and that value."""
    n, d, started = len(A), A.sum(axis=1), time.perf_counter()
    s, triples = d.sum(), np.array(list(itertools.combinations(range(n), 3)))
    entries = triples[:, [0, 0, 1]] * n + triples[:, [1, 2, 2]]
    signs, chosen = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]), np.zeros(0, dtype=int)
    while True:
        G, q = cp.Variable((n, n), PSD=True), cp.Variable()
        constraints = [cp.diag(G) == q, d @ G @ d / s**2 == q - 1, q <= s**2 / (4 * d.min() * (s - d.min()))]
        if len(chosen):
            triple, pattern = np.divmod(chosen, 4)
            where = np.repeat(np.arange(len(chosen)), 3), entries[triple].ravel()
            rows = sparse.csr_array((signs[pattern].ravel(), where), shape=(len(chosen), n * n))
            constraints.append(rows @ cp.vec(G, order="C") + q >= 0)
        problem = cp.Problem(cp.Minimize(cp.sum(cp.multiply(np.diag(d) - A, G)) / s), constraints)
        value = problem.solve(solver="SCS", eps=1e-5, max_iters=4000)
        slack = (G.value.ravel()[entries] @ signs.T + q.value).ravel()
        seconds = time.perf_counter() - started
        if abs(value - best_cut) <= 1e-3 * best_cut or seconds > PEER_SECONDS:
            return seconds, value
        worst = np.argsort(slack)[: 20 * n]
        chosen = np.union1d(chosen[slack[chosen] < 1e-2], worst[slack[worst] < -1e-4])


def ncut(options):
    table = Table("cuts ncut", "Graph", "Cut", "Proven bound", "Ours", "SCS's value", "SCS", "SCS / ours")
    for name in filter(options.wants, ("karate.mtx", "dolphins.mtx", "football.gml", "polbooks.gml")):
        A = (rk.read(instances("graphs")[name][0]).toarray() > 0) * 1.0
        ours, result = measured(
            lambda A=A: rk.models.normalized_cut(A).relax(cuts=["triangle"]).solve(tol=1e-3), 5
        )
        theirs, value = triangle_loop_in_cvxpy(A, result.objective)
        values = f"{result.objective:.6f}", f"{result.bound:.6f}"
        table.add(name, *values, ours, f"{value:.6f}", theirs, theirs / ours)
    return table


def biqmac(options):
    table = Table(
        "cuts biqmac",
        "File",
        "Optimum",
        "Plain bound",
        "With triangles",
        "Share closed",
        "Rounded",
        "Seconds",
    )
    for name, path, facts in wanted("biqmac", options):
        model, optimum = rk.read(path), float(facts["value"])
        plain, result = model.relax().solve(), model.relax(cuts=["triangle"]).solve()
        bounds, closed = (
            (f"{plain.bound:.2f}", f"{result.bound:.2f}"),
            (plain.bound - result.bound) / (plain.bound - optimum),
        )
        table.add(name, f"{optimum:g}", *bounds, closed, f"{result.objective:g}", result.seconds)
    return table


def all_rlt_in_cvxpy(Q, c, eps):
    n = len(c)
    Z, (i, j) = cp.Variable((n + 1, n + 1), PSD=True), np.triu_indices(n)
    x, X = Z[0, 1:], Z[1:, 1:]
    constraints = [Z[0, 0] == 1, X[i, j] >= 0, X[i, j] <= x[i], X[i, j] <= x[j], X[i, j] >= x[i] + x[j] - 1]
    return cp.Problem(cp.Maximize(cp.sum(cp.multiply(Q, X)) + c @ x), constraints).solve(
        solver="SCS", eps=eps
    )


def boxqp(options):
    """SCS is timed at the loosest of its tolerances that comes within 1e-3 of its own value at 1e-5."""
    table = Table(
        "cuts boxqp",
        "File",
        "Optimum",
        "Rounded",
        "Bound",
        "All RLT rows",
        "Distance",
        "Ours",
        "SCS",
        "SCS / ours",
    )
    for name, path, facts in wanted("boxqp", options):
        ours, result = measured(lambda path=path: rk.read(path).relax(cuts=["rlt"]).solve(tol=1e-3), 1.5)
        peer = partial(all_rlt_in_cvxpy, *box_qp_data(path))
        full = peer(1e-5)
        for eps in (1e-2, 1e-3, 1e-4, 1e-5):
            theirs, value = measured(partial(peer, eps), 0.1)
            if abs(value - full) <= 1e-3 * full:
                break
        values = (f"{number:.2f}" for number in (float(facts["value"]), result.objective, result.bound, full))
        table.add(name, *values, f"{result.bound / full - 1:.1e}", ours, theirs, theirs / ours)
    return table


def banded(options):
    table = Table("cuts banded", "Variables", "Solver", "Seconds", "Python's peak MB")
    for n in (n for n in (1250, 2500, 5000, 10_000) if options.wants(f"banded {n}")):
        model = generated.banded(n, options.seed)
        seconds, result = measured(lambda model=model: model().relax("chordal").solve(), 0.1)
        tracemalloc.start()
        model().relax("chordal").solve(rounding=False)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        table.add(n, result.solver, seconds, peak)
    return table


def tables(options):
    return (part(options) for part in (gset, biqmac, boxqp, ncut, banded))
