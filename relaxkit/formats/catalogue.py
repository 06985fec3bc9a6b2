"""The formats that relaxkit reads. To add one, write its reader and list it here."""

from __future__ import annotations

from typing import Literal, NamedTuple

from relaxkit.formats.workbooks import SUFFIXES as WORKBOOKS

Kind = Literal["problem", "graph", "table"]


class Format(NamedTuple):
    """A way to read a file.

    Attributes
    ----------
    kind : "problem", "graph" or "table"
    name : str
        The value of `format=` that chooses it.
    title : str
        What people call it.
    suffixes : str
        The endings that choose it, with spaces between them.
    reader : str
        The module and the function.
    member : int or None
        Which of the file's problems is meant, from 1.
    is_assumed : bool
        Whether only the shape of the file's lines speaks for it.
    """

    kind: Kind
    name: str
    title: str
    suffixes: str
    reader: str
    member: int | None = None
    is_assumed: bool = False


FORMATS = (
    Format("problem", "gset", "Gset max-cut", ".gset .rudy .mc", "benchmarks.read_gset"),
    Format("problem", "qubo", "Biq Mac QUBO", ".sparse", "qubo.read_biq_mac"),
    Format("problem", "qbsolv", "qbsolv QUBO", ".qubo", "qubo.read_qbsolv"),
    Format("problem", "dimod", "dimod COO", ".coo", "qubo.read_dimod"),
    Format("problem", "orlib", "OR-Library QUBO", "", "qubo.read_or_library"),
    Format("problem", "boxqp", "BoxQP", ".boxqp", "benchmarks.read_boxqp"),
    Format("problem", "qaplib", "QAPLIB", ".qap", "benchmarks.read_qaplib"),
    Format("problem", "qplib", "QPLIB", ".qplib", "qplib.read_qplib"),
    Format("problem", "lp", "LP", ".lp .rlp", "lp.read_lp"),
    Format("problem", "mps", "MPS", ".mps .qps .rew", "mps.read_mps"),
    Format("problem", "sdpa", "SDPA sparse", ".dat-s .sdpa", "sdpa.read_sdpa"),
    Format("problem", "cbf", "CBF", ".cbf", "cbf.read_cbf"),
    Format("graph", "mtx", "Matrix Market", ".mtx", "graph_files.read_matrix_market"),
    Format("graph", "metis", "METIS", ".graph .metis", "graph_files.read_metis"),
    Format("graph", "dimacs", "DIMACS graph", ".col .clq .stb .dimacs", "graph_files.read_dimacs"),
    Format("graph", "pajek", "Pajek", ".net .pajek", "graph_files.read_pajek"),
    Format("graph", "gml", "GML", ".gml", "attributed_graphs.read_gml"),
    Format("graph", "graphml", "GraphML", ".graphml", "attributed_graphs.read_graphml"),
    Format("graph", "gexf", "GEXF", ".gexf", "attributed_graphs.read_gexf"),
    Format("graph", "adjlist", "adjacency list", ".adjlist", "adjacency_lists.read_adjacency_list"),
    Format("graph", "lgl", "LGL", ".lgl", "adjacency_lists.read_lgl"),
    Format("graph", "edges", "edge list", ".edges .edgelist .ncol", "edge_lists.read_edge_list"),
    Format("graph", "gset", "Gset graph", ".gset .rudy .mc", "graph_files.read_gset_graph"),
    Format(
        "table",
        "csv",
        "delimited text or a workbook",
        " ".join([".csv", ".tsv", *WORKBOOKS]),
        "delimited.read_delimited",
    ),
    Format("table", "svmlight", "svmlight", ".svm .svmlight .libsvm", "array_tables.read_svmlight"),
    Format("table", "npy", "NumPy array", ".npy .npz", "array_tables.read_numpy"),
)
