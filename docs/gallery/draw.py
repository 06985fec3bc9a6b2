"""Draws the pictures of the README and the gallery: python docs/gallery/draw.py [NAME...]

Each function in `PICTURES` is named after an example. It gets that example's variables after a run, and two axes.
"""

import io
import re
import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image
from scipy.sparse import coo_array
from scipy.spatial.distance import squareform

from relaxkit import plots

ROOT = Path(__file__).parents[2]
PICTURES = {}


def picture(function):
    PICTURES[function.__name__] = function
    return function


def matrix(ax, values, title):
    """Positive entries are blue, negative ones red, and NaN is grey."""
    reach = np.nanmax(np.abs(values))
    ax.imshow(values, cmap="RdBu", vmin=-reach, vmax=reach)
    ax.set(title=title, xticks=[], yticks=[], facecolor="0.6")


def bars(ax, title, values):
    ax.bar_label(ax.bar(list(values), list(values.values()), width=0.6), fmt="%.4g")
    ax.set(title=title)
    ax.margins(y=0.15)


def bounds(ax, title, table):
    """The bounds in a comparison on one instance, beside its optimum."""
    bars(
        ax,
        title,
        {row.relaxation: round(row.bound, 5) + 0 for row in table} | {"optimum": table.rows[0].optimum},
    )


def side_by_side(ax, title, series):
    """Two series of bars."""
    for offset, (name, values) in zip((-0.2, 0.2), series.items(), strict=True):
        ax.bar(np.arange(len(values)) + offset, values, width=0.4, label=name)
    ax.set(title=title, xticks=range(len(values)))
    ax.margins(y=0.2)
    ax.legend(ncols=2)


@picture
def readme(example, left, right):
    plots.cut(example.club, example.result[example.y].astype(int), ax=left)
    plots.history(example.m.relax(cuts=["triangle"]).solve(), ax=right)


@picture
def bisection(example, left, right):
    edges = coo_array((np.ones(len(example.i)), (example.i, example.j)), shape=2 * example.corners.shape)
    plots.cut(edges + edges.T, example.result[example.y].astype(int), ax=left)
    plots.spectrum(example.result, ax=right)


@picture
def max_k_cut(example, left, right):
    colours = example.result[example.x].argmax(axis=1)
    order = colours.argsort()
    graph = nx.from_numpy_array(1 * (colours[order, None] != colours[order]))
    nx.draw_circular(graph, ax=left, node_color=[f"C{k}" for k in colours[order]], edge_color="0.6")
    left.set(title=f"{len(graph.edges)} edges join two colours", aspect="equal")
    values = {"RLT bound": example.result.bound, "Frieze and Jerrum": example.bound}
    bars(right, "Edges that are cut", values | {"found": example.result.objective})


@picture
def stable_set(example, left, right):
    matrix(left, [list(map(int, word)) for word in example.code], "A largest code, one word in each row")
    values = {"theta": example.theta.bound, "theta-plus": example.theta_plus.bound}
    bars(right, "Bounds on the size of a code", values | {"found": len(example.code)})


@picture
def quadratic_assignment(example, left, right):
    places = example.sites[example.result[example.x].argmax(axis=1), ::-1]
    ends = places[np.column_stack(np.triu_indices(len(places), 1))]
    left.add_collection(LineCollection(ends, linewidths=squareform(example.flows) * 0.6, alpha=0.4))
    for number, place in enumerate(places):
        left.text(*place, number, ha="center", va="center", bbox={"boxstyle": "circle", "facecolor": "white"})
    left.set(title="Heavy flows join close sites", xlim=(-0.3, 3.3), ylim=(-0.3, 1.3), aspect="equal")
    left.set_axis_off()
    matrix(right, example.result.mean(example.x), "The relaxation's share of each\ndepartment at each site")


@picture
def best_subset(example, left, right):
    left.bar(example.data.feature_names, example.result[example.weights])
    left.set(title="The weights of the best three features")
    plots.history(example.result, ax=right)


@picture
def perspective_portfolio(example, left, right):
    series = {"relaxation": example.tight.mean("x"), "portfolio": example.tight["x"]}
    side_by_side(left, "Holdings by asset", series)
    bars(right, "Gap, in percent", {"plain": 100 * example.plain.gap, "perspective": 100 * example.tight.gap})


@picture
def k_means(example, left, right):
    left.scatter(*example.points[:, 2:].T, s=12, c=[f"C{k}" for k in example.clusters.labels_])
    left.set(title="The three clusters", xlabel="petal length", ylabel="petal width")
    matrix(right, example.result[example.Z], "The relaxation's matrix Z")


@picture
def sparse_pca(example, left, right):
    matrix(left, example.covariance, "The covariance")
    matrix(right, example.result[example.X], "The relaxation's matrix X")


@picture
def metric_learning(example, left, right):
    values, axes = np.linalg.eigh(example.learned)
    mapped = example.points @ (axes * np.sqrt(values.clip(0)))[:, ::-1]
    for ax, points, title in ((left, example.points, "As given"), (right, mapped, "In the learned metric")):
        ax.scatter(*points[:, :2].T, s=12, c=[f"C{k}" for k in example.classes])
        ax.set(title=title)
        ax.axis("equal")


@picture
def kernel_completion(example, left, right):
    is_known = example.known | example.known.T
    matrix(left, np.where(is_known, example.truth, np.nan), "Given, with the missing entries in grey")
    matrix(right, example.completed, "Completed")


@picture
def variance_unfolding(example, left, right):
    unfolded = (example.axes * np.sqrt(example.variances.clip(0)))[:, :-3:-1]
    for ax, points, title in ((left, example.spiral, "The spiral"), (right, unfolded, "Unfolded")):
        ax.plot(*points.T, color="0.7", zorder=0)
        ax.scatter(*points.T, c=example.angles)
        ax.set(title=title)
        ax.axis("equal")


@picture
def ising_marginals(example, left, right):
    side_by_side(left, "The mean of each spin", {"relaxed": example.result["mean"], "exact": example.means})
    bars(right, "log Z", {"proven bound": example.result.bound, "exact": example.exact})


@picture
def sensor_localisation(example, left, right):
    measured = [
        *zip(example.truth[example.i], example.truth[example.j], strict=True),
        *zip(example.truth[example.s], example.anchors[example.a], strict=True),
    ]
    left.add_collection(LineCollection(measured, colors="0.7", linewidths=0.5, zorder=0))
    right.scatter(*example.truth.T, s=90, facecolors="none", edgecolors="C0")
    right.scatter(*example.found.T, s=12, color="C1")
    for ax, title in ((left, "Anchors and measured distances"), (right, "True (rings) and found (dots)")):
        ax.scatter(*example.anchors.T, marker="s", color="black")
        ax.set(title=title, aspect="equal")


@picture
def phase_retrieval(example, left, right):
    found = example.phase * example.result["z"]
    left.scatter(example.signal.real, example.signal.imag, s=90, facecolors="none", edgecolors="C0")
    left.scatter(found.real, found.imag, s=12, color="C1")
    left.set(title="True (rings) and found (dots)", xlabel="real part", ylabel="imaginary part")
    plots.spectrum(example.result, ax=right)


@picture
def several_minimisers(example, left, right):
    a, b = np.meshgrid(*2 * [np.linspace(-5, 5, 200)])
    left.contour(a, b, np.log(1 + (a**2 + b - 11) ** 2 + (a + b**2 - 7) ** 2), 8, linewidths=0.7)
    left.plot(*example.result["x"], "o", color="C1", label="found")
    left.plot(*example.result.mean("x"), "x", color="black", label="mean")
    left.set(title="Himmelblau's function", aspect="equal")
    left.legend(loc="upper left", bbox_to_anchor=(1, 1))
    plots.spectrum(example.result, ax=right)


@picture
def optimal_power_flow(example, left, right):
    base, voltages = example.table(example.RING, "baseMVA").item(), example.result["voltage"]
    demand = example.table(example.RING, "bus")[:, 2]
    series = {"generated": np.append(base * example.result["active"], 0), "demanded": demand}
    side_by_side(left, "Power by bus, in MW", series)
    bars(right, "Voltage, per unit", {f"bus {k}": abs(voltage) for k, voltage in enumerate(voltages)})


@picture
def pentagonal_cuts(example, left, right):
    plots.gaps(example.table, ax=left)
    plots.history(example.pentagonal(example.graphs["weighted K11"]).solve(), ax=right)


@picture
def banded_blocks(example, left, right):
    plots.pattern(example.windows(example.model), ax=left)
    bounds(right, "Lower bounds", example.table)


@picture
def degenerate_relaxations(example, left, right):
    bounds(left, "Lower bounds for the semi-supervised SVM", example.svm)
    bounds(right, "Lower bounds for the normalised cut", example.cut)


def figure_of(name, variables):
    figure = Figure(figsize=(9.6, 3.4), layout="constrained")
    PICTURES[name](SimpleNamespace(**variables), *figure.subplots(1, 2))
    return figure


def variables_of(name):
    if name != "readme":
        return runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    variables = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1], variables)
    return variables


if __name__ == "__main__":
    # The examples must not see this script's arguments.
    names, sys.argv[1:] = sys.argv[1:] or list(PICTURES), []
    for name in names:
        with redirect_stdout(io.StringIO()):
            figure_of(name, variables_of(name)).savefig(image := io.BytesIO(), dpi=85)
        # A palette makes the file a third of the size.
        with_palette = Image.open(image).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
        with_palette.save(Path(__file__).with_name(f"{name}.png"), optimize=True)
