import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure

from relaxkit import ModelError, plots
from relaxkit.estimators import S3VMClassifier
from relaxkit.models import max_cut
from relaxkit.studies import compare, toys

PENTAGON = nx.to_numpy_array(nx.cycle_graph(5))


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_history_runs_from_the_first_bound_to_the_last(ax):
    result = max_cut(PENTAGON).relax(cuts=["triangle"]).solve()
    bounds, objectives = (line.get_ydata() for line in plots.history(result, ax=ax).lines)
    assert bounds[0] > 4.5
    assert (bounds[-1], objectives[-1]) == (result.bound, 4)


def test_the_spectrum_of_the_pentagon_has_two_equal_halves(ax):
    plots.spectrum(max_cut(PENTAGON).relax().solve(), ax=ax)
    assert [bar.get_height() for bar in ax.patches][:2] == pytest.approx([0.5, 0.5], abs=0.02)
    with pytest.raises(ModelError, match="no spectrum"):
        plots.spectrum(max_cut(PENTAGON).solve("enumerate"), ax=ax)


def test_the_pattern_of_a_chain_is_a_band(ax):
    plots.pattern(toys.spin_glass(8, bandwidth=1).relax(blocks="pairs"), ax=ax)
    cover = np.asarray(ax.images[0].get_array())[-8:, -8:]
    assert np.array_equal(cover > 0, np.abs(np.subtract.outer(range(8), range(8))) <= 1)


def test_the_gap_table_shows_each_gap(ax):
    plots.gaps(compare({"$5$": max_cut(PENTAGON)}, ["shor", "triangle"]), ax=ax)
    assert [float(text.get_text()[:-1]) for text in ax.texts] == pytest.approx([11.55, 0], abs=0.03)
    assert ax.get_yticklabels()[0].get_text() == r"\$5\$"


@pytest.mark.parametrize("n", [6, 600])
def test_a_cut_shows_its_edges(ax, n, tmp_path):
    ring = nx.to_scipy_sparse_array(nx.cycle_graph(n))
    plots.cut(ring, np.arange(n) < n / 2, [r"$\broken{$"] * n, ax=ax)
    assert ax.get_title() == f"2 of {n} edges are cut"
    plots.save(ax.figure, tmp_path / "cut.png")
    assert (tmp_path / "cut.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("features", [1, 2, 5])
def test_the_boundary_shows_every_point_once_and_the_labelled_again(ax, features):
    X = np.random.default_rng(0).normal(size=(20, features)) + 8 * (np.arange(20) % 2)[:, None]
    y = np.array([0, 1] + [-1] * 18)
    plots.boundary(S3VMClassifier().fit(X, y), X, y, class_names=["_a", "b"], ax=ax)
    assert [len(points.get_offsets()) for points in ax.collections[:4]] == [10, 1, 10, 1]
    assert [text.get_text() for text in ax.get_legend().texts] == ["_a", "b"]
    assert (len(ax.collections) > 4) == (features == 2)


def test_a_networkx_graph_is_drawn_with_its_names(ax):
    plots.cut(nx.path_graph(["Ann", "Bo", "Cy"]), [1, 2, 3], ax=ax)
    assert [text.get_text() for text in ax.texts] == ["Ann", "Bo", "Cy"]
    assert ax.get_title() == "2 of 2 edges are cut"
