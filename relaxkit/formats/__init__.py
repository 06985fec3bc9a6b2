"""Readers of problems, graphs and tables. Each format's module is imported when a file needs it."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relaxkit.errors import FormatError, ModelError

if TYPE_CHECKING:
    from relaxkit.formats.catalogue import Format, Kind
    from relaxkit.formats.columns import Kind as ColumnKind
    from relaxkit.formats.graph import Graph
    from relaxkit.formats.node_labels import NodeLabels
    from relaxkit.formats.table import Table
    from relaxkit.model import Model

__all__ = ["identify", "read", "read_features", "read_graph", "read_labels", "read_model", "read_table"]

PathLike = str | os.PathLike[str]


def read(path: PathLike, format: str | None = None) -> Any:
    """Read a problem, a graph or a table.

    Parameters
    ----------
    format : str, optional
        For a file whose suffix does not tell. Problems: gset, qubo, qbsolv, dimod, orlib, boxqp, qaplib,
        qplib, lp, mps, sdpa, cbf. Graphs: mtx, metis, dimacs, gml, graphml, gexf, pajek, adjlist, lgl, edges.
        Tables: csv, svmlight, npy.

    Returns
    -------
    A `Model` for a problem, the symmetric sparse adjacency matrix for a graph, and `(X, y)` for a table,
    where y numbers the sorted classes from 0 and is -1 for no label. X is a data frame if the table
    has categories or dates.
    """
    kind = identify(path, format).kind
    if kind == "table":
        table = read_table(path, format=format)
        return table.features, table.labels
    return read_model(path, format) if kind == "problem" else read_graph(path, format).adjacency


def read_model(path: PathLike, format: str | None = None) -> Model:
    """Read a problem. Its variables are created in the file's order."""
    found = identify(path, format, "problem")
    model: Model = _read(path, found, gset={"is_assumed": found.is_assumed})
    return model


def read_graph(path: PathLike, format: str | None = None, *, decimal: str | None = None) -> Graph:
    """Read a graph with its node names. `decimal` is the decimal mark of an edge list's weights."""
    graph: Graph = _read(path, identify(path, format, "graph"), edges={"decimal": decimal})
    return graph


def read_labels(path: PathLike, graph: Graph) -> NodeLabels:
    """Read rows `node label`, for any of the nodes of `graph`."""
    from relaxkit.formats.node_labels import read_node_labels

    with _reading(path):
        return read_node_labels(Path(path), graph)


def read_table(
    path: PathLike,
    label: str | None = None,
    *,
    ids: Sequence[str] = (),
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    unlabelled: str | None = None,
    format: str | None = None,
) -> Table:
    """Read a table with its names.

    Parameters
    ----------
    label : str, optional
        The label column's name, or its number from 1. By default the column named label, class or
        target, or else the last.
    ids : sequence of str
        Columns that are not features, beside those that are recognised as ids.
    decimal : "." or ",", optional
        The decimal mark, for a file that could have either.
    dates : "dmy" or "mdy", optional
        Whether the day or the month comes first, for a file that could have either.
    sheet : str, optional
        The name of a workbook's sheet. By default the largest.
    unlabelled : str, optional
        A label that means "no label", as an empty cell does.
    """
    columns = {"ids": [ids] if isinstance(ids, str) else ids, "unlabelled": unlabelled}
    table: Table = _read(
        path,
        identify(path, format, "table"),
        csv={**columns, "label": label, "decimal": decimal, "dates": dates, "sheet": sheet},
        npy={**columns, "label": label},
        svmlight=columns,
    )
    return table


def read_features(
    path: PathLike,
    kinds: Mapping[str, ColumnKind],
    *,
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    format: str | None = None,
) -> Table:
    """Read the columns that `kinds` names, each as a "number", a "date" or a "category". Labels are not needed.

    The other parameters are those of `read_table`.
    """
    from relaxkit.formats.array_tables import read_array_features
    from relaxkit.formats.delimited import read_delimited_features

    name = identify(path, format, "table").name
    with _reading(path):
        if name == "csv":
            return read_delimited_features(Path(path), kinds, decimal, dates, sheet)
        return read_array_features(Path(path), name, list(kinds))


def identify(path: PathLike, format: str | None = None, kind: Kind | None = None) -> Format:
    """Say what a file is read as.

    Parameters
    ----------
    format : str, optional
        As for `read`.
    kind : "problem", "graph" or "table", optional
        What the file is known to hold.

    Returns
    -------
    Format
        With its `kind`, its `name` for `format=`, and a `title` for people.
    """
    from relaxkit.formats.detection import detect

    with _reading(path):
        return detect(Path(path), format, kind)


def _read(path: PathLike, found: Format, **options_by_format: dict[str, Any]) -> Any:
    module, function = found.reader.split(".")
    reader = getattr(import_module(f"{__name__}.{module}"), function)
    options = options_by_format.get(found.name, {}) | ({"member": found.member} if found.member else {})
    try:
        with _reading(path):
            return reader(Path(path), **options)
    except FormatError as error:
        if not found.is_assumed:
            raise
        raise FormatError(f"{error} (read as {found.title}; if it is not, name its format)") from None


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FormatError(f"cannot read {path}: {error.strerror or error}") from None
    except (EOFError, zlib.error) as error:
        raise FormatError(f"cannot unpack {path}: {error}") from None
    except ModelError as error:
        raise FormatError(f"{path}: {error}") from None
