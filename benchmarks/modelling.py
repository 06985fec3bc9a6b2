"""The cost of the language: from data to a conic problem, with no solve."""

import statistics
import time
import warnings

import cvxpy as cp
import numpy as np

import relaxkit as rk
from benchmarks import twins
from benchmarks.isolation import Capped, Failed, capped_at, isolated
from benchmarks.page import Table
from benchmarks.timing import figure, measured

VECTORISED = [
    (twins.max_cut, (100, 500)),
    (twins.sparse_max_cut, (100, 800)),
    (twins.box_qp, (100, 500)),
    (twins.bilinear_rows, (100, 500)),
    (twins.lovasz_theta, (100, 300)),
]
LOOP_VARIABLES, CAP = 150, 30


def canonical(problem):
    with warnings.catch_warnings(action="ignore"):
        return problem.get_problem_data(cp.SCS)


def vectorised(options):
    table, ratios = Table("modelling", "Problem", "Size", "Ours", "CVXPY", "CVXPY / ours"), []
    for family, n in (
        (family, n) for family, sizes in VECTORISED for n in sizes if options.wants(family.__name__)
    ):
        ours, theirs = family(n)
        our_seconds = measured(lambda ours=ours: ours().conic(), 0.3)[0]
        their_seconds = measured(lambda theirs=theirs: canonical(theirs()), 0.6)[0]
        ratios.append(their_seconds / our_seconds)
        table.add(family.__name__.replace("_", " "), n, our_seconds, their_seconds, ratios[-1])
    if ratios:
        table.note(f"The geometric mean is {figure(statistics.geometric_mean(ratios))}.")
    return table


def our_loop(rows):
    model = rk.Model()
    x = model.continuous(LOOP_VARIABLES, lower=-1, upper=1)
    model.minimize(x.sum())
    for i, j, b in rows:
        model.add(x[i] * x[j] + x[i] <= b)
    return lambda: model.relax().conic()


def their_loop(rows):
    """A variable declared PSD would take several times as long to canonicalise, and over 20 GB."""
    Z = cp.Variable((LOOP_VARIABLES + 1,) * 2)
    constraints = [Z >> 0, Z == Z.T, Z[0, 0] == 1, cp.diag(Z)[1:] <= 1]
    for i, j, b in rows:
        constraints.append(Z[i + 1, j + 1] + Z[0, i + 1] <= b)
    with warnings.catch_warnings(action="ignore"):
        problem = cp.Problem(cp.Minimize(cp.sum(Z[0, 1:])), constraints)
    return lambda: canonical(problem)


def loop_and_total(loop, rows):
    started = time.perf_counter()
    finish = loop(rows)
    looped = time.perf_counter()
    finish()
    return looped - started, time.perf_counter() - started


def their_times(rows):
    loop_and_total(their_loop, rows[:10])
    with capped_at(CAP):
        return np.array(loop_and_total(their_loop, rows))


def loops(options):
    columns = "Our loop", "With lifting", "CVXPY's loop", "With canonicalisation"
    table = Table("modelling loop", "Constraints", *columns, "CVXPY / ours, loop", "CVXPY / ours, in all")
    for count in (2500, 5000, 10_000):
        if options.wants(f"loop {count}"):
            rng = np.random.default_rng(count)
            rows = list(
                zip(
                    *rng.integers(LOOP_VARIABLES, size=(2, count)).tolist(),
                    rng.random(count).tolist(),
                    strict=True,
                )
            )
            ours = np.median([loop_and_total(our_loop, rows) for _ in range(3)], axis=0)
            try:
                theirs = isolated(their_times, rows)
            except (Capped, Failed) as error:
                table.add(count, *ours, "", str(error) or f">{CAP}", "", "")
                continue
            table.add(count, *ours, *theirs, *theirs / ours)
    return table


def tables(options):
    yield vectorised(options)
    yield loops(options)
