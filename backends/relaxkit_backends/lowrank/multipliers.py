"""The method of multipliers over the factor, for any conic problem."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from relaxkit.conic import Settings, Solution, Status
from relaxkit_backends.lowrank.curvature import Curvature
from relaxkit_backends.lowrank.descent import descend
from relaxkit_backends.lowrank.factor import Errors, limit_after, report, steps_left
from relaxkit_backends.lowrank.rounds import assess, started
from relaxkit_backends.lowrank.slack import Slack
from relaxkit_backends.lowrank.structure import Structure

_STEPS_PER_UPDATE = 25
"""With a dense preconditioner, which ages quickly. Without one, four times as many."""
_MOST_PLAIN_STEPS = 800
_DEEP_SEARCH = 2e7
"""The most numbers in a Krylov basis."""
_MOST_IDLE = 60
"""The updates in a row that may pass without the error falling."""


def method_of_multipliers(
    structure: Structure, settings: Settings, start: Solution | None
) -> Iterator[Solution]:
    """Yield solutions that look converged, each more so than the last."""
    widest = max(structure.problem.orders, default=0)
    function, V, x = started(structure, settings, start)
    curvature, slack = Curvature(function), None
    # A dense preconditioner costs hundreds of plain steps. It is needed for many rows, or once those steps have failed.
    is_hard = start is not None or widest <= 60 or structure.general.sum() > 2 * structure.order
    plain_steps = math.inf if not structure.is_small else 0 if is_hard else _MOST_PLAIN_STEPS
    steps, refusals, idle, strictness, share = 0, 0.0, 0, 0.5, 0.03
    patience = 1
    best, last = math.inf, Errors(math.inf, math.inf, math.inf)
    while True:
        # Multipliers that move before the descent has settled can cycle, so a stall buys it more steps.
        patience = min(8, patience * 2) if idle % 5 == 4 else patience
        is_dense = steps >= plain_steps
        batch = _STEPS_PER_UPDATE * (1 if is_dense or structure.is_ratio else 4)
        most = steps_left(settings, steps, batch * patience)
        with np.errstate(all="ignore"):
            state = function(np.append(V, x))
            if slack is None or slack.is_exact != is_dense:
                slack = Slack(function, V, function.all_multipliers(state), is_dense)
            inverse = curvature.inverse(state, slack, steps)
            state, taken = descend(function, state, inverse, share, most, settings.budget)
        steps, V, x = steps + max(taken, 1), state.V, state.scalars
        size = math.sqrt(float(np.vdot(V, V) + x @ x) + 1)
        if size > 1e7 * math.sqrt(state.denominator) or not math.isfinite(state.value):
            status = Status.UNBOUNDED if state.objective < -1e6 else Status.INACCURATE
            yield Solution(status, x, function.all_multipliers(state), V)
            return

        slack = Slack(function, V, function.all_multipliers(state), is_dense)
        solution, errors = assess(function, state, slack.lowest, settings)
        error = errors.primal + errors.dual
        report(settings, f"{steps} steps", V, errors)
        is_enough = steps >= batch * (3 if structure.is_ratio else 6)
        if error <= strictness or (settings.rough and is_enough):
            yield solution
            strictness, refusals = 0.3 * error, refusals + 1
            if not is_dense:
                # The proof may have met a negative direction that is too slight for a short search.
                depth = int(np.clip(_DEEP_SEARCH / len(V), 40, 300))
                slack = Slack(function, V, function.all_multipliers(state), False, depth)
                errors = assess(function, state, slack.lowest, settings)[1]
                if errors.dual > 1:
                    strictness, refusals, best = 0.5, refusals - 0.5, math.inf
            plain_steps = plain_steps if refusals < 2 or not structure.is_small else 0
        best, idle = (error, 0) if error < 0.7 * best else (best, idle + 1)
        limit = limit_after(settings, steps)
        if limit or idle > _MOST_IDLE or refusals > 8:
            yield replace(solution, status=limit or Status.INACCURATE)
            return
        if function.penalty > 1e5 and errors.violation > max(1e-4, 0.9 * last.violation):
            yield replace(solution, status=Status.INFEASIBLE)

        function.update_multipliers(state)
        # A larger penalty speeds up the multipliers and slows down the descent.
        aim = max(errors.primal, 0.5 * strictness)
        if (taken < most and errors.primal > max(0.5 * last.primal, 0.5 * strictness, 0.3 * errors.dual)) or (
            idle % 4 == 3 and errors.primal > max(strictness, 0.3 * errors.dual) and errors.violation > 0.03
        ):
            function.penalty = min(2 * function.penalty, 1e9)
        elif errors.dual > 10 * aim and errors.violation < 0.1:
            function.penalty = max(function.penalty / 1.5, 1e-4)
        last, share = errors, 3e-5 if errors.primal < 0.7 * strictness < errors.dual else 0.03

        if errors.dual > aim and V.shape[1] < widest and (escapes := slack.escapes()).size:
            V = np.hstack(
                [V, escapes[:, : widest - V.shape[1]] * 0.01 * math.sqrt(np.vdot(V, V) * state.denominator)]
            )
            function.widen(V.shape[1])
