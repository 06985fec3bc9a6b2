"""The SDPA sparse format: minimise c'x subject to x_1 F_1 + ... + x_m F_m - F_0 >> 0."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from relaxkit.control import require_memory
from relaxkit.formats.lines import (
    Lines,
    error_at,
    is_number,
    number_lines,
    read_text,
    repeats,
    require_size,
    shown,
)
from relaxkit.formats.quadratic import declare_vector
from relaxkit.linalg.arrays import Floats, Ints
from relaxkit.model import Model
from relaxkit.modeling.constraint import from_triangle
from relaxkit.modeling.expression import Formula
from relaxkit.modeling.functions import concatenate

_PUNCTUATION = str.maketrans(",(){}", "     ")
_BYTES_PER_MATRIX_ENTRY = 40


class SdpaFile(NamedTuple):
    """What a file holds: the blocks' orders (negative if diagonal), c, and the upper triangles of the F.

    `integers` are the variables, from 0, that the section *INTEGER of SCIP-SDP lists.
    """

    orders: list[int]
    cost: Floats
    matrix: Ints
    block: Ints
    row: Ints
    column: Ints
    values: Floats
    integers: tuple[int, ...] = ()

    def text(self, comment: str = "") -> str:
        header = [f'"{line}' for line in comment.splitlines()] + [str(len(self.cost)), str(len(self.orders))]
        header += [" ".join(map(str, numbers)) for numbers in (self.orders, self.cost.tolist())]
        entries = number_lines(self.matrix, self.block + 1, self.row + 1, self.column + 1, self.values)
        return "\n".join([*header, *entries, ""])


def parse_sdpa(path: Path) -> SdpaFile:
    # Header lines may name their content, as in "3 = mDIM".
    text = re.sub(r"=[ \t]*[A-Za-z].*", "", read_text(path)).translate(_PUNCTUATION)
    lines = Lines(path, text, comments='"*#')
    count = lines.size(lines.field("the number of variables"), "variables")
    orders = _block_orders(lines)
    cost = lines.numbers(count, "the vector c")
    sizes = (count, len(orders), max(map(abs, orders)), max(map(abs, orders)))
    (matrix, block, i, j), values = lines.entries(lines.remaining, "entries", sizes, first=(0, 1, 1, 1))
    i, j, order = np.minimum(i, j), np.maximum(i, j), np.array(orders)[block]
    lines.refuse(j >= np.abs(order), "lies outside its block")
    lines.refuse((order < 0) & (i != j), "lies off the diagonal of a diagonal block")
    lines.refuse(repeats(matrix, block, i, j), "repeats an entry: list one triangle only")
    if count not in matrix:
        raise lines.error(f"the file ends with no entry of matrix {count}: is it cut short?", len(matrix))
    return SdpaFile(orders, cost, matrix, block, i, j, values, _integers(path, text, count))


def _integers(path: Path, text: str, count: int) -> tuple[int, ...]:
    """SCIP-SDP's sections look like comments to other readers: a line *INTEGER, then lines such as *3."""
    found, in_section = [], False
    for number, line in enumerate(text.split("\n") if "*" in text else (), 1):
        if not line.lstrip().startswith("*"):
            continue
        word = line.strip("* \t")
        if word == "RANK1":
            raise error_at(path, number, "relaxkit cannot model the section *RANK1")
        if word == "INTEGER":
            in_section = True
        elif in_section and word.isdecimal() and is_number(word) and 1 <= float(word) <= count:
            found.append(int(word) - 1)
        elif in_section:
            raise error_at(path, number, f"*INTEGER lists variables from 1 to {count}, not {shown(word)}")
    return tuple(found)


def read_sdpa(path: Path) -> Model:
    """A model with the free vector "x", and the constraints "block1", "block2" and so on."""
    return sdpa_model(parse_sdpa(path))


def sdpa_model(content: SdpaFile) -> Model:
    orders, cost, matrix, block, i, j, values, integers = content
    model = Model()
    free = np.full(len(cost), np.inf)
    x = declare_vector(model, np.isin(np.arange(len(cost)), integers), -free, free)
    model.minimize(cost @ x)
    weights = concatenate([-1, x])
    by_block = np.split(
        np.argsort(block, kind="stable"), np.cumsum(np.bincount(block, minlength=len(orders)))
    )
    for number, (n, own) in enumerate(zip(orders, by_block, strict=False), 1):
        # Each weight is one term, so the block has a term for each of its entries in the file.
        terms = weights.functions.take(matrix[own]).scaled(values[own])
        if n > 1:
            model.add(from_triangle(x.owner, n, (i[own], j[own]), terms), name=f"block{number}")
        else:
            entries = Formula(x.owner, (abs(n),), terms.summed(i[own], abs(n)).merged())
            model.add(entries >= 0, name=f"block{number}")
    return model


def _block_orders(lines: Lines) -> list[int]:
    """The order of each block, negative for a diagonal one."""
    count = lines.size(lines.field("the number of blocks"), "blocks")
    given = lines.numbers(count, "the block sizes")
    if (given % 1).any() or not given.all():
        raise lines.error("block sizes must be whole numbers other than 0")
    orders = [int(order) for order in given]
    require_room(lines.path, orders)
    return orders


def require_room(path: Path, orders: list[int]) -> None:
    """Refuse matrices that would not fit in memory. A negative order is that of a diagonal one."""
    require_size(sum(map(abs, orders)), "matrix rows", str(path))
    require_memory(
        _BYTES_PER_MATRIX_ENTRY * sum(order**2 for order in orders if order > 0),
        f"{path}: a block of order {max(orders, default=0):,}",
        "check the block sizes, or split the block",
    )
