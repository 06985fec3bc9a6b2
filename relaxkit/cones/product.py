"""Products of cones. A new cone is a subclass of `Cone`, a field of `Cones` and an entry of `_KINDS`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relaxkit.cones.cone import Cone
from relaxkit.cones.nonnegative import Nonnegative
from relaxkit.cones.second_order import SecondOrder
from relaxkit.cones.semidefinite import Semidefinite
from relaxkit.cones.triangles import packed_entry, packed_position
from relaxkit.cones.zero import Zero
from relaxkit.linalg.arrays import Floats, Ints, ranges, starts_of

_KINDS: dict[str, Cone | Callable[[int], Cone]] = {
    "zero": Zero(),
    "nonnegative": Nonnegative(),
    "second_order": SecondOrder,
    "semidefinite": Semidefinite,
}
"""For each field of `Cones`: the cone of one row that it counts, or the class whose dimensions it lists."""


def _kind(name: str) -> Cone | Callable[[int], Cone]:
    if name not in _KINDS:
        raise TypeError(f"unknown cone {name!r}: the cones are {', '.join(_KINDS)}")
    return _KINDS[name]


class _Group(NamedTuple):
    """Equal cones. `vector[rows]` has the shape (cones, size), and `numbers` indexes them among all cones."""

    cone: Cone
    rows: Any
    numbers: Any


def _runs(starts: Ints, size: int) -> Any:
    """An index of shape (runs, size). For a single run it is a slice, which spares copying a large matrix."""
    return (
        np.s_[None, starts[0] : starts[0] + size] if len(starts) == 1 else starts[:, None] + np.arange(size)
    )


@dataclass(frozen=True)
class Cones:
    """The cone of each row, in the order of the fields.

    Parameters
    ----------
    zero, nonnegative : int
        The numbers of equalities and of inequalities.
    second_order : sequence of int
        The size of each cone `v[0] >= norm(v[1:])`.
    semidefinite : sequence of int
        The order of each matrix. Its rows are laid out as by `pack`.
    """

    zero: int = 0
    nonnegative: int = 0
    second_order: Sequence[int] = ()
    semidefinite: Sequence[int] = ()

    @cached_property
    def _counts(self) -> list[tuple[Cone, int]]:
        """Each distinct cone and how often it occurs. It is cheap even where the rows are too many."""
        counts = []
        for field in fields(self):
            kind, value = _kind(field.name), getattr(self, field.name)
            if isinstance(kind, Cone):
                counts.append((kind, value))
            else:
                counts += [(kind(int(dimension)), count) for dimension, count in Counter(value).items()]
        return counts

    @cached_property
    def size(self) -> int:
        """The number of rows."""
        return sum(cone.size * count for cone, count in self._counts)

    @cached_property
    def count(self) -> int:
        """The number of cones. A zero or nonnegative row is a cone of its own."""
        return sum(count for _, count in self._counts)

    @cached_property
    def _groups(self) -> list[_Group]:
        groups, row, number = [], 0, 0
        for field in fields(self):
            kind, value = _kind(field.name), getattr(self, field.name)
            if isinstance(kind, Cone):
                if value:
                    groups.append(
                        _Group(kind, np.s_[row : row + value, None], np.s_[number : number + value])
                    )
                row, number = row + value, number + value
            elif len(value):
                dimensions, which = np.unique(value, return_inverse=True)
                cones = [kind(dimension) for dimension in dimensions.tolist()]
                sizes = np.array([cone.size for cone in cones])[which]
                starts = row + starts_of(sizes)
                for k, cone in enumerate(cones):
                    members = np.flatnonzero(which == k)
                    groups.append(_Group(cone, _runs(starts[members], cone.size), number + members))
                row, number = row + int(sizes.sum()), number + len(value)
        return groups

    @property
    def linear(self) -> int:
        """The number of zero and nonnegative rows."""
        return self.zero + self.nonnegative

    @cached_property
    def semidefinite_start(self) -> int:
        """The number of rows before the first matrix."""
        return self.linear + sum(self.second_order)

    @cached_property
    def semidefinite_starts(self) -> Ints:
        """The first row of each matrix."""
        orders = np.array(self.semidefinite, dtype=np.int64)
        return self.semidefinite_start + starts_of(orders * (orders + 1) // 2)

    @cached_property
    def second_order_groups(self) -> list[Ints]:
        """The rows of the second-order cones: one array of shape (cones, size) for each size."""
        return [rows for _, rows in self._rows_of(SecondOrder)]

    @cached_property
    def semidefinite_groups(self) -> list[tuple[int, Ints]]:
        """Each order, with the rows of its cones as an array of shape (cones, packed size)."""
        return [(cone.order, rows) for cone, rows in self._rows_of(Semidefinite)]

    def _rows_of(self, kind: type[Cone]) -> list[tuple[Any, Ints]]:
        groups = [group for group in self._groups if isinstance(group.cone, kind)]
        numbered = np.arange(self.size if groups else 0)
        return [(cone, numbered[rows]) for cone, rows, _ in groups]

    @cached_property
    def _sizes(self) -> Ints:
        sizes = np.zeros(self.count, dtype=np.int64)
        for cone, _, numbers in self._groups:
            sizes[numbers] = cone.size
        return sizes

    @cached_property
    def starts(self) -> Ints:
        """The first row of each cone."""
        return starts_of(self._sizes)

    @cached_property
    def owner(self) -> Ints:
        """For each row, the number of its cone."""
        return self.spread(np.arange(self.count))

    def owner_of(self, rows: Ints) -> Ints:
        """`owner[rows]`, without an array over all rows."""
        return np.asarray(self.starts.searchsorted(rows, "right") - 1)

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """For each row, the value of its cone."""
        return np.repeat(values, self._sizes)

    @cached_property
    def identity_rows(self) -> Ints:
        """The rows in which the `identity` is 1."""
        heads = self.starts[self.zero : self.count - len(self.semidefinite)]
        orders = np.array(self.semidefinite, dtype=np.int64)
        diagonal = ranges(np.zeros_like(orders), orders)
        return np.append(heads, self.semidefinite_starts.repeat(orders) + packed_position(diagonal, diagonal))

    def diagonal_rows(self, rows: Ints) -> Ints:
        """For entry (i, j) of a matrix, the rows of its entries (i, i) and (j, j). Any other row is its own pair."""
        pairs, starts = np.array([rows, rows]), self.semidefinite_starts
        in_matrix = rows >= self.semidefinite_start
        start = starts[starts.searchsorted(rows[in_matrix], "right") - 1]
        ends = np.array(packed_entry(rows[in_matrix] - start))
        pairs[:, in_matrix] = start + packed_position(ends, ends)
        return pairs

    def identity(self) -> Floats:
        """The centre of the cones: ones, (1, 0, ...) and identity matrices, with 0 on the zero rows."""
        centre = np.empty(self.size)
        for cone, rows, _ in self._groups:
            centre[rows] = cone.identity()
        return centre

    def project_dual(self, vector: Floats) -> Floats:
        """The nearest point of the dual cone, which leaves the zero rows free."""
        nearest = vector.copy()
        for cone, rows, _ in self._groups:
            nearest[rows] = cone.project_dual(vector[rows])
        return nearest

    def shortfall(self, vector: Floats) -> Floats:
        """For each cone, how far `vector` is outside: the multiple of the identity that would bring it in."""
        short = np.empty(self.count)
        for cone, rows, numbers in self._groups:
            short[numbers] = cone.shortfall(vector[rows])
        return short

    def proven_inside(self, multipliers: Floats, radius: Floats) -> bool:
        """Prove that multipliers stay in the dual cones under any change that `radius` allows.

        Parameters
        ----------
        multipliers : (size,) array
        radius : (size,) array
            The most by which each entry may change. For a matrix it allows any D E D with E of norm at most 1,
            where D D is the diagonal of `radius`.

        Returns
        -------
        bool
            False unless it is proven, and so for a NaN, an infinity, a negative radius or a wrong shape.
        """
        if not multipliers.shape == radius.shape == (self.size,):
            return False
        if not (np.isfinite(multipliers).all() and np.isfinite(radius).all() and (radius >= 0).all()):
            return False
        with np.errstate(all="ignore"):
            return all(cone.proven_inside(multipliers[rows], radius[rows]) for cone, rows, _ in self._groups)

    def moved_inside(self, multipliers: Floats, is_close: bool = False) -> Floats:
        """Find a nearby point of the dual cones, far enough inside for `proven_inside` to prove it.

        Parameters
        ----------
        multipliers : (size,) array
        is_close : bool
            Says that the matrices are semidefinite but for rounding, which spares a test.

        Returns
        -------
        (size,) array
        """
        moved = multipliers.copy()
        for cone, rows, _ in self._groups:
            moved[rows] = cone.moved_inside(multipliers[rows], is_close)
        return moved
