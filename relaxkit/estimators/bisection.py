"""What both normalised-cut estimators do: make a graph of the data, and cut it in two."""

from __future__ import annotations

import warnings
from collections.abc import Sized
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

import relaxkit as rk
from relaxkit.estimators.encoding import validated
from relaxkit.estimators.kernels import Gaussian, Graph
from relaxkit.estimators.scaling import Scaler
from relaxkit.estimators.solving import Session, require, require_choice
from relaxkit.linalg.arrays import Floats, Ints, Sparse
from relaxkit.models.graph_cuts import require_cuttable
from relaxkit.models.inputs import adjacency, is_networkx, node_rows
from relaxkit.models.linked_cuts import linked_normalized_cut, node_pairs


class GraphEstimator(BaseEstimator):  # type: ignore[misc]
    affinity: str
    n_neighbors: int
    scale: bool | str
    min_share: float | None
    cuts: Any

    def _fit_graph(self, X: Any) -> Sparse:
        require_choice("affinity", self.affinity, ("nearest_neighbors", "gaussian", "precomputed"))
        count, share = self.n_neighbors, self.min_share
        require("n_neighbors", count, isinstance(count, Integral) and count > 0, "a positive whole number")
        is_share = isinstance(share, Real) and 0 < float(share) <= 0.5
        require("min_share", share, share is None or is_share, "None, or above 0 and at most 0.5")
        is_graph = self.affinity == "precomputed" or is_networkx(X)
        X = adjacency(X) if is_networkx(X) else X
        X = validated(self, X, ensure_min_samples=2, ensure_all_finite=not is_graph)
        if is_graph:
            self.__dict__.pop("_neighbours", None)  # That of an earlier fit would be used for predictions.
            A = adjacency(X)
            require_cuttable(A)  # Names a negative weight by its place in the whole graph.
        else:
            self._scaler = Scaler(X, self.scale)
            X = self._scaler(X)
            self._neighbours = Graph(X, count)
            if self.affinity == "gaussian":
                A = sparse.csr_array(np.triu(Gaussian(X, width=0.25).matrix(), 1))
                A += A.T
            else:
                A = self._neighbours.affinity
        self.affinity_matrix_, self.isolated_ = A, np.flatnonzero(A.sum(axis=1) == 0)
        if len(self.isolated_):
            message = (
                f"{len(self.isolated_)} node(s) have no edges, so their side is arbitrary: see isolated_"
            )
            warnings.warn(message, stacklevel=3)
        return A

    def _bisect(
        self, session: Session, share: float, A: Sparse, ties: Sparse, labels: Floats | None = None
    ) -> rk.Result:
        """The sides of the nodes are `ties @ result["y"]`."""
        if ties.shape[0] == ties.shape[1]:
            model = rk.models.normalized_cut(A, labels, self.min_share)
        else:
            model = linked_normalized_cut(A, ties, labels, self.min_share)
        return session.solve(model.relax(cuts=self.cuts), share)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.affinity == "precomputed"
        return tags


def linked_rows(X: Any, pairs: Any, count: int, name: str) -> Ints:
    """Pairs of row numbers. The links of a NetworkX graph name its nodes, which may be numbers in another order."""
    if is_networkx(X) and pairs is not None:
        pairs = list(pairs)
        if not all(isinstance(pair, Sized) and len(pair) == 2 for pair in pairs):
            raise rk.ModelError(f"{name} must be a list of pairs of nodes")
        pairs = np.reshape(node_rows(X, [node for pair in pairs for node in pair], name), (-1, 2))
    return node_pairs(pairs, count, name)


def no_cut(status: str) -> rk.SolverError:
    return rk.SolverError(
        f"no cut was found that meets the labels, the links and min_share (status: {status})"
    )
