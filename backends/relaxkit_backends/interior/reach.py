"""How far a step may go. A few Cholesky factorisations cost far less than the eigenvalue that gives the best."""

from __future__ import annotations

import numpy as np

from relaxkit.conic import Floats, cholesky

_LENGTHS = np.append([1.1, 1.03, 0.99, 0.95, 0.9, 0.84, 0.77, 0.7, 0.62, 0.53], 0.44 * 0.77 ** np.arange(68))


class Reach:
    """Tries every `stride`-th length, beginning with the one that it found last time."""

    def __init__(self, stride: int) -> None:
        self._lengths = [*_LENGTHS[2 * (stride - 1) :: stride].tolist(), 0.0]
        self._last = 0

    def __call__(
        self, matrices: list[Floats], changes: list[Floats], vector: Floats, change: Floats
    ) -> float:
        """A length at which the matrices stay definite and the vector nonnegative."""
        length = _LENGTHS[0] if self._lengths[0] > 1 else self._lengths[0]
        if len(vector):
            length = 1 / max(1 / length, -float((change / vector).min()))
        for number, (matrix, step) in enumerate(zip(matrices, changes, strict=True)):
            lengths = [length, *(shorter for shorter in self._lengths if shorter < length)]
            first = (
                0 if number else min(max(self._last + len(lengths) - len(self._lengths), 0), len(lengths) - 1)
            )
            length = lengths[_first_definite(matrix, step, lengths, first)]
        self._last = sum(longer > length for longer in self._lengths)
        return float(length)


def _first_definite(matrix: Floats, step: Floats, lengths: list[float], trial: int) -> int:
    """Gallops from `trial` and then bisects. The last length is 0, which holds."""
    fails, holds, jump = -1, len(lengths) - 1, 1
    while holds - fails > 1:
        trial = trial if fails < trial < holds else (fails + holds) // 2
        moved = lengths[trial] * step
        moved += matrix
        if cholesky(moved) is None:
            fails, trial = trial, trial + jump
        else:
            holds, trial = trial, max(trial - jump, 0)
        jump *= 2
    return holds
