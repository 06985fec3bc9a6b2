"""The step of ADMM, written as Douglas-Rachford splitting on one vector w.

    x = projection of w on K,        s = (x - w) / sigma
    p = projection of x + sigma * (s - cost) on the polyhedron
    w = w + alpha * (p - x)

x lies in K, s in its dual, and they are complementary. At a fixed point x == p solves the problem.

References
----------
Oliveira, Wolkowicz and Xu, ADMM for the SDP relaxation of the QAP, Mathematical Programming Computation 10, 2018.
"""

from __future__ import annotations

import numpy as np
from numpy.linalg import norm

from relaxkit.conic import Floats, Solution
from relaxkit_backends._anderson import Anderson
from relaxkit_backends.splitting.cone import Cone
from relaxkit_backends.splitting.form import Form
from relaxkit_backends.splitting.linearisation import Schedule
from relaxkit_backends.splitting.polyhedron import Polyhedron

_ALPHA = 1.7
"""Over-relaxation. Anything below 2 converges."""

MEMORY = 8
"""The steps that Anderson acceleration combines. More gain nothing on assignments, stable sets or clustering."""

_SINGLE_DOWN_TO = 3e-6
"""Single precision halves the time of an eigendecomposition, and serves until a step is this share of w."""

_BIAS, _DEAD_BAND, _MOST_CHANGE = 1.3, 1.5, 10.0
"""sigma follows the ratio of the moves of x and s, times a bias for the dual, since the bound comes from that. A change
restarts the acceleration, so one within the dead band is not made."""

_LEAST_SHARE = 0.3
"""sigma stays above this share of the ratio of the sizes of x and s. Below, x comes to rest and s never does."""

_SIGMA_RANGE = 1e10
"""sigma stays within this factor of 1, where the data are."""


class Iteration:
    """The state of the method. After `evaluate`, `x`, `slack` and `residual` = p - x belong to the present w."""

    def __init__(self, form: Form, start: Solution | None) -> None:
        self.form, self.cone, self._polyhedron = form, Cone(form), Polyhedron(form)
        self._length, self._is_rough = len(form.cost), True
        self._state = np.zeros(self._length + self._polyhedron.is_coupled * len(form.offset))
        self._anderson = Anderson(len(self._state), MEMORY)
        self.schedule = Schedule()
        self._marks: tuple[Floats, Floats] | None = None
        if start is None or not start.multipliers.any():
            x = np.zeros(self._length) if start is None else form.vector(start)
            size = norm(self._polyhedron.sweep(x, np.zeros(len(form.offset))).point)
            self.sigma, self._state[: self._length] = _ratio(float(size), float(norm(form.cost))), x
        else:
            x, slack = form.vector(start), form.reduced_cost(start.multipliers)
            self.sigma = _ratio(float(norm(x)), self.cone.norm_on_face(slack))
            self._restart(x, slack, form.matrix @ form.box_charges(start.multipliers))
            self._marks = x, slack

    def _restart(self, x: Floats, slack: Floats, box_image: Floats) -> None:
        self._state = np.append(x - self.sigma * slack, self.sigma * box_image)[: len(self._state)]
        self._anderson.forget()
        self.schedule.require_exact()

    def evaluate(self, is_exact: bool) -> None:
        """Project on the cone and on the polyhedron. Unless `is_exact`, x may lie a little outside the cone."""
        is_linear = not is_exact and self.schedule.allows_linear and self.cone.has_derivative
        if self.schedule.linear_steps and not is_linear:
            self._anderson.skip()
        w, image = self._state[: self._length], self._state[self._length :]
        self.x = self.cone.project(w, self._is_rough, is_linear)
        target = self.x - w
        target += self.x
        target -= self.sigma * self.form.cost
        self._sweep = self._polyhedron.sweep(target, image if len(image) else np.zeros(len(self.form.offset)))
        self.residual = self._sweep.point - self.x
        self.schedule.note(is_linear, float(norm(self.residual)))

    def advance(self) -> None:
        """Take the step."""
        step = self.residual
        if self._polyhedron.is_coupled:
            step = np.append(step, self._sweep.box_image - self._state[self._length :])
        if self._is_rough and norm(step) < _SINGLE_DOWN_TO * norm(self._state):
            self._is_rough = False
            self.schedule.require_exact()
            self._anderson.forget()
        self._state = self._anderson.next(self._state, _ALPHA * step)

    @property
    def slack(self) -> Floats:
        return np.asarray((self.x - self._state[: self._length]) / self.sigma)

    def multipliers(self) -> Floats:
        """Those of the problem's rows. The bounds take up all that their signs allow of the dual's residual."""
        on_rows = self._sweep.on_rows / self.sigma
        return self.form.multipliers(on_rows, self.form.cost - self.slack - on_rows @ self.form.matrix)

    def rebalance(self) -> bool:
        """Move sigma halfway, on a log scale, to where x and s move alike. Says whether that replaced the step."""
        x, slack, marks = self.x, self.slack, self._marks
        self._marks = x, slack
        wanted = by_sizes = _ratio(float(norm(x)), self.cone.norm_on_face(slack))
        if marks is not None:
            wanted = (
                self.sigma * _ratio(float(norm(x - marks[0])), self.cone.norm_on_face(slack - marks[1]))
            ) ** 0.5
        change = float(
            np.clip(max(wanted, _LEAST_SHARE * by_sizes) / self.sigma, 1 / _MOST_CHANGE, _MOST_CHANGE)
        )
        if 1 / _DEAD_BAND < change < _DEAD_BAND:
            return False
        image = self._sweep.box_image / self.sigma
        self.sigma *= change
        self._restart(x, slack, image)
        return True


def _ratio(primal: float, dual: float) -> float:
    return float(np.clip(_BIAS * primal / dual, 1 / _SIGMA_RANGE, _SIGMA_RANGE)) if primal and dual else 1.0
