"""The command `ncut`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Option

from relaxkit.cli import options, output
from relaxkit.cli.partitions import Partition, Request, by_classes, in_parts, in_two
from relaxkit.errors import FormatError, ModelError

if TYPE_CHECKING:
    from relaxkit.formats.graph import Graph
    from relaxkit.formats.node_labels import NodeLabels
    from relaxkit.linalg.arrays import Ints


def ncut(
    file: Annotated[
        Path,
        Argument(metavar="GRAPH", help="An edge list, Matrix Market, METIS, GML and more."),
    ],
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="Rows 'node label' that fix some nodes. Each class is a part."),
    ] = None,
    parts: Annotated[
        int | None, Option(min=2, metavar="K", help="How many parts; by default 2, or one for each class.")
    ] = None,
    min_share: Annotated[
        float | None, Option(metavar="X", help="The least share of the total degree on each side of a cut.")
    ] = None,
    exact: options.Exact = False,
    cuts: options.Cuts = "",
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write each node's part as .csv or .tsv.")
    ] = None,
    format: options.Format = None,
    decimal: options.Decimal = None,
    solver: options.Solver = "auto",
    tol: options.Tol = 1e-4,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    plot: options.Plot = None,
    json: options.Json = False,
) -> int:
    """Split a graph into two or more parts by its normalised cut.

    \b
    Examples:
      relaxkit ncut dolphins.mtx --exact --plot dolphins.png
      relaxkit ncut football.gml --parts 12 --out conferences.csv
      relaxkit ncut friends.csv --labels known.csv --out sides.csv
    """
    from relaxkit.formats import identify, read_graph, read_labels

    output.require_sheet_name(out)
    output.check_outputs([file, labels], out, plot)
    graph, found = read_graph(file, format, decimal=decimal), identify(file, format, "graph")
    _refuse_negative_weights(file, graph)
    known = read_labels(labels, graph) if labels else None
    count = _count_of_parts(parts, labels, known.classes if known else ())
    isolated = [str(graph.names[node]) for node in (graph.adjacency.sum(axis=1) == 0).nonzero()[0].tolist()]
    components = _components(graph)
    notes = [*graph.notes, *(known.notes if known else ()), *_disconnection(components, known, min_share)]
    if isolated:
        notes.append(
            f"isolated nodes, whose part is arbitrary unless labelled: {len(isolated):,} ({_first_few(isolated)})"
        )
    output.tell("note", *notes)

    method = in_two if count == 2 else by_classes if known else in_parts
    request = Request(count, known, min_share, exact, cuts, solver, tol, time_limit, seed)
    partition = method(graph.adjacency, request)
    output.tell("note", *partition.notes)
    lines = {"graph": f"{file.name}, {len(graph.names):,} nodes, {graph.adjacency.nnz // 2:,} edges"}
    lines["read as"] = output.read_as(found, "min")
    if (sides := partition.sides) is not None:
        lines[f"{partition.word}s"] = ", ".join(
            f"{(sides == side).sum():,} {'on side' if count == 2 else 'in part'} {name}"
            for side, name in sorted(partition.names.items())
        )
    details: dict[str, object] = {
        "solution": sides,
        "nodes": list(map(str, graph.names)),
        "side_names": partition.names,
    }
    details |= {"isolated": isolated, "components": [len(nodes) for nodes, _ in components]}
    details |= {"notes": [*notes, *partition.notes], "format": found.name}
    code = output.report(partition.figures | details, json, lines)
    if sides is None:
        output.tell("note", *(f"{path} is not written, as there is no cut" for path in (out, plot) if path))
        return code
    if out:
        _write_parts(out, graph, partition)
    if plot:
        from relaxkit import plots

        panels = [partial(plots.cut, graph.adjacency, partition.named_sides, graph.names)]
        if partition.result and len(partition.result.history) > 1:
            panels.append(partial(plots.history, partition.result))
        output.draw(plot, *panels)
    return code


def _refuse_negative_weights(file: Path, graph: Graph) -> None:
    if (negative := graph.adjacency < 0).nnz:
        edge = " to ".join(str(graph.names[ends[0]]) for ends in negative.nonzero())
        raise FormatError(
            f"{file}: the edge from {edge} has a negative weight, which a normalised cut cannot take"
        )


def _count_of_parts(parts: int | None, labels: Path | None, classes: tuple[str, ...]) -> int:
    if labels is None:
        return parts or 2
    if not classes:
        raise FormatError(f"{labels} gives no node a label")
    if parts not in (None, count := max(len(classes), 2)):
        raise ModelError(
            f"--parts {parts} does not fit {labels}, where each class is a part; it has {_first_few(classes)}"
        )
    return count


class _Component(NamedTuple):
    nodes: Ints
    share: float
    """Of the total degree."""


def _components(graph: Graph) -> list[_Component]:
    """The connected components that have edges, largest first."""
    import numpy as np
    from scipy.sparse.csgraph import connected_components

    degrees, numbers = (
        graph.adjacency.sum(axis=1),
        connected_components(graph.adjacency > 0, directed=False)[1],
    )
    groups = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
    total = degrees.sum()
    found = [_Component(nodes, degrees[nodes].sum() / total) for nodes in groups if len(nodes) > 1]
    return sorted(found, key=lambda component: -len(component.nodes))


def _disconnection(
    components: list[_Component], known: NodeLabels | None, min_share: float | None
) -> list[str]:
    """The note on a disconnected graph, with the way to avoid a cut that only parts its components."""
    if len(components) < 2:
        return []
    sizes = [str(len(nodes)) for nodes, _ in components]
    note = f"the graph is disconnected, with {len(sizes):,} components of {_first_few(sizes)} nodes"
    if known is not None and len(known.classes) > 1:
        unlabelled = sum((known.labels[nodes] < 0).all() for nodes, _ in components)
        return [
            note + f". Components with no label, whose part is arbitrary: {unlabelled:,}" * bool(unlabelled)
        ]
    # A side that needs more than all the other components together must take a piece of the heaviest.
    enough = (math.floor(100 * (1 - max(share for _, share in components)) + 1e-9) + 1) / 100
    if enough > 0.5:
        return [f"{note}. A cut between them costs 0; --min-share keeps a small one from being a side"]
    if (min_share or 0) < enough:
        return [f"{note}. A cut between them costs 0; --min-share {enough:g} or more avoids such a cut"]
    return [note]


def _first_few(items: Sequence[str]) -> str:
    return ", ".join(items[:5]) + ", ..." * (len(items) > 5)


def _write_parts(path: Path, graph: Graph, partition: Partition) -> None:
    """A node's score is the share of its edges' weight that stays in its part."""
    from relaxkit.formats.sheet import write_sheet
    from relaxkit.linalg.arrays import totals

    assert partition.sides is not None
    edges, sides = graph.adjacency.tocoo(), partition.sides
    inside = totals(edges.row, edges.data * (sides[edges.row] == sides[edges.col]), len(sides))
    scores = [
        f"{weight / degree:z.4f}" if degree else ""
        for weight, degree in zip(inside, graph.adjacency.sum(axis=1), strict=True)
    ]
    rows = zip(map(str, graph.names), map(str, partition.named_sides), scores, strict=True)
    write_sheet(path, [["node", partition.word, "score"], *map(list, rows)])
    output.tell("wrote", path)
