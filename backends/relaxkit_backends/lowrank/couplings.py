"""Constraints that tie rows of V together, as row updates see them: an augmented Lagrangian, updated every sweep."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from relaxkit.conic import Floats, Ints, Quadratics, ranges, totals
from relaxkit_backends.lowrank.factor import Shortfall, orthonormal_rows
from relaxkit_backends.lowrank.row_map import RowMap
from relaxkit_backends.lowrank.structure import Structure


class Couplings:
    """The *forms* are the rows' factors, then the null vectors. A *slot* is a row with one of its coordinates."""

    def __init__(self, structure: Structure, multipliers: Floats | None) -> None:
        problem, order = structure.problem, structure.order
        self._rows, self._offset = structure.is_coupling.nonzero()[0], problem.offset[structure.is_coupling]
        terms = problem.block_rows.take(self._rows).pruned()
        null = problem.null_vectors[problem.null_vectors.any(axis=1)].reshape(-1, order)
        if len(null) > 1 and np.count_nonzero(null) > null.size / 3:
            # Dense equalities are often nearly parallel, and their penalties would add up along one direction.
            null = orthonormal_rows(null)
        self._map, self._null = RowMap(terms, order), slice(len(terms.factors), None)
        self.forms = np.zeros((len(terms.factors) + len(null), order))
        self.forms[: len(terms.factors), : terms.factors.shape[1]] = terms.factors
        self.forms[self._null] = null / np.linalg.norm(null, axis=1)[:, None]
        member, form = self.forms.T.nonzero()
        self._members = member.searchsorted(np.arange(order + 1)), form, self.forms[form, member]

        coordinate, row, partner, weight = _slopes(terms, self.forms)
        is_first = np.diff(coordinate * terms.count + row, prepend=-1) != 0
        first, own = is_first.nonzero()[0], 1.0 * (partner == coordinate)
        own[partner >= order] = self.forms[partner[partner >= order] - order, coordinate[partner >= order]]
        self._slots = (
            coordinate[first].searchsorted(np.arange(order + 1)),
            row[first],
            totals(np.cumsum(is_first) - 1, weight * own / 2, len(first)),
            np.append(first, len(row)),
            partner,
            weight,
        )
        self.steps = len(row) + 4 * len(first) + 2 * len(form)

        # A penalty is about as stiff as the coordinates that it moves, and a little more so if those are many.
        give = _give(structure)
        lengths = np.append(np.ones(order), (self.forms**2).sum(axis=1))
        compliance = totals(row, weight**2 * lengths[partner] * give[coordinate], terms.count)
        members = totals(row[first], 1.0 * (give[coordinate[first]] > 0), terms.count)
        self._penalties = members.clip(1) ** 0.2 / np.where(compliance > 0, compliance, 1)
        self._stiffness = np.zeros(len(self.forms))
        null = self.forms[self._null]
        self._stiffness[self._null] = (
            3 * np.count_nonzero(null * give, axis=1) ** 0.2 / (null**2 @ give).clip(1e-9)
        )
        self._floors = np.where(self._rows < problem.cones.zero, -1e300, 0.0)
        self._multipliers = np.zeros(terms.count) if multipliers is None else multipliers[self._rows]
        self._shifts: Any = np.zeros((len(self.forms), 0))
        self.push, self._most_push, self._pace = 0.3, 0.5 if len(null) else 0.8, 1.0
        self._level, self._least_level, self._last, self._last_dual = 1.0, 0.0, math.inf, math.inf

    def arrays(self, V: Floats, precision: type[np.floating[Any]]) -> tuple[Any, ...]:
        """What the kernel reads, and the multipliers that it updates."""
        shifts, self._shifts = self._shifts, np.zeros((len(self.forms), V.shape[1]), precision)
        self._shifts[self._null, : shifts.shape[1]] = shifts[self._null]
        forms, slots = (
            tuple(part.astype(precision if part.dtype.kind == "f" else np.uint32) for part in parts)
            for parts in ((*self._members, self._stiffness), self._slots)
        )
        values = self._offset + self._map.values(V)
        return (
            (*forms, self._shifts),
            slots,
            (values, self._multipliers, self._penalties, self._floors, precision(self._pace)),
        )

    def charge(self, V: Floats, residual: Floats, multipliers: Floats) -> Shortfall:
        """Fill in these constraints' multipliers, and add their forces to half of the gradient."""
        values, leak = self._offset + self._map.values(V), self.forms[self._null] @ V
        multipliers[self._rows] = forces = np.maximum(
            self._multipliers - self._penalties * values, self._floors
        )
        on_null = self._stiffness[self._null, None] * (leak + self._shifts[self._null])
        residual += self.forms[self._null].T @ on_null - self._map.pull(forces)
        missed = np.abs(np.maximum(-values, self._floors))
        return Shortfall(
            float(np.abs(forces) @ missed + 2 * abs(np.vdot(on_null, leak))),
            float(np.append(missed, np.abs(leak)).max()),
        )

    def adapt(self, primal: float, dual: float) -> bool:
        """Balance the two errors, given in units of what is wanted. Says whether V was going round in circles."""
        growth, change = dual / self._last_dual if dual > 10 else 0.0, 1.0
        is_stuck = primal > max(1, 0.8 * self._last, dual / 7, min(dual, 3)) or growth > 2
        if is_stuck:
            # A stiffer penalty alone would leave the same circles, if it is the multipliers that overshoot.
            change, self._least_level, self._pace = 2.0, 1.4 * self._level, 0.45 * self._pace
        if is_stuck or growth > 1.1:
            self.push = max(self.push - 0.2, 0.0)
            self._most_push = min(self._most_push, self.push + 0.1)
        elif dual > 2.5 * primal:
            change = min(1.0, max(1 / 1.3, self._least_level / self._level))
            self.push = min(self._most_push, self.push + 0.17)
        self._level, self._last, self._last_dual = self._level * change, primal, max(dual, 1)
        self._penalties *= change
        self._stiffness *= change
        self._shifts /= change
        return is_stuck


def _slopes(terms: Quadratics, forms: Floats) -> tuple[Ints, Ints, Ints, Floats]:
    """The gradient of a constraint in row i of V is a sum of weighted rows of U. Sorted by i, then by constraint."""
    order, span = forms.shape[1], forms.shape[1] + len(terms.factors)
    ends = np.column_stack([terms.left, terms.right]) % span
    end, partner, row, weight = (
        ends.ravel(),
        ends[:, ::-1].ravel(),
        terms.row.repeat(2),
        terms.weight.repeat(2),
    )
    if len(terms.factors):
        basis = terms.basis(order)
        lengths = np.diff(basis.indptr)[end]
        at = ranges(basis.indptr[end], lengths)
        end, weight = basis.indices[at].astype(np.int64), weight.repeat(lengths) * basis.data[at]
        row, partner = row.repeat(lengths), partner.repeat(lengths)
    by_end = np.argsort(end.astype(np.min_scalar_type(order)), kind="stable")
    return end[by_end], row[by_end], partner[by_end], weight[by_end]


def _give(structure: Structure) -> Floats:
    """About how far a unit force moves each row of V. Row 0 is held if its norm is."""
    norms = structure.cost.row_norms()
    stiffness = np.sqrt((norms**2 - structure.on_sphere * structure.cost.diagonal() ** 2).clip(0))
    give = 1 / np.maximum(stiffness, 0.3 * stiffness.mean() or 1.0)
    give[0] *= not structure.on_sphere[0]
    return np.asarray(give)
