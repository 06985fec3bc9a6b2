from itertools import product

import networkx as nx
import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh
from sklearn.cluster import SpectralClustering
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import relaxkit as rk
from relaxkit.estimators import NormalizedCut, NormalizedCutClassifier
from relaxkit.formats import read_graph
from relaxkit.models.graph_cuts import partition_bound

PATH = np.eye(4, k=1) + np.eye(4, k=-1)


def cost(A, labels):
    parts = [labels == name for name in set(labels)]
    return sum(A[part][:, ~part].sum() / A[part].sum() for part in parts)


def random_graph(seed):
    upper = np.triu(np.random.default_rng(seed).random((8, 8)) ** 3, 1)
    return upper + upper.T


def least_cost(A, is_allowed):
    splits = [np.array(sides) for sides in product((0, 1), repeat=len(A))]
    return min(cost(A, sides) for sides in splits[1:-1] if is_allowed(sides))


def cliques(count):
    """Cliques of four nodes, joined by light edges."""
    return np.kron(np.eye(count), np.ones((4, 4))) + 0.01 - 1.01 * np.eye(4 * count)


def test_the_path():
    model = NormalizedCut(affinity="precomputed", cuts=["triangle"]).fit(PATH)
    assert list(model.labels_) == [0, 0, 1, 1]
    assert (model.cost_, model.result_.objective, model.result_.bound) == pytest.approx([2 / 3] * 3, rel=2e-4)


@pytest.mark.parametrize(
    "name", ["karate.mtx", "dolphins.mtx", "football.gml", "polbooks.gml", "add20.graph", "4elt.graph"]
)
def test_the_spectral_methods_do_no_better(name, data_dir):
    A = read_graph(data_dir / "graphs" / name).adjacency
    A.indices, A.indptr = A.indices.astype(np.int32), A.indptr.astype(np.int32)
    model, d = NormalizedCut(affinity="precomputed").fit(A), A.sum(axis=1)
    D = sparse.diags_array(d, format="csc")
    values, vectors = eigsh(D - A, 2, D, sigma=-1e-3)
    order = np.argsort(vectors[:, values.argmax()])
    volumes = np.cumsum(d[order])[:-1]
    cuts = volumes - 2 * np.cumsum(sparse.tril(A[order][:, order]).sum(axis=1))[:-1]
    theirs = SpectralClustering(2, affinity="precomputed", random_state=0).fit_predict(A)
    rivals = cost(A, theirs), (cuts / volumes + cuts / (d.sum() - volumes)).min()
    assert cost(A, model.labels_) <= min(rivals) * (1 + 1e-12)
    assert values.max() * (1 - 1e-4) <= model.result_.bound <= model.cost_


def test_components_are_parted_at_no_cost():
    model = NormalizedCut(3, affinity="precomputed").fit(np.kron(np.eye(3), 1 - np.eye(2)))
    assert model.cost_ == 0
    assert adjusted_rand_score(model.labels_, [0, 0, 1, 1, 2, 2]) == 1


def test_a_node_without_edges_is_reported_and_changes_nothing():
    with pytest.warns(UserWarning, match="no edges"):
        model = NormalizedCut(affinity="precomputed").fit(linalg.block_diag(PATH, 0))
    assert (list(model.labels_[:4]), list(model.isolated_)) == ([0, 0, 1, 1], [4])
    assert model.cost_ == pytest.approx(2 / 3)


@pytest.mark.parametrize("weight", [-1, np.nan])
def test_a_bad_weight_is_named(weight):
    A = PATH.copy()
    A[1, 2] = A[2, 1] = weight
    with pytest.raises(ValueError, match=r"\[1, 2\]"):
        NormalizedCut(affinity="precomputed").fit(A)


@pytest.mark.parametrize("seed", range(4))
def test_links_against_enumeration(seed):
    A, links = random_graph(seed), {"must_link": [(0, 1), (1, 2)], "cannot_link": [(2, 3), (4, 5)]}

    def keeps_links(sides):
        return sides[0] == sides[1] == sides[2] != sides[3] and sides[4] != sides[5]

    model = NormalizedCut(affinity="precomputed").fit(A, **links)
    assert keeps_links(model.labels_)
    assert model.result_.bound <= least_cost(A, keeps_links) == pytest.approx(model.result_.objective)
    assert model.cost_ == pytest.approx(cost(A, model.labels_)) == model.result_.objective

    model = NormalizedCutClassifier("precomputed").fit(A, [-1, -1, -1, 1, -1, -1, 1, 0], **links)
    best = least_cost(A, lambda sides: keeps_links(sides) and list(sides[[3, 6, 7]]) == [1, 1, 0])
    assert model.result_.bound <= best == pytest.approx(cost(A, model.transduction_))
    assert keeps_links(model.transduction_)


def test_three_clusters_keep_a_triangle_of_cannot_links():
    triangle, model = [(0, 4), (4, 8), (8, 0)], NormalizedCut(3, affinity="precomputed")
    assert adjusted_rand_score(model.fit(cliques(3), cannot_link=triangle).labels_, np.arange(12) // 4) == 1
    assert len(set(model.fit(cliques(3), cannot_link=[(0, 1), (1, 2), (2, 0)]).labels_[:3])) == 3
    with pytest.raises(rk.ModelError, match="both sides"):
        model.set_params(n_clusters=2).fit(cliques(3), cannot_link=triangle)


def test_many_cannot_links_are_all_kept():
    pairs = np.array([(0, 1), (2, 3), (4, 5), (6, 7), (8, 9), (10, 11)])
    labels = (
        NormalizedCut(3, affinity="precomputed")
        .fit(cliques(3), cannot_link=pairs, must_link=[(0, 11)])
        .labels_
    )
    assert (labels[pairs[:, 0]] != labels[pairs[:, 1]]).all()
    assert (labels[0], len(set(labels))) == (labels[11], 3)


@pytest.mark.parametrize(
    ("links", "message"),
    [({"must_link": [(0, 3)]}, "contradict the labels"), ({"cannot_link": [(0, 4)]}, "from 0 to 3")],
)
def test_bad_links_are_refused(links, message):
    with pytest.raises(rk.ModelError, match=message):
        NormalizedCutClassifier("precomputed").fit(PATH, [0, -1, -1, 1], **links)


def test_three_classes_report_the_cuts_of_their_labels():
    A, y = cliques(3), np.where(np.arange(12) % 4, -1, np.arange(12) // 4)
    model = NormalizedCutClassifier("precomputed").fit(A, y, must_link=[(3, 4)], cannot_link=[(8, 9)])
    assert model.transduction_[3] == 1
    assert model.transduction_[9] != 2
    for name, result in enumerate(model.results_):
        assert result.bound <= result.objective == pytest.approx(cost(A, model.transduction_ == name))


@pytest.mark.parametrize("affinity", ["nearest_neighbors", "gaussian"])
def test_features(affinity):
    X, truth = make_blobs(45, centers=[(0, 0), (9, 0), (0, 9)], shuffle=False, random_state=0)
    assert adjusted_rand_score(NormalizedCut(3, affinity=affinity).fit_predict(X), truth) == 1
    model = NormalizedCutClassifier(affinity).fit(X, np.where(np.arange(45) % 15, -1, truth))
    assert (model.transduction_ == truth).all()
    assert list(model.predict([(0, 0), (9, 0), (0, 9)])) == [0, 1, 2]


@pytest.mark.parametrize("seed", range(3))
def test_the_bound_on_three_parts_against_enumeration(seed):
    A, y = random_graph(seed)[:6, :6], np.array([0, 1, 2, -1, -1, -1])
    partitions = [np.array(parts) for parts in product(range(3), repeat=6) if len(set(parts)) == 3]
    best_cut = least_cost(A, lambda sides: True)
    assert best_cut < partition_bound([best_cut] * 3) <= min(cost(A, parts) for parts in partitions)
    results = NormalizedCutClassifier("precomputed", solver="enumerate").fit(A, y).results_
    least = min(cost(A, parts) for parts in partitions if list(parts[:3]) == [0, 1, 2])
    assert 0 < partition_bound([result.bound for result in results]) <= least


def test_a_networkx_graph_stands_for_its_matrix_and_names_its_nodes():
    graph = nx.Graph([(3, 0), (0, 2, {"weight": 0.5}), (2, 1)])
    A = np.array([[0, 1, 0, 0], [1, 0, 0.5, 0], [0, 0.5, 0, 1], [0, 0, 1, 0]])
    assert (NormalizedCut().fit(graph).affinity_matrix_.toarray() == A).all()
    assert list(NormalizedCut().fit(graph, cannot_link=[(3, 0)]).labels_) == [0, 1, 1, 1]
    model = NormalizedCutClassifier().fit(graph, {3: "west", 1: "east"})
    assert list(model.transduction_) == list(model.predict(graph)) == ["west", "west", "east", "east"]
    assert list(rk.models.normalized_cut(graph, {3: -1, 1: 1}).solve()["y"]) == [-1, -1, 1, 1]
    assert rk.models.max_cut(graph).solve().objective == 2.5
    bounds = [rk.models.log_partition(J, np.ones(4)).relax().solve().bound for J in (graph, A)]
    assert bounds[0] == bounds[1]


@pytest.mark.parametrize(
    ("graph", "links", "message"),
    [
        (nx.DiGraph([(0, 1), (1, 2)]), None, "to_undirected"),
        (nx.Graph([(0, 1, {"weight": "heavy"})]), None, "not a number"),
        (nx.Graph(), None, "no nodes"),
        (nx.path_graph("abc"), [("a", 1)], "node 1, which is not in the graph"),
    ],
)
def test_a_bad_networkx_graph_is_refused(graph, links, message):
    with pytest.raises(rk.ModelError, match=message):
        NormalizedCut().fit(graph, must_link=links)
