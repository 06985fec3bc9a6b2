"""Checks on the data that the models are given."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from relaxkit.errors import ModelError
from relaxkit.linalg.arrays import Floats, Sparse
from relaxkit.modeling.data import numbers


def symmetric_matrix(data: Any, name: str) -> Any:
    """A dense or sparse square matrix, as floats."""
    try:
        matrix = numbers(data, keep_sparse=True)
    except ModelError as error:
        raise ModelError(f"{name}: {error}") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise ModelError(f"{name} must be a square matrix, not of shape {matrix.shape}")
    probe = np.random.default_rng(0).uniform(1, 2, matrix.shape[0])
    forwards = matrix @ probe
    if np.abs(forwards - probe @ matrix).max() > 1e-6 * max(matrix.max(), -matrix.min()):
        difference = abs(matrix - matrix.T)
        if difference.max() > 1e-6 * abs(matrix).max():
            i, j = np.unravel_index(difference.argmax(), matrix.shape)
            raise ModelError(
                f"{name} must be symmetric, but {name}[{i}, {j}] is {matrix[i, j]:g} "
                f"and {name}[{j}, {i}] is {matrix[j, i]:g}"
            )
    return matrix


def is_networkx(data: Any) -> bool:
    """Whether this is a NetworkX graph. Only a caller who has imported NetworkX can have one."""
    return "networkx" in sys.modules and isinstance(data, sys.modules["networkx"].Graph)


def adjacency(data: Any) -> Sparse:
    """The weights of a graph, given as a symmetric matrix or as a NetworkX graph."""
    return sparse.csr_array(symmetric_matrix(_weights_of(data) if is_networkx(data) else data, "A"))


def _weights_of(graph: Any) -> Sparse:
    """Rows follow `list(graph)`. An edge weighs its attribute "weight" or else 1, and parallel edges add up."""
    import networkx as nx

    if not len(graph):
        raise ModelError("the graph has no nodes")
    try:
        weights = nx.to_scipy_sparse_array(graph, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"an edge's weight is not a number: {error}") from None
    if graph.is_directed() and (weights != weights.T).nnz:
        raise ModelError("the graph is directed, and a cut needs an undirected one: see its to_undirected()")
    return weights


def node_rows(graph: Any, nodes: Any, name: str) -> list[int]:
    """The place of each of these nodes in a NetworkX graph."""
    places = {node: place for place, node in enumerate(graph)}
    if strangers := [node for node in nodes if node not in graph]:
        raise ModelError(f"{name} has the node {strangers[0]!r}, which is not in the graph")
    return [places[node] for node in nodes]


def by_row(graph: Any, labels: Any, unknown: Any, name: str) -> Any:
    """A dict of labels by node, for a NetworkX graph, as a list with `unknown` for the other nodes."""
    if not (is_networkx(graph) and isinstance(labels, Mapping)):
        return labels
    given = dict(zip(node_rows(graph, labels, name), labels.values(), strict=True))
    return [given.get(place, unknown) for place in range(len(graph))]


def partial_labels(labels: Any, count: int) -> Floats:
    values: Floats = numbers(labels)
    if values.shape != (count,):
        raise ModelError(
            f"labels must have one entry for each of the {count} points, not shape {values.shape}"
        )
    if (wrong := ~np.isin(values, (-1, 0, 1))).any():
        raise ModelError(
            f"labels are +1, -1, or 0 for unknown, but labels[{wrong.argmax()}] is {values[wrong][0]:g}"
        )
    return values
