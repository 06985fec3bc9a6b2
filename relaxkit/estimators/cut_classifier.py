"""Transduction by the normalised cut."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

import relaxkit as rk
from relaxkit.estimators.bisection import GraphEstimator, linked_rows, no_cut
from relaxkit.estimators.encoding import validated
from relaxkit.estimators.labels import TransductiveClassifier, columns, encoded, one_against_rest, winners
from relaxkit.estimators.solving import Session, require
from relaxkit.linalg.arrays import Floats, Ints, Sparse
from relaxkit.models.inputs import adjacency, by_row, is_networkx
from relaxkit.models.linked_cuts import link_matrix


class NormalizedCutClassifier(TransductiveClassifier, GraphEstimator):
    """Labels a graph's nodes by the best normalised cut that keeps the known labels.

    With more than two classes each is cut from the rest, and a node goes to the class whose relaxation
    claims it most. A new point takes a weighted vote of its neighbours.

    Parameters
    ----------
    affinity, n_neighbors, min_share, scale, cuts, solver, tol, time_limit, random_state
        As for `NormalizedCut`. `min_share` is for two classes.
    unlabeled : the value in y that marks a row without a label
    n_jobs : int or None
        joblib's workers, for the classes' problems.

    Attributes
    ----------
    transduction_ : (n_samples,) the class of each training row
    result_ : Result, for two classes
        A proven bound, with the objective and gap of `transduction_`.
    results_ : list of Result, one for each class against the rest, or `[result_]`
    classes_, affinity_matrix_, isolated_
    """

    def __init__(
        self,
        affinity: str = "nearest_neighbors",
        *,
        n_neighbors: int = 10,
        min_share: float | None = None,
        scale: bool | str = "auto",
        cuts: Any = (),
        solver: str = "auto",
        tol: float = 1e-4,
        time_limit: float | None = None,
        random_state: Any = 0,
        unlabeled: Any = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.affinity, self.n_neighbors, self.min_share, self.scale = affinity, n_neighbors, min_share, scale
        self.cuts, self.solver, self.tol, self.time_limit = cuts, solver, tol, time_limit
        self.random_state, self.unlabeled, self.n_jobs = random_state, unlabeled, n_jobs

    def fit(
        self, X: Any, y: Any, *, must_link: Any = None, cannot_link: Any = None
    ) -> NormalizedCutClassifier:
        """Label the rows of X, or the nodes of a NetworkX graph, for which y may be a dict by node.

        The links are lists of pairs of row numbers, or of the graph's nodes.
        """
        session, A = Session(self), self._fit_graph(X)
        self.classes_, codes = encoded(by_row(X, y, self.unlabeled, "y"), A.shape[0], self.unlabeled)
        is_binary = len(self.classes_) == 2
        same = linked_rows(X, must_link, len(codes), "must_link")
        apart = linked_rows(X, cannot_link, len(codes), "cannot_link")
        require(
            "min_share", self.min_share, is_binary or self.min_share is None, "None for more than two classes"
        )
        ties, signs = link_matrix(len(codes), same, apart if is_binary else None), one_against_rest(codes)
        shares = session.shares(len(signs))
        calls = [(session, share, A, ties, row) for share, row in zip(shares, signs, strict=True)]
        results = session.map(self._bisect, calls)
        for result in results:
            if result.objective is None:
                raise no_cut(result.status)
        if is_binary:
            codes = winners(ties @ results[0]["y"])
        else:
            claims = [
                result["y"] if result.relaxation_value is None else result.mean("y") for result in results
            ]
            codes = _assigned(np.column_stack(claims), ties, codes, apart)
            groups = np.sign(one_against_rest(codes) @ ties)
            results = [
                session.at_point(result, result.program, np.append(1.0, row))
                for result, row in zip(results, groups, strict=True)
            ]
        self.results_, self.transduction_ = results, self.classes_[codes]
        self._votes = columns(list(one_against_rest(codes)))
        return self

    def decision_function(self, X: Any) -> Floats:
        """Votes from -1 to 1, of shape (n_samples,) for `classes_[1]`, or else (n_samples, n_classes)."""
        check_is_fitted(self)
        X = validated(self, adjacency(X) if is_networkx(X) else X, reset=False)
        if not hasattr(self, "_neighbours"):
            return np.asarray(normalize(X, "l1") @ self._votes)
        return self._neighbours.function(self._votes)(self._scaler(X))


def _assigned(claims: Floats, ties: Sparse, codes: Ints, apart: Ints) -> Ints:
    """Each group's class, for each node. Of a cannot-link pair, the surer group chooses first."""
    group, claims = ties.indices, claims.copy()
    claims[group[codes >= 0]] = np.where(codes[codes >= 0, None] == np.arange(claims.shape[1]), 2, -np.inf)
    pairs = np.vstack([group[apart], group[apart[:, ::-1]]])
    for chooser in sorted(set(pairs[:, 0]), key=lambda number: -claims[number].max()):
        claims[pairs[pairs[:, 0] == chooser, 1], claims[chooser].argmax()] = -np.inf
    chosen = claims.argmax(axis=1)
    if np.isinf(claims.max(axis=1)).any() or (chosen[pairs[:, 0]] == chosen[pairs[:, 1]]).any():
        raise rk.ModelError("no labelling was found that keeps the labels and every cannot_link pair apart")
    return np.asarray(chosen[group])
