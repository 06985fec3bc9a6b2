"""Most steps replace the projection on the semidefinite cone by its derivative at the last eigendecomposition.

At W0 = Q diag(e) Q' that is the linear map

    W -> Q (T * Q'WQ) Q',    T[i, j] = (max(e[i], 0) - max(e[j], 0)) / (e[i] - e[j]).

It takes a few matrix products, is exact at W0, and is nonexpansive like the projection itself.

References
----------
Sun and Sun, Semismooth matrix-valued functions, Mathematics of Operations Research 27, 2002.
"""

from __future__ import annotations

import math

import numpy as np

from relaxkit.conic import Floats

LEAST_ORDER = 60
"""From this order an eigendecomposition takes longer than the rest of a step."""

_LINEAR_STEPS = 4
"""The most in a row. With twice as many, the further steps that are needed cost more than is saved."""

_FIRST_PAUSE = 4
"""The exact steps at the start, and after the first time that the derivative has misled. Each time doubles them."""

_MISLEADING = 4.0
"""The derivative has misled if the exact step after it has a residual this many times larger."""


class Derivative:
    """For these eigenvalues, ascending, and their vectors. Only the columns of T for positive ones are needed."""

    def __init__(self, values: Floats, vectors: Floats) -> None:
        first = int(values.searchsorted(0, "right"))
        self._vectors, self._positive = vectors, np.ascontiguousarray(vectors[:, first:])
        # The block of two positive eigenvalues is halved, since the transpose is added.
        self._shares = np.full(self._positive[: len(values)].shape, 0.5, values.dtype)
        self._shares[:first] = values[first:] / (values[first:] - values[:first, None])
        self.kind = values.dtype.char

    def __call__(self, matrix: Floats) -> Floats:
        vectors, positive = self._vectors, self._positive
        half = vectors @ (self._shares * (vectors.T @ (matrix @ positive))) @ positive.T
        return np.asarray(half + half.T)


class Schedule:
    """Says which steps may be linear.

    Attributes
    ----------
    linear_steps : int
        Those since the last exact one.
    """

    def __init__(self) -> None:
        self.linear_steps, self._last_residual = 0, math.inf
        self._exact_due = self._pause = _FIRST_PAUSE

    @property
    def allows_linear(self) -> bool:
        return not self._exact_due and self.linear_steps < _LINEAR_STEPS

    def note(self, was_linear: bool, residual: float) -> None:
        """A step has been evaluated."""
        if was_linear:
            self.linear_steps += 1
        elif self.linear_steps and residual > _MISLEADING * self._last_residual:
            self.linear_steps, self._exact_due, self._pause = 0, self._pause, 2 * self._pause
        else:
            self.linear_steps, self._exact_due = 0, max(self._exact_due - 1, 0)
        self._last_residual = residual

    def require_exact(self) -> None:
        """The point has jumped, so the next step is exact."""
        self._exact_due = max(self._exact_due, 1)
