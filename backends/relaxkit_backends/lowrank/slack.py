"""The slack matrix of an iterate. Its negative eigenvalues measure what the multipliers cannot yet prove."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from relaxkit.conic import Floats, matrix_of
from relaxkit_backends.lowrank.lagrangian import Lagrangian


class Slack:
    def __init__(
        self, function: Lagrangian, V: Floats, multipliers: Floats, is_exact: bool, depth: int = 40
    ) -> None:
        self._cost, self._null, self._V = function.structure.cost, function.null, V
        self.is_exact, self._depth = is_exact, depth
        rows = function.problem.block_rows
        self._rest = matrix_of(rows.scaled(-multipliers).where(multipliers[rows.row] != 0), len(V))

    @cached_property
    def eigenpairs(self) -> tuple[Floats, Floats]:
        """All of them if `is_exact`, or else the lowest Ritz pairs from V and a Krylov space of that `depth`."""
        V, null = self._V, self._null
        if self.is_exact or not len(V):
            matrix = self._cost.toarray() + self._rest.toarray()
            if len(null):
                matrix -= null.T @ (null @ matrix)
                matrix -= (matrix @ null.T) @ null
            return np.linalg.eigh(matrix)
        known = np.vstack([null, V.T]) if len(null) else V.T
        rows, filled = np.zeros((len(known) + self._depth, len(V))), len(known)
        rows[:filled] = np.linalg.qr(known.T)[0].T
        # Lanczos away from the span of V, which is where the gradient does not look.
        vector = np.random.default_rng(0).standard_normal(len(V))
        while filled < min(len(rows), len(V)):
            before = np.linalg.norm(vector)
            for _ in range(2):
                vector -= (rows[:filled] @ vector) @ rows[:filled]
            if not (length := np.linalg.norm(vector)) > 1e-10 * before:
                break
            rows[filled], filled = vector / length, filled + 1
            vector = self._image(rows[filled - 1, :, None])[:, 0]
        basis = np.ascontiguousarray(rows[len(null) : filled].T)
        values, axes = np.linalg.eigh(basis.T @ self._image(basis))
        return values, basis @ axes[:, :4]

    def _image(self, columns: Floats) -> Floats:
        return self._cost @ columns + self._rest @ columns

    @property
    def lowest(self) -> float:
        return float(self.eigenpairs[0].min(initial=0))

    def escapes(self) -> Floats:
        """Negative directions that lie outside the span of V, where no gradient will find them."""
        values, vectors = self.eigenpairs
        values, vectors = values[:4], vectors[:, :4]
        left, sizes, _ = np.linalg.svd(self._V, full_matrices=False)
        is_full = sizes[-1] > 1e-2 * sizes[min(1, len(sizes) - 1)]
        outside = ((vectors - left @ (left.T @ vectors)) ** 2).sum(axis=0)
        return np.asarray(vectors[:, (values < 0.3 * self.lowest) & (outside > (0.5 if is_full else 0.9))])
