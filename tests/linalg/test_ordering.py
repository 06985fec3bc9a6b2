"""Orders of elimination and cliques, against elimination on a dense pattern."""

import numpy as np
import pytest
from scipy import sparse

from relaxkit.conic.chordal import cliques
from relaxkit.linalg.ordering import elimination_of, elimination_up_to, factor_entries


def random_graph(seed, order):
    links = np.random.default_rng(seed).random((order, order)) < 1.5 / order
    return links | links.T


@pytest.mark.parametrize("seed", range(8))
def test_the_plan_lists_exactly_the_fill(seed):
    graph = random_graph(seed, 80)
    last = np.arange(80) >= 80 - seed % 3
    matrix = sparse.csr_array(graph)
    plan = elimination_of(matrix, last) if seed % 2 else elimination_up_to(matrix, last, 80)
    assert sorted(plan.nodes) == list(range(80))
    assert last[plan.nodes[plan.edges[-2] :][: last.sum()]].all()
    filled = graph[np.ix_(plan.nodes, plan.nodes)] | np.eye(80, dtype=bool)
    for s in range(len(plan.edges) - 2):
        rows = plan.rows[plan.starts[s] : plan.starts[s + 1]]
        for column in range(plan.edges[s], plan.edges[s + 1]):
            below = column + np.flatnonzero(filled[column:, column])
            filled[np.ix_(below, below)] = True
            assert below.tolist() == rows[rows >= column].tolist()


def test_the_factor_of_a_mesh_is_far_smaller_than_its_band():
    path = sparse.eye_array(30, k=1) + sparse.eye_array(30, k=-1)
    assert 2700 < factor_entries(sparse.kronsum(path, path, format="csr")) < 900 * 30 / 1.5


@pytest.mark.parametrize("widest", [2, 100])
@pytest.mark.parametrize("cost", [None, lambda order: (order + 4.0) ** 3])
@pytest.mark.parametrize("seed", range(4))
def test_cliques_cover_the_pattern_and_have_the_running_intersection_property(seed, cost, widest):
    graph, earlier = random_graph(seed, 60), []
    covered = np.zeros_like(graph)
    for clique in cliques(*graph.nonzero(), 60, cost, widest):
        shared = set(clique) & set().union(*earlier)
        assert not shared or any(shared <= other for other in earlier)
        assert not any(set(clique) <= other or other <= set(clique) for other in earlier)
        covered[np.ix_(clique, clique)] = True
        earlier.append(set(clique))
    assert covered[graph].all()
    assert covered.diagonal().all()


@pytest.mark.parametrize("seed", range(4))
def test_the_cliques_of_a_tree_are_its_edges(seed):
    children = np.arange(1, 300)
    parents = np.random.default_rng(seed).integers(np.minimum(children, 3 if seed % 2 else 300))
    found = cliques(parents, children, 300, None, 100)
    assert sorted(map(tuple, found)) == sorted(zip(parents, children, strict=True))


@pytest.mark.parametrize("width", [1, 3, 6])
def test_the_cliques_of_a_band_with_a_hub_are_its_windows(width):
    index = np.arange(40)
    graph = np.abs(index[:, None] - index) <= width
    graph[0] = True
    found = sorted(clique.tolist() for clique in cliques(*graph.nonzero(), 40, None, 100))
    assert found == [[0, *range(start, start + width + 1)] for start in range(1, 40 - width)]


def test_the_plan_does_not_depend_on_the_room_that_it_starts_with(monkeypatch):
    links = np.random.default_rng(0).random((200, 200)) < 3 / 200
    matrix, last = sparse.csr_array(links | links.T), np.zeros(200, dtype=bool)
    usual = elimination_up_to(matrix, last, 200)
    monkeypatch.setattr("relaxkit.linalg.ordering._FIRST_ROOM", 0.25)
    cramped = elimination_up_to(matrix, last, 200)
    assert np.array_equal(cramped.nodes, usual.nodes)
    assert np.array_equal(cramped.rows, usual.rows)
