"""Files that give the nodes of a graph their labels."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from relaxkit.formats.cells import classes_of, is_missing, is_numeric
from relaxkit.formats.graph import Graph
from relaxkit.formats.lines import shown
from relaxkit.formats.node_rows import cell, named, uncommented
from relaxkit.formats.sheet import Sheet, filled, folded, split_sheet
from relaxkit.formats.table import LABEL_NAMES
from relaxkit.linalg.arrays import Ints

_NODE = re.compile(r"node|vertex|id|name")
_LABEL = re.compile("|".join([*LABEL_NAMES, "side", "part", "cluster", "community", "group"]))


@dataclass(frozen=True, eq=False)
class NodeLabels:
    """`labels` holds each node's place in `classes`, or -1."""

    labels: Ints
    classes: tuple[str, ...]
    notes: tuple[str, ...]


def read_node_labels(path: Path, graph: Graph) -> NodeLabels:
    """Rows `node label`, for any of the graph's nodes."""
    sheet, notes = split_sheet(path, uncommented(path)), []
    start, node, label = _label_layout(sheet, {str(name) for name in graph.names})
    if start:
        notes.append(f"line {sheet.lines[start - 1]} of {path.name} is a header")
    names = graph.names
    if isinstance(names, range) and any(cell(row, node) == "0" for row in sheet.rows[start:]):
        names = range(len(names))
        notes.append(f"{path.name} counts nodes from 0")
    place = {str(name): number for number, name in enumerate(names)}
    cells = [""] * len(place)
    for number, row in enumerate(sheet.rows[start:], start):
        name, given = cell(row, node), cell(row, label)
        if name not in place:
            raise sheet.error(number, f"the graph has no node {shown(name)}")
        if filled(row[len(sheet.rows[start - 1]) if start else 2 :]):
            raise sheet.error(number, f"expected a node and its label, not {shown(' '.join(row))}")
        if not is_missing(earlier := cells[place[name]]) and folded(earlier) != folded(given):
            raise sheet.error(number, f"node {shown(name)} already has the label {shown(earlier)}")
        cells[place[name]] = given
    labels, classes, class_notes = classes_of(cells)
    return NodeLabels(labels, classes, (*notes, *class_notes))


def _label_layout(sheet: Sheet, nodes: set[str]) -> tuple[int, int, int]:
    """The row of the first label, and the columns of nodes and labels."""
    top = sheet.first_row()
    header = sheet.rows[top]
    if cell(header, 0) in nodes or any(map(is_numeric, header)):
        return 0, 0, 1
    named_node, named_label = named(_NODE, header), named(_LABEL, header)
    below = {folded(cell(row, 1)) for row in sheet.rows[top + 1 :]}
    # The label of a misspelt node is one of the two classes; a header's word is a third.
    if not (named_node or named_label) and (len(below) < 2 or folded(cell(header, 1)) in below):
        return 0, 0, 1
    node = named_node[0] if named_node else int(named_label == [0])
    return top + 1, node, named_label[0] if named_label else int(node == 0)
