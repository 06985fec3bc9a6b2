"""The scaling of Nesterov and Todd, for many cones of one kind and size at once.

For a slack s and a multiplier y inside a cone, W maps both to one point: inv(W)' s == W y == `point`. The central path
is where the Jordan product of that point with itself is a multiple of the identity. Vectors are rows of an array.

References
----------
Nesterov and Todd, Primal-dual interior-point methods for self-scaled cones, SIAM Journal on Optimization 8, 1998.
Vandenberghe, The CVXOPT linear and quadratic cone program solvers, 2010, sections 4 and 8.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cache

import numpy as np

from relaxkit.conic import Floats, Ints, packed_position, packing_scale, row_dots, triangle

_CACHED_ENTRIES = 2**14
"""Temporary arrays of this many numbers stay in the processor's cache."""


class Scaling(ABC):
    """Made from s and y. It raises `LinAlgError` or gives NaN if one of them is not inside."""

    point: Floats

    @abstractmethod
    def __init__(self, slack: Floats, multiplier: Floats) -> None: ...

    @abstractmethod
    def forward(self, slack: Floats) -> Floats:
        """inv(W)' s."""

    @abstractmethod
    def backward(self, scaled: Floats) -> Floats:
        """inv(W) v, which is a multiplier."""

    @abstractmethod
    def hessians(self) -> Floats:
        """The matrix of `backward` after `forward`, for each cone."""

    @abstractmethod
    def product(self, first: Floats, second: Floats) -> Floats:
        """The Jordan product."""

    @abstractmethod
    def quotient(self, target: Floats) -> Floats:
        """The vector whose product with `point` is the target."""

    @abstractmethod
    def extremes(self, step: Floats) -> tuple[float, float]:
        """The least and the greatest eigenvalue of any step, where its cone's `point` is scaled to the identity."""


class Nonnegative(Scaling):
    def __init__(self, slack: Floats, multiplier: Floats) -> None:
        self.point, self._inverse = np.sqrt(slack * multiplier), np.sqrt(multiplier / slack)

    def forward(self, slack: Floats) -> Floats:
        return self._inverse * slack

    def backward(self, scaled: Floats) -> Floats:
        return self.forward(scaled)

    def hessians(self) -> Floats:
        return self._inverse**2

    def product(self, first: Floats, second: Floats) -> Floats:
        return first * second

    def quotient(self, target: Floats) -> Floats:
        return target / self.point

    def extremes(self, step: Floats) -> tuple[float, float]:
        return float(np.min(step / self.point)), float(np.max(step / self.point))


class SecondOrder(Scaling):
    """W is a multiple of a hyperbolic rotation."""

    def __init__(self, slack: Floats, multiplier: Floats) -> None:
        slack_size, multiplier_size = _hyperbolic_norms(slack), _hyperbolic_norms(multiplier)
        middle = slack / slack_size + _reflected(multiplier) / multiplier_size
        self._axis = _reflected(middle / _hyperbolic_norms(middle))
        self._factor = np.sqrt(multiplier_size / slack_size)
        self.point, self._size = self.forward(slack), np.sqrt(slack_size * multiplier_size)

    def forward(self, slack: Floats) -> Floats:
        return self._factor * _rotated(slack, self._axis)

    def backward(self, scaled: Floats) -> Floats:
        return self.forward(scaled)

    def hessians(self) -> Floats:
        axis = self._axis
        metric = _reflected(np.eye(axis.shape[1]))
        return np.asarray(self._factor[:, None] ** 2 * (2 * axis[:, :, None] * axis[:, None, :] - metric))

    def product(self, first: Floats, second: Floats) -> Floats:
        product = first[:, :1] * second + second[:, :1] * first
        product[:, 0] = row_dots(first, second)
        return product

    def quotient(self, target: Floats) -> Floats:
        head = row_dots(_reflected(self.point), target)[:, None] / self._size**2
        return np.hstack([head, (target - head * self.point)[:, 1:] / self.point[:, :1]])

    def extremes(self, step: Floats) -> tuple[float, float]:
        seen = _rotated(step, _reflected(self.point) / self._size) / self._size
        spread = np.linalg.norm(seen[:, 1:], axis=1)
        return float(np.min(seen[:, 0] - spread)), float(np.max(seen[:, 0] + spread))


def _reflected(vectors: Floats) -> Floats:
    return np.hstack([vectors[:, :1], -vectors[:, 1:]])


def _hyperbolic_norms(vectors: Floats) -> Floats:
    head, tail = vectors[:, :1], np.linalg.norm(vectors[:, 1:], axis=1, keepdims=True)
    return np.asarray(np.sqrt((head - tail) * (head + tail)))


def _rotated(vectors: Floats, axis: Floats) -> Floats:
    """Under the hyperbolic rotation that takes (1, 0, ...) to the axis."""
    along = row_dots(vectors[:, 1:], axis[:, 1:])[:, None]
    tail = vectors[:, 1:] + (vectors[:, :1] + along / (1 + axis[:, :1])) * axis[:, 1:]
    return np.hstack([axis[:, :1] * vectors[:, :1] + along, tail])


class Semidefinite(Scaling):
    """inv(W) V is R V R', where R' S R is the diagonal matrix `point`."""

    def __init__(self, slack: Floats, multiplier: Floats) -> None:
        self._row, self._column, self._scale, self._places = _packing(slack.shape[1])
        self._entries = self._row * len(self._places) + self._column
        root = np.linalg.cholesky(self._unpacked(multiplier))
        squares, vectors = np.linalg.eigh(root.mT @ self._unpacked(slack) @ root)
        values = np.sqrt(squares)
        self._R = root @ vectors / np.sqrt(values)[:, None, :]
        self._left, self._right = values[:, self._row], values[:, self._column]
        self.point = self._left * (self._row == self._column)

    def _unpacked(self, vectors: Floats) -> Floats:
        return np.asarray((vectors / self._scale).take(self._places, axis=1))

    def _packed(self, matrices: Floats) -> Floats:
        return np.asarray(matrices.reshape(len(matrices), -1).take(self._entries, axis=1) * self._scale)

    def forward(self, slack: Floats) -> Floats:
        return self._packed(self._R.mT @ self._unpacked(slack) @ self._R)

    def backward(self, scaled: Floats) -> Floats:
        return self._packed(self._R @ self._unpacked(scaled) @ self._R.mT)

    def hessians(self) -> Floats:
        """The symmetric Kronecker product of R R' with itself."""
        square, row, column = self._R @ self._R.mT, self._row, self._column
        at_rows, at_columns = square.take(row, axis=2) * self._scale / 2, square.take(column, axis=2)
        products = np.empty((len(square), len(row), len(row)))
        for first in range(0, len(square), step := _CACHED_ENTRIES // len(row) ** 2 + 1):
            part = slice(first, first + step)
            np.multiply(at_rows[part].take(row, 1), at_columns[part].take(column, 1), out=products[part])
            products[part] += at_rows[part].take(column, 1) * at_columns[part].take(row, 1)
            products[part] *= self._scale[:, None]
        return products

    def product(self, first: Floats, second: Floats) -> Floats:
        product = self._unpacked(first) @ self._unpacked(second)
        return self._packed(product + product.mT) / 2

    def quotient(self, target: Floats) -> Floats:
        return np.asarray(2 * target / (self._left + self._right))

    def extremes(self, step: Floats) -> tuple[float, float]:
        values = np.linalg.eigvalsh(self._unpacked(step / np.sqrt(self._left * self._right)))
        return float(values.min()), float(values.max())


@cache
def _packing(size: int) -> tuple[Ints, Ints, Floats, Ints]:
    """The row, column and scale of each packed entry, and the place of each entry of the matrix."""
    row, column = triangle(order := int(np.sqrt(2 * size)))
    return row, column, packing_scale(row, column), packed_position(*np.indices((order, order)))
