"""The constraints that tie rows of V together, as the sweeps see them: a `Penalty`, with a weight for each.

The *forms* are the dense vectors that the constraints multiply V by: their factors, and then the null vectors.
U is V followed by `forms @ V`. A *slot* is a constraint together with one row of V that occurs in it.

Nothing but the constraints holds a *follower* (see `Structure.is_follower`), so they damp it even while they are
inactive. Otherwise it jumps in and out of them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from relaxkit.conic import Floats, Ints, Quadratics, Solution, ranges, totals
from relaxkit_backends.lowrank.accuracy import Infeasibility
from relaxkit_backends.lowrank.penalty import Penalty, orthonormal_rows
from relaxkit_backends.lowrank.row_map import RowMap
from relaxkit_backends.lowrank.structure import Structure

_DENSE_NULL_SHARE = 1 / 3
"""Null vectors this full are often nearly parallel, and their penalties would add up along one direction."""

# The first weights make each penalty about as stiff as the rows of V that it moves.
_MEMBER_EXPONENT = 0.2
"""A penalty that moves many rows is stiffer by this power of their number."""
_NULL_WEIGHT = 3
"""A null vector is linear in V, so its penalty can be stiffer than a quadratic constraint's."""
_LEAST_STIFFNESS = 0.3
"""A row that the cost hardly holds counts as having this share of the mean stiffness."""
_LEAST_REACH = 0.03
"""A squared form with a tight bound counts as at least this share of its value at a random V."""

# Tuning between batches. The errors are in units of their target.
_FIRST_MOMENTUM, _MOST_MOMENTUM, _MOST_NULL_MOMENTUM = 0.3, 0.8, 0.5
_MOMENTUM_UP, _MOMENTUM_DOWN, _MOMENTUM_RECOVERY = 0.17, 0.2, 0.1
"""Its steps, and how far it may rise again after a step down."""
_LARGE_DUAL, _GROWING, _DIVERGING = 10, 1.1, 2
"""A dual error above the first that grows by the second calls for less momentum, and by the third is a cycle."""
_SLOW_PRIMAL, _DUAL_PER_STUCK_PRIMAL, _SMALL_PRIMAL = 0.8, 7, 3
"""So is a primal error that keeps this share of its last value, unless the dual error is this many times larger,
or is larger at all while the primal error is below the third number."""
_STIFFEN, _STEP_SHRINK, _LEAST_RAISE = 2.0, 0.45, 1.4
"""On a cycle the weights grow and the multipliers' step shrinks. The weights never fall back to less than this
multiple of those that cycled."""
_DUAL_PER_PRIMAL, _SOFTEN = 2.5, 1.3
"""If the dual error is this much the larger, the weights fall by this factor."""

_LINEAR_MOMENTUM, _LINEAR_MOMENTUM_UP, _MOST_LINEAR_MOMENTUM = 0.7, 0.07, 0.85
_LINEAR_NULL_WEIGHT, _LINEAR_STEP = 1.5, 0.5
"""Where null vectors are the only couplings, the penalty is quadratic in V and bears much more momentum, as long as it
is soft and its multipliers take short steps. That halves the sweeps on bisections and densest subgraphs."""
_MOST_LINEAR_VECTORS = 2
"""More null vectors than this, as in an assignment, cycle under so soft a penalty."""

_MANY_FOLLOWERS = 1 / 4
"""From this share of the rows, their slow turning sets the pace, and the tuning below applies."""
_FOLLOWER_MOMENTUM, _FOLLOWER_STEP = 0.85, 0.2
"""They need much momentum from the start, and multipliers that wait for them."""
_FOLLOWER_NULL_WEIGHT = 0.7
"""In place of the usual weight, with which a null vector's multiplier runs ahead of them."""
_FOLLOWER_DUAL_PER_PRIMAL, _FOLLOWER_MOMENTUM_UP, _MOST_FOLLOWER_MOMENTUM = 10, 0.02, 0.95
"""If the dual error is this much the larger, the weights fall, and the momentum rises by this step to this limit."""


class Couplings:
    """The penalty of the coupling constraints and null vectors, and its tuning.

    Parameters
    ----------
    structure
        That of the problem.
    start
        Its multipliers are the first ones.

    Attributes
    ----------
    forms : ndarray of shape (forms, order)
    momentum : float
        For the next sweeps.
    work : int
        The multiplications that the penalty adds to a sweep, for each column.
    """

    def __init__(self, structure: Structure, start: Solution | None) -> None:
        problem, order = structure.problem, structure.order
        self._rows, self._offset = structure.is_coupling.nonzero()[0], problem.offset[structure.is_coupling]
        terms = problem.block_rows.take(self._rows).pruned()
        self._map, null = RowMap(terms, order), _unit_null_vectors(problem.null_vectors, order)
        factors = np.zeros((len(terms.factors), order))
        factors[:, : terms.factors.shape[1]] = terms.factors
        self.forms = np.vstack([factors, null])
        member, form = self.forms.T.nonzero()
        self._members = member.searchsorted(np.arange(order + 1)), form, self.forms[form, member]

        coordinate, row, partner, weight = _gradient_terms(terms, self.forms)
        opens_slot = np.diff(coordinate * terms.count + row, prepend=-1) != 0
        first, on_form = opens_slot.nonzero()[0], partner >= order
        # How much the partner moves with the row itself, which gives the constraint its curvature in that row.
        own_share = 1.0 * (partner == coordinate)
        own_share[on_form] = self.forms[partner[on_form] - order, coordinate[on_form]]
        curvature = totals(np.cumsum(opens_slot) - 1, weight * own_share / 2, len(first))
        slot_starts = coordinate[first].searchsorted(np.arange(order + 1))
        self._has_followers = bool(structure.is_follower.mean() >= _MANY_FOLLOWERS)
        is_damped = structure.is_follower[coordinate[first]] & self._has_followers
        self._slots = (
            slot_starts,
            row[first],
            curvature,
            is_damped,
            np.append(first, len(row)),
            partner,
            weight,
        )
        self.work = len(row) + 4 * len(first) + 2 * len(form)

        compliance = _compliance(structure)
        squares = np.append(np.ones(order), (self.forms**2).sum(axis=1))
        stated = _bounds_on_squares(terms, self._offset)[row]
        reach = np.where(stated > 0, np.maximum(stated, _LEAST_REACH * squares[partner]), squares[partner])
        response = totals(row, weight**2 * reach * compliance[coordinate], terms.count)
        members = totals(row[first], 1.0 * (compliance[coordinate[first]] > 0), terms.count)
        null_members, null_response = np.count_nonzero(null * compliance, axis=1), null**2 @ compliance
        self._is_linear = len(null) <= _MOST_LINEAR_VECTORS and not (terms.count or self._has_followers)
        null_weight = _LINEAR_NULL_WEIGHT if self._is_linear else _NULL_WEIGHT
        null_weight = _FOLLOWER_NULL_WEIGHT if self._has_followers else null_weight
        self._floors = np.where(self._rows < problem.cones.zero, -1e300, 0.0)
        self._penalty = Penalty(
            project=partial(np.maximum, self._floors),
            multipliers=np.zeros(terms.count) if start is None else start.multipliers[self._rows],
            weight=members.clip(1) ** _MEMBER_EXPONENT / np.where(response > 0, response, 1),
            null=null,
            null_multipliers=np.zeros((len(null), 0)),
            null_weight=(null_weight * null_members.clip(1) ** _MEMBER_EXPONENT / null_response.clip(1e-9))[
                :, None
            ],
        )
        self.momentum, self._most_momentum = (
            _FIRST_MOMENTUM,
            _MOST_NULL_MOMENTUM if len(null) else _MOST_MOMENTUM,
        )
        self._step, self._level, self._least_level = 1.0, 1.0, 0.0
        if self._has_followers:
            self.momentum, self._step = _FOLLOWER_MOMENTUM, _FOLLOWER_STEP
        elif self._is_linear:
            self.momentum, self._most_momentum = _LINEAR_MOMENTUM, _MOST_LINEAR_MOMENTUM
            self._step = _LINEAR_STEP
        self._last_primal = self._last_dual = math.inf

    @contextmanager
    def arrays(self, V: Floats, precision: type[np.floating[Any]]) -> Iterator[tuple[Any, ...]]:
        """The argument `coupled` of the compiled loop. The multipliers that it leaves are kept."""
        penalty = self._penalty
        penalty.widen(V.shape[1])
        is_null = slice(len(self.forms) - len(penalty.null), None)
        stiffness, shifts = np.zeros(len(self.forms)), np.zeros((len(self.forms), V.shape[1]), precision)
        stiffness[is_null], shifts[is_null] = (
            penalty.null_weight[:, 0],
            penalty.null_multipliers / penalty.null_weight,
        )
        forms, slots = (
            tuple(part.astype(precision if part.dtype.kind == "f" else np.uint32) for part in parts)
            for parts in ((*self._members, stiffness), self._slots)
        )
        values = self._offset + self._map.values(V)
        yield (
            (*forms, shifts),
            slots,
            (values, penalty.multipliers, penalty.weight, self._floors, precision(self._step)),
        )
        penalty.null_multipliers = penalty.null_weight * shifts[is_null]

    def frozen(self) -> Couplings:
        """A copy in which the constraints only pull with their present multipliers. Null vectors keep their penalty."""
        twin = copy(self)
        twin._penalty = replace(self._penalty, weight=0 * self._penalty.weight)
        return twin

    def add_forces(self, V: Floats, residual: Floats, multipliers: Floats) -> Infeasibility:
        """Put these constraints' forces in `multipliers`, and add their part of S V to `residual`."""
        penalty, values = self._penalty, self._offset + self._map.values(V)
        multipliers[self._rows] = forces = penalty.forces(values)
        residual += penalty.null.T @ penalty.null_forces(penalty.null @ V) - self._map.times_factor(forces)
        return penalty.infeasibility(values, forces, V)

    def adapt(self, primal: float, dual: float) -> bool:
        """Balance the two errors, given in units of their target. Returns whether the iterates were cycling."""
        if self._has_followers:
            self._adapt_to_followers(primal, dual)
            return False
        growth, change = dual / self._last_dual if dual > _LARGE_DUAL else 0.0, 1.0
        is_slow = primal > max(1, _SLOW_PRIMAL * self._last_primal)
        is_behind = primal > max(dual / _DUAL_PER_STUCK_PRIMAL, min(dual, _SMALL_PRIMAL))
        is_cycling = (is_slow and is_behind) or growth > _DIVERGING
        if is_cycling:
            # A stiffer penalty alone would leave the same cycle, if it is the multipliers that overshoot.
            change, self._least_level, self._step = (
                _STIFFEN,
                _LEAST_RAISE * self._level,
                _STEP_SHRINK * self._step,
            )
        if is_cycling or growth > _GROWING:
            self.momentum = max(self.momentum - _MOMENTUM_DOWN, 0.0)
            self._most_momentum = min(self._most_momentum, self.momentum + _MOMENTUM_RECOVERY)
        else:
            if dual_lags := dual > _DUAL_PER_PRIMAL * primal:
                change = min(1.0, max(1 / _SOFTEN, self._least_level / self._level))
            rise = _LINEAR_MOMENTUM_UP if self._is_linear else _MOMENTUM_UP * dual_lags
            self.momentum = min(self._most_momentum, self.momentum + rise)
        self._note(primal, dual, change)
        return is_cycling

    def _adapt_to_followers(self, primal: float, dual: float) -> None:
        """Their errors fall slowly even when all is well, so only a rise counts as a cycle."""
        change = 1.0
        if max(primal, dual) > max(_LARGE_DUAL, _GROWING * max(self._last_primal, self._last_dual)):
            change, self._least_level = _STIFFEN, _LEAST_RAISE * self._level
            self._step *= _STEP_SHRINK
        elif primal > max(1, dual):
            change = _STIFFEN
        elif dual > _FOLLOWER_DUAL_PER_PRIMAL * primal:
            change = min(1.0, max(1 / _SOFTEN, self._least_level / self._level))
            self.momentum = min(_MOST_FOLLOWER_MOMENTUM, self.momentum + _FOLLOWER_MOMENTUM_UP)
        self._note(primal, dual, change)

    def _note(self, primal: float, dual: float, change: float) -> None:
        self._level, self._last_primal, self._last_dual = self._level * change, primal, max(dual, 1)
        self._penalty.stiffen(change)


def _unit_null_vectors(vectors: Floats, order: int) -> Floats:
    null = vectors[vectors.any(axis=1)].reshape(-1, order)
    if len(null) > 1 and np.count_nonzero(null) > _DENSE_NULL_SHARE * null.size:
        return orthonormal_rows(null)
    return np.asarray(null / np.linalg.norm(null, axis=1)[:, None])


def _bounds_on_squares(terms: Quadratics, offset: Floats) -> Floats:
    """For each constraint on the square of one form, the value of that square at which it is active; else 0."""
    is_lone = np.bincount(terms.row, minlength=terms.count)[terms.row] == 1
    squares = terms.where(is_lone & (terms.left == terms.right) & terms.factored)
    return totals(squares.row, -offset[squares.row] / squares.weight, terms.count)


def _gradient_terms(terms: Quadratics, forms: Floats) -> tuple[Ints, Ints, Ints, Floats]:
    """The gradient of constraint k in row i of V is a sum of terms `weight * U[partner]`.

    Returns i, k, the partner and the weight of all such terms, sorted by i and then by k.
    """
    order, span = forms.shape[1], forms.shape[1] + len(terms.factors)
    ends = np.column_stack([terms.left, terms.right]) % span
    end, partner = ends.ravel(), ends[:, ::-1].ravel()
    row, weight = terms.row.repeat(2), terms.weight.repeat(2)
    if len(terms.factors):
        basis = terms.basis(order)
        lengths = np.diff(basis.indptr)[end]
        at = ranges(basis.indptr[end], lengths)
        end, weight = basis.indices[at].astype(np.int64), weight.repeat(lengths) * basis.data[at]
        row, partner = row.repeat(lengths), partner.repeat(lengths)
    by_end = np.argsort(end.astype(np.min_scalar_type(order)), kind="stable")
    return end[by_end], row[by_end], partner[by_end], weight[by_end]


def _compliance(structure: Structure) -> Floats:
    """About how far a unit force moves each row of V. Row 0 is held if its norm is.

    A row with a least length mostly has that length, and its own diagonal entry then does not resist a turn.
    """
    norms = structure.cost.row_norms()
    stiffness = np.sqrt((norms**2 - (structure.norms.lower > 0) * structure.cost.diagonal() ** 2).clip(0))
    compliance = 1 / np.maximum(stiffness, _LEAST_STIFFNESS * stiffness.mean() or 1.0)
    compliance[0] *= not structure.on_sphere[0]
    return np.asarray(compliance)
