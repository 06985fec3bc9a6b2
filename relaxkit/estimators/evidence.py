"""The weights of kernels under which the known labels are most probable.

The labels y are read as a Gaussian process plus noise, with covariance K = 1 + sum w_k K_k + w_0 I. The weights
minimise the negative log posterior  y'K^-1 y / 2 + log det K / 2 + sum (rate_k w_k - shape_k log w_k),  which
is that of gamma priors in the variables log w (Rasmussen and Williams, Gaussian Processes for Machine Learning,
section 5.4). It needs only the kernels among the labelled rows, and unlike a cross-validated error it is smooth
and still informative with ten labels.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from relaxkit.linalg.arrays import Floats, Ints

MOST_LABELS = 300
"""More labels than this change the weights little, and each costs a cubic time."""

MOST_HELD_OUT = 1500
"""The most labelled rows that are held out in turn. They measure an accuracy to 2.5 points."""

_LEAST_NOISE = 0.05
"""Less noise than this gains no accuracy, and makes the relaxation slow to solve."""


class Prior(NamedTuple):
    """A gamma prior on a weight. The greater the shape, the more labels it takes to leave the mean."""

    mean: float
    shape: float


SIGNAL, _NOISE = Prior(1 / 2, 1.5), Prior(1 / 3, 1.0)
"""Labels have variance 1, and a part of that is noise. That keeps a few labels from being fitted exactly."""


class Blocks(NamedTuple):
    """Kernels among the labelled `rows`, centred and of unit variance, and the priors on their weights."""

    rows: Ints
    matrices: list[Floats]
    priors: list[Prior]


def some_labelled(signs: Floats, most: int = MOST_LABELS) -> Ints:
    """At most so many labelled rows, spread evenly over the classes' members."""
    rows = np.flatnonzero(signs[0])
    rows = rows[np.lexsort(signs[:, rows])]
    return np.sort(rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)])


def likely_weights(blocks: list[Floats], priors: list[Prior], signs: Floats) -> tuple[Floats, float]:
    """Weights that sum to 1 for kernels of unit variance, and the variance of the noise beside them."""
    classes, count = signs.shape
    parts = np.reshape([*blocks, np.eye(count)], (len(blocks) + 1, -1))
    means, shapes = np.transpose([*priors, _NOISE])
    rates = shapes / means

    def negative_log_posterior(logarithms: Floats) -> tuple[float, Floats]:
        weights = np.exp(logarithms)
        factor = linalg.cho_factor((weights @ parts).reshape(count, count) + 1, check_finite=False)
        inverse = linalg.cho_solve(factor, np.eye(count), check_finite=False)
        fitted = signs @ inverse
        value = np.vdot(signs, fitted) / 2 + classes * np.log(factor[0].diagonal()).sum()
        slopes = parts @ (classes * inverse - fitted.T @ fitted).ravel() / 2
        return value + rates @ weights - shapes @ logarithms, weights * (slopes + rates) - shapes

    bounds = [(-12, 5)] * len(blocks) + [(-7, 5)]
    found = optimize.minimize(
        negative_log_posterior, np.log(means).clip(-12), jac=True, bounds=bounds, options={"ftol": 1e-6}
    )
    weights = np.exp(found.x)
    return weights[:-1] / weights[:-1].sum(), weights[-1] / weights[:-1].sum()


def likely_cost(block: Floats | None, variance: float, signs: Floats) -> float:
    """The C whose squared hinge matches the labels' noise."""
    noise = 0.0 if block is None else likely_weights([block / variance], [SIGNAL], signs)[1]
    return float(1 / (2 * np.clip(noise, _LEAST_NOISE, 10) * variance))
