"""Clustering by normalised cuts."""

from __future__ import annotations

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import ClusterMixin

import relaxkit as rk
from relaxkit.estimators.bisection import GraphEstimator, linked_rows, no_cut
from relaxkit.estimators.solving import Session, require
from relaxkit.estimators.spectral_sweep import swept_increase
from relaxkit.linalg.arrays import Bools, Ints
from relaxkit.models.graph_cuts import partition_cost
from relaxkit.models.linked_cuts import link_matrix


class _Split(NamedTuple):
    increase: float
    leaving: Ints
    result: rk.Result | None


_NO_SPLIT = _Split(np.inf, np.zeros(0, dtype=np.int64), None)

_GUESS_MARGIN = 1.1
"""A cluster waits unsolved while its sweep cut adds more than this times what a solved cluster's cut does."""


class NormalizedCut(ClusterMixin, GraphEstimator):  # type: ignore[misc]
    """Clusters by the normalised cut, with a proven bound. More than two clusters come from repeated cuts.

    Parameters
    ----------
    n_clusters : int
    affinity : "nearest_neighbors", "gaussian" or "precomputed"
        The Gaussian affinity's width is a quarter of the median distance. A NetworkX graph is its own affinity.
    n_neighbors : int
        It is lowered to a sixth of the rows, if that is less.
    min_share : float in (0, 0.5], or None
        The least share of the volume on each side of each cut.
    scale : "auto" or bool
        Whether to standardise the features. "auto" does if their ranges differ widely.
    cuts, solver, tol, time_limit
        As for `Model.relax` and `Relaxation.solve`. The time limit covers the whole fit.
    random_state : int, RandomState or None

    Attributes
    ----------
    labels_ : (n_samples,) the cluster of each row
    cost_ : float, the sum over the clusters of cut / volume
    results_ : list of Result, one for each cut made
    result_ : Result, for two clusters
    affinity_matrix_ : sparse array of shape (n_samples, n_samples)
    isolated_ : the rows that have no edges, and so do not change the cost
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        affinity: str = "nearest_neighbors",
        n_neighbors: int = 10,
        min_share: float | None = None,
        scale: bool | str = "auto",
        cuts: Any = (),
        solver: str = "auto",
        tol: float = 1e-4,
        time_limit: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters, self.affinity, self.n_neighbors = n_clusters, affinity, n_neighbors
        self.min_share, self.scale, self.cuts, self.solver = min_share, scale, cuts, solver
        self.tol, self.time_limit, self.random_state = tol, time_limit, random_state

    @property
    def result_(self) -> rk.Result:
        """The only entry of `results_`."""
        if len(self.results_) != 1:
            raise AttributeError("result_ is for two clusters; results_ has an entry for each cut")
        return self.results_[0]

    def fit(self, X: Any, y: Any = None, *, must_link: Any = None, cannot_link: Any = None) -> NormalizedCut:
        """Cluster the rows of X, or the nodes of a NetworkX graph. The links are lists of pairs of those."""
        session, A = Session(self), self._fit_graph(X)
        count, most = self.n_clusters, A.shape[0] - len(self.isolated_)
        require("n_clusters", count, isinstance(count, Integral) and 0 < count <= most, f"from 1 to {most}")
        same = linked_rows(X, must_link, A.shape[0], "must_link")
        apart = linked_rows(X, cannot_link, A.shape[0], "cannot_link")
        for is_eager in (False, True):
            labels, results = self._clusters(session, same, apart, is_eager)
            if (labels[apart[:, 0]] != labels[apart[:, 1]]).all():
                break
        else:
            raise rk.ModelError(
                f"repeated cuts found no {count} clusters that keep every cannot_link pair apart"
            )
        self.labels_: Ints = labels
        self.results_: list[rk.Result] = results
        self.cost_ = partition_cost(A, labels)
        return self

    def _clusters(
        self, session: Session, same: Ints, apart: Ints, is_eager: bool
    ) -> tuple[Ints, list[rk.Result]]:
        """Keep making the cut that adds least to the cost, first in clusters that break a link.

        Parting every cannot-link pair at once forces pairs of pairs together. So a cut parts only one,
        unless it is the last cut or `is_eager`.
        """
        labels = np.zeros(self.affinity_matrix_.shape[0], dtype=np.int64)
        splits: dict[int, _Split] = {}
        guesses: dict[int, float] = {}
        results = []
        for new in range(1, self.n_clusters):
            left = self.n_clusters - new
            unmet = apart[labels[apart[:, 0]] == labels[apart[:, 1]]]
            if len(unmet):
                cluster = int(np.bincount(labels[unmet[:, 0]]).argmax())
                unmet = unmet[labels[unmet[:, 0]] == cluster]
                if left > 1:
                    unmet = _consistent(len(labels), same, unmet) if is_eager else unmet[:1]
                splits[cluster] = self._split(session, 1 / left, labels == cluster, same, unmet)
            else:
                unsolved, share = sorted(set(range(new)) - set(splits)), 1 / (2 * left - (new == 1))
                guesses |= {
                    cluster: self._guess(labels == cluster) for cluster in unsolved if cluster not in guesses
                }
                for cluster in sorted(unsolved, key=guesses.__getitem__):
                    if all(guesses[cluster] <= _GUESS_MARGIN * split.increase for split in splits.values()):
                        splits[cluster] = self._split(session, share, labels == cluster, same, unmet)
                cluster = min(splits, key=lambda number: splits[number].increase)
            _, leaving, result = splits.pop(cluster)
            guesses.pop(cluster, None)
            if result is None or result.objective is None:
                raise no_cut("infeasible" if result is None else result.status)
            labels[leaving] = new
            results.append(result)
        return labels, results

    def _guess(self, members: Bools) -> float:
        """About what cutting this cluster adds to the cost. It is 0 if a stronger search may find far better cuts."""
        if members.all() or self.cuts or self.solver != "auto":
            return 0.0
        rows = self.affinity_matrix_[members]
        return swept_increase(rows[:, members], rows @ (1.0 * ~members))

    def _split(self, session: Session, share: float, members: Bools, same: Ints, apart: Ints) -> _Split:
        A, nodes, place = self.affinity_matrix_, members.nonzero()[0], members.cumsum() - 1
        degrees = A.sum(axis=1)[nodes]
        if len(apart):
            link_matrix(len(members), same, apart)  # Names a contradiction by the user's row numbers.
        ties = link_matrix(len(nodes), place[same[members[same[:, 0]]]], place[apart])
        if len(np.unique((ties @ np.arange(1, ties.shape[1] + 1))[degrees > 0])) < 2:
            return _NO_SPLIT
        inner = A
        if not members.all():
            # Edges that leave the cluster become loops, so that volumes stay those of the whole graph.
            inner = A[nodes][:, nodes] + sparse.diags_array((A @ (1.0 * ~members))[nodes])
        result = self._bisect(session, share, inner, ties)
        if result.objective is None:
            return _NO_SPLIT._replace(result=result)
        sides, parts = ties @ result["y"], members.astype(np.int64)
        before, leaving = partition_cost(A, parts), nodes[sides != sides[0]]
        parts[leaving] = 2
        return _Split(partition_cost(A, parts) - before, leaving, result)


def _consistent(count: int, same: Ints, apart: Ints) -> Ints:
    """Pairs, taken in order, that one cut can part."""
    kept = apart[:1]
    for pair in apart[1:]:
        ties = link_matrix(count, same, kept)
        if (ties[[pair[0]]] @ ties[[pair[1]]].T).sum() <= 0:
            kept = np.vstack([kept, pair])
    return kept
