"""Douglas-Rachford splitting, for a problem in the form of `hinges`. One step from the point p is

    v_i = argmin  c_i max(0, m_i - <y_i, v>) + rho |v - p_i|^2 / 2      over v and the label y_i
    u   = argmin  |W|^2 / 2 + rho |u - (2 v - p)|^2 / 2                 over W, where u = F W + b e_0'
    p  <- p + u - v

The first line has the solution v_i = p_i + alpha_i y_i / rho, where alpha_i in [0, c_i] is the hinge's multiplier.
The second is a ridge regression, whose matrix is factorised once, so that an ill-conditioned F costs no steps.
Under a balance the labels are split in the same way: p gains a row q_i for each, the first line the term
sigma |y_i - q_i|^2 / 2, and the second a projection on the balance. Anderson's method accelerates the whole.

References
----------
Li and Pong, Douglas-Rachford splitting for nonconvex optimization with application to nonconvex feasibility
problems, Mathematical Programming 159, 2016.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from relaxkit.conic import Floats, Settings, Solution, Status, row_dots
from relaxkit_backends._anderson import Anderson
from relaxkit_backends.lowrank.accuracy import Errors, Infeasibility, judge, lowest_ritz_value
from relaxkit_backends.lowrank.hinges import Hinges
from relaxkit_backends.lowrank.progress import QuickMethod, limit_after, report, steps_left
from relaxkit_backends.lowrank.running_product import RunningProduct
from relaxkit_backends.lowrank.structure import Structure

_RANK, _CONVEX_RANK = 16, 2
"""The columns, which suffice for thousands of labels. If every label is known, the solution has rank one."""
_WEIGHT, _MOST_PRICE = 4.0, 2.0
"""rho over a typical multiplier. That is the mean price, but even a hard margin needs only about this many times
the inverse of the kernel's variance. Too low a weight costs far more steps than too high a one."""
_LABEL_WEIGHT = 0.015
"""sigma / rho. A larger share holds the labels back, and a smaller one their balance."""
_BISECTIONS = 30
"""They place a multiplier within 1e-9 of its price."""
_MEMORY, _BATCH = 10, 20
"""The steps that Anderson's method keeps, and those between assessments."""
_FIRST_TARGET, _TIGHTENING = 0.3, 0.3
"""The error at which a proof is tried, and the share of a refused error at which it is tried again."""
_HALVING_STEPS, _MOST_REFUSALS = 300, 3
"""After so many steps that do not halve the error, or so many refusals, the method of multipliers takes over.
It can add columns, and copes better with a hard margin on unknown labels."""


class _Step(NamedTuple):
    """The `change` of the point, and what was found on the way.

    The `coordinates` give W, and `force` is the balance's multiplier on a'Y.
    """

    change: Floats
    coordinates: Floats
    Y: Floats
    alpha: Floats
    force: Floats


class _Splitting:
    """The step. Its point has the rows p and then, under a balance, q times the root of sigma / rho."""

    def __init__(self, hinges: Hinges) -> None:
        self._hinges, self._is_known, F = hinges, hinges.labels == 0, hinges.F
        self._margin = float(np.median(hinges.m[hinges.m > 0]))
        variance = np.vdot(F, F) / len(F)
        self._rho = _WEIGHT * float(np.minimum(hinges.c / self._margin, _MOST_PRICE / variance).mean())
        self._label_unit = math.sqrt(_LABEL_WEIGHT) * self._margin
        gram = F.T @ F
        gram[np.diag_indices(len(gram))] += 1 / self._rho
        self._root = linalg.cholesky(gram, lower=True, overwrite_a=True, check_finite=False)
        whitened = linalg.solve_triangular(self._root, F.T, lower=True, check_finite=False)
        self._forward, self._backward = RunningProduct(whitened), RunningProduct(whitened.T)

    def first_point(self, rank: int, rng: np.random.Generator) -> Floats:
        Y = rng.standard_normal((len(self._is_known), rank)) / math.sqrt(rank)
        Y[self._is_known] = np.eye(1, rank)
        return (
            np.vstack([self._margin * Y, self._label_unit * Y]) if self._hinges.balance else self._margin * Y
        )

    def __call__(self, point: Floats) -> _Step:
        hinges, count = self._hinges, len(self._is_known)
        p, q = point[:count], point[count:] / self._label_unit
        Y = self._directions(p, q) if hinges.balance else p.copy()
        Y[self._is_known] = np.eye(1, p.shape[1])
        Y /= np.sqrt(row_dots(Y, Y).clip(1e-300))[:, None]
        alpha = (self._rho * (hinges.m - row_dots(Y, p))).clip(0, hinges.c)
        v = p + (alpha / self._rho)[:, None] * Y

        target = 2 * v - p
        target[:, 0] -= hinges.b
        coordinates = self._forward(target)
        change, force = self._backward(coordinates) - v, np.zeros(p.shape[1])
        change[:, 0] += hinges.b
        if balance := hinges.balance:
            total = balance.a @ (2 * Y - q)
            excess = total * (1 - balance.radius / max(float(np.linalg.norm(total)), balance.radius, 1e-300))
            shift = excess / (balance.a @ balance.a)
            change = np.vstack([change, self._label_unit * (Y - q - np.outer(balance.a, shift))])
            force = self._rho * self._label_unit**2 * shift
        return _Step(change, coordinates, Y, alpha, force)

    def _directions(self, p: Floats, q: Floats) -> Floats:
        """Each label points along alpha p + sigma q, and its multiplier alpha falls as it turns towards p."""
        hinges, q = self._hinges, self._rho * self._label_unit**2 * q
        pp, pq, qq = row_dots(p, p), row_dots(p, q), row_dots(q, q)
        alpha, reach = hinges.c / 2, hinges.c / 4
        for _ in range(_BISECTIONS):
            along = alpha * pp + pq
            along /= np.sqrt((alpha * (along + pq) + qq).clip(1e-300))
            alpha, reach = alpha + np.copysign(reach, self._rho * (hinges.m - along) - alpha), reach / 2
        return np.asarray(alpha[:, None] * p + q)

    def weights(self, step: _Step) -> Floats:
        """The W of that step."""
        return np.asarray(linalg.solve_triangular(self._root.T, step.coordinates, check_finite=False))


def split_hinges(hinges: Hinges, structure: Structure, settings: Settings) -> QuickMethod:
    """Yield solutions that look converged, and return the last iterate if another method should take over."""
    splitting = _Splitting(hinges)
    rank = settings.options.get("rank", _RANK if hinges.labels.any() else _CONVEX_RANK)
    point = splitting.first_point(rank, np.random.default_rng(settings.seed))
    anderson, done, target, refusals = Anderson(point.size, _MEMORY), 0, _FIRST_TARGET, 0
    least_error, halved_at = math.inf, 0
    while True:
        for _ in range(max(1, steps_left(settings, done, _BATCH))):
            step, done = splitting(point), done + 1
            point = anderson.downhill(point.ravel(), step.change.ravel()).reshape(point.shape)
            if settings.budget.exhausted():
                break
        solution, errors = _assessed(hinges, structure, settings, step, splitting.weights(step))
        report(settings, f"{done} steps", solution.factor, errors)
        if errors.total <= target:
            yield solution
            target, refusals = _TIGHTENING * errors.total, refusals + 1
        if limit := limit_after(settings, done, errors):
            yield replace(solution, status=limit)
        if errors.total < least_error / 2:
            least_error, halved_at = errors.total, done
        if done - halved_at >= _HALVING_STEPS or refusals > _MOST_REFUSALS:
            return solution


def _assessed(
    hinges: Hinges, structure: Structure, settings: Settings, step: _Step, W: Floats
) -> tuple[Solution, Errors]:
    """The step as a solution of the conic problem, and its errors."""
    problem, slacks, Y = structure.problem, hinges.slacks, step.Y
    V = np.zeros((structure.order, Y.shape[1]))
    V[hinges.labels] = Y * np.sqrt(structure.norms.lower[hinges.labels, None])
    V[0], V[hinges.weights] = np.eye(1, V.shape[1]), W / hinges.units[:, None]
    xi = (hinges.m - row_dots(Y, hinges.F @ W) - hinges.b * Y[:, 0]).clip(0)
    scalars = np.zeros(len(problem.cost))
    scalars[slacks.columns] = slacks.signs * (
        xi - (problem.offset[slacks.rows] / slacks.slopes)[~hinges.is_margin]
    )
    value = problem.constant + float(np.vdot(W, W) / 2 + problem.cost @ scalars)

    multipliers, infeasibility = np.zeros(problem.cones.size), Infeasibility()
    shares = np.where(hinges.is_margin, step.alpha[:, None], (hinges.c - step.alpha)[:, None])
    multipliers[slacks.rows] = shares / slacks.slopes
    if balance := hinges.balance:
        strength = float(np.linalg.norm(step.force))
        excess = max(float(np.linalg.norm(balance.a @ Y)) - balance.radius, 0)
        infeasibility = Infeasibility(strength * excess, excess / float(np.linalg.norm(balance.a)))
        if balance.row is not None:
            multipliers[balance.row] = strength / (2 * balance.radius * balance.weight)
    on_spheres, lowest = _on_spheres(hinges, structure, step)
    structure.norms.absorb(multipliers, on_spheres / structure.norms.lower.clip(1e-300), structure.on_sphere)
    solution = Solution(Status.SOLVED, scalars, multipliers, V, value=value)
    return judge(
        solution, structure, settings, infeasibility, -lowest * (np.count_nonzero(hinges.labels) + 1)
    )


def _on_spheres(hinges: Hinges, structure: Structure, step: _Step) -> tuple[Floats, float]:
    """The multipliers of the labels' lengths, and the lowest eigenvalue that they seem to leave.

    With W at its best for these alpha, the Lagrangian is a quadratic form in the labels alone, as in max-cut.
    """
    labels, pulls = hinges.labels, step.alpha[:, None] * step.Y
    values = hinges.F @ (hinges.F.T @ pulls)
    values[:, 0] += hinges.b
    slopes = -step.alpha[:, None] * values / 2
    if hinges.balance:
        slopes += np.outer(hinges.balance.a, step.force) / 2
    Y, image = np.zeros((2, structure.order, step.Y.shape[1]))
    Y[labels], image[labels] = step.Y, slopes
    Y[0], image[0] = np.eye(1, Y.shape[1]), slopes[labels == 0].sum(axis=0) - hinges.b @ pulls / 2
    forces = row_dots(image, Y)
    return forces, lowest_ritz_value(Y, image - forces[:, None] * Y)
