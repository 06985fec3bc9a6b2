"""What a user waits for on toy problems."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks import twins
from benchmarks.command_line import RELAXKIT
from benchmarks.page import Table
from benchmarks.timing import measured

FIRST_TOY = "import relaxkit as rk; rk.toys.max_cut(12).relax().solve()"
CVXPY_TOY = """
import cvxpy as cp, numpy as np
X, A = cp.Variable((12, 12), PSD=True), np.random.default_rng(0).random((12, 12))
cp.Problem(cp.Minimize(cp.sum(cp.multiply(A, X))), [cp.diag(X) == 1]).solve("CLARABEL")
"""


def launch(*command, **environment):
    subprocess.run(command, env=os.environ | environment, stdout=subprocess.DEVNULL, check=True)


def with_empty_cache(script):
    with tempfile.TemporaryDirectory() as cache:
        launch(sys.executable, "-c", script, NUMBA_CACHE_DIR=cache)


def pairs():
    for family in (twins.max_cut, twins.box_qp, twins.lovasz_theta):
        ours, theirs = family(10)
        yield (
            f"{family.__name__.replace('_', ' ')} 10, built and solved",
            lambda ours=ours: ours().solve(),
            "CVXPY with Clarabel",
            lambda theirs=theirs: theirs().solve("CLARABEL"),
        )
    python = partial(launch, sys.executable, "-c")
    yield (
        "`relaxkit --help`",
        partial(launch, *RELAXKIT, "--help"),
        "Importing NumPy",
        partial(python, "import numpy"),
    )
    first = "A first script, with Numba's cache empty", partial(with_empty_cache, FIRST_TOY)
    yield *first, "The same with the cache as it is", partial(python, FIRST_TOY)
    yield *first, "A script in CVXPY with Clarabel", partial(python, CVXPY_TOY)


def tables(options):
    table = Table("small", "Task", "Ours", "Beside", "Its time", "Its time / ours")
    for task, ours, rival, theirs in pairs():
        if options.wants(task):
            our_seconds, their_seconds = measured(ours)[0], measured(theirs)[0]
            table.add(task, our_seconds, rival, their_seconds, their_seconds / our_seconds)
    return [table]
