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

_WHOLE_PORTION, _PORTION_BESIDE_SHIFT = 0.9, 0.4
"""The share of the allowance that an anchor may cost: nearly all, or under half if a shift must be paid for too."""

_CHEAP_REBALANCING = 1e5
"""The rows times the open scalars above which a first-order method's further steps cost less than rebalancing."""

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
    search = _Search(lifted, target, budget, prover, is_interior)
    with np.errstate(all="ignore"):
        multipliers, is_open = problem.cones.moved_inside(multipliers, is_gram), search.views[0].scalars
        anchor = None if anchor is None else problem.cones.moved_inside(anchor)
        is_cheap = problem.cones.size * is_open.sum() <= _CHEAP_REBALANCING
        if (persist or is_interior or is_cheap) and is_unbalanced(problem, multipliers, is_open):
            # Multipliers that are well inside their cones, or nearly balanced, need no rebalancing. It is by far
            # the dearest step.
            if search.reaches_target(multipliers, anchor, is_small=False, persist=False):
                return search.best
            multipliers = rebalanced(problem, multipliers, is_open)
            anchor = None if anchor is None else rebalanced(problem, anchor, is_open)
        is_small = max((problem.order, *problem.cones.semidefinite)) <= EIGENVALUES_UP_TO
        if not search.reaches_target_by_grounding(multipliers, persist):
            search.reaches_target(multipliers, anchor, is_small, persist)
    return search.best


class _Search:
    """Tries blends of multipliers and an anchor, and keeps the `best` facts. See `prove_bound` for the arguments."""

    def __init__(
        self, lifted: Lifted, target: float, budget: Budget, prover: Prover, is_interior: bool
    ) -> None:
        self._lifted, self._target, self._budget, self._prover = lifted, target, budget, prover
        self.views, self.best = _views(lifted), lifted.lagrangian.coordinates.facts
        self._is_tightened = self.best.cutoff < math.inf
        self._is_interior = is_interior or self._is_tightened

    def reaches_target(
        self, multipliers: Floats, anchor: Floats | None, is_small: bool, persist: bool
    ) -> bool:
        lifted, value = self._lifted, float(multipliers[0])
        anchor = central(lifted, multipliers) if anchor is None else anchor
        allowance = max(value - self._target, _LEAST_ALLOWANCE * abs(value), 1e-300)
        affordable = self._portion(anchor) * allowance / max(abs(value - anchor[0]), abs(value), allowance)
        for view in self.views:
            # A box under a cutoff is far wider than the solution, so a shift costs more there than the anchor does.
            is_boxed = not (
                view.scalars.any() or view.coordinates.any() or lifted.is_ratio or self._is_tightened
            )
            tries = (
                _small_tries(affordable, is_boxed, persist)
                if is_small
                else _large_tries(affordable, is_boxed, persist, self._is_interior)
            )
            for share, loss in tries:
                goal = value - loss * allowance
                if goal < self.best.bound and not is_small:
                    break
                if math.isfinite(loss) and self._budget.is_overdue(_GRACE):
                    continue
                blend = _blend(multipliers, anchor, share)
                found = _checked(lifted, view, blend, goal, self._prover)
                self.best = max(self.best, found, key=attrgetter("bound"))
                if self.best.bound >= self._target - 0.01 * allowance:
                    return True
        return False

    def reaches_target_by_grounding(self, multipliers: Floats, persist: bool) -> bool:
        for found in grounded_bounds(self._lifted, multipliers, self._target, self._prover, persist):
            self.best = max(self.best, found, key=attrgetter("bound"))
            if self.best.bound >= self._target or self._budget.is_overdue(_GRACE):
                break
        return self.best.bound >= self._target

    def _portion(self, anchor: Floats) -> float:
        """The anchor may use up the allowance, unless a shift of the bounded coordinates needs its part."""
        problem = self._lifted.problem
        needs_shift = not self.views[0].coordinates[1:].all() or len(problem.cost)
        pays_for_shift = self._lifted.is_ratio and anchor[problem.cones.zero : problem.cones.linear].any()
        return _PORTION_BESIDE_SHIFT if needs_shift and not pays_for_shift else _WHOLE_PORTION


def _blend(multipliers: Floats, anchor: Floats, share: float) -> Floats:
    """In place where it can be, since a large matrix inequality has millions of multipliers."""
    blend = anchor - multipliers
    blend *= share
    blend += multipliers
    return blend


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
    anchor, heads = np.zeros(cones.size), cones.identity_rows[cones.nonnegative :]
    anchor[heads] = multipliers[heads].sum() / max(len(heads), 1)
    if cones.semidefinite and not lifted.is_ratio:
        # Row 0 takes up what the constants of those rows cost, so that the anchor's value is its true one.
        constants = rows.where((rows.left == 0) & (rows.right == 0) & (rows.row > 0))
        anchor[0] = multipliers[0] + constants.weight @ (multipliers[constants.row] - anchor[constants.row])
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
