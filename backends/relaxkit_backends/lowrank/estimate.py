"""The time and memory that the low-rank solver expects to need, from the dimensions alone.

Each time is a number of steps times the seconds of one. Those seconds are fits to timings on one core: a fixed
part for the calls, and a part for each kind of work. They only have to rank the solvers.
"""

from __future__ import annotations

import numpy as np

from relaxkit.conic import Estimate, Size, Trial
from relaxkit_backends.lowrank.hinges import LEAST_HINGES
from relaxkit_backends.lowrank.structure import (
    FACTORISABLE_ORDER,
    FIEDLER_ROWS,
    LEAST_FIEDLER_ORDER,
    MOST_TERMS_PER_ROW,
    NEWTON_ORDER,
    NEWTON_ROWS,
)

_USUAL_COLUMNS, _LBFGS_COPIES, _MIXING_COPIES = 64, 40, 4
"""The memory is that of so many copies of a factor with these columns."""
_BYTES_PER_TERM = 100

_TOY_ORDER, _SMALL_ORDER = 50, 60
"""Up to the first order, loading Numba takes longer than any other solver. Up to the second, `interior` is quicker
than Newton rounds and L-BFGS."""

# The mixing method.
_TOY_SECONDS, _SECONDS_PER_ROW, _UNCOUPLED_SWEEPS = 0.02, 2e-5, 2000
_FEWEST_SWEEPS, _SWEEPS_PER_COUPLING, _MOST_EXTRA_SWEEPS = 100, 200, 1000
"""With constraints, it needs more sweeps for each of them that a row of V has to itself."""
_MOST_EQUALITIES_PER_ROW = 15
"""With more, as for theta of a dense graph, the solution has too high a rank."""
_MOST_TERMS_PER_ORDER = 10
"""A longer constraint is in effect a dense matrix, which a sweep handles badly."""

# The Fiedler iteration.
_FIEDLER_STEPS = 8

# Newton rounds.
_NEWTON_STEPS = 80

_TRIAL_SWEEP_SHARE, _TRIAL_NEWTON_STEPS = 1 / 3, 45
"""A trial mostly ends early or not at all, so it asks for fewer iterations than its time allows for."""

# Douglas-Rachford splitting.
_SPLITTING_STEPS = 300

# L-BFGS.
_PLAIN_STEPS, _STEPS_PER_INEQUALITY, _MOST_INEQUALITIES = 200, 4, 300
"""With few constraints, which need no dense preconditioner."""
_LIFT_STEPS = 600
"""On a lifted problem with many constraints. Others take multiples of this."""
_FOREIGN, _AWKWARD, _SEVERAL_BLOCKS = 30, 10, 3
"""The further multiples for many scalars or for cones; for many equalities, long rows or null vectors; for blocks."""
_AFTER_A_STALL = 3
"""What stalls one first-order method slows down another."""
_ILL_CONDITIONED_STEPS = 4000
"""On a dense cost that has stalled both the mixing method and Newton rounds."""
_MOST_RIVALLED_ORDER = 4000
"""Above it an interior-point method takes many minutes, and L-BFGS should go on from where the others stalled."""


def estimate(size: Size) -> Estimate:
    """That of the method that the solver would begin with: a `Trial` if that is one that may stall."""
    order, cones = sum(size.orders), size.cones
    if size.scalars or cones.size > cones.linear:
        return _by_splitting(size) or _by_lbfgs(size)
    if _bounds_most_entries(size):
        return _by_lbfgs(size)
    if not size.coupling_rows:
        seconds = _TOY_SECONDS if order <= _TOY_ORDER else _SECONDS_PER_ROW * order
        kind = Trial if _may_be_ill_conditioned(size) else Estimate
        return kind(seconds, _memory(size, _MIXING_COPIES), _UNCOUPLED_SWEEPS)
    return _by_coupled_mixing(size) or _by_fiedler(size) or _by_newton(size) or _by_lbfgs(size)


def fallback_estimate(size: Size) -> Estimate:
    """That of L-BFGS, on a problem that has stalled a trial."""
    usual = _by_lbfgs(size)
    if _may_be_ill_conditioned(size) and not size.coupling_rows:
        step = 1e-4 + 1e-8 * sum(size.orders) ** 2
        return usual._replace(seconds=_ILL_CONDITIONED_STEPS * step, iterations=_ILL_CONDITIONED_STEPS)
    return usual._replace(seconds=_AFTER_A_STALL * usual.seconds)


def _may_be_ill_conditioned(size: Size) -> bool:
    """A dense cost may be beyond all of these methods, as a smooth kernel is. Then `interior` should follow."""
    return size.has_dense_cost and _TOY_ORDER < sum(size.orders) <= _MOST_RIVALLED_ORDER


def _bounds_most_entries(size: Size) -> bool:
    """The solution then has a high rank and many active rows."""
    return size.entry_rows > max(sum(size.orders), _SMALL_ORDER) ** 2 / 4


def _memory(size: Size, copies: int) -> float:
    in_cones = sum(side**2 for side in size.cones.semidefinite)
    return 8.0 * copies * (_USUAL_COLUMNS * sum(size.orders) + size.scalars) + _BYTES_PER_TERM * in_cones


def _by_splitting(size: Size) -> Trial | None:
    """For hinges, which each have a slack and two inequalities. A balance may add one more."""
    cones = size.cones
    has_hinges = size.scalars >= LEAST_HINGES and cones.nonnegative - 2 * size.scalars in (0, 1)
    if not (has_hinges and len(size.orders) == 1 and cones.size == cones.linear):
        return None
    step = 3e-4 + 1e-6 * size.scalars + 4e-9 * size.stored
    return Trial(_SPLITTING_STEPS * step, _memory(size, _LBFGS_COPIES), _SPLITTING_STEPS)


def _by_coupled_mixing(size: Size) -> Trial | None:
    order, cones = sum(size.orders), size.cones
    lengths, nulls = size.lengths[: cones.size], size.lengths[cones.size :]
    terms = lengths.sum() + min(size.nonzeros, order * size.coupling_rows) + np.sqrt(2 * nulls).sum()
    has_bounded_rows = cones.size + len(nulls) - size.coupling_rows >= order > _TOY_ORDER
    is_short = (
        lengths.max(initial=0) < _MOST_TERMS_PER_ORDER * order and terms < 2 * MOST_TERMS_PER_ROW * order
    )
    if not (has_bounded_rows and is_short) or cones.zero > _MOST_EQUALITIES_PER_ROW * order:
        return None
    sweeps = _FEWEST_SWEEPS + min(_SWEEPS_PER_COUPLING * size.coupling_rows // order, _MOST_EXTRA_SWEEPS)
    seconds = 1e-3 + sweeps * (6e-6 + 5e-8 * order + 2.5e-9 * terms)
    memory = _memory(size, _MIXING_COPIES) + _BYTES_PER_TERM * terms
    return Trial(seconds, memory, int(sweeps * _TRIAL_SWEEP_SHARE))


def _by_fiedler(size: Size) -> Trial | None:
    """A ratio over spins has an equality for each coordinate, and all its rows tie entries together."""
    order, cones = sum(size.orders), size.cones
    is_ratio = len(size.orders) == 1 and cones.zero == order and size.coupling_rows == cones.size
    if not (is_ratio and order >= LEAST_FIEDLER_ORDER and 0 < cones.nonnegative <= FIEDLER_ROWS):
        return None
    step = 3e-4 + 2e-6 * order + 1e-8 * size.stored
    return Trial(_FIEDLER_STEPS * step, _memory(size, _MIXING_COPIES), _FIEDLER_STEPS)


def _by_newton(size: Size) -> Trial | None:
    order, count = sum(size.orders), size.cones.size
    has_few_rows = len(size.orders) == 1 and len(size.lengths) == count <= NEWTON_ROWS
    has_dense_row = size.lengths.max(initial=0) > order**2 / 8
    if not (has_few_rows and order > _SMALL_ORDER and (order <= NEWTON_ORDER or has_dense_row)):
        return None
    step = 5e-5 + 4e-12 * order**3 + 1e-9 * size.lengths.sum()
    # One matrix for each constraint, and a few for the cost, the slack matrix and their factors.
    memory = _memory(size, _LBFGS_COPIES) + 8.0 * order**2 * (6 + count)
    return Trial(2e-3 + _NEWTON_STEPS * step, memory, _TRIAL_NEWTON_STEPS)


def _by_lbfgs(size: Size) -> Estimate:
    order, cones, memory = sum(size.orders), size.cones, _memory(size, _LBFGS_COPIES)
    has_many_equalities = cones.zero > 4 * order or _bounds_most_entries(size)
    has_many_long_rows = size.stored > 100 * cones.size and cones.size > order / 5
    has_many_null_vectors = len(size.lengths) > cones.size + 20
    multiples = _FOREIGN * ((size.scalars > order) + (cones.size > cones.linear))
    multiples += _AWKWARD * (has_many_equalities + has_many_long_rows + has_many_null_vectors)
    if not multiples and len(size.orders) == 1 and cones.size <= 2 * order and order > _SMALL_ORDER:
        steps = (
            _PLAIN_STEPS
            + _STEPS_PER_INEQUALITY * min(cones.nonnegative, _MOST_INEQUALITIES)
            + size.coupling_rows
        )
        products = float(size.lengths.sum()) + size.has_dense_cost * order**2
        return Estimate(steps * (7e-5 + 3e-7 * order + 1.5e-9 * products), memory, steps)
    steps = _LIFT_STEPS * (1 + multiples + _SEVERAL_BLOCKS * (len(size.orders) > 1))
    projections = sum(2e-5 + 1e-7 * side**2 + 1e-9 * side**3 for side in cones.semidefinite)
    preconditioner = 1e-8 * order**2 if order <= FACTORISABLE_ORDER else 0.0
    step = 1e-4 + 1e-6 * order + preconditioner + 1e-8 * size.stored + projections
    return Estimate(steps * step, memory, steps)
