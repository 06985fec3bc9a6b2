"""The guess that lets a cluster wait, and the cuts that are made with it."""

import networkx as nx
import numpy as np
import pytest
from scipy import linalg, sparse

from benchmarks.spectral import patches
from relaxkit.estimators import NormalizedCut
from relaxkit.estimators.spectral_sweep import swept_increase
from relaxkit.models.graph_cuts import partition_cost


def guess(A, members):
    return swept_increase(A[members][:, members], (A @ (1.0 * ~members))[members])


@pytest.mark.parametrize(("count", "size"), [(3, 2), (12, 7), (130, 110)])
def test_the_guess_is_what_a_threshold_on_an_eigenvector_adds(count, size):
    graph = nx.connected_watts_strogatz_graph(count, 2 + 2 * (count > 3), 0.2, seed=size)
    upper = sparse.triu(nx.to_scipy_sparse_array(graph, dtype=float)).tocsr()
    upper.data = np.random.default_rng(size).uniform(0.1, 1, upper.nnz)
    A, members = upper + upper.T, np.arange(count) < size
    inner, degrees = A.toarray()[:size, :size], A.sum(axis=1)[:size]
    vectors = linalg.eigh(np.diag(inner.sum(axis=1)) - inner, np.diag(degrees))[1]
    sides = [x > level for x in vectors.T[1:3] for level in np.sort(x)[:-1]]
    best = min(sides, key=lambda side: side @ inner @ ~side * (1 / (degrees @ side) + 1 / (degrees @ ~side)))
    added = partition_cost(A, np.append(1 + best, np.zeros(count - size, int))) - partition_cost(
        A, 1 * members
    )
    assert guess(A, members) == pytest.approx(added)


def test_a_cluster_of_two_pieces_and_an_isolated_node_is_cut_for_nothing():
    graph = nx.disjoint_union_all(
        [nx.path_graph(70), nx.empty_graph(1), nx.cycle_graph(60), nx.path_graph(2)]
    )
    assert guess(nx.to_scipy_sparse_array(graph, dtype=float), np.arange(133) < 131) == pytest.approx(0)


def test_waiting_clusters_spare_solves_and_change_no_cut(monkeypatch):
    A, solves, bisect = patches(2, 12, 14), [], NormalizedCut._bisect
    monkeypatch.setattr(NormalizedCut, "_bisect", lambda *given: solves.append(1) or bisect(*given))
    lazy, count = NormalizedCut(3, affinity="precomputed").fit(A), len(solves)
    monkeypatch.setattr("relaxkit.estimators.clustering._GUESS_MARGIN", 1e99)
    assert (NormalizedCut(3, affinity="precomputed").fit_predict(A) == lazy.labels_).all()
    assert (count, len(solves) - count) == (2, 3)
