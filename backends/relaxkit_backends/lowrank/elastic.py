"""Scalars that only let one inequality give way at a price, such as the slacks of a hinge loss.

Such a scalar x occurs in that inequality and in its own bound, with the slopes a[0] and a[1] of the sign of its
cost c. With u[k] = y[k] - rho g[k] at x = 0, the augmented Lagrangian is least where

    c = a[0] max(0, u[0] - rho a[0] x) + a[1] max(0, u[1] - rho a[1] x).

For c > 0 the right side is the greatest of three falling lines and 0, so x is the greatest of their three solutions.
Setting x so at every evaluation halves the steps of L-BFGS (Golub and Pereyra's variable projection).
"""

from __future__ import annotations

import numpy as np

from relaxkit.conic import ConePenalty, ConicProblem, Floats


class ElasticScalars:
    """Those of a problem.

    Attributes
    ----------
    columns : ndarray of int
        Their positions among the scalars.
    signs, prices : ndarray of shape (columns,)
        The sign and the size of c.
    rows, slopes : ndarray of shape (columns, 2)
        Each one's two constraints, and the sizes of a.
    """

    def __init__(self, problem: ConicProblem) -> None:
        by_scalar, cones = problem.columns, problem.cones
        columns = ((np.diff(by_scalar.indptr) == 2) & (problem.cost != 0)).nonzero()[0]
        entries = by_scalar.indptr[columns, None] + np.arange(2)
        rows, signs = by_scalar.indices[entries], np.sign(problem.cost[columns])
        slopes = by_scalar.data[entries] * signs[:, None]
        # No two of them may share a row, or each one's best value would depend on the other's.
        is_own = np.bincount(rows.ravel(), minlength=cones.size)[rows] == 1
        suits = (is_own & (slopes > 0) & (rows >= cones.zero) & (rows < cones.linear)).all(axis=1)
        self.columns, self.signs = columns[suits], signs[suits]
        self.rows, self.slopes = rows[suits], slopes[suits]
        self.prices = np.abs(problem.cost[self.columns])

    def at_best(self, x: Floats, values: Floats, penalty: ConePenalty) -> Floats:
        """x with these scalars at their best, where the constraints have these `values` at x."""
        pulls = self.slopes * (penalty.multipliers - penalty.weight * values)[self.rows]
        curvatures = penalty.weight * self.slopes**2
        alone = ((pulls - self.prices[:, None]) / curvatures).max(axis=1)
        together = (pulls.sum(axis=1) - self.prices) / curvatures.sum(axis=1)
        x = x.copy()
        x[self.columns] += self.signs * np.maximum(alone, together)
        return x
