"""What held-out labels say: the accuracy to expect, and how sure a score is.

Each fold of the labels is predicted from the others by kernel ridge regression, with the kernel's weights learned
anew without it. The regression stands in for the S3VM, at a small part of its cost: it is about as accurate.
"""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, special, stats
from sklearn.linear_model import LogisticRegression

from relaxkit.estimators.evidence import MOST_HELD_OUT, Blocks, likely_weights, some_labelled
from relaxkit.estimators.labels import columns, one_against_rest
from relaxkit.linalg.arrays import Floats, Ints

_FEW_LABELS = 50
"""Up to this many labels there are ten folds, since each label that is held out is missed. Above, five."""

_USUAL_SLOPE, _SLOPE_DEVIATION = 2.2, 0.3
"""A log-normal prior on the slope of the logits, from the development tables of benchmarks/real_tables.py. It keeps
a dozen labels that all come out right from giving certainty."""


class Accuracy(NamedTuple):
    """The share of `labels` held-out labels that were predicted right, with its 95% Clopper-Pearson interval."""

    estimate: float
    low: float
    high: float
    labels: int

    @classmethod
    def of(cls, found: Ints, codes: Ints) -> Accuracy:
        right = int((found == codes).sum())
        low, high = stats.binomtest(right, len(codes)).proportion_ci(method="exact")
        return cls(right / len(codes), float(low), float(high), len(codes))


def folds(codes: Ints) -> list[tuple[Ints, Ints]]:
    """Rows to train on and rows to hold out. Each class is dealt round the folds, however few its members."""
    count = min(len(codes), 10 if len(codes) <= _FEW_LABELS else 5)
    fold = np.argsort(np.argsort(codes, kind="stable")) % count
    return [(np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in range(count)]


def held_out_scores(blocks: Blocks, codes: Ints, classes: int, noises: Floats) -> Floats:
    """For the rows of `blocks`, with these classes and variances of noise, decision values that did not see them."""
    signs = one_against_rest(codes, classes)
    scores, constant = np.zeros_like(signs), max(1.0, float(np.median(noises)))
    for train, test in folds(codes):
        K = blocks.matrices[0]
        if len(blocks.matrices) > 1:
            among = [matrix[np.ix_(train, train)] for matrix in blocks.matrices]
            K = np.tensordot(likely_weights(among, blocks.priors, signs[:, train])[0], blocks.matrices, 1)
        factor = linalg.lu_factor(K[np.ix_(train, train)] + constant + np.diag(noises[train]))
        scores[:, test] = ((K[np.ix_(test, train)] + constant) @ linalg.lu_solve(factor, signs[:, train].T)).T
    return columns(list(scores))


def probabilities(scores: Floats, slope: float) -> Floats:
    """The softmax of slope * scores, with a column for each class. For two classes the scores are -s/2 and s/2."""
    return np.asarray(special.softmax(slope * _by_class(scores), axis=1))


def _by_class(scores: Floats) -> Floats:
    return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores


def likely_slope(scores: Floats, codes: Ints) -> float:
    """The slope under which the held-out labels are most probable: temperature scaling, with a prior."""
    # A class's only label was predicted by a model that had never seen that class.
    kept = np.flatnonzero(np.bincount(codes)[codes] > 1)
    logits, classes = _by_class(scores)[kept], codes[kept]

    def negative_log_posterior(logarithm: float) -> float:
        chances = special.log_softmax(np.exp(logarithm) * logits, axis=1)[np.arange(len(kept)), classes]
        return float(((logarithm - np.log(_USUAL_SLOPE)) / _SLOPE_DEVIATION) ** 2 / 2 - chances.sum())

    return float(np.exp(optimize.minimize_scalar(negative_log_posterior, bounds=(-5, 8)).x))


def baselines(X: Any, codes: Ints) -> dict[str, float]:
    """The largest class's share of the labels, and logistic regression's accuracy on the folds of `folds`."""
    rows = some_labelled(one_against_rest(codes), MOST_HELD_OUT)
    X, codes = X[rows], codes[rows]
    found = np.zeros_like(codes)
    for train, test in folds(codes):
        if len(set(codes[train])) == 1:
            found[test] = codes[train[0]]
            continue
        with warnings.catch_warnings(action="ignore"):
            found[test] = LogisticRegression(max_iter=300).fit(X[train], codes[train]).predict(X[test])
    return {
        "majority_class": float(np.bincount(codes).max() / len(codes)),
        "logistic_regression": float((found == codes).mean()),
    }
