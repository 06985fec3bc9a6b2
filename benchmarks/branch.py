"""The time to a proven optimum: `branch` beside BiqBin and SCIP."""

import itertools
import math
import os
import re
import resource
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import relaxkit as rk
from benchmarks import s3vm_gaps
from benchmarks.cuts import wanted
from benchmarks.page import Table
from benchmarks.timing import instances

TUNED = "g05_80.0 g05_80.1 g05_100.4 pm1d_80.0 pm1s_100.0 pw01_100.0 w01_100.0 be100.1 be100.2".split()  # noqa: SIM905
OTHERS = (  # noqa: SIM905
    "g05_80.3 g05_80.4 pm1d_80.3 pm1d_80.4 pm1s_80.0 pm1s_80.3 g05_100.0 g05_100.5 pm1d_100.0 pm1s_100.3 pm1s_100.4 "
    "pw01_100.3 pw05_100.0 pw09_100.3 w01_100.3 w05_100.0 w09_100.3 be100.3 be100.4 bqp250-1"
).split()
QPLIB_SECONDS, S3VM_SECONDS = 60, 120
HOPELESS_SECONDS, HOPELESS_GAP = 30, 0.05


def solved(model, *arguments, **settings):
    """The processor seconds of this process, and the result."""
    started = time.process_time()
    result = model.solve(*arguments, **settings)
    return time.process_time() - started, result


def biqbin(program, graph):
    """Its processor seconds, nodes and optimum. It writes beside its input, so it gets a copy."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        command = [program, shutil.copy(graph, folder), Path(program).parent / "test" / "params"]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        text = subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    nodes, value = (int(re.search(rf"{name} = (\d+)", text)[1]) for name in ("Nodes", "Maximum value"))
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, nodes, value


def biqmac(options):
    table = Table(
        "branch biqmac", "Graph", "Optimum", "Ours", "Nodes", "BiqBin", "Its nodes", "BiqBin / ours"
    )
    folder, ratios = Path(options.biqbin).parent / "Instances", {}
    for name in filter(options.wants, TUNED + OTHERS):
        path = next(path for pattern in (name, f"{name}.sparse.mc") for path in folder.rglob(pattern))
        ours, result = solved(rk.read(path, "gset"), tol=1e-9)
        theirs, nodes, value = biqbin(options.biqbin, path)
        assert result.bound == result.objective == value
        ratios[name] = theirs / ours
        table.add(
            name + ", *tuned*" * (name in TUNED), value, ours, result.nodes, theirs, nodes, ratios[name]
        )
    if untuned := [ratio for name, ratio in ratios.items() if name not in TUNED]:
        means = (statistics.geometric_mean(part) for part in (ratios.values(), untuned))
        table.note(
            "BiqBin's time over ours, as a geometric mean: {:.3g}, and {:.3g} without the tuned rows.".format(
                *means
            )
        )
    return table


def outcome(result):
    return (
        "optimal" if result.status == "optimal" else "no point" if result.gap is None else f"{result.gap:.2%}"
    )


def boxqp(options):
    table = Table(
        "branch boxqp",
        "File",
        "Outcome",
        "Ours",
        "Nodes",
        "SCIP's limit",
        "SCIP's outcome",
        "SCIP's wall time",
    )
    for name, path, facts in wanted("boxqp", options):
        model = rk.read(path)
        ours, result = solved(model, time_limit=60)
        assert result.bound >= float(facts["value"]) * (1 - 1e-8)
        limit, peer = max(12 * result.seconds, 1.0), ["", "", ""]
        if int(facts["n"]) >= 50:
            theirs = model.solve("scip", time_limit=limit)
            peer = [limit, outcome(theirs), theirs.seconds]
        table.add(name.removesuffix(".in"), outcome(result), ours, result.nodes, *peer)
    return table


def models(options):
    table = Table("branch models", "Model", "Best value", "Outcome", "Seconds", "Nodes")
    cases = {"S3VM toy, 60 points": (rk.toys.s3vm(60), 10)}
    for name in ("karate.mtx", "dolphins.mtx", "football.gml", "polbooks.gml"):
        cases[name] = (
            rk.models.normalized_cut((rk.read(instances("graphs")[name][0]).toarray() > 0) * 1.0),
            30,
        )
    for name in filter(options.wants, cases):
        seconds, result = solved(cases[name][0], time_limit=cases[name][1])
        table.add(name, f"{result.objective:.6f}", outcome(result), seconds, result.nodes)
    return table


def qplib(options):
    table = Table("branch qplib", "File", "`auto` takes", f"Its outcome in {QPLIB_SECONDS} s", "SCIP's")
    pairs = []
    for name, path, _ in wanted("qplib", options):
        if name.endswith(".qplib"):
            result = (model := rk.read(path)).solve(time_limit=QPLIB_SECONDS)
            theirs = result if result.solver == "scip" else model.solve("scip", time_limit=QPLIB_SECONDS)
            table.add(name.removesuffix(".qplib"), result.solver, outcome(result), outcome(theirs))
            pairs.append((open_gap(result), open_gap(theirs)))
    better, worse = (
        sum(ours < theirs for ours, theirs in pairs),
        sum(ours > theirs for ours, theirs in pairs),
    )
    table.note(
        f"Of {len(pairs)} files, `auto` ends with a smaller gap than SCIP on {better}, and a larger on {worse}."
    )
    return table


def open_gap(result):
    return 0.0 if result.status == "optimal" else math.inf if result.gap is None else result.gap


def give_up_if_hopeless(progress):
    """As by Ctrl-C, after which the solve returns its interval."""
    if progress.seconds > HOPELESS_SECONDS and progress.bound < (1 - HOPELESS_GAP) * progress.objective:
        signal.raise_signal(signal.SIGINT)


def s3vm(options):
    table = Table("branch s3vm", "Set", "Labelled", "Seed", "Kernel and C", "Outcome", "Seconds", "Nodes")
    for name, share, seed in itertools.product(s3vm_gaps.NAMES, s3vm_gaps.SHARES, s3vm_gaps.SEEDS):
        if options.wants(f"{name} {share:.0%}"):
            model, choice = s3vm_gaps.model_of(instances("s3vm")[f"{name}.txt"][0], share, seed, weight=0.2)
            result = model.solve(tol=1e-3, time_limit=S3VM_SECONDS, callback=give_up_if_hopeless)
            table.add(name, f"{share:.0%}", seed, choice, outcome(result), result.seconds, result.nodes)
    return table


def tables(options):
    for model in (rk.toys.max_cut(90), rk.toys.box_qp(60), rk.toys.normalized_cut(40), rk.toys.knapsack(30)):
        model.solve("branch", max_iterations=5)
    return (part(options) for part in [biqmac] * bool(options.biqbin) + [boxqp, models, s3vm, qplib])
