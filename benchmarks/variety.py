"""`auto` beside each solver by name, on relaxations from ten fields that no estimate of time was fitted to."""

import math
import time

import numpy as np
from scipy.spatial.distance import cdist

import relaxkit as rk
from benchmarks.page import Table
from relaxkit.conic.planning import conic_backends

SECONDS = 20
"""The limit of `auto`. A solver by name gets the time that `auto` took."""


def random_graph(n, density, rng):
    upper = np.triu(rng.random((n, n)) < density, 1) * 1.0
    return upper + upper.T


def vector_colouring(m, n, rng):
    """Karger, Motwani and Sudan."""
    X, t = m.psd(n), m.continuous(lower=-1, upper=1)
    m.add([rk.diag(X) == 1, X[np.triu(random_graph(n, 0.2, rng)).nonzero()] <= t])
    m.minimize(t)


def densest_subgraph(m, n, rng):
    x = m.binary(n)
    m.add([x.sum() == n // 4, rk.outer(x, x) >= 0])
    m.maximize(x @ random_graph(n, 0.3, rng) @ x / 2)


def standard_qp(m, n, rng):
    x, Q = m.continuous(n, lower=0), rng.normal(size=(n, n))
    m.add([x.sum() == 1, rk.outer(x, x) >= 0])
    m.minimize(x @ (Q + Q.T + 4 * np.eye(n)) @ x)


def mimo_detection(m, n, rng):
    H, y = rng.normal(size=(n, n)), m.spin(n)
    m.minimize(rk.sum_squares(H @ y - H @ rng.choice([-1, 1], n) - rng.normal(size=n) * np.sqrt(n) / 2))


def angular_synchronisation(m, n, rng):
    truth, z = np.exp(2j * np.pi * rng.random(n)), m.complex(n)
    noise = (rng.normal(size=(n, n)) + 1j * rng.normal(size=(n, n))) * np.sqrt(n) / 3
    m.add(abs(z) ** 2 == 1)
    m.maximize(z.conj() @ (np.outer(truth, truth.conj()) + noise + noise.conj().T) @ z)


def matrix_completion(m, n, rng):
    """The least nuclear norm of a matrix of rank 2, of which a third is known."""
    truth, X = rng.normal(size=(n, 2)) @ rng.normal(size=(2, n)), m.psd(2 * n)
    known = (rng.random((n, n)) < 1 / 3).nonzero()
    m.add(X[:n, n:][known] == truth[known])
    m.minimize(rk.trace(X) / 2)


def lyapunov(m, n, rng):
    """A Lyapunov function that two stable systems share."""
    P = m.psd(n)
    for _ in range(2):
        A = rng.normal(size=(n, n)) / np.sqrt(n) - 1.6 * np.eye(n)
        m.add(-(A.T @ P + P @ A) - np.eye(n) >> 0)
    m.minimize(rk.trace(P))


def fastest_mixing_chain(m, n, rng):
    """Boyd, Diaconis and Xiao."""
    i, j = np.triu(np.maximum(random_graph(n, 4 / n, rng), np.eye(n, k=1)), 1).nonzero()
    incidence = (np.eye(n)[i] - np.eye(n)[j]).T
    w, s = m.continuous(len(i), lower=0), m.continuous(lower=0, upper=1)
    deviation = np.eye(n) - (incidence * w) @ incidence.T - 1 / n
    m.add([abs(incidence) @ w <= 1, s * np.eye(n) - deviation >> 0, s * np.eye(n) + deviation >> 0])
    m.minimize(s)


def facility_dispersion(m, n, rng):
    """The widest spread of sites under three budgets, each lifted as a square."""
    sites, x = rng.random((n, 2)), m.binary(n)
    prices = rng.integers(1, 20, (3, n))
    m.add((prices @ x) ** 2 <= (prices.sum(axis=1) // 4) ** 2)
    m.maximize(x @ cdist(sites, sites) @ x)


def orthogonal_procrustes(m, n, rng):
    """n rotations in space that fit noisy measurements of their pairs."""
    X, rotations = m.psd(3 * n), np.linalg.qr(rng.normal(size=(n, 3, 3)))[0].reshape(-1, 3)
    noise, blocks = rng.normal(size=(3 * n, 3 * n)), np.triu(np.kron(np.eye(n), np.ones((3, 3)))).nonzero()
    m.add(X[blocks] == np.eye(3 * n)[blocks])
    m.maximize(((rotations @ rotations.T + noise + noise.T) * X).sum())


SIZES = {
    vector_colouring: (50, 90, 140),
    densest_subgraph: (40, 80, 140),
    standard_qp: (30, 60, 120),
    mimo_detection: (100, 300, 700),
    angular_synchronisation: (50, 150, 300),
    matrix_completion: (25, 45, 70),
    lyapunov: (15, 25, 35),
    fastest_mixing_chain: (40, 70, 110),
    facility_dispersion: (60, 150, 300),
    orthogonal_procrustes: (20, 60, 120),
}


def models(seed):
    for family, sizes in SIZES.items():
        for n in sizes:
            family(m := rk.Model(), n, np.random.default_rng([seed, n]))
            yield f"{family.__name__.replace('_', ' ')} {n}", m


def timed(model, solver, limit):
    """The seconds to a bound that is proven to `tol`, infinite if there was none in time; and the result."""
    started = time.perf_counter()
    try:
        result = model.relax().solve(solver, time_limit=limit, rounding=False)
    except rk.TooLargeError:
        return math.inf, None
    return time.perf_counter() - started if result.status in ("solved", "optimal") else math.inf, result


def tables(options):
    names = [
        backend.name for backend in conic_backends() if backend.obstacle() is None and backend.name != "picos"
    ]
    table = Table(
        "variety", "Model", "auto", "Its choice", "Its status", "Quickest by name", "Its time", "auto / best"
    )
    ratios = []
    for name, model in models(options.seed):
        if options.wants(name):
            # A first, short solve loads what the model needs.
            timed(model, "auto", 0.3)
            auto, result = timed(model, "auto", SECONDS)
            best, winner = min(auto, SECONDS), ""
            for solver in (solver for solver in names if solver != result.solver or auto > 0.5):
                if (seconds := timed(model, solver, best)[0]) < best:
                    best, winner = seconds, solver
            ratios.append(auto / best if winner else 1.0)
            table.add(name, auto, result.solver, result.status, winner, best if winner else "", ratios[-1])
    table.note(
        f"`auto` is within 2 times of the quickest on {sum(ratio <= 2 for ratio in ratios)} of {len(ratios)} models."
    )
    return [table]
