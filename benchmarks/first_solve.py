"""The first solve after installing, when Numba has compiled nothing yet, as a whole process."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

from benchmarks import standard_form
from benchmarks.page import Table
from benchmarks.peers import Csdp, Job
from benchmarks.small import launch
from benchmarks.timing import instances
from relaxkit.formats import read_graph

GRAPH = "G43.txt"
SCRIPT = """
import relaxkit as rk
from relaxkit.formats import read_graph
graph = read_graph({path!r}, "gset")
rk.models.max_cut(graph.adjacency).relax(cuts={cuts}).solve(time_limit=2)
"""
CSDP_TOLERANCE, CSDP_CAP = 1e-8, 120
"""The first is its default."""


def seconds_of(run):
    started = perf_counter()
    run()
    return perf_counter() - started


def tables(options):
    path, table = instances("gset")[GRAPH][0], Table("first-solve", "Task", "First run", "Second run")
    with tempfile.TemporaryDirectory() as folder:
        seconds = {}
        for task, cuts in ("plain", []), ("triangle cuts", ["triangle"]):
            script = SCRIPT.format(path=str(path), cuts=cuts)
            run = partial(launch, sys.executable, "-c", script, NUMBA_CACHE_DIR=folder)
            seconds[task] = seconds_of(run), seconds_of(run)
            table.add(task, *seconds[task])
        (first, second), with_cuts = seconds.values()
        table.note(f"The first solve takes {first:.1f} s, and the second {second:.1f} s.")
        table.note(f"The first cuts add {with_cuts[0] - with_cuts[1]:.1f} s.")
        job = Job(standard_form.max_cut(read_graph(path, "gset").adjacency), Path(folder), from_launch=True)
        for csdp in (peer for peer in options.peers if isinstance(peer, Csdp)):
            theirs = csdp.run(job, None, CSDP_CAP, CSDP_TOLERANCE)[0]
            table.add("CSDP", theirs, "")
            table.note(
                f"CSDP takes {theirs:.1f} s, so our first solve takes {first / theirs:.2f} of its time."
            )
    return [table]
