"""A first point for a model with Euclidean norms, whose hidden variables can trap the local search."""

from __future__ import annotations

import numpy as np

from relaxkit.linalg.arrays import Floats, marked
from relaxkit.modeling.definitions import Operation
from relaxkit.rounding.incumbent import Incumbent
from relaxkit.rounding.subproblem import Subproblem


def has_norms(incumbent: Incumbent) -> bool:
    """A norm t has the row t**2 >= u @ u. A soft penalty lets t fall to 0, where no slope brings it back."""
    definitions = incumbent.reduced.facts.original.definitions
    return any(definition.operation is Operation.ROOT for definition in definitions)


def offer_ignoring_hidden(incumbent: Incumbent, z: Floats) -> None:
    """Offer the nearest point that keeps the rows with no hidden variable. The hidden ones then take their values."""
    landscape = incumbent.landscape
    rows, is_hidden = landscape.rows, np.arange(len(z)) >= incumbent.reduced.facts.original.visible
    on_hidden = np.append(is_hidden, rows.factors[:, is_hidden[: rows.factors.shape[1]]].any(axis=1))
    is_kept = ~marked(rows.row[on_hidden[rows.left] | on_hidden[rows.right]], rows.count)
    problem = Subproblem(landscape, z, landscape.continuous & ~is_hidden, is_kept)
    with np.errstate(all="ignore"):
        incumbent.offer(problem.point(problem.repaired(problem.start, incumbent.allowance)))
