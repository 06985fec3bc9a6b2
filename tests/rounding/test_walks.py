"""What the search spares itself on the cut of a sparse graph."""

import networkx as nx
import numpy as np

import relaxkit as rk
from relaxkit.rounding.landscape import Landscape
from relaxkit.rounding.walks import _near_cut


def test_only_spins_near_the_boundary_move_unless_a_label_breaks_the_symmetry():
    path, z = nx.path_graph(200), np.append(1.0, np.where(np.arange(200) < 50, 1.0, -1.0))
    free, labelled = (
        Landscape(rk.models.normalized_cut(path, labels).relax().recipe.reduced) for labels in (None, {0: 1})
    )
    assert (free.is_mirrored, labelled.is_mirrored) == (True, False)
    assert (_near_cut(free, z) - 1).tolist() == [47, 48, 49, 50, 51, 52]
    assert _near_cut(labelled, z) is None
