"""The semi-supervised SVM without a kernel matrix, for many points."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse

import relaxkit as rk
from relaxkit.linalg.arrays import Floats
from relaxkit.modeling.data import numbers
from relaxkit.models.inputs import partial_labels
from relaxkit.models.semi_supervised import Loss, add_labels

_SETTLED, _SUFFICIENT = 1e-12, 1e-4
"""The share of the cost that a last Newton step would gain, and the usual constant of Armijo's rule."""


def linear_s3vm(
    F: Any,
    labels: Any,
    C: Any = 1.0,
    loss: Loss = "squared_hinge",
    *,
    intercept: float = 0.0,
    balance: Any = None,
    precision: Any = None,
    centring: float = 0.0,
) -> rk.Model:
    """The model `s3vm` for the kernel F P^-1 F', which is never formed:

        minimise 1/2 w'Pw + sum C_i loss(xi_i)   subject to   y_i (F w + intercept)_i >= 1 - xi_i,  xi >= 0

    Parameters
    ----------
    F : (n, d) features, dense or sparse
    precision : (d, d) positive definite matrix P, by default the identity
        With the identity for F and a graph's shifted Laplacian for P, this is the S3VM on that graph.
    centring : float
        Adds centring / 2 times the square of the unlabelled points' mean of F w to the cost. It is a soft
        form of balance that keeps the model sparse.
    """
    F, C = numbers(F, keep_sparse=True), numbers(C)
    if F.ndim != 2:
        raise rk.ModelError(f"F must be a matrix, not of shape {F.shape}")
    (n, d), labels = F.shape, partial_labels(labels, F.shape[0])
    if C.shape not in ((), (n,)) or (C <= 0).any():
        raise rk.ModelError(f"C must be a positive number, or one for each of the {n} points")
    if loss not in ("squared_hinge", "hinge"):
        raise rk.ModelError(f"loss must be 'squared_hinge' or 'hinge', not {loss!r}")
    C, known, m = np.broadcast_to(C, n), labels != 0, rk.Model()
    values: rk.Expression
    xi: rk.Expression | int
    if loss == "squared_hinge" and not (sparse.issparse(F) or precision is not None or centring):
        # The best w for given values v is a ridge regression, which leaves a diagonal less d squares.
        values, xi = m.continuous(n, name="v"), 0
        weighted = C[:, None] * F
        root = linalg.cholesky(np.eye(d) / 2 + F.T @ weighted, lower=True)
        explained = linalg.solve_triangular(root, weighted.T, lower=True) @ (values - intercept)
        m.minimize(C @ (values - intercept) ** 2 - rk.sum_squares(explained))
    else:
        w = m.continuous(d, name="w")
        if loss == "squared_hinge":
            values, xi = m.continuous(n, name="v"), 0
            cost = C @ (F @ w + intercept - values) ** 2
        else:
            values, xi = F @ w + intercept, m.continuous(n, lower=0, name="xi")
            cost = C @ xi
        if centring and not known.all():
            cost += centring / 2 * (F[~known].mean(axis=0) @ w) ** 2
        m.minimize(cost + (rk.sum_squares(w) if precision is None else w @ precision @ w) / 2)
    add_labels(m, values, xi, labels, balance)
    return m


def hinge_weights(
    F: Floats, signs: Floats, C: Floats, intercept: float, tol: float, must_stop: Callable[[], bool]
) -> Floats:
    """The best w of `linear_s3vm` with the hinge and every label known, to a relative duality gap of `tol`.

    It is w = F'(signs * alpha), from L-BFGS-B on the dual, whose only constraints are bounds:

        minimise 1/2 |w|^2 - (1 - intercept * signs)'alpha   subject to   0 <= alpha <= C
    """
    from scipy.optimize import Bounds, minimize

    margins, least, best = 1 - intercept * signs, np.inf, np.zeros(F.shape[1])

    def dual(alpha: Floats) -> tuple[float, Floats]:
        nonlocal least, best
        w = (signs * alpha) @ F
        shortfalls = margins - signs * (F @ w)
        if (cost := w @ w / 2 + C @ shortfalls.clip(0)) < least:
            least, best = cost, w
        return float(w @ w / 2 - margins @ alpha), -shortfalls

    def watch(intermediate_result: Any) -> None:
        if least + intermediate_result.fun <= tol * least or must_stop():
            raise StopIteration

    options = {"ftol": 0, "gtol": 0}
    minimize(dual, 0 * C, method="L-BFGS-B", jac=True, bounds=Bounds(0, C), callback=watch, options=options)
    return best


def squared_hinge_weights(F: Floats, signs: Floats, C: Floats, intercept: float) -> Floats:
    """The best w of `linear_s3vm` with the squared hinge and every label known.

    The cost is convex and piecewise quadratic, so Newton's method ends within a few steps (Keerthi and DeCoste,
    A modified finite Newton method for fast solution of large scale linear SVMs, 2005).
    """

    def shortfalls(w: Floats) -> Floats:
        return np.asarray((1 - signs * (F @ w + intercept)).clip(0))

    def cost(w: Floats) -> tuple[float, Floats]:
        xi = shortfalls(w)
        return float(w @ w / 2 + C @ xi**2), w - 2 * (C * signs * xi) @ F

    def hessian(w: Floats) -> Floats:
        is_short = shortfalls(w) > 0
        rows = F[is_short] * np.sqrt(2 * C[is_short, None])
        return np.asarray(np.eye(len(w)) + rows.T @ rows)

    w = np.zeros(F.shape[1])
    value, gradient = cost(w)
    while True:
        step = -np.linalg.solve(hessian(w), gradient)
        if -gradient @ step <= _SETTLED * value:
            return w
        while (trial := cost(w + step))[0] > value + _SUFFICIENT * gradient @ step:
            step /= 2
        if trial[0] >= value:
            return w
        w, (value, gradient) = w + step, trial
