"""The outer loop: a batch of sweeps, an assessment, and the decisions of the policies in the files beside it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from relaxkit.conic import Settings, Solution
from relaxkit_backends.lowrank.mixing import columns
from relaxkit_backends.lowrank.mixing.acceptance import Acceptance
from relaxkit_backends.lowrank.mixing.couplings import Couplings
from relaxkit_backends.lowrank.mixing.schedule import Schedule
from relaxkit_backends.lowrank.mixing.sweeper import Sweeper
from relaxkit_backends.lowrank.progress import QuickMethod, limit_after, no_solution, report
from relaxkit_backends.lowrank.structure import Structure


def mixing_method(structure: Structure, settings: Settings, start: Solution | None) -> QuickMethod:
    """Yield solutions that look converged, and return the last iterate if another method should take over.

    Parameters
    ----------
    structure, settings
        Those of the solve. The structure must suit the method.
    start
        An earlier solution, or a point.
    """
    rng = np.random.default_rng(settings.seed)
    couplings = Couplings(structure, start) if structure.is_coupled else None
    sweeper = Sweeper(structure, couplings)
    schedule = Schedule(structure, settings, sweeper, is_warm=columns.is_solution(start))
    acceptance = Acceptance(structure, settings, sweeper.is_thin)
    V = sweeper.projected(columns.first_factor(structure, settings, start, sweeper.has_field, rng))
    while True:
        count, precision = schedule.next_batch(V.shape[1]), schedule.precision(acceptance.refusals)
        if (moved := sweeper.advance(V, schedule.age, count, precision)) is None:
            return no_solution(structure)
        V, schedule.done = moved, schedule.done + count
        solution, errors = sweeper.assess(V, settings)
        report(settings, f"{schedule.done} sweeps", V, errors)

        if schedule.is_enough_for_cuts:
            yield solution
        if acceptance.is_reached(errors.total):
            condition = columns.condition(V)
            if acceptance.trusts(errors.total, condition):
                sweeper.free_memory()
                yield solution
                acceptance.note_refusal(errors.total)
                if acceptance.is_limited_by_rounding(errors.total, condition):
                    return None
            if acceptance.needs_columns(condition):
                V = sweeper.projected(columns.doubled(V, rng))
                acceptance.note_widening()
        if limit := limit_after(settings, schedule.done, errors):
            yield replace(sweeper.with_dual_function(solution, V, settings), status=limit)
        if schedule.has_stalled(errors.total, acceptance.refusals):
            return solution
        if couplings and couplings.adapt(errors.primal / acceptance.target, errors.dual / acceptance.target):
            V = sweeper.projected(columns.shaken(V, errors.violation, rng))
