"""A first point for a model with Euclidean norms, if the polish has found none.

A norm t has the row t**2 >= u @ u. Its relaxation sees only first moments, which symmetry may leave at 0, and a soft
penalty lets t fall there too. No slope brings it back. So the rows with no hidden variable are repaired by themselves.
"""

from __future__ import annotations

import numpy as np

from relaxkit.linalg.arrays import Floats, marked
from relaxkit.modeling.definitions import Operation
from relaxkit.rounding.candidates import scattered
from relaxkit.rounding.heuristic import Heuristic, Round
from relaxkit.rounding.incumbent import Incumbent
from relaxkit.rounding.polishing import polished
from relaxkit.rounding.subproblem import Subproblem


def around_norms(current: Round) -> None:
    incumbent = current.incumbent
    definitions = incumbent.reduced.facts.original.definitions
    if incumbent.point is not None or all(own.operation is not Operation.ROOT for own in definitions):
        return
    _offer_ignoring_hidden(incumbent, scattered(incumbent.landscape, current.points[:1], incumbent.rng)[0])
    if incumbent.point is not None and incumbent.landscape.needs_polish:
        polished(incumbent, incumbent.reduced.centred(incumbent.point), is_close=True)


def _offer_ignoring_hidden(incumbent: Incumbent, z: Floats) -> None:
    """Offer the nearest point that keeps the rows with no hidden variable. The hidden ones then take their values."""
    landscape = incumbent.landscape
    rows, is_hidden = landscape.rows, np.arange(len(z)) >= incumbent.reduced.facts.original.visible
    on_hidden = np.append(is_hidden, rows.factors[:, is_hidden[: rows.factors.shape[1]]].any(axis=1))
    is_kept = ~marked(rows.row[on_hidden[rows.left] | on_hidden[rows.right]], rows.count)
    problem = Subproblem(landscape, z, landscape.continuous & ~is_hidden, is_kept)
    incumbent.offer(problem.point(problem.repaired(problem.start, incumbent.allowance)))


HEURISTIC = Heuristic(55, around_norms)
