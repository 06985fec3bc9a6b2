"""The time and memory that the low-rank solver expects to need, by the method that it would begin with."""

from __future__ import annotations

import numpy as np

from relaxkit.conic import Estimate, Size, Trial
from relaxkit_backends.lowrank.structure import MOST_TERMS_PER_ROW


def estimate(size: Size) -> Estimate:
    order, cones = sum(size.orders), size.cones
    memory = 8.0 * 40 * (64 * order + size.scalars) + 100 * sum(side**2 for side in cones.semidefinite)
    if size.scalars or cones.size > cones.linear:
        return _by_gradients(size, memory)
    if not size.coupling_rows:
        # Below a few dozen rows, loading Numba would take longer than any other solver does.
        return Estimate(0.02 if order <= 50 else 2e-5 * order, memory / 10, 2000)
    if size.is_retry:
        # What stalls one first-order method slows down another.
        usual = _by_gradients(size, memory)
        return usual._replace(seconds=3 * usual.seconds)
    lengths, nulls = size.lengths[: cones.size], size.lengths[cones.size :]
    terms = lengths.sum() + min(size.nonzeros, order * size.coupling_rows) + np.sqrt(2 * nulls).sum()
    has_limits = cones.size + len(nulls) - size.coupling_rows >= order > 50
    longest = lengths.max(initial=0)
    # Both of the next two mostly end early or not at all, so they ask for few iterations before a rival's turn.
    if has_limits and longest < 10 * order and terms < 2 * MOST_TERMS_PER_ROW * order:
        sweeps = 100 + min(200 * size.coupling_rows // order, 1000)
        return Trial(
            1e-3 + sweeps * (6e-6 + 5e-8 * order + 2.5e-9 * terms),
            memory / 10 + 100 * terms,
            sweeps // 3,
        )
    if (
        len(size.orders) == 1
        and not len(nulls)
        and cones.size <= 40
        and order > 60
        and (order <= 300 or longest > order**2 / 8)
    ):
        step = 5e-5 + 4e-12 * order**3 + 1e-9 * lengths.sum()
        return Trial(2e-3 + 80 * step, memory + 8.0 * order**2 * (6 + cones.size), 45)
    return _by_gradients(size, memory)


def _by_gradients(size: Size, memory: float) -> Estimate:
    order, cones = sum(size.orders), size.cones
    projections = sum(2e-5 + 1e-7 * side**2 + 1e-9 * side**3 for side in cones.semidefinite)
    # It needs hundreds of steps on a lift, and far more on a problem that looks like none.
    unlike = 30 * (size.scalars > order) + 30 * (cones.size > cones.linear) + 10 * (cones.zero > 4 * order)
    unlike += 10 * (size.stored > 100 * cones.size and cones.size > order / 5)
    unlike += 10 * (len(size.lengths) > cones.size + 20)
    if not unlike and len(size.orders) == 1 and cones.size <= 2 * order and order > 60:
        # With so few rows it needs no dense preconditioner.
        work = float(size.lengths.sum())
        steps = 200 + 4 * min(cones.nonnegative, 300) + size.coupling_rows
        return Estimate(steps * (7e-5 + 3e-7 * order + 1.5e-9 * work), memory, steps)
    steps, dense = 600 * (1 + unlike + 3 * (len(size.orders) > 1)), min(order, 600)
    step = 1e-4 + 1e-6 * order + 1e-8 * dense**2 + 1e-8 * size.stored + projections
    return Estimate(steps * step, memory, steps)
