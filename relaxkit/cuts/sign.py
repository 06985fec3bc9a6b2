"""Odd cliques on variables that keep away from 0, as under `v**2 >= 1`. They need no box.

    (b'v)^2 + sum of (v_i^2 - 1) >= 1    for signs b on an odd number of entries

Where the rows v_i^2 >= 1 are active these are the cliques of the cut polytope. The checker's rule has the proof.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from relaxkit.checker.rules import SignCliques, square_floors
from relaxkit.cuts.family import Family, LiftedMatrix
from relaxkit.cuts.odd_sets import LARGEST, MOST_ENTRIES, NO_CLIQUES, violated_cliques
from relaxkit.modeling.program import Program
from relaxkit.reductions.lift import Lift

_MOST_EXCESS = 0.1
"""The search ignores what v_i^2 exceeds 1 by, so it leaves out variables where that is more than this."""

_VIOLATION = 0.02
"""Cliques that are violated by less are many, and slow the solver by more than they raise the bound."""

_CUTS_PER_MEMBER = 4
"""The most in one round. About as many are active at the end."""

_INSIDE = 1 + 1e-12
"""Keeps each scaled variable at least 1 in size, whatever the rounding."""


class Signs(Family):
    def obstacle(self, program: Program) -> str | None:
        if square_floors(program)[0].any():
            return None
        return "they need variables under a row such as v**2 >= 1, and this model has none"

    def separate(self, lift: Lift, matrix: LiftedMatrix, most: int, rng: np.random.Generator) -> SignCliques:
        program, coordinates = lift.reduced.facts.program, lift.coordinates
        variables, floors = square_floors(program)
        is_undecided = lift.core & (program.lower < 0) & (program.upper > 0) & (coordinates.shift == 0)
        rows = np.append(len(variables) - 1, rng.permutation(is_undecided[variables].nonzero()[0]))[
            :MOST_ENTRIES
        ]
        slopes = np.where(variables[rows] == 0, 1, _INSIDE / np.sqrt(floors[rows]))
        picks = sparse.eye_array(len(matrix.factor), format="csr")[lift.target[variables[rows]]]
        picks = sparse.diags_array(slopes * coordinates.scale[variables[rows]]) @ picks
        X = matrix.between(picks, picks)
        # An entry outside the user's groups is NaN, and no cut may use it.
        kept = ((X.diagonal() < (1 + _MOST_EXCESS) * X[0, 0]) & ~np.isnan(X).any(axis=1)).nonzero()[0]
        if len(kept) < 3:
            return SignCliques(np.zeros((0, LARGEST), dtype=np.int64), np.zeros((0, LARGEST)))
        X, most = X[np.ix_(kept, kept)] / X[0, 0], min(most, _CUTS_PER_MEMBER * len(kept))
        cliques = violated_cliques(X, NO_CLIQUES, most, _VIOLATION, rng)
        places = kept[cliques.clip(0) >> 1]
        return SignCliques(rows[places], np.where(cliques < 0, 0, 1 - 2 * (cliques & 1)) * slopes[places])


FAMILY = Signs()
