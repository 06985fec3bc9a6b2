"""Optimality-based bound tightening, for variables that the model leaves without a box.

If the cost, less nonnegative multiples of constraints, is strictly convex, then all points at least as good as a known
one lie in an ellipsoid, cut by the linear inequalities. Duality bounds each variable there. A range that ends inside a
variable's hole decides its side, which cuts the ellipsoid further (Piccialli, Schwiddessen and Sudoso, 2024).
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from relaxkit.certify.shift import with_equalities
from relaxkit.checker.ellipsoid import Ellipsoid, Sublevel
from relaxkit.checker.facts import Facts
from relaxkit.checker.frame import Coordinates
from relaxkit.checker.lagrangian import Lagrangian, Slack, Terms
from relaxkit.control import Budget
from relaxkit.errors import CertificateError
from relaxkit.linalg.arrays import Floats, Ints, marked
from relaxkit.reductions.lift import Lift, Lifted
from relaxkit.reductions.propagation import propagated

_LARGEST = 3000
"""The order up to which dense factorisations and products with 2n columns are affordable."""

_SHARES = (0.95, 0.8, 0.5)
"""Of the relaxation's multipliers. All of them would leave a singular slack matrix, and so no ellipsoid.

Only the smallest ellipsoid is used: the multipliers belong to the old box, and are worth less on each new one.
"""

_ROUNDS = 8
_ROOM = 1e-6
"""The cutoff is raised by this share, so that the known point stays inside whatever its rounding errors."""

_SECANT_SHARE = 1e-3
"""Of the cutoff, spent on making the function strictly convex in the boxed variables too."""

_STIFFNESS = 100.0
"""Off the equalities the function may be anything, and a steep rise there keeps the ellipsoid flat."""

_DEPTH = 0.5
"""A bound is worth a weight if it lies within this share of the ellipsoid's extent."""

_ROWS_PER_VARIABLE = 4
"""No more of the model's linear rows than this cut the ellipsoid, since the work grows with their square."""

_LEAST_SQUARE = 1e-12
"""Keeps the norm differentiable where the weights cancel a direction."""

_WORK, _FEWEST_STEPS, _MOST_STEPS = 2e9, 30, 300
"""The multiplications, and the steps, of one search for weights."""


def tightened(
    lift: Lift,
    lifted: Lifted,
    multipliers: Floats | None,
    cutoff: float,
    budget: Budget,
    is_brief: bool = False,
) -> Facts:
    """The lift's facts, with a box around the points that cost at most `cutoff` where an ellipsoid gives one.

    With the relaxation's `multipliers` the ellipsoid is the smaller, the better their bound is. `is_brief` takes
    the first share of them that gives one, which is enough for a box that is already small.
    """
    facts = lift.reduced.facts
    if lifted.is_ratio or lift.order > _LARGEST or lift.blocks:
        return facts
    cones, cutoff = lifted.problem.cones, cutoff + _ROOM * abs(cutoff)
    secants = lift.is_secant(cones.size)
    candidates = []
    for share in (0.0,) if multipliers is None else _SHARES:
        values = np.zeros(cones.size) if multipliers is None else cones.moved_inside(share * multipliers)
        values[secants] += _SECANT_SHARE * abs(cutoff) / lift.order
        values[0] = cutoff
        candidates.append(values)
    with suppress(CertificateError, np.linalg.LinAlgError), np.errstate(all="ignore"):
        names = None
        for _ in range(_ROUNDS):
            if budget.exhausted() or not (
                ellipsoids := _ellipsoids(facts, lift, lifted, candidates, is_brief)
            ):
                break
            slack, level = min(ellipsoids, key=lambda pair: float(np.mean(_extents(pair[1]))))
            # The bounds that the ellipsoid itself gave would not cut it, so later rounds add only decided sides.
            names = np.union1d(_inequalities(level, lift) if names is None else names, _sides(level, lift))
            boxed = facts.after(_step(slack, level, names, budget))
            if boxed.bound == np.inf or (narrower := propagated(boxed)).bound == np.inf:
                break
            facts = narrower
            if not _has_crossed_a_hole(lift, boxed, narrower):
                break
    return facts


def _has_crossed_a_hole(lift: Lift, before: Facts, after: Facts) -> bool:
    singles, old, new = lift.reduced.singles, before.program, after.program
    return bool(
        ((new.lower > old.lower) | (new.upper < old.upper))[singles.hole_lower < singles.hole_upper].any()
    )


def _ellipsoids(
    facts: Facts, lift: Lift, lifted: Lifted, candidates: list[Floats], is_brief: bool
) -> list[tuple[Slack, Sublevel]]:
    """For the present box, in the lift's frame: one for each candidate that gives a strictly convex function."""
    terms = Terms(Coordinates(facts, lift.coordinates.frame))
    lagrangian, found = Lagrangian(terms, lifted.lagrangian.rules, lifted.lagrangian.equalities), []
    for values in candidates:
        with suppress(CertificateError, np.linalg.LinAlgError):
            slack = with_equalities(lagrangian.slack(values), _STIFFNESS)
            found.append((slack, Sublevel(slack)))
            if is_brief:
                break
    return found


def _extents(level: Sublevel) -> Floats:
    """How far the ellipsoid reaches from its centre along each variable."""
    return np.asarray(level.radius * np.sqrt(level.inverse.diagonal()))


def _step(slack: Slack, level: Sublevel, names: Ints, budget: Budget) -> Ellipsoid:
    """The step that bounds each variable in the ellipsoid, cut by the named inequalities."""
    rows = level.inequalities(names)[0]
    weights = _weights(level, rows[:, 1:], rows[:, 0] + rows[:, 1:] @ level.centre, budget)
    variables, sides = (
        np.tile(level.coordinates.listed[level.inside], 2),
        np.repeat([1.0, -1.0], len(level.inside)),
    )
    return Ellipsoid(slack.multipliers, names, variables, sides, weights.astype(np.float32))


def _inequalities(level: Sublevel, lift: Lift) -> Ints:
    """The names of the linear rows among the ellipsoid's variables, and of the bounds that are worth a weight."""
    coordinates, program, singles = level.coordinates, lift.program, lift.reduced.singles
    variables, cones, rows = coordinates.listed[level.inside], program.cones, program.rows
    is_inside = marked(np.append(0, variables), program.width + len(rows.factors))
    is_linear = marked(rows.row[rows.right != 0], cones.size) & ~singles.is_expressed
    is_linear &= ~marked(rows.row[(rows.left != 0) | ~is_inside[rows.right]], cones.size)
    linear = is_linear[: cones.linear].nonzero()[0][: _ROWS_PER_VARIABLE * len(variables)]
    reach = _DEPTH * _extents(level)
    from_below = coordinates.lower[level.inside] > level.centre - reach
    from_above = coordinates.upper[level.inside] < level.centre + reach
    negated = cones.linear + linear[linear < cones.zero]
    return np.concatenate(
        [
            variables[from_below],
            program.width + variables[from_above],
            2 * program.width + np.append(linear, negated),
        ]
    )


def _sides(level: Sublevel, lift: Lift) -> Ints:
    """The names of the bounds that have been carried across a hole."""
    variables, singles = level.coordinates.listed[level.inside], lift.reduced.singles
    box, has_hole = level.coordinates.facts.program, singles.hole_lower < singles.hole_upper
    is_above = (has_hole & (box.lower > singles.hole_lower))[variables]
    is_below = (has_hole & (box.upper < singles.hole_upper))[variables]
    return np.append(variables[is_above], box.width + variables[is_below])


def _weights(level: Sublevel, normals: Floats, slack: Floats, budget: Budget) -> Floats:
    """For each direction e = +-unit vector, the m >= 0 that minimises `radius * norm(normals.T @ m - e) + slack @ m`.

    The norm is that of the ellipsoid's inverse. All directions take accelerated projected gradient steps at once.
    """
    inverse = level.inverse
    scale = 1 / np.sqrt(np.maximum(np.einsum("ij,ij->i", normals @ inverse, normals), 1e-300))
    normals, own = normals * scale[:, None], np.sqrt(np.tile(inverse.diagonal(), 2))
    mixed = normals @ inverse
    # With unit normals, directions and radius all numbers are about 1, and single precision is enough.
    gram, cross, depths = (
        array.astype(np.float32)
        for array in (mixed @ normals.T, np.hstack([-mixed, mixed]) / own, slack * scale / level.radius)
    )
    weights = extrapolated = np.zeros_like(cross)
    if not len(gram):
        return np.zeros(cross.shape)
    pace = 1 / np.linalg.eigvalsh(gram)[-1]
    for step in range(int(np.clip(_WORK / (gram.size * len(own)), _FEWEST_STEPS, _MOST_STEPS))):
        if budget.exhausted():
            break
        gradient = cross + gram @ extrapolated
        squares = 1 + np.einsum("ij,ij->j", cross + gradient, extrapolated)
        gradient += np.outer(depths, np.sqrt(np.maximum(squares, _LEAST_SQUARE)))
        moved = np.maximum(extrapolated - pace * gradient, 0)
        weights, extrapolated = moved, moved + step / (step + 3) * (moved - weights)
    squares = 1 + np.einsum("ij,ij->j", 2 * cross + gram @ weights, weights)
    gains = 1 - np.sqrt(np.maximum(squares, 0)) - depths @ weights
    return np.asarray(np.where(gains > 0, weights * np.outer(scale, own), 0))
