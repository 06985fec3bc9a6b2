"""Chooses the kernel: a mixture that is learned from the labelled rows, and a stand-in if the points are many."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from sklearn.decomposition import PCA, KernelPCA
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from relaxkit.estimators.evidence import (
    MOST_HELD_OUT,
    MOST_LABELS,
    SIGNAL,
    Blocks,
    Prior,
    likely_cost,
    likely_weights,
    some_labelled,
)
from relaxkit.estimators.kernels import (
    DensityGraph,
    Function,
    Gaussian,
    Graph,
    Kernel,
    Linear,
    additive,
    centre,
    whitening,
)
from relaxkit.estimators.solving import Session
from relaxkit.estimators.steps import Steps, clipped_linear
from relaxkit.linalg.arrays import Floats, Ints

MOST_DENSE = 3000
"""Up to this many points, a kernel matrix is cheap."""

MOST_DENSIFIED = 500
"""Up to this many features, sparse points may be made dense."""

_MOST_EXACT = 10_000
"""Up to this many points, a kernel matrix fits in 4 GB."""

_LANDMARKS, _RANK = 2000, 100
_REACH = 50
"""About how many nodes of a neighbour graph one label can decide."""

_MOST_ADDITIVE = 500
"""Beyond this many features, a few labels cannot tell the shape of each one's effect."""

_TABLE_DISTANCES, _TABLE_LINEAR, _TABLE_STEPS = Prior(0.15, 1.5), Prior(0.3, 2.0), Prior(0.4, 1.5)
"""Among columns in different units, distances mean little, and most labels follow a sum of the columns' effects.
The columns share the steps' mean, and each has the whole shape: with less, a few labels pick a column by chance.
The values are from the development tables of benchmarks/real_tables.py."""


class Choice(NamedTuple):
    """A kernel, and the shares of its parts if it is a mixture.

    If the labels had a part in it, `blocks` holds what it was made of, so that some can be held out.
    """

    kernel: Kernel
    blocks: Blocks | None = None
    shares: dict[str, float] | None = None


class Mixture(Kernel):
    """A weighted sum, of unit variance, of kernels that each trust another structure in the data."""

    def __init__(self, X: Any, signs: Floats, session: Session, is_table: bool = False) -> None:
        self._components = _PrincipalComponents(X)
        candidates, rows = _candidates(X, self._components), some_labelled(signs)
        is_table = is_table and not sparse.issparse(X) and X.shape[1] <= _MOST_ADDITIVE
        # Equal shares of one shape keep each of the kernels in play while labels are few.
        mean, shape = _TABLE_DISTANCES if is_table else SIGNAL
        priors = [Prior(mean / len(candidates), shape / len(candidates))] * len(candidates)
        if is_table:
            candidates["linear"] = clipped_linear(X), None
            priors.append(_TABLE_LINEAR)
        parts, matrices = zip(*session.map(_evaluated, candidates.values(), prefer="threads"), strict=True)
        self._parts = dict(zip(candidates, parts, strict=True))
        blocks, variances = map(list, zip(*(_block(K, rows) for K in matrices), strict=True))
        if is_table:
            steps = Steps(X)
            blocks += steps.blocks(rows)
            means = _TABLE_STEPS.mean * steps.variances / steps.variances.sum()
            priors += [Prior(mean, _TABLE_STEPS.shape) for mean in means]
        shares, step_shares = np.split(likely_weights(blocks, priors, signs[:, rows])[0], [len(parts)])
        self.shares = dict(zip(self._parts, shares.tolist(), strict=True))
        self._weights = shares / variances
        self._K: Floats = np.zeros_like(matrices[0])
        for weight, K in zip(self._weights, matrices, strict=True):
            self._K += weight * K
        if is_table:
            kernel = steps.weighted(step_shares)
            self._parts["steps"], self.shares["steps"] = (kernel, None), float(step_shares.sum())
            self._weights = np.append(self._weights, 1.0)
            self._K += kernel.matrix()
        # Very many labels cannot be fitted by so few weights, and need not be held out from them.
        is_few = np.count_nonzero(signs[0]) <= MOST_LABELS
        self.blocks = Blocks(rows, blocks, priors) if is_few else _blocks_of(self._K, signs)

    def matrix(self) -> Floats:
        return self._K.copy()

    def expansion(self, weights: Floats) -> Function:
        parts = zip(self._weights, self._parts.values(), strict=True)
        terms = [(kernel.expansion(float(weight) * weights), columns) for weight, (kernel, columns) in parts]
        return partial(_mixed, self._components, terms)


def _block(K: Floats, rows: Ints) -> tuple[Floats, float]:
    """The kernel among these rows, centred and of unit variance over all points, and the variance that it had."""
    means = K.mean(axis=0)
    variance = spread(K.diagonal().mean(), means.mean())
    return (K[np.ix_(rows, rows)] - means[rows] - means[rows, None] + means.mean()) / variance, variance


def _blocks_of(K: Floats, signs: Floats) -> Blocks:
    rows = some_labelled(signs, MOST_HELD_OUT)
    return Blocks(rows, [_block(K, rows)[0]], [SIGNAL])


def _of_sample(blocks: Blocks, sample: Ints) -> Blocks:
    return blocks._replace(rows=sample[blocks.rows])


def _evaluated(kernel: Kernel, columns: slice | None) -> tuple[tuple[Kernel, slice | None], Floats]:
    """The kernel comes back with its matrix, since it keeps its factorisation and may be a worker's copy."""
    return (kernel, columns), kernel.matrix()


def spread(mean_square: float, square_of_mean: float) -> float:
    """The variance of points in feature space, or 1 if they coincide."""
    return float(mean_square - square_of_mean if mean_square - square_of_mean > 1e-12 * mean_square else 1.0)


def _mixed(components: Function, terms: list[tuple[Function, slice | None]], X: Any) -> Floats:
    Z = components(X)
    return np.asarray(sum(term(X if columns is None else Z[:, columns]) for term, columns in terms))


class _PrincipalComponents:
    def __init__(self, X: Any) -> None:
        is_tall = not sparse.issparse(X) and X.shape[0] > X.shape[1]
        self._analysis = PCA(svd_solver="full") if is_tall else KernelPCA(eigen_solver="dense")
        with np.errstate(invalid="ignore"):
            scores = self._analysis.fit_transform(X)
        variances = scores.var(axis=0)
        self._rank = int((variances > 1e-10 * variances.max(initial=0)).sum())
        self.scores: Floats = scores[:, : self._rank]
        self.variances: Floats = variances[: self._rank]

    def __call__(self, X: Any) -> Floats:
        return np.asarray(self._analysis.transform(X)[:, : self._rank] if self._rank else X[:, :0])


def _candidates(X: Any, components: _PrincipalComponents) -> dict[str, tuple[Kernel, slice | None]]:
    """Each kernel, and the principal components that it reads; None for the features themselves."""
    Z, variances = components.scores, components.variances
    parts: dict[str, tuple[Kernel, slice | None]] = {
        "gaussian": (Gaussian(X, width=0.5), None),
        "wide gaussian": (Gaussian(X), None),
        "near graph": (DensityGraph(X, 5, shift=0.02, power=2), None),
        "far graph": (Graph(X, 10, shift=0.001, power=2), None),
    }
    if X.shape[1] <= _MOST_ADDITIVE:
        parts["additive"] = additive(X), None
    if len(variances):
        # Clusters show in the directions of most variance; a faint linear signal can lie in any.
        for name, scale in (("sharpened", variances), ("whitened", 1 / (variances + variances.mean() / 10))):
            parts[f"{name} linear"] = Linear(Z, partial(np.multiply, scale**0.5)), slice(None)
        for count in (2, 5, 15):
            parts[f"gaussian on {count} components"] = Gaussian(Z[:, :count], width=0.5**0.5), slice(count)
    return parts


def learned_kernel(X: Any, signs: Floats, session: Session, is_table: bool) -> Choice:
    """The mixture. With many points: the leading features of one learned on a sample."""
    if X.shape[0] <= MOST_DENSE:
        mixture = Mixture(X, signs, session, is_table)
        return Choice(mixture, mixture.blocks, mixture.shares)
    sample = _landmarks(signs, session.seed)
    mixture = Mixture(X[sample], signs[:, sample], session, is_table)
    features = _leading_features(mixture, X, signs[:, sample])
    return Choice(features, _of_sample(mixture.blocks, sample), mixture.shares)


def graph_kernel(X: Any, signs: Floats, seed: int) -> Choice:
    """A label's influence fades within a few edges, so scarce labels get the coarser graph of a sample."""
    if X.shape[0] <= MOST_DENSE:
        return Choice(Graph(X))
    sample = _landmarks(signs, seed)
    coarse, is_scarce = Graph(X[sample]), X.shape[0] > _REACH * np.count_nonzero(signs[0])
    kernel = _leading_features(coarse, X, signs[:, sample]) if is_scarce else Graph(X)
    return Choice(kernel, _of_sample(_blocks_of(coarse.matrix(), signs[:, sample]), sample))


def linear_kernel(X: Any, signs: Floats, seed: int) -> Choice:
    """The features as they are, unless they are sparse, and neither they nor their kernel fit a dense array."""
    if not sparse.issparse(X) or X.shape[0] <= _MOST_EXACT or X.shape[1] <= MOST_DENSIFIED:
        return Choice(Linear(X))
    axes, known = randomized_svd(X, _rank(X), random_state=seed)[2], signs[0] != 0
    regressions = Ridge(0.3 * X.data @ X.data / X.shape[0], solver="lsqr").fit(X[known], signs[:, known].T)
    basis = linalg.orth(np.vstack([axes, normalize(np.atleast_2d(regressions.coef_))]).T)
    warnings.warn(
        f"X is too large for the exact linear kernel, so it is projected on {basis.shape[1]} "
        "directions; the bound is for those features",
        stacklevel=4,
    )
    sample = _landmarks(signs, seed)
    blocks = _blocks_of(Linear(X[sample]).matrix(), signs[:, sample])
    return Choice(Linear(X, Linear(X).function(basis)), _of_sample(blocks, sample))


def _rank(X: Any) -> int:
    """A sweep of the solver costs points times features."""
    return int(min(_RANK, max(30, 2_000_000 // X.shape[0])))


def _landmarks(signs: Floats, seed: int) -> Ints:
    priority = np.random.default_rng(seed).random(len(signs[0]))
    priority[some_labelled(signs, min(MOST_HELD_OUT, 3 * _LANDMARKS // 4))] = -1
    return np.sort(np.argsort(priority)[:_LANDMARKS])


def _leading_features(kernel: Kernel, X: Any, signs: Floats) -> Linear:
    """Orthonormal coordinates along the leading principal axes, and along regressions of the known labels.

    Many labels can make use of fine detail, which the principal axes alone would lose.
    """
    K, known = kernel.matrix(), signs[0] != 0
    centre(K, np.ones(len(K), dtype=bool))
    axes = linalg.eigh(K, subset_by_index=(len(K) - _rank(X), len(K) - 1))[1]
    regressions, rows = np.zeros(signs.T.shape), some_labelled(signs)
    variance = spread(K.diagonal().mean(), 0)
    noise = np.eye(known.sum()) / (2 * likely_cost(K[np.ix_(rows, rows)], variance, signs[:, rows]))
    regressions[known] = np.linalg.solve(K[np.ix_(known, known)] + variance + noise, signs[:, known].T)
    directions = np.hstack([axes, regressions / np.linalg.norm(regressions, axis=0)])
    directions -= directions.mean(axis=0)
    # Any features make a kernel, so rounding them costs nothing in the proof.
    weights: Any = (directions @ whitening(directions.T @ K @ directions)).astype(np.float32)
    return Linear(X, kernel.expansion(weights))
