"""Triangle inequalities: of three signs, at least two agree.

`1 + s * X[i, j] + t * X[i, k] + s * t * X[j, k] >= 0` for signs s and t, on any variables in [-1, 1] and the
constant (Padberg, 1989; Burer and Letchford, 2009). Each pair (i, j) proposes its best k.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from relaxkit.checker.rules import Cliques
from relaxkit.cuts.family import ENTRIES_AT_ONCE, Family, LiftedMatrix
from relaxkit.linalg.arrays import Ints
from relaxkit.modeling.program import Program
from relaxkit.reductions.lift import Lift

_MOST_TRIPLES = 6e7
"""About half a second's scan. It covers all triples of 500 variables."""

_LARGEST_DENSE = 3000


class Triangles(Family):
    needs_spins = True

    def obstacle(self, program: Program) -> str | None:
        if np.isfinite(program.upper - program.lower)[1:].any():
            return None
        return "they need variables with two values or with bounds on both sides, and this model has none"

    def separate(self, lift: Lift, matrix: LiftedMatrix, most: int, rng: np.random.Generator) -> Cliques:
        variables = np.append(0, lift.fitted.nonzero()[0])
        nodes, count = lift.target[variables], len(variables)
        first, second = _pairs(lift, nodes, rng)
        picks = sparse.eye_array(len(matrix.factor), format="csr")[nodes]
        whole = matrix.between(picks, picks) if count <= _LARGEST_DENSE else None
        one, found = float(matrix.factor[0] @ matrix.factor[0]), [np.zeros((6, 0))]
        for start in range(0, len(first), step := ENTRIES_AT_ONCE // count + 1):
            i, j = first[start : start + step], second[start : start + step]
            row_i, row_j = (
                matrix.between(picks[end], picks) if whole is None else whole[end] for end in (i, j)
            )
            each = np.arange(len(i))
            for s in (1, -1):
                total = row_i + s * row_j
                size = np.abs(total)
                size[np.isnan(size)] = size[each, i] = size[each, j] = -np.inf
                k = size.argmax(axis=1)
                slack = one + s * row_i[each, j] - size[each, k]
                t = np.where(total[each, k] > 0, -1, 1)
                found.append(np.array([slack, i, j, k, np.full(len(i), s), t])[:, slack < 0])
        table = np.hstack(found)
        # A triple is found from up to three of its pairs.
        table = table[:, np.argsort(table[0], kind="stable")[: 3 * most]]
        return Cliques(
            variables[table[1:4].T.astype(np.int64)], np.column_stack([np.ones(table.shape[1]), *table[4:]])
        )


def _pairs(lift: Lift, nodes: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """All pairs of nodes or, where those are too many, a fresh sample of the pairs that the cost links."""
    count, cost = len(nodes), lift.coordinates.cost.functions
    if count**3 <= 2 * _MOST_TRIPLES:
        first, second = np.triu_indices(count, 1)
        return first, second
    most = int(_MOST_TRIPLES / count)
    if len(cost.factors) and lift.coordinates.cost_matrix.is_dense:
        # A dense matrix is held in factors, so its terms name no pairs.
        links = rng.integers(count, size=(2, most))
    else:
        place = np.full(len(cost.factors) + lift.program.width, -1)
        place[nodes] = np.arange(count)
        links = place[np.array([cost.left, cost.right])]
    pairs = np.unique(np.sort(links, axis=0), axis=1)
    pairs = pairs[:, (pairs[0] >= 0) & (pairs[0] < pairs[1])]
    first, second = pairs[:, np.sort(rng.permutation(pairs.shape[1])[:most])]
    return first, second


FAMILY = Triangles()
