"""Max-cut on up to a million nodes, each size in a fresh process."""

import re
import time
from pathlib import Path

import relaxkit as rk
from benchmarks import generated
from benchmarks.isolation import Capped, Failed, capped_at, isolated
from benchmarks.page import Table
from benchmarks.race import Answer, Ours
from benchmarks.timing import figure

SIZES, TOL, CAP = (100_000, 1_000_000), 1e-2, 300
WARM_UP = 70_000
"""The nodes of a first solve, which loads the compiled loops that the large ones use."""
GRAPHS = {"mesh": generated.torus, "random": lambda n, seed: generated.random_graph(n, 6, seed)}


def peak_gigabytes():
    """Linux's figure. That of `getrusage` would include the parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


def solved(kind, n, seed):
    """The seconds, the peak memory, and the row's other cells."""
    rk.models.max_cut(GRAPHS[kind](WARM_UP, seed)).relax().solve(tol=TOL)
    A = GRAPHS[kind](n, seed)
    with capped_at(CAP):
        started = time.perf_counter()
        result = rk.models.max_cut(A).relax().solve(tol=TOL)
        run = Ours(time.perf_counter() - started, Answer.of(result))
    value = result.relaxation_value
    distance = "" if value is None else f"{result.bound / value - 1:.2%}"
    cells = run.split(), result.status, distance, f"{result.failure_probability:g}", f"{result.gap:.1%}"
    return run.seconds, peak_gigabytes(), *cells


def tables(options):
    columns = (
        "Seconds",
        "Peak GB",
        "Split, %",
        "Status",
        "Bound over value",
        "Chance of a wrong bound",
        "Gap to the cut",
    )
    table, growths = Table("scale", "Graph", "Nodes", *columns), []
    for kind in GRAPHS:
        costs = []
        for n in (n for n in SIZES if options.wants(f"{kind} {n:,}")):
            try:
                cells = isolated(solved, kind, n, options.seed, fresh=True)
            except (Capped, Failed) as error:
                table.add(kind, f"{n:,}", *[""] * 3, str(error) or f"stopped at {CAP} s", *[""] * 3)
                break
            table.add(kind, f"{n:,}", *cells)
            costs.append(cells[:2])
        if len(costs) == 2:
            seconds, memory = (figure(large / small) for small, large in zip(*costs, strict=True))
            growths.append(f"{kind}, {seconds} times in time and {memory} in memory")
    if growths:
        table.note(f"Growth for ten times the nodes: {'; '.join(growths)}.")
    return [table]
