"""The walk for two-valued variables, against the general walk and against the cost of its own point."""

import numpy as np
import pytest
from scipy import sparse

import relaxkit as rk
from relaxkit.rounding import walks
from relaxkit.rounding.flips import flips, walk_by_flips
from relaxkit.rounding.kernel import walk
from relaxkit.rounding.landscape import Landscape
from relaxkit.solve.recipe import Recipe


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("kind", "density"), [("spin", 1), ("binary", 1), ("binary", 0.02)])
def test_it_ends_where_the_general_walk_does(kind, density, seed):
    rng, model = np.random.default_rng(seed), rk.Model()
    n = 25 if density == 1 else 90
    y = getattr(model, kind)(n)
    Q = sparse.random_array((n, n), density=density, rng=rng, data_sampler=rng.normal)
    model.minimize(y @ Q @ y + rng.normal(size=n) @ y)
    landscape = Landscape(Recipe.plain(model.compile()).reduced)
    start, movable = landscape.placed(np.append(1, rng.normal(size=n))), landscape.movable.nonzero()[0]
    ours, general = (walks._walker(landscape, start, seed) for _ in range(2))
    cooling = np.geomspace(0.4, 0.05, 6)
    walk_by_flips(flips._function, landscape.tables, ours, movable, cooling, 30)
    walk._function(landscape.tables, general, movable, movable[:0], cooling, 30)
    assert ours.best.tolist() == general.best.tolist()
    assert ours.record[0] == pytest.approx(landscape.program.cost_at(ours.best))
    assert ours.record[0] < landscape.program.cost_at(start)
