"""Anderson acceleration of a fixed-point iteration s <- s + g(s).

With the last changes of g as the columns of G, and those of s + g as the columns of F, the next point is

    s + g - F c,   where c minimises |g - G c|^2 + ridge |c|^2.

References
----------
Walker and Ni, Anderson acceleration for fixed-point iterations, SIAM Journal on Numerical Analysis 49, 2011.
"""

from __future__ import annotations

import numpy as np

from relaxkit.conic import Floats

_RIDGE = 1e-6
"""As a share of the squares of each column and of g. The columns are kept in single precision."""

_SHRINKAGE = 1e-12
"""A step below this share of the last has converged, and is taken as it is."""


class Anderson:
    """Holds the last `memory` changes of vectors of this length."""

    def __init__(self, length: int, memory: int) -> None:
        self._steps, self._images = np.zeros((2, memory, length), dtype=np.float32)
        self._gram = np.zeros((memory, memory))
        self.forget()

    def forget(self) -> None:
        """Begin anew, as the iteration has changed."""
        self._count, self._size = 0, np.inf
        self._last: tuple[Floats, Floats] | None = None

    def skip(self) -> None:
        """Keep what is known, but do not compare the next step with the last: the iteration has changed a little."""
        self._last = None

    def next(self, state: Floats, step: Floats) -> Floats:
        """The point to go on from, where the plain iteration would go to `state + step`."""
        size, last = float(np.linalg.norm(step)), self._last
        if last is not None and self._count and not size <= self._size:
            # The plain iteration never lengthens its step, so the extrapolation is at fault.
            self.forget()
            return last[1]
        return self._extrapolated(state, step, size)

    def downhill(self, state: Floats, step: Floats) -> Floats:
        """As `next`, for a problem that is not convex.

        There the steps grow on the way out of a saddle point, and it is a move back against the step that is refused.
        """
        point = self._extrapolated(state, step, float(np.linalg.norm(step)))
        if (point - state) @ step > 0:
            return point
        self._count = 0
        return state + step

    def _extrapolated(self, state: Floats, step: Floats, size: float) -> Floats:
        image, last = state + step, self._last
        self._last, self._size = (step, image), size
        if last is None or not size > _SHRINKAGE * np.linalg.norm(last[0]):
            return image
        # Single precision has a narrow range, so the columns are in units of the step that made them.
        slot, self._count = self._count % len(self._gram), self._count + 1
        used = min(self._count, len(self._gram))
        self._steps[slot], self._images[slot] = (step - last[0]) / size, (image - last[1]) / size
        steps = self._steps[:used]
        self._gram[slot, :used] = self._gram[:used, slot] = steps @ steps[slot]
        gram = self._gram[:used, :used]
        ridge = np.diag(_RIDGE * (gram.diagonal() + 1))
        weights = np.linalg.solve(gram + ridge, steps @ (step / size).astype(np.float32))
        return np.asarray(image - np.float64(size) * (weights.astype(np.float32) @ self._images[:used]))
