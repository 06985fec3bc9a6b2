"""Constraints: an array of functions and the cone that it must lie in."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from relaxkit.cones import packed_position, packing_scale
from relaxkit.errors import ModelError
from relaxkit.linalg.arrays import Ints
from relaxkit.linalg.compensated import exactly_merged, exactly_scaled
from relaxkit.linalg.quadratics import Quadratics
from relaxkit.modeling.data import Shape
from relaxkit.modeling.hidden import Hidden, probed


class Relation(IntEnum):
    """In the order in which a program lists its rows."""

    ZERO = 0
    NONNEGATIVE = 1
    SEMIDEFINITE = 2


@dataclass(slots=True, eq=False, repr=False)
class Constraint:
    """What `==`, `>=`, `<=` and `>>` return. The functions of a matrix inequality are its packed triangle."""

    owner: str | None
    shape: Shape
    functions: Quadratics
    relation: Relation
    hidden: Hidden | None = None

    def __bool__(self) -> bool:
        raise ModelError(
            "a constraint has no truth value: write a chain such as 0 <= x <= 1 as two constraints, "
            "and do not use constraints with and, or, if or in"
        )

    def __repr__(self) -> str:
        return f"<{('equality', 'inequality', 'matrix inequality')[self.relation]} of shape {self.shape}>"


def matrix_inequality(
    owner: str | None, shape: Shape, functions: Quadratics, hidden: Hidden | None, exactly: bool
) -> Constraint:
    """The square matrix of `functions` is semidefinite. With `exactly`, packing it keeps its rounding errors."""
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ModelError(f"a matrix inequality needs a square matrix, not shape {shape}")
    order = shape[0]
    values, sizes = probed(functions, hidden)
    mismatch = np.abs(values.reshape(shape) - values.reshape(shape).T)
    if mismatch.any() and mismatch.max() > 1e-9 * sizes.max():
        i, j = np.unravel_index(mismatch.argmax(), shape)
        raise ModelError(
            f"a matrix inequality needs a symmetric matrix, but [{i}, {j}] and [{j}, {i}] differ"
        )
    lower = functions.where(np.tri(order, dtype=bool).ravel()[functions.row])
    row, column = np.divmod(lower.row, order)
    return from_triangle(owner, order, (row, column), lower, hidden, exactly)


def from_triangle(
    owner: str | None,
    order: int,
    places: tuple[Ints, Ints],
    terms: Quadratics,
    hidden: Hidden | None = None,
    exactly: bool = False,
) -> Constraint:
    """A matrix inequality from the terms of one triangle, each with its row and column."""
    packed = replace(terms, count=order * (order + 1) // 2, row=packed_position(*places))
    scales = packing_scale(*places)
    packed = (
        exactly_merged(exactly_scaled(packed, scales))
        if exactly
        else packed.with_weights(packed.weight * scales).merged()
    )
    return Constraint(owner, (order, order), packed, Relation.SEMIDEFINITE, hidden)
