"""`auto` beside each solver that it could have chosen, on SDPLIB."""

import math
import time
from functools import partial

import numpy as np

import relaxkit as rk
from benchmarks import families
from benchmarks.isolation import capped_at, isolated
from benchmarks.page import Table
from benchmarks.peers import Time, best_time, repeated
from benchmarks.race import SHORTEST_CAP, Ours, mean_text, time_ours, time_text
from relaxkit.conic.planning import conic_backends

RANKS = ("missed", "unproven", "proven")


def counted(case, run, least):
    """A solver's time counts only if its answer is as good as `auto`'s, and at least has the right value."""
    is_enough = RANKS.index(run.accuracy(case.reference)) >= max(RANKS.index(least), 1)
    return run.seconds if is_enough else math.inf


def outside_seconds(case, solver, least, cap):
    def once():
        with capped_at(cap):
            started = time.perf_counter()
            try:
                answer = case.solve(None, solver)
            except rk.TooLargeError:
                return math.inf
            return counted(case, Ours(time.perf_counter() - started, answer), least)

    rk.models.max_cut(np.ones((3, 3))).relax().solve(solver)
    return repeated(once(), once)


def solver_time(case, backend, least, cap):
    """An outside solver may overrun a time limit, so it gets a process. Ours would have to load Numba there."""
    if backend.requires:
        return best_time([partial(isolated, outside_seconds, case, backend.name, least)], cap)
    try:
        run = time_ours(partial(case.solve, solver=backend.name), cap)
    except (rk.SolverError, rk.TooLargeError):
        return Time(math.inf)
    return Time(cap, True) if run.seconds >= cap else Time(counted(case, run, least))


def tables(options):
    backends = [backend for backend in conic_backends() if backend.obstacle() is None]
    names = [backend.name for backend in backends]
    table, ratios = Table("auto", "Problem", "auto", "Its choice", "Accuracy", *names, "auto / best"), []
    for case in (case for case in families.sdplib_files() if options.wants(case.name)):
        auto = time_ours(case.solve)
        accuracy, cap, times = auto.accuracy(case.reference), max(auto.seconds, SHORTEST_CAP), []
        for backend in backends:
            is_choice = backend.name == auto.answer.solver
            times.append(solver_time(case, backend, accuracy, cap * (2 if is_choice else 1)))
        finished = [time.seconds for time in times if not time.is_capped]
        ratios.append(Time(auto.seconds / min([auto.seconds, *finished])))
        table.add(
            case.name, auto.seconds, auto.answer.solver, accuracy, *map(time_text, times), ratios[-1].seconds
        )
    if ratios:
        over = sum(ratio.seconds > 1.5 for ratio in ratios)
        table.note(f"The geometric mean is {mean_text(ratios)}; {over} of {len(ratios)} rows are above 1.5.")
    return [table]
