"""The semi-supervised support vector machine."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

import relaxkit as rk
from relaxkit.linalg.arrays import Floats
from relaxkit.linalg.threads import threads_for
from relaxkit.modeling.data import numbers
from relaxkit.models.inputs import partial_labels, symmetric_matrix

Loss = Literal["squared_hinge", "hinge"]


def s3vm(
    K: Any,
    labels: Any,
    C: Any = 1.0,
    loss: Loss = "squared_hinge",
    *,
    intercept: float = 0.0,
    balance: Any = None,
) -> rk.Model:
    """Choose the unknown labels y that admit the best support vector machine:

        minimise 1/2 f'K^-1 f + sum C_i loss(xi_i)   subject to   y_i (f_i + intercept) >= 1 - xi_i,  xi >= 0

    with f in the range of K. Its Shor relaxation is the `margin` relaxation. The squared hinge needs no slacks:
    it is 1/2 (v - intercept)'(K + D)^-1 (v - intercept) with D = diag(1 / (2 C)) and y_i v_i >= 1. The hinge is
    written in w, with K = F F' and f = F w, so K may be singular with either loss.

    Parameters
    ----------
    K : (n, n) positive semidefinite kernel matrix
    labels : (n,) array of +1, -1, and 0 for unknown
    C : positive number, or one for each point
    balance : None, "mean" or a number
        "mean" makes the mean decision value of the unlabelled points equal the mean of the known labels.
        A number bounds the absolute sum of the unknown labels.
    """
    K, labels, C = checked_data(K, labels, C, loss)
    if loss == "squared_hinge":
        return inverse_s3vm(regularised_inverse(K.copy(), C), labels, intercept, balance)
    m, F = rk.Model(), kernel_factor(K)
    w, xi = m.continuous(F.shape[1], name="w"), m.continuous(len(K), lower=0, name="xi")
    m.minimize(rk.sum_squares(w) / 2 + C @ xi)
    add_labels(m, w @ F.T + intercept, xi, labels, balance)
    return m


def inverse_s3vm(inverse: Floats, labels: Floats, intercept: float, balance: Any) -> rk.Model:
    """`s3vm` with the squared hinge, from a `regularised_inverse` that several sets of labels can share."""
    m = rk.Model()
    values = m.continuous(len(labels), name="v")
    centred = values - intercept
    m.minimize(centred @ inverse @ centred / 2)
    add_labels(m, values, 0, labels, balance)
    return m


def add_labels(
    m: rk.Model, values: rk.Expression, xi: rk.Expression | int, labels: Floats, balance: Any
) -> None:
    """The variable y, which keeps the known labels and the balance, and the margins of these decision values."""
    y, known = m.spin(len(labels), name="y"), labels != 0
    m.add(y[known] == labels[known], name="labels")
    m.add(y * values >= 1 - xi, name="margin")
    add_balance(m, values, labels, balance)


def add_balance(m: rk.Model, values: rk.Expression | None, labels: Floats, balance: Any) -> None:
    unknown = labels == 0
    if balance is None or not unknown.any():
        return
    if not isinstance(balance, str) and balance == 0:
        m.add(m["y"][unknown].sum() == 0, name="balance")
    elif not isinstance(balance, str) and balance > 0:
        # As a square, since by symmetry a linear bound would not touch the relaxation.
        m.add(m["y"][unknown].sum() ** 2 <= balance**2, name="balance")
    elif balance == "mean" and values is not None and not unknown.all():
        m.add(values[unknown].mean() == labels[~unknown].mean(), name="balance")
    else:
        raise rk.ModelError(
            f"balance must be at least 0, or 'mean' given known labels and decision values, not {balance!r}"
        )


def checked_data(K: Any, labels: Any, C: Any, loss: str) -> tuple[Floats, Floats, Floats]:
    if loss not in ("squared_hinge", "hinge"):
        raise rk.ModelError(f"loss must be 'squared_hinge' or 'hinge', not {loss!r}")
    K = symmetric_matrix(K, "K")
    K = K.toarray() if sparse.issparse(K) else K
    C = numbers(C)
    if C.shape not in ((), (len(K),)) or (C <= 0).any():
        raise rk.ModelError(f"C must be a positive number, or one for each of the {len(K)} points")
    return K, partial_labels(labels, len(K)), np.broadcast_to(C, len(K))


def regularised_inverse(K: Floats, C: Floats) -> Floats:
    """A matrix with the same quadratic form as the inverse of K + diag(1 / (2 C)). It overwrites K."""
    matrix = np.asfortranarray(K.T)
    matrix[np.diag_indices(len(K))] += 1 / (2 * C)
    with threads_for(K.size):
        factor, failure = lapack.dpotrf(matrix, lower=True, overwrite_a=True, clean=True)
        if failure:
            raise rk.ModelError("K must be positive semidefinite")
        inverse: Floats = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    # LAPACK fills one triangle, which stands for both once its off-diagonal entries are doubled.
    inverse *= 2
    inverse[np.diag_indices(len(K))] /= 2
    return inverse


def kernel_factor(K: Floats) -> Floats:
    """F with K = F F' and as many columns as K has rank."""
    with threads_for(K.size):
        values, vectors = np.linalg.eigh(K)
    if values[0] < -1e-6 * values[-1]:
        raise rk.ModelError(f"K must be positive semidefinite, but it has the eigenvalue {values[0]:g}")
    kept = values > 1e-12 * values[-1]
    return np.asarray(vectors[:, kept] * np.sqrt(values[kept]))
