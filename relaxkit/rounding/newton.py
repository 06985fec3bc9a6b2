"""Projected Newton steps on an augmented Lagrangian of quadratic functions, with dense linear algebra.

Variables at a bound that the gradient pushes against stay there. The others take the damped Newton step

    (H + damping I) d = -gradient,    H = Hessian of the Lagrangian + rho J'J,

where J is the Jacobian of the active rows. The step is then projected on the box, and shortened until the value falls.

References
----------
Bertsekas, Projected Newton methods for optimization problems with simple constraints, SIAM Journal on Control and
Optimization 20, 1982.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from relaxkit.linalg.arrays import Floats, totals
from relaxkit.linalg.penalty import ConePenalty
from relaxkit.linalg.products import expanded, expanded_lengths
from relaxkit.linalg.quadratics import Quadratics
from relaxkit.linalg.row_split import split_rows

LEAST_DENOMINATOR = 1e-12
"""A ratio's denominator, which is scaled to about 1, counts as at least this."""

_MOST_STEPS = 40
"""For one set of multipliers. Near a minimum a few are enough."""

_ENTRIES_PER_TERM, _CALL_TERMS = 20, 20
"""A listed term costs as much as so many entries of a dense matrix, and listing any at all as so many terms."""

_NEAR_BOUND = 1e-3
"""A variable that this share of the gradient would take to its bound is held there, or it would cut the step short."""

_LENGTHS = (1, 0.4, 0.1, 0.02, 3e-3, 3e-4, 1e-5)
"""The shares of a step that are tried. They fall ever faster, since a step that fails twice is far too long."""

_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-2, 1e-6, 1e12
_EASING, _STIFFENING = 0.25, 3.0
"""The Hessian is scaled to about 1. The damping eases after a full step, and stiffens until the matrix is definite."""

_FALL_TO_COME = 100
"""In a flat valley the value may yet fall by this many times what the quadratic model predicts."""


class DenseForms:
    """Functions of w = (1, x) with their derivatives. The long ones are held as matrices."""

    def __init__(self, functions: Quadratics, width: int) -> None:
        self._count, self._width = functions.count, width
        most_terms = max(width**2 / _ENTRIES_PER_TERM - _CALL_TERMS, 0)
        split = split_rows(functions, width, lambda _: most_terms, expanded_lengths(functions))
        self._long, self._matrices, short = split.dense, split.matrices, expanded(split.terms)
        self._rows, self._halves = np.tile(split.listed[short.row], 2), np.tile(short.weight / 2, 2)
        ends, self._partners = np.append(short.left, short.right), np.append(short.right, short.left)
        self._in_slopes, self._in_matrix = self._rows * width + ends, ends * width + self._partners

    def slopes(self, w: Floats) -> Floats:
        """Half of each function's gradient, whose product with w is the function's value."""
        slopes = totals(self._in_slopes, self._halves * w[self._partners], self._count * self._width)
        slopes = slopes.reshape(self._count, self._width)
        slopes[self._long] = self._matrices @ w
        return slopes

    def matrix(self, weights: Floats) -> Floats:
        """Half of the Hessian of the functions' weighted sum."""
        flat = totals(self._in_matrix, self._halves * weights[self._rows], self._width**2)
        if len(self._long):
            flat += weights[self._long] @ self._matrices.reshape(-1, self._width**2)
        return flat.reshape(self._width, self._width)


class Newton:
    """The forms are a numerator, a denominator, `equalities` rows that must be 0, and nonnegative rows."""

    def __init__(self, forms: DenseForms, equalities: int, lower: Floats, upper: Floats) -> None:
        self._forms, self._equalities = forms, equalities
        self._lower, self._upper = np.append(1, lower), np.append(1, upper)
        self._damping, self.steps = _FIRST_DAMPING, 0

    def minimised(
        self, x: Floats, penalty: ConePenalty, accuracy: float, is_late: Callable[[], bool]
    ) -> tuple[Floats, float]:
        """Step until the fall that the model predicts is below `accuracy`.

        Also returns a value that no feasible point nearby is below, which is minus infinity if the steps ran out.
        """
        w = np.append(1, x)
        value, slopes, weights = self._evaluated(w, penalty)
        for _ in range(_MOST_STEPS):
            if is_late():
                break
            self.steps += 1
            gradient = weights @ slopes
            if (direction := self._direction(w, gradient, slopes, weights, penalty.weight)) is None:
                break
            if not -(gradient @ direction) > accuracy:
                return w[1:], value - _FALL_TO_COME * accuracy
            for length in _LENGTHS:
                trial = (w + length * direction).clip(self._lower, self._upper)
                found = self._evaluated(trial, penalty)
                if found[0] < value:
                    break
            else:
                break
            self._damping *= _EASING if length == 1 else 1 / length**0.5
            w, (value, slopes, weights) = trial, found
        return w[1:], -np.inf

    def _evaluated(self, w: Floats, penalty: ConePenalty) -> tuple[float, Floats, Floats]:
        """The value, the slopes, and the weight of each function in the gradient."""
        slopes = self._forms.slopes(w)
        weights = slopes @ w
        denominator, forces = max(weights[1], LEAST_DENOMINATOR), penalty.forces(weights[2:])
        ratio = weights[0] / denominator
        weights[0], weights[1], weights[2:] = 1 / denominator, -ratio / denominator, -forces
        return ratio + penalty.value(forces), slopes, weights

    def _direction(
        self, w: Floats, gradient: Floats, slopes: Floats, weights: Floats, rho: float
    ) -> Floats | None:
        """The full step, or None if no damping makes the Hessian definite."""
        target = (w - _NEAR_BOUND * gradient).clip(self._lower, self._upper)
        free = ((self._lower < target) & (target < self._upper)).nonzero()[0]
        is_active = weights[2:] < 0
        is_active[: self._equalities] = True
        active, whole = slopes[2:][is_active].take(free, axis=1), self._forms.matrix(weights)
        hessian = whole[1:, 1:] if len(free) == len(w) - 1 else whole[free].take(free, axis=1)
        if (root := self._damped_root(hessian + (2 * rho * active.T) @ active)) is None:
            return None
        direction: Floats = target - w
        direction[free] = -lapack.dpotrs(root, gradient[free], lower=True)[0] if len(free) else 0
        return direction

    def _damped_root(self, hessian: Floats) -> Floats | None:
        diagonal = hessian.diagonal().copy()
        while self._damping < _MOST_DAMPING:
            hessian.flat[:: len(hessian) + 1] = diagonal + self._damping
            root, failure = (
                lapack.dpotrf(hessian.T, lower=True, clean=False) if len(hessian) else (hessian, 0)
            )
            if not failure:
                return np.asarray(root)
            self._damping = max(_STIFFENING * self._damping, _LEAST_DAMPING)
        self._damping = 1.0
        return None
