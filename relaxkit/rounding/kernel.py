"""The general local search: a threshold sweep, simulated annealing and descent, by moves of one or two variables.

At the temperature T, a move is taken if it raises the cost and the penalties by less than T times an exponential
random number. That is Metropolis's rule.

References
----------
Kirkpatrick, Gelatt and Vecchi, Optimization by simulated annealing, Science 220, 1983.
"""

from __future__ import annotations

import math

import numpy as np

from relaxkit.linalg.arrays import Floats, Ints
from relaxkit.linalg.jit import Kernel
from relaxkit.rounding import moves
from relaxkit.rounding.moves import HIGH, HUGE, LARGEST, LOW, TINY, Tables, Walker

EXPONENTIAL = -np.log((np.arange(1024) + 0.5) / 1024)
"""Quantiles of the exponential distribution, since a look-up is quicker than a logarithm."""

CHEAP_COPY = 512
"""Up to this width the best point is noted after each move, and not only after each pass."""

_SMALL, _SETTLED_IF_SMALL, _SETTLED_IF_LARGE = 200, 1e-13, 1e-9
"""A descent ends once a pass gains under this share of the cost. The last digits are cheap only in a small model."""

_OVER_RELAXATION, _PLAIN_PASSES, _PLAIN_EVERY = 1.8, 4, 8
"""A long descent is in a narrow valley, where over-relaxation helps. Only a plain pass can tell that it is over."""

_PENALTY_RISE, _PENALTY_FALL = 1.3, 0.97
"""After each pass, for a row that is violated and for one that holds. It is then violated a tenth of the time."""

_FLAT_ROW = 1e9
"""A row that no step changes is taken to change by this many times its tolerance."""

_PARTNERS = 6
"""The random variables that are tried as the second of a move."""


def _walk(
    t: Tables, w: Walker, movable: Ints, sweep_order: Ints, temperatures: Floats, descents: int
) -> None:
    """Leaves the best feasible point that it met in `w.best`, and its cost in `w.record`.

    If `sweep_order` is given, those variables are flipped in turn. Then comes one pass at each temperature, a share
    of the typical uphill step, and up to `descents` passes that only go down. A row that stays violated gets a
    growing penalty.
    """
    z, values, penalties = w.z, w.values, w.penalties
    for row in range(2, len(values)):
        w.violated[0] += int(moves.violation(t, w, row, values[row]) > 0)
    _sweep(t, w, sweep_order)
    typical = _set_penalties(t, w, movable)
    often, is_plain = len(z) <= CHEAP_COPY or len(values) > 2, len(t.slot_row) + len(t.weights) == 0
    settled = _SETTLED_IF_SMALL if len(z) <= _SMALL else _SETTLED_IF_LARGE
    for number in range(len(temperatures) + descents):
        temperature = typical * temperatures[number] if number < len(temperatures) else 0.0
        is_long = number >= len(temperatures) + _PLAIN_PASSES and len(t.slot_row) == 0
        stretch = _OVER_RELAXATION if is_long and number % _PLAIN_EVERY else 1.0
        gained = 0.0
        for j in movable:
            start, limit = z[j], temperature * EXPONENTIAL[int(moves.uniform(w) * len(EXPONENTIAL))]
            if is_plain and t.two_valued[j]:
                # Most steps of most searches end here, so it is worth not going through `trial`.
                to = t.domain[j, LOW] + t.domain[j, HIGH] - start
                change, penalty = (to - start) * (w.cost_slope[j] + (to - start) * t.cost_curvature[j]), 0.0
            else:
                jump = (
                    not t.two_valued[j] and (temperature > 0 or w.violated[0] > 0) and moves.uniform(w) < 0.5
                )
                to = moves.proposal(t, w, j, jump, stretch)
                if to == start:
                    continue
                change, penalty = moves.trial(t, w, j, to - start)
            total = change + penalty
            if not (total < limit or (penalty > 0 and change < HUGE and moves.uniform(w) < 0.5)):
                continue
            moves.move(t, w, j, to)
            if total >= limit:
                total = min(total + _follow(t, w, j, start, limit - total), 0.0)
            gained -= total
            if often and (temperature > 0 or len(values) > 2):
                moves.remember(w)
        moves.remember(w)
        for row in range(2, len(values)):
            if moves.violation(t, w, row, values[row]) > 0:
                penalties[row] *= _PENALTY_RISE if penalties[row] < LARGEST else 1.0
            elif temperature > 0:
                penalties[row] *= _PENALTY_FALL
        if (
            temperature == 0
            and stretch == 1
            and w.violated[0] == 0
            and gained <= settled * abs(values[0] / max(values[1], TINY))
        ):
            break


def _sweep(t: Tables, w: Walker, order: Ints) -> None:
    """Flip the variables in turn, and then flip back those that came after the best feasible point."""
    lowest, flips, position = math.inf, len(order), 0
    while position < 2 * len(order) - flips:
        j = order[position if position < len(order) else position - len(order) + flips]
        moves.move(t, w, j, t.domain[j, LOW] + t.domain[j, HIGH] - w.z[j])
        position += 1
        if position <= len(order) and moves.feasible_cost(w) < lowest:
            lowest, flips = moves.feasible_cost(w), position
    moves.remember(w)


def _set_penalties(t: Tables, w: Walker, movable: Ints) -> float:
    """Make a typical step cost as much in each row as in the objective, and return that cost."""
    typical, counted = 0.0, 0
    for j in movable:
        step = moves.proposal(t, w, j, True, 1.0) - w.z[j]
        change = abs(moves.trial(t, w, j, step)[0])
        if 0 < change < HUGE:
            typical, counted = typical + change, counted + 1
        for s in range(t.slot_ptr[j], t.slot_ptr[j + 1]):
            w.penalties[t.slot_row[s]] += abs(moves.change_in(t, w, j, s, step))
    typical = typical / counted if counted else 1.0
    for row in range(2, len(w.values)):
        size = w.penalties[row] / max(t.member_ptr[row + 1] - t.member_ptr[row], 1)
        w.penalties[row] = typical / (size if size > 0 else _FLAT_ROW * w.tolerances[row] + 1 / LARGEST)
    return typical


def _follow(t: Tables, w: Walker, j: int, start: float, least: float) -> float:
    """A row forbids the move of j alone. Move a partner that costs less than `least`, or else move j back."""
    partner, partner_to = j, start
    for _ in range(_PARTNERS):
        row = t.slot_row[t.slot_ptr[j] + int(moves.uniform(w) * (t.slot_ptr[j + 1] - t.slot_ptr[j]))]
        k = t.members[t.member_ptr[row] + int(moves.uniform(w) * (t.member_ptr[row + 1] - t.member_ptr[row]))]
        if k != j and k > 0:
            to = moves.proposal(t, w, k, True, 1.0)
            change, penalty = moves.trial(t, w, k, to - w.z[k])
            if change + penalty < least:
                partner, partner_to, least = k, to, change + penalty
    moves.move(t, w, partner, partner_to)
    return least if partner != j else math.inf


_STEPS = moves.uniform, moves.slope, moves.change_in, moves.violation, moves.trial, moves.move, moves.proposal
walk = Kernel(_walk, calls=(*_STEPS, moves.feasible_cost, moves.remember, _sweep, _set_penalties, _follow))
