"""Every example runs, and shows what it says that it shows."""

import csv
import inspect
import itertools
import runpy
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import nnls

EXAMPLES = Path(__file__).parents[1] / "examples"
DOCS = EXAMPLES.with_name("docs")


def pentagonal_cuts(names, printed):
    assert len(inspect.getsourcelines(names["pentagonal"])[0]) < 15
    assert printed.startswith("Valid: ")
    bounds = {(row.instance, row.relaxation): row.bound for row in names["table"]}
    # The complete graph on five nodes is the smallest on which the triangles fall short.
    assert [bounds["K5", name] for name in ("shor", "triangle", "pentagonal")] == pytest.approx(
        [6.25, 6.25, 6], rel=2e-4
    )
    assert bounds["weighted K11", "pentagonal"] < bounds["weighted K11", "triangle"] - 0.1
    assert "INVALID" not in printed


def banded_blocks(names, printed):
    pairs, windows, full = names["table"]
    assert pairs.bound < windows.bound - 1
    assert windows.bound == pytest.approx(full.bound, rel=2e-4)
    assert windows.largest_block <= 5 < full.largest_block
    assert "windows" in printed


def degenerate_relaxations(names, printed):
    assert [row.optimum for row in names["svm"]] == pytest.approx([3.278726] * 4, rel=1e-5)
    assert [row.flag for row in names["svm"]] == ["vacuous", "vacuous", None, None]
    assert [row.bound for row in names["svm"].rows[2:]] == pytest.approx([1.929130] * 2, rel=2e-4)
    as_printed, *repaired = names["cut"]
    assert [as_printed.bound, names["spectral"]] == pytest.approx([0.5, 0.5], rel=1e-4)
    assert as_printed.relaxation_value == pytest.approx(0.5, abs=1e-2)
    assert [row.bound for row in repaired] == pytest.approx([0.583515, 2 / 3], rel=2e-4)
    assert printed.count("VACUOUS") == 2


def kernel_completion(names, printed):
    assert names["m"].solve().objective == pytest.approx(np.trace(names["truth"]), rel=1e-4)


def metric_learning(names, printed):
    # Only the first feature tells the classes apart.
    assert names["learned"][0, 0] > 0.99 * np.trace(names["learned"])


def sparse_pca(names, printed):
    subsets = map(list, combinations(range(names["n"]), names["k"]))
    best = max(np.linalg.eigvalsh(names["covariance"][np.ix_(own, own)])[-1] for own in subsets)
    assert names["variance"] == pytest.approx(best)
    assert best <= names["result"].bound


def variance_unfolding(names, printed):
    line = np.append(0, np.cumsum(names["steps"]))
    assert names["variances"].sum() == pytest.approx(len(line) * line.var(), rel=1e-3)


def quadratic_assignment(names, printed):
    sites = names["result"][names["x"]].argmax(axis=1)
    assert (names["flows"] * names["distances"][np.ix_(sites, sites)]).sum() == 214
    assert 212 < names["result"].bound <= 214


def stable_set(names, printed):
    assert [names["theta"].bound, names["theta_plus"].bound] == pytest.approx([16 / 3, 4], rel=2e-4)
    assert len(names["code"]) == 4


def max_k_cut(names, printed):
    assert [names["result"].objective, names["result"].bound, names["bound"]] == pytest.approx(
        [48] * 3, rel=2e-4
    )


def k_means(names, printed):
    assert [names["clusters"].inertia_, names["result"].bound] == pytest.approx([78.851, 75.537], rel=2e-4)


def bisection(names, printed):
    assert (names["result"].status, names["result"].objective) == ("optimal", 16)


def best_subset(names, printed):
    best = min(np.linalg.lstsq(names["A"][:, own], names["b"])[1][0] for own in combinations(range(10), 3))
    assert names["chosen"] == ["bmi", "bp", "s5"]
    assert names["result"].objective == pytest.approx(best, rel=1e-5)
    assert 0.97 * best < names["result"].bound <= best


def sensor_localisation(names, printed):
    assert names["found"] == pytest.approx(names["truth"], abs=1e-3)


def several_minimisers(names, printed):
    # Himmelblau's function is 0 at these points and nowhere else.
    zeros = np.array([[3, 2], [-2.805118, 3.131312], [-3.779310, -3.283186], [3.584428, -1.848126]])
    assert np.abs(zeros - names["result"].solution).max(axis=1).min() < 1e-2
    assert names["result"].bound == pytest.approx(1, rel=1e-4)
    assert np.abs(zeros - names["result"].mean("x")).max(axis=1).min() > 1


def phase_retrieval(names, printed):
    found, signal = names["result"]["z"], names["signal"]
    assert abs(np.vdot(found, signal)) == pytest.approx(np.vdot(signal, signal).real, rel=1e-5)
    assert names["result"].status == "optimal"


def perspective_portfolio(names, printed):
    covariance, gain = names["common"] @ names["common"].T + np.diag(names["own"] ** 2), names["gain"]
    least = 0.0
    for held in map(list, itertools.combinations(range(len(gain)), names["k"])):
        root = np.linalg.cholesky(covariance[np.ix_(held, held)])
        weights = nnls(root.T, np.linalg.solve(root, gain[held]) / 2)[0]
        least = min(least, -gain[held] @ weights / 2)
    assert names["plain"].bound < names["tight"].bound <= least
    assert [names["tight"].objective, names["tight"].bound] == pytest.approx([least] * 2, rel=2e-2)


def ising_marginals(names, printed):
    assert names["exact"] < names["result"].bound < names["exact"] + 0.3 * names["n"]
    assert names["result"]["mean"] == pytest.approx(names["means"], abs=0.1)


def optimal_power_flow(names, printed):
    result = names["result"]
    assert result.status == "optimal"
    # Ohm's law on the ring, with the voltages that were found.
    v, admittance = result["voltage"], np.diag([0.01j, 0.02j, 0.01j])
    for i, j, impedance in ((0, 1, 0.02 + 0.1j), (1, 2, 0.03 + 0.12j), (0, 2, 0.02 + 0.15j)):
        admittance[np.ix_([i, j], [i, j])] += np.array([[1, -1], [-1, 1]]) / impedance
    supplied = np.append(result["active"] + 1j * result["reactive"], 0)
    assert v * (admittance @ v).conj() == pytest.approx(supplied - [0, 0.4 + 0.1j, 0.9 + 0.3j], abs=1e-4)


@pytest.mark.parametrize("buses", [5, 14, 57])
def test_published_power_flows(buses, data_dir):
    with (data_dir / "opf" / "reference.csv").open() as file:
        row = next(row for row in csv.DictReader(file) if row["buses"] == str(buses))
    power_flow = runpy.run_path(str(EXAMPLES / "optimal_power_flow.py"))["power_flow"]
    result = power_flow((data_dir / "opf" / row["file"]).read_text()).relax("chordal").solve()
    published = [float(row["sdp_bound"]), float(row["ac_local_objective"])]
    assert [result.bound, result.objective] == pytest.approx(published, rel=1e-3)


CLAIMS = {
    name: claim
    for name, claim in list(globals().items())
    if inspect.isfunction(claim) and claim.__module__ == __name__ and not name.startswith("test_")
}
"""Each example needs a function of its name above, which checks its value."""


@pytest.fixture(scope="module")
def gallery():
    return runpy.run_path(str(DOCS / "gallery" / "draw.py"))


@pytest.mark.parametrize("name", sorted({path.stem for path in EXAMPLES.glob("*.py")} | set(CLAIMS)))
def test_example(name, gallery, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [f"{name}.py"])
    names = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    CLAIMS[name](names, printed)
    assert all(ax.has_data() for ax in gallery["figure_of"](name, names).axes)
    assert f"(gallery/{name}.png)" in (DOCS / "gallery.md").read_text(encoding="utf-8")
