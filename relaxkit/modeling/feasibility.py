"""The one rule for what is feasible, which every point of every solver must pass.

Bounds and discrete values hold exactly. A row may be missed by what a tiny move of the continuous variables would
mend, plus a few roundings in evaluating it. Both are measured by the row's slopes at the point, so scaling a row,
shifting a variable, widening a box or raising a big-M lets nothing more pass. A hidden variable has no move of its
own: it has exactly its function's value, and follows the user's variables by the chain rule.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from relaxkit.cones import packed_entry, packing_scale, unpack
from relaxkit.linalg import banded
from relaxkit.linalg.arrays import EPS, Floats, Ints, Sparse, marked, totals
from relaxkit.linalg.compensated import exact_values
from relaxkit.linalg.dense import cholesky
from relaxkit.linalg.quadratics import Quadratics
from relaxkit.modeling.definitions import sensitivities

if TYPE_CHECKING:
    from relaxkit.modeling.program import Program

MOVE = 1e-6
"""How far a continuous variable may be from a place that keeps a row; that share of its range, if under 1."""

_CREDITED = 0.5
"""The share of that move whose slope is counted. Along a curved row, a move mends only half of what its slope says."""

_ROUNDING = 4 * EPS
_LARGEST = 1e100
"""Beyond this a square may overflow."""
_VECTORS_PER_BATCH = 8
"""Each eigenvector needs a number for each entry of its matrix, and a point of low rank has hundreds."""
_BANDED_FROM, _BANDED_ENTRIES_PER_ROW = 500, 4
"""A matrix this large and this sparse is mostly a mesh, whose band is far quicker to factorise than the whole."""


def is_feasible(program: Program, z: Floats, ranges: Floats | None = None) -> bool:
    """Whether the point z = (1, x) keeps the program's bounds, discrete values and constraints.

    `ranges` are the variables' true ranges, where the rows show them to be narrower than the box.
    """
    if not ((np.abs(z) < _LARGEST) & (z == program.completed(program.snapped(z)))).all():
        return False
    if (denominator := program.denominator) is not None:
        value = denominator.at(z)[0]
        if not value > _error_bounds(denominator, z)[0]:
            rounding = _rounding(program, denominator, denominator.jacobian(z), z)
            if not exact_values(denominator, z)[0] > rounding[0]:
                return False
    declared = np.minimum(program.upper - program.lower, 1)
    moves = (
        _CREDITED * MOVE * ~program.discrete * (declared if ranges is None else np.minimum(declared, ranges))
    )
    return all((miss <= allowed).all() for miss, allowed in _misses(program, z, moves))


def violation(program: Program, z: Floats) -> float:
    """The most by which z misses a constraint, in that constraint's units. For a matrix it is an eigenvalue."""
    values = program.rows.at(z)
    doubtful = _doubtful_rows(program, values, z)
    values[doubtful] = exact_values(program.rows.take(doubtful), z)
    return float(program.cones.shortfall(values).max(initial=0))


def _error_bounds(functions: Quadratics, z: Floats) -> Floats:
    """Upper bounds on the errors of `functions.at(z)`."""
    roundings = functions.lengths + 4 + 2 * functions.factors.shape[1]
    return np.asarray(EPS * roundings * functions.absolute().at(np.abs(z)))


def _doubtful_rows(program: Program, values: Floats, z: Floats) -> Ints:
    """The rows that plain arithmetic does not show to hold, and the entries of matrices that may have cancelled."""
    rows, cones = program.rows, program.cones
    is_doubtful = marked(rows.row[rows.left != 0], cones.size)
    is_doubtful[: cones.linear] = ~(values[: cones.linear] >= _error_bounds(rows.first(cones.linear), z))
    is_doubtful[: cones.zero] = True
    return is_doubtful.nonzero()[0]


def _misses(program: Program, z: Floats, moves: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Batches of misses, each with what is allowed."""
    rows, cones = program.rows, program.cones
    if not rows.count:
        return
    values = rows.at(z)
    doubtful = _doubtful_rows(program, values, z)
    values[doubtful] = exact_values(rows.take(doubtful), z)
    missed = doubtful[doubtful < cones.linear]
    missed = missed[np.where(missed < cones.zero, values[missed] != 0, ~(values[missed] >= 0))]
    if len(missed):
        functions = rows.take(missed).pruned().scaled(-np.sign(values[missed]))
        slopes = functions.jacobian(z)
        yield (
            np.abs(values[missed]),
            _mended(program, slopes, z, moves) + _rounding(program, functions, slopes, z),
        )
    for order, start in zip(cones.semidefinite, cones.semidefinite_starts, strict=True):
        end = start + order * (order + 1) // 2
        if not _is_definite(values[start:end], order):
            own = np.arange(start, end)
            yield from _matrix_misses(program, rows.take(own), unpack(values[own], order), z, moves)


def _is_definite(packed: Floats, order: int) -> bool:
    used = (packed != 0).nonzero()[0]
    if order < _BANDED_FROM or len(used) > _BANDED_ENTRIES_PER_ROW * order:
        return cholesky(unpack(packed, order)) is not None
    row, column = packed_entry(used)
    return banded.is_definite(row, column, packed[used] / packing_scale(row, column), order)


def _mended(program: Program, slopes: Floats | Sparse, z: Floats, moves: Floats) -> Floats:
    """How much each function can rise in a move that stays within the bounds."""
    if program.definitions:
        slopes = slopes @ sensitivities(program.definitions, z)
    up, down = np.minimum(moves, program.upper - z), np.minimum(moves, z - program.lower)
    return np.asarray((abs(slopes) @ (up + down) + slopes @ (up - down)) / 2)


def _rounding(program: Program, functions: Quadratics, slopes: Sparse, z: Floats) -> Floats:
    """A few roundings of each continuous variable, and of each coefficient that is not a whole number."""
    is_inexact = (functions.weight % 1 != 0) | functions.factored
    continuous, discrete = np.abs(z) * ~program.discrete, np.abs(z) * program.discrete
    continuous[0] = 0
    # Products may have been multiplied out, and then their terms say nothing of the row's sensitivity.
    has_products = marked(functions.row[functions.left != 0], functions.count)
    by_slopes = (abs(slopes) @ discrete) * marked(functions.row[is_inexact], functions.count)
    by_terms = functions.where(is_inexact).absolute().at(np.abs(z))
    return np.asarray(_ROUNDING * (abs(slopes) @ continuous + np.where(has_products, by_slopes, by_terms)))


def _matrix_misses(
    program: Program, entries: Quadratics, matrix: Floats, z: Floats, moves: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """Each negative eigenvalue, with its eigenvector v, is the miss of the row `v' M(x) v >= 0`."""
    if not np.isfinite(matrix).all():
        yield np.ones(1), np.zeros(1)
        return
    slopes = entries.jacobian(z)
    used = np.diff(slopes.indptr).nonzero()[0]
    (i, j), slopes, order = packed_entry(used), slopes[used], len(matrix)
    rounding = _rounding(program, entries.take(used), slopes, z)
    # On a balanced diagonal, a large entry does not hide a miss among small ones.
    slack = totals(i, (i == j) * (_mended(program, slopes, z, moves) + rounding), order)
    sizes = np.abs(matrix.diagonal()) + slack
    scale = 1 / np.sqrt(np.maximum(sizes, EPS**2 * np.abs(matrix).max() or 1.0))
    balanced = matrix * np.outer(scale, scale)
    eigenvalues, vectors = linalg.eigh(balanced, subset_by_value=(-np.inf, 0))
    in_eigenvalues = _ROUNDING * order * np.abs(balanced).max()
    vectors = (vectors * scale[:, None])[:, eigenvalues < -in_eigenvalues]
    # The lowest first, since they mostly decide it.
    for first in range(0, vectors.shape[1], _VECTORS_PER_BATCH):
        batch = vectors[:, first : first + _VECTORS_PER_BATCH]
        weights = (batch[i] * batch[j]).T * packing_scale(i, j)
        mended = _mended(program, weights @ slopes, z, moves)
        yield -eigenvalues[first:][: len(weights)], mended + np.abs(weights) @ rounding + in_eigenvalues
