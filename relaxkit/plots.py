"""Pictures of results. Each function draws on `ax`, or on a new figure, and returns the axes."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from relaxkit.atomic import write_atomically
from relaxkit.errors import ModelError
from relaxkit.models import inputs

try:
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
    from matplotlib.colors import ListedColormap
    from matplotlib.ticker import MaxNLocator, PercentFormatter
except ImportError as error:
    raise ImportError("plots need matplotlib: pip install matplotlib, or install relaxkit[plot]") from error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from relaxkit import Relaxation, Result
    from relaxkit.studies import Comparison

_MOST_DRAWN_NODES, _MOST_NAMED_NODES = 499, 70
_MOST_BOLD_EDGES = 50
"""More cut edges than this are drawn thin, since they would hide the nodes."""
_MARKERS = "o^sDv"
_PIXELS = 300


def history(result: Result, *, ax: Axes | None = None) -> Axes:
    """The bound and the best value after each round, or as a tree grows. The optimum lies between them."""
    ax = _axes(ax, "Bound and best value", "nodes" if result.nodes else "round", "objective")
    last = {step.round: (step.bound, step.objective) for step in result.history}
    last = last or {0: (result.bound, result.objective)}
    values = np.array(list(last.values()), dtype=np.float64)
    bounds, objectives = np.where(np.isfinite(values), values, np.nan).T
    best = "none" if result.objective is None else f"{result.objective:.6g}"
    ax.plot(list(last), bounds, "o-", label=f"proven bound, about {result.bound:.6g}")
    ax.plot(list(last), objectives, "s--", markerfacecolor="none", label=f"best feasible point, {best}")
    ax.fill_between(list(last), bounds, objectives, color="0.92")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend()
    return ax


def gaps(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """The distance from each bound to the optimum, by instance and relaxation."""
    ax = _axes(ax, "Gap between bound and optimum")
    several = len({row.solver for row in comparison}) > 1
    cells = {(row.instance, row.relaxation + f"\n{row.solver}" * several): row for row in comparison}
    instances, methods = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    values = np.full((len(instances), len(methods)), np.nan)
    for (instance, method), row in cells.items():
        place = instances.index(instance), methods.index(method)
        text = row.flag or (row.status if row.bound is None else "no optimum")
        if row.true_gap is not None and np.isfinite(row.true_gap) and not row.flag:
            values[place] = row.true_gap
            text = f"{'≤ ' * (row.optimum is None)}{row.true_gap:z.2%}"
        ax.text(place[1], place[0], text, ha="center", va="center", fontsize=min(10, 200 / len(instances)))
    # The colours stop short of the darkest, on which the text could not be read.
    ax.imshow(values, cmap="Oranges", vmin=0, vmax=1.5 * np.nanmax(values, initial=1e-2), aspect="auto")
    ax.set_xticks(range(len(methods)), map(_literal, methods))
    ax.set_yticks(range(len(instances)), map(_literal, instances))
    return ax


def boundary(
    classifier: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    class_names: Sequence[str] | None = None,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The points by the class they were given, with the labelled ones large.

    `classifier` was fitted to X and y. With two features its decision regions are shaded. With more, the
    points are shown on their first two principal components, which have no boundary.
    """
    points, classes = np.asarray(X, dtype=np.float64), list(classifier.classes_)
    names = [*(feature_names or [f"feature {number}" for number in (1, 2)]), "row"]
    has_regions = points.shape[1] == 2
    if points.shape[1] > 2:
        from sklearn.decomposition import PCA
        from sklearn.preprocessing import StandardScaler

        points = PCA(2, random_state=0).fit_transform(StandardScaler().fit_transform(points))
        names = ["first principal component", "second principal component"]
    elif not has_regions:
        points, names[1] = np.column_stack([points, np.arange(len(points))]), "row"
    ax = _axes(ax, "Classes; the large points were labelled", *map(_literal, names[:2]))
    colours = [f"C{number}" for number in range(len(classes))]
    handles = []
    for number, (name, colour) in enumerate(zip(classes, colours, strict=True)):
        marker = _MARKERS[number % len(_MARKERS)]
        found = points[classifier.transduction_ == name]
        handles.append(
            ax.scatter(found[:, 0], found[:, 1], s=14, color=colour, marker=marker, linewidths=0, zorder=2)
        )
        given = points[np.asarray(y) == name]
        ax.scatter(given[:, 0], given[:, 1], s=90, color=colour, marker=marker, edgecolors="black", zorder=3)
    ax.legend(handles, map(_literal, class_names or classes))
    if has_regions:
        across, up = np.meshgrid(np.linspace(*ax.get_xlim(), 150), np.linspace(*ax.get_ylim(), 150))
        scores = classifier.decision_function(np.column_stack([across.ravel(), up.ravel()]))
        scores = (np.column_stack([-scores, scores]) if scores.ndim == 1 else scores).T
        for number, colour in enumerate(colours):
            lead = (scores[number] - np.delete(scores, number, axis=0).max(axis=0)).reshape(up.shape)
            if lead.max() > 0:
                ax.contourf(across, up, lead, [0, np.inf], colors=[colour], alpha=0.15)
                ax.contour(across, up, lead, [0], colors="0.3", linewidths=0.8)
    return ax


def cut(adjacency: Any, sides: ArrayLike, names: Sequence[object] = (), *, ax: Axes | None = None) -> Axes:
    """A graph with its nodes coloured by side and its cut edges in black.

    `adjacency` is a matrix, or a NetworkX graph, which brings its own `names`. Up to 70 nodes carry their names.
    From 500 nodes on the graph is shown as its adjacency matrix, ordered by side.
    """
    if inputs.is_networkx(adjacency):
        adjacency, names = inputs.adjacency(adjacency), names if len(names) else list(adjacency)
    edges = sparse.triu(sparse.coo_array(adjacency), 1).tocoo()
    side_names, side = np.unique(np.asarray(sides), return_inverse=True)
    if edges.shape != (len(side), len(side)):
        raise ModelError(f"sides has {len(side)} entries, and the adjacency matrix has shape {edges.shape}")
    crossing = side[edges.row] != side[edges.col]
    ax = _axes(ax, f"{crossing.sum():,} of {edges.nnz:,} edges are cut")
    if len(side) > _MOST_DRAWN_NODES:
        place = np.argsort(np.argsort(side, kind="stable"))
        ends = place[np.stack([edges.row, edges.col])]
        for number in range(len(side_names)):
            own = ends[:, ~crossing & (side[edges.row] == number)]
            ax.plot(*np.hstack([own, own[::-1]]), ".", markersize=1, color=f"C{number}", rasterized=True)
        ax.plot(*np.hstack([ends[:, crossing], ends[::-1, crossing]]), ".", markersize=3, color="black")
        ax.set(xlim=(0, len(side)), ylim=(len(side), 0), xlabel="nodes, ordered by side", aspect="equal")
        return ax

    import networkx as nx

    graph = nx.from_scipy_sparse_array(edges)
    points = np.array(list(nx.spring_layout(graph, weight=None, iterations=200, seed=0).values()))
    segments = np.stack([points[edges.row], points[edges.col]], axis=1)
    ax.add_collection(LineCollection(list(segments[~crossing]), colors="0.75", linewidths=0.6, zorder=0))
    width = 1 if crossing.sum() <= _MOST_BOLD_EDGES else 0.3
    ax.add_collection(LineCollection(list(segments[crossing]), colors="black", linewidths=width, zorder=1))
    # There are ten colours, so further parts take another marker.
    handles = [
        ax.scatter(*points[side == number].T, marker=_MARKERS[number // 10 % len(_MARKERS)])
        for number in range(len(side_names))
    ]
    title = "part" if len(side_names) > 2 else "side"
    ax.legend(handles, map(_literal, side_names), title=title, loc="upper left", bbox_to_anchor=(1, 1))
    for name, point in zip(names if len(side) <= _MOST_NAMED_NODES else (), points, strict=False):
        ax.annotate(_literal(name), point, xytext=(3, 3), textcoords="offset points", fontsize=7)
    ax.set_axis_off()
    return ax


def pattern(relaxation: Relaxation, *, ax: Axes | None = None) -> Axes:
    """The entries of the lifted matrix that lie in a block. Darker ones lie in several."""
    blocks = relaxation.pattern()
    order = 1 + max((int(block.max()) for block in blocks), default=0)
    largest = max(map(len, blocks), default=0)
    title = (
        f"{len(blocks):,} blocks of order up to {largest:,}"
        if len(blocks) != 1
        else f"One block of order {largest:,}"
    )
    ax = _axes(ax, title, "variable", "variable")
    pixels = min(order, _PIXELS)
    cover = np.zeros((pixels, pixels), dtype=np.int64)
    for block in blocks:
        own = np.unique(block * pixels // order)
        cover[np.ix_(own, own)] += 1
    extent = (-0.5, order - 0.5, order - 0.5, -0.5)
    shades = ListedColormap(["white", "#9ecae1", "#2171b5"])
    ax.imshow(cover, cmap=shades, vmin=0, vmax=2, extent=extent, interpolation="nearest")
    ax.locator_params(integer=True)
    return ax


def spectrum(result: Result, *, ax: Axes | None = None) -> Axes:
    """The largest eigenvalues of the relaxation's solution. With only one, the relaxation is exact."""
    if result.spectrum is None or not len(result.spectrum):
        raise ModelError("this result has no spectrum: it does not come from a solved relaxation")
    ax = _axes(ax, f"Spectrum of the solution, of rank {result.rank}", "eigenvalue", "share of the trace")
    values = np.sort(np.maximum(result.spectrum, 0))[::-1]
    shares = values[:40] / (values.sum() or 1)
    ax.bar(np.arange(len(shares)) + 1, shares)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def picture_format(path: str | os.PathLike[str]) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".png", ".svg", ".pdf"):
        raise ModelError(f"cannot tell the format of {path}: end its name in .png, .svg or .pdf")
    return suffix[1:]


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure whole or not at all."""
    picture = io.BytesIO()
    figure.savefig(picture, format=picture_format(path), dpi=130)
    write_atomically(path, picture.getvalue())


def _axes(ax: Axes | None, title: str, across: str = "", up: str = "") -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.set(title=title, xlabel=across, ylabel=up)
    return ax


def _literal(name: object) -> str:
    """matplotlib would typeset what stands between dollar signs."""
    return str(name).replace("$", r"\$")
