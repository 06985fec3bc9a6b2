"""Compiled kernels and their cache."""

import os
import subprocess
import sys
from importlib import import_module

import numba
import numpy as np
import pytest

from relaxkit.conic import lanes

KERNEL = """
from relaxkit.conic import Kernel
from helper import scaled

def loop(x):
    return scaled(x)

print(Kernel(loop, calls=[scaled]).for_work(1e9)(1.0))
"""


def run_kernel(folder, factor, **environment):
    (folder / "helper.py").write_text(f"def scaled(x):\n    return {factor} * x\n")
    environment = {**os.environ, "NUMBA_CACHE_DIR": "", **environment}
    return float(subprocess.check_output([sys.executable, "-B", folder / "kernel.py"], env=environment))


def test_a_changed_helper_is_compiled_anew_and_an_unchanged_one_is_not(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    assert [run_kernel(tmp_path, factor) for factor in (2, 3, 2)] == [2, 3, 2]
    assert len(list(tmp_path.glob("__pycache__/*.nbc"))) == 2


def test_a_kernel_runs_where_nothing_can_be_written(tmp_path):
    # A file in the place of each folder stops even a user who may write anywhere.
    (tmp_path / "kernel.py").write_text(KERNEL)
    (blocked := tmp_path / "__pycache__").touch()
    assert run_kernel(tmp_path, 2, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == 2


def _combine(matrix, each):
    first, second = lanes.load(matrix, 0, each), lanes.load(matrix, 1, each)
    lanes.prefetch(matrix, 2, each)
    lanes.store(matrix, 2, 2.5 * first - second + first)
    return lanes.inner(first, second)


@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 32), (np.float64, 4)])
def test_compiled_lanes_compute_what_numpy_does(dtype, width):
    matrix = np.random.default_rng(0).normal(size=(3, width)).astype(dtype)
    changed = lanes.aligned(matrix, dtype)
    import_module("relaxkit.linalg.lanes_compiled")
    assert numba.njit(_combine)(changed, (0,) * width) == pytest.approx(matrix[0] @ matrix[1], rel=1e-5)
    np.testing.assert_allclose(changed, [*matrix[:2], 3.5 * matrix[0] - matrix[1]], atol=1e-5)


def test_a_toy_does_not_load_numba():
    script = (
        "import sys, networkx, relaxkit as rk;"
        "A = networkx.to_numpy_array(networkx.karate_club_graph());"
        "rk.models.normalized_cut(A).relax().solve();"
        "print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_compiling_is_announced_once_and_is_not_charged_to_a_limit(tmp_path):
    script = tmp_path / "kernel.py"
    script.write_text(
        "import gc, numba\n"
        "from relaxkit.control import Budget\n"
        "from relaxkit.conic import Kernel\n"
        "def loop(x):\n    return 2 * x\n"
        "run, budget = Kernel(loop).for_work(1e9), Budget(60)\n"
        "numba.njit(lambda x: x)(1.0)\n"
        "is_charged_for_others = budget.elapsed - budget.used < 1e-3\n"
        "run(1.0), run(1)\n"
        "assert gc.isenabled()\n"
        "print(is_charged_for_others, budget.remaining > 60 - budget.elapsed + 1e-3)\n"
    )
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
        for _ in range(2)
    )
    assert (first.stdout.split(), first.stderr.count("is compiling")) == (["True", "True"], 1)
    assert (second.stdout.split(), second.stderr) == (["True", "False"], "")
