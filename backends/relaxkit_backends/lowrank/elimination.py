"""Variable projection, for a cost that is a diagonal less a few squares, such as an S3VM's on many points.

With row 0 of V held at the first unit vector, and v_i for the other rows, the cost is

    sum_i d_i |v_i|^2 + 2 b_i v_i0 - |A V|^2,   and   -|A V|^2 = min over Z of |Z|^2 - 2 <Z, A V>.

For a given Z each row has its own problem, whose solution is the projection of (A'Z - b e_0')_i / d_i on that row's
bounds. What is left is a function of the small matrix Z alone, with the gradient 2 (Z - A V). L-BFGS minimises it.
A step is two matrix products, where a sweep of the mixing method visits the rows one by one.

References
----------
Golub and Pereyra, The differentiation of pseudo-inverses and nonlinear least squares problems whose variables
separate, SIAM Journal on Numerical Analysis 10, 1973.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from relaxkit.conic import Floats, Settings, row_dots
from relaxkit_backends.lowrank.mixing import columns
from relaxkit_backends.lowrank.mixing.acceptance import Acceptance
from relaxkit_backends.lowrank.mixing.sweeper import Sweeper
from relaxkit_backends.lowrank.progress import QuickMethod, limit_after, report, steps_left
from relaxkit_backends.lowrank.structure import Structure

_LEAST_ORDER = 2000
"""A smaller problem takes the mixing method a fraction of a second."""
_RANK, _CONVEX_RANK = 8, 2
"""The columns to start with. A convex problem has rank one, and a spare column shows that it is enough."""
_BATCH = 30
"""The steps between assessments. L-BFGS keeps them all in its memory."""
_MOST_STEPS, _MOST_REFUSALS = 900, 6
"""After either, the mixing method takes over."""


def suits_elimination(structure: Structure) -> bool:
    """Whether the rows of V are linked only through row 0 and the subtracted squares."""
    cost = structure.cost
    if structure.order < _LEAST_ORDER or cost.is_dense or not len(cost.weights) or structure.is_coupled:
        return False
    inner = cost.base[1:, 1:]
    return bool(
        structure.suits_mixing
        and structure.has_mean_bound.any()
        and (cost.weights < 0).all()
        and (inner.diagonal() > 0).all()
        and inner.count_nonzero() == structure.order - 1
    )


class _Reduced:
    """The cost as a function of Z, up to a constant."""

    def __init__(self, structure: Structure, sweeper: Sweeper) -> None:
        cost, self._sweeper = structure.cost, sweeper
        self.A: Floats = np.ascontiguousarray(cost.vectors * np.sqrt(-cost.weights)[:, None])
        self._d, self._b = cost.base.diagonal(), cost.base[[0]].toarray().ravel()
        self._d[0] = 1  # Row 0 is held, so its own cost is a constant.

    def factor(self, Z: Floats) -> Floats:
        """The best V for this Z. It is stored by columns, since NumPy is slow along rows of a few entries."""
        pull = (Z.T @ self.A).T
        pull[:, 0] -= self._b
        pull /= self._d[:, None]
        return self._sweeper.projected(pull)

    def __call__(self, entries: Floats) -> tuple[float, Floats]:
        Z = entries.reshape(len(self.A), -1)
        V = self.factor(Z)
        image = self.A @ V
        value = self._d @ row_dots(V, V) + 2 * self._b @ V[:, 0] + np.vdot(Z, Z - 2 * image)
        return float(value), 2 * (Z - image).ravel()


def variable_projection(structure: Structure, settings: Settings) -> QuickMethod:
    """Yield solutions that look converged, and return the last iterate if another method should take over."""
    rng, sweeper = np.random.default_rng(settings.seed), Sweeper(structure, None)
    reduced, acceptance = _Reduced(structure, sweeper), Acceptance(structure, settings, is_thin=False)
    is_convex = not ((structure.norms.lower > 0) | np.isfinite(structure.norms.upper))[1:].any()
    V = rng.standard_normal((structure.order, settings.options.get("rank", _RANK)))
    V = np.zeros((structure.order, _CONVEX_RANK)) if is_convex else V / np.sqrt(V.shape[1])
    Z, done = reduced.A @ sweeper.projected(V), 0

    def stop_in_time(intermediate_result: object) -> None:
        if settings.budget.exhausted():
            raise StopIteration

    # Importing it takes a quarter of a short command.
    from scipy import optimize

    while True:
        count = steps_left(settings, done, _BATCH)
        options = {"maxiter": count, "maxcor": _BATCH, "ftol": 0, "gtol": 0}
        found = optimize.minimize(
            reduced, Z.ravel(), jac=True, method="L-BFGS-B", callback=stop_in_time, options=options
        )
        Z, done = found.x.reshape(Z.shape), done + count
        V = np.ascontiguousarray(reduced.factor(Z))
        solution, errors = sweeper.assess(V, settings)
        report(settings, f"{done} steps", V, errors)

        if acceptance.is_reached(errors.total):
            condition = columns.condition(V)
            if acceptance.trusts(errors.total, condition):
                yield solution
                acceptance.note_refusal(errors.total)
            if acceptance.needs_columns(condition):
                Z = np.hstack([Z, (reduced.A @ columns.doubled(V, rng))[:, V.shape[1] :]])
                acceptance.note_widening()
        if limit := limit_after(settings, done, errors):
            yield replace(solution, status=limit)
        if done >= _MOST_STEPS or acceptance.refusals > _MOST_REFUSALS:
            return solution
