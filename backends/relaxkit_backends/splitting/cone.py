"""The projection on K. Its eigendecompositions are most of the solver's time.

With null vectors N, a block lies on the face {V R V' : R semidefinite}, where the orthonormal columns of V span the
null space of N. The projection of W on that face is V (V' W V)+ V', where + drops the negative eigenvalues.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from relaxkit.conic import Cones, Floats, packed_position, packing_scale, triangle
from relaxkit_backends.splitting.form import Form
from relaxkit_backends.splitting.linearisation import LEAST_ORDER, Derivative

_BATCHED_BELOW = 24
"""Smaller blocks are projected all in one call, since a call costs as much as their arithmetic."""

_DEPENDENT = 1e-10
"""The singular value, beside the largest, below which null vectors count as dependent."""


class Block:
    """One semidefinite matrix, at `place` in v. `basis` is V, or None for the whole cone."""

    def __init__(self, start: int, order: int, basis: Floats | None) -> None:
        self.place, self.basis = slice(start, start + order * (order + 1) // 2), basis
        row, column = triangle(order)
        self._to_square = packed_position(*np.indices((order, order)))
        self._to_packed, self._scale = row * order + column, packing_scale(row, column)
        self._bases: dict[Any, Any] = {kind: basis is not None and basis.astype(kind) for kind in "fd"}
        self.derivative: Derivative | None = None

    def square(self, v: Floats, kind: str = "d") -> Floats:
        """The block of v as a matrix of this NumPy type."""
        return np.asarray((v[self.place] / self._scale).astype(kind).take(self._to_square))

    def project(self, v: Floats, kind: str) -> Floats:
        """The packed projection of the block of v. A large block keeps its derivative there."""
        matrix, basis = self.square(v, kind), self._bases[kind]
        if self.basis is not None:
            matrix = basis.T @ matrix @ basis
        if not len(matrix):
            return np.zeros(len(self._scale))
        values, vectors = linalg.eigh(matrix.T, driver="evd", overwrite_a=True, check_finite=False)
        vectors = vectors if self.basis is None else basis @ vectors
        if len(values) >= LEAST_ORDER:
            self.derivative = Derivative(values, vectors)
        first = int(values.searchsorted(0, "right"))
        factor = vectors[:, first:] * np.sqrt(values[first:])
        return self.packed(factor @ factor.T)

    def packed(self, matrix: Floats) -> Floats:
        return np.asarray(matrix.take(self._to_packed) * self._scale)


class Cone:
    """K: the blocks on their face, free scalars, and the slacks in their cones."""

    def __init__(self, form: Form) -> None:
        problem, slacks, null = form.problem, form.slack_cones, form.null_vectors()
        first_slack, own = form.rows.shape[1], Cones(semidefinite=problem.orders)
        starts = [*own.semidefinite_starts.tolist(), *(first_slack + slacks.semidefinite_starts).tolist()]
        bases = [_face(null[:, problem.block_of == number]) for number in range(len(problem.orders))]
        bases += [None] * len(slacks.semidefinite)
        self.blocks: list[Block] = []
        small, places = [], [first_slack + np.arange(slacks.semidefinite_start)]
        for start, order, basis in zip(starts, (*problem.orders, *slacks.semidefinite), bases, strict=True):
            if order >= _BATCHED_BELOW or basis is not None or (len(problem.orders) == 1 and start == 0):
                self.blocks.append(Block(start, order, basis))
            else:
                small.append(order)
                places.append(start + np.arange(order * (order + 1) // 2))
        self._rest, self._places = replace(slacks, semidefinite=tuple(small)), np.concatenate(places)

    @property
    def has_derivative(self) -> bool:
        return any(block.derivative for block in self.blocks)

    def norm_on_face(self, v: Floats) -> float:
        """The norm of v without its parts off the faces, which no point of K can see."""
        rest, squares = v.copy(), 0.0
        for block in self.blocks:
            if block.basis is not None:
                rest[block.place] = 0
                squares += float(np.linalg.norm(block.basis.T @ block.square(v) @ block.basis)) ** 2
        return float(np.sqrt(squares + rest @ rest))

    def project(self, v: Floats, is_rough: bool, is_linear: bool = False) -> Floats:
        """The nearest point of K. A rough one takes its eigenvalues in single precision.

        `is_linear` takes the derivative in place of the projection, for each block that has one.
        """
        nearest = v.copy()
        for block in self.blocks:
            if is_linear and block.derivative:
                nearest[block.place] = block.packed(block.derivative(block.square(v, block.derivative.kind)))
            else:
                nearest[block.place] = block.project(v, "f" if is_rough else "d")
        if len(self._places):
            nearest[self._places] = self._rest.project_dual(v[self._places])
        return nearest


def _face(null: Floats) -> Floats | None:
    null = null[null.any(axis=1)]
    return linalg.null_space(null / np.abs(null).max(axis=1)[:, None], _DEPENDENT) if len(null) else None
