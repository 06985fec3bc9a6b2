"""Looks for multipliers and a shift, close to a solver's, from which the checker proves the most."""

from __future__ import annotations

import math
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from relaxkit.certify.denominator import stated_floor
from relaxkit.certify.grounding import grounded_bounds
from relaxkit.certify.multipliers import is_unbalanced, made_exact, rebalanced
from relaxkit.certify.shift import EIGENVALUES_UP_TO, best_floor, with_equalities
from relaxkit.checker.definite import Prover
from relaxkit.checker.facts import Facts
from relaxkit.control import Budget
from relaxkit.errors import CertificateError
from relaxkit.linalg.arrays import Bools, Floats
from relaxkit.reductions.lift import Lifted

_LOOSE = 1e3
"""A bound in w, or a square, beyond this magnifies every error, and a proof may do better without it."""

_LEAST_ALLOWANCE = 1e-9
"""As a share of the value. Rounding errors alone cost about this."""

_FLOOR_SHARE = 0.9
"""The part of a ratio's numerator that an anchor turns into its floor. The rest keeps S away from singular."""

_GRACE = 1.0
"""The seconds that the search may go on after a limit or Ctrl-C."""


class _Open(NamedTuple):
    """The scalars and the coordinates of X that a try treats as unbounded."""

    scalars: Bools
    coordinates: Bools


class _Try(NamedTuple):
    share: float
    """That of the anchor in the multipliers."""
    loss: float
    """How much of the value to give up, as a multiple of what the target allows."""


def prove_bound(
    lifted: Lifted,
    multipliers: Floats,
    target: float,
    budget: Budget,
    prover: Prover,
    *,
    anchor: Floats | None = None,
    persist: bool = True,
    is_interior: bool = False,
    is_gram: bool = False,
) -> Facts:
    """The lift's facts, with the best bound that the checker accepted. The search ends once that reaches `target`.

    Parameters
    ----------
    lifted : Lifted
    multipliers : (rows,) array
        A solver's, however poor.
    target : float
    budget : Budget
    prover : Prover
    anchor : (rows,) array, optional
        Where S or r must be strictly on the right side, the multipliers are blended with these, which should lie
        well inside the dual's feasible set. By default they are close to zero, and lean on a convex cost.
    persist : bool
        False gives a large problem one try.
    is_interior : bool
        Multipliers from an interior-point method mostly need no anchor.
    is_gram : bool
        Whether the multipliers of matrix inequalities were made from factors, and so are semidefinite.
    """
    problem, best = lifted.problem, lifted.lagrangian.coordinates.facts
    if not np.isfinite(multipliers).all():
        return best
    is_tightened = best.cutoff < math.inf
    views, by_bound = _views(lifted), attrgetter("bound")
    with np.errstate(all="ignore"):
        multipliers = problem.cones.moved_inside(multipliers, is_gram)
        if is_unbalanced(problem, multipliers, views[0].scalars):
            # Multipliers from well inside their cones need no rebalancing, which is by far the dearest step.
            best = max(best, _checked(lifted, views[0], multipliers, target, prover), key=by_bound)
            if best.bound >= target:
                return best
        is_small = max((problem.order, *problem.cones.semidefinite)) <= EIGENVALUES_UP_TO
        for facts in () if is_small else grounded_bounds(lifted, multipliers, target, prover, persist):
            best = max(best, facts, key=by_bound)
            if best.bound >= target:
                return best
            if budget.is_overdue(_GRACE):
                break
        multipliers = rebalanced(problem, multipliers, views[0].scalars)
        if anchor is None:
            anchor = central(lifted, multipliers)
        else:
            anchor = rebalanced(problem, problem.cones.moved_inside(anchor), views[0].scalars)
        value = float(multipliers[0])
        allowance = max(value - target, _LEAST_ALLOWANCE * abs(value), 1e-300)
        # The anchor may use up the allowance, unless a shift of the bounded coordinates needs its part.
        needs_shift = not views[0].coordinates[1:].all() or len(problem.cost)
        pays_for_shift = lifted.is_ratio and anchor[problem.cones.zero : problem.cones.linear].any()
        portion = 0.4 if needs_shift and not pays_for_shift else 0.9
        affordable = portion * allowance / max(abs(value - anchor[0]), abs(value), allowance)
        for view in views:
            # A box under a cutoff is far wider than the solution, so a shift costs more there than the anchor does.
            is_boxed = not (view.scalars.any() or view.coordinates.any() or lifted.is_ratio or is_tightened)
            tries = (
                _small_tries(affordable, is_boxed, persist)
                if is_small
                else _large_tries(affordable, is_boxed, persist, is_interior or is_tightened)
            )
            for share, loss in tries:
                goal = value - loss * allowance
                if goal < best.bound and not is_small:
                    break
                if math.isfinite(loss) and budget.is_overdue(_GRACE):
                    continue
                best = max(
                    best,
                    _checked(lifted, view, multipliers + share * (anchor - multipliers), goal, prover),
                    key=by_bound,
                )
                if best.bound >= target - 0.01 * allowance:
                    return best
    return best


def _views(lifted: Lifted) -> list[_Open]:
    """With all bounds, and then without the loose ones if there are any."""
    coordinates = lifted.lagrangian.coordinates
    scalars = slice(coordinates.orders[0], coordinates.orders[0] + len(coordinates.scalars))
    reach = np.maximum(-coordinates.lower[scalars], coordinates.upper[scalars])
    views = [_Open(reach >= limit, coordinates.squares >= limit) for limit in (np.inf, _LOOSE)]
    return views[:1] if all(map(np.array_equal, *views)) else views


def central(lifted: Lifted, multipliers: Floats) -> Floats:
    """Multiples of the identity, as large as the multipliers of the matrix inequalities, and 0 for other rows.

    In a ratio, a row that states a floor under the numerator turns most of the numerator into a constant, which can pay
    for a shift however small the denominator is.
    """
    cones, rows = lifted.problem.cones, lifted.problem.block_rows
    anchor = cones.identity()
    anchor[: cones.linear] = 0
    anchor *= (anchor @ multipliers) / max(anchor.sum(), 1)
    if cones.semidefinite and not lifted.is_ratio:
        # Row 0 takes up what the constants of those rows cost, so that the anchor's value is its true one.
        constants = rows.where((rows.left == 0) & (rows.right == 0) & (rows.row > 0))
        anchor[0] = multipliers[0] + constants.weight @ (multipliers - anchor)[constants.row]
    if lifted.is_ratio and (floor := stated_floor(lifted.problem)) is not None:
        anchor[1:] += _FLOOR_SHARE * floor[1:]
    return anchor


def _small_tries(affordable: float, is_boxed: bool, persist: bool) -> Iterator[_Try]:
    """The best shift is computed, so only the anchor's share grows: through the affordable ones, and then on to 1."""
    shares = [0.0, affordable / 30, affordable, 2.4 * affordable, *(affordable * 6.0 ** np.arange(1, 9))]
    shares = [*(share for share in shares if share < 1), 1.0]
    return (_Try(share, 1.0) for share in (shares if persist else shares[: 1 if is_boxed else 4]))


def _large_tries(affordable: float, is_boxed: bool, persist: bool, is_interior: bool) -> Iterator[_Try]:
    """Each try tests one shift, for a loss four times the last. Gershgorin's theorem is the last resort."""
    for loss in 4.0 ** np.arange(12 if persist else 1):
        if is_boxed or (is_interior and loss == 1):
            yield _Try(0.0, loss)
        if not is_boxed or loss > 1:
            yield _Try(min(1.0, loss * affordable), loss)
    if persist:
        yield from (_Try(share, math.inf) for share in (0.0, 1.0))


def _checked(lifted: Lifted, view: _Open, multipliers: Floats, goal: float, prover: Prover) -> Facts:
    """What the checker proves from these multipliers, with a shift that aims at the goal."""
    lagrangian, exactness = lifted.lagrangian, None
    try:
        if view.scalars.any():
            multipliers, exactness = made_exact(lifted, multipliers, view.scalars)
        slack = lagrangian.slack(multipliers, exactness)
        if slack.on_scalars > -math.inf:
            slack = with_equalities(slack)
            return slack.conclusion(best_floor(slack, view.coordinates, goal, prover))
    except (CertificateError, np.linalg.LinAlgError):
        pass
    return lagrangian.coordinates.facts
