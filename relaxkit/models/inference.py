"""Approximate inference in an Ising model."""

from __future__ import annotations

from typing import Any

import numpy as np

from relaxkit.errors import ModelError
from relaxkit.model import Model
from relaxkit.modeling.convex import log_det
from relaxkit.modeling.data import numbers
from relaxkit.modeling.functions import diag
from relaxkit.models.inputs import adjacency, is_networkx


def log_partition(J: Any, h: Any) -> Model:
    """An upper bound on `log sum exp(y @ J @ y + h @ y)` over all spins y, and the marginals that go with it.

    With M for the moments of (1, y), the entropy is at most that of a Gaussian with the same covariance:

        max  E[y @ J @ y + h @ y] + log det(M + diag(0, 1, ..., 1) / 3) / 2 + n / 2 * log(pi * e / 2)

    over semidefinite M with a unit diagonal (Wainwright and Jordan, Log-determinant relaxation for approximate
    inference in discrete Markov random fields, 2006).

    Parameters
    ----------
    J : (n, n) array, or NetworkX graph
        It need not be symmetric: every entry counts once. A graph stands for its symmetric matrix of weights.
    h : (n,) array

    Returns
    -------
    Model
        The variable "mean" holds E[y], and "moments" holds M.
    """
    couplings, fields = numbers(adjacency(J) if is_networkx(J) else J), numbers(h)
    n = fields.size
    if not n or fields.shape != (n,) or couplings.shape != (n, n):
        raise ModelError(
            f"J and h must have the shapes (n, n) and (n,), not {couplings.shape} and {fields.shape}"
        )
    model = Model()
    mean, M = model.continuous(n, -1, 1, name="mean"), model.psd(n + 1, name="moments")
    model.add([diag(M) == 1, M[0, 1:] == mean])
    entropy = log_det(M + np.diag([0] + [1 / 3] * n)) / 2 + n / 2 * np.log(np.pi * np.e / 2)
    model.maximize((couplings * M[1:, 1:]).sum() + fields @ mean + entropy)
    return model
