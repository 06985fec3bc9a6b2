"""Cuts of a weighted graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

import relaxkit as rk
from relaxkit.linalg.arrays import EPS, Ints, Sparse, totals
from relaxkit.models.inputs import adjacency, by_row, partial_labels, symmetric_matrix

_PROOF_ERROR, _ENOUGH_TO_PROVE = 1e-13, 2e-9
"""As shares of the volume: a proof's rounding errors, and the weight of a cut that loses less than the default
tolerance to them. A higher floor would only make the relaxation slower to solve."""
_DENSE_FROM = 500
"""The nodes from which listing the edges of a dense array would take a good part of the solve."""


def max_cut(A: Any) -> rk.Model:
    """Maximise the weight of the edges between two sides: y'Ly / 4 over spins y, with L the Laplacian.

    `A` is a symmetric matrix of weights, dense or sparse, of either sign, or a NetworkX graph.
    """
    if isinstance(A, np.ndarray) and A.size >= _DENSE_FROM**2:
        A = symmetric_matrix(A, "A")
        L = np.diag(A.sum(axis=1)) - A
    else:
        A = adjacency(A)
        L = sparse.diags_array(A.sum(axis=1)) - A
    m = rk.Model()
    y = m.spin(A.shape[0], name="y")
    m.maximize(y @ (L @ y) / 4)
    return m


def normalized_cut(
    A: Any, labels: Any = None, min_share: float | None = None, *, cap: bool = True
) -> rk.Model:
    """Minimise cut / volume(+) + cut / volume(-), which is s y'Ly / (s^2 - (d'y)^2) with degrees d and s = sum(d).

    Parameters
    ----------
    A : (n, n) symmetric matrix of nonnegative weights, dense or sparse, or NetworkX graph
        A node of degree 0 does not change the cost. It goes to side +1, or to its label.
    labels : (n,) array of +1, -1, and 0 for unknown
        For a NetworkX graph, also a dict by node.
    min_share : float in (0, 0.5]
        The least share of the volume that each side must have.
    cap : bool
        Whether to state that each side holds at least the smallest degree. That is true of every cut, and
        without it the relaxation has no minimiser and equals the spectral bound. Where the weights span many orders of
        magnitude, it also states that a cut has some least weight, without which rounding errors swamp the proof.
    """
    A, labels = adjacency(A), by_row(A, labels, 0, "labels")
    require_cuttable(A)
    if min_share is not None and not 0 < min_share <= 0.5:
        raise rk.ModelError(f"min_share must be above 0 and at most 0.5, not {min_share!r}")
    d = A.sum(axis=1)
    known = np.zeros(len(d)) if labels is None else partial_labels(labels, len(d))
    known = np.where((d == 0) & (known == 0), 1.0, known)
    s, edges = d.sum(), sparse.triu(A, 1).tocoo()
    least = max(d[d > 0].min(), (min_share or 0) * s, min(d[known > 0].sum(), d[known < 0].sum()))

    m = rk.Model()
    y = m.spin(len(d), name="y")
    if known.any():
        m.add(y[known != 0] == known[known != 0], name="labels")
    imbalance = (d @ y) ** 2
    if cap or min_share:
        m.add(imbalance <= (s - 2 * least) ** 2, name="balance")
    crossing = edges.data @ (y[edges.row] - y[edges.col]) ** 2
    if cap and not known.any() and (lightest := _cut_floor(A, least)):
        m.add(crossing >= 4 * lightest, name="crossing")
    m.minimize(s * crossing / (s**2 - imbalance))
    return m


def require_cuttable(A: Sparse) -> None:
    """Raise unless this graph has a normalised cut."""
    edges = A.tocoo()
    if (negative := edges.data < 0).any():
        at = negative.argmax()
        raise rk.ModelError(
            f"weights must not be negative, but A[{edges.row[at]}, {edges.col[at]}] is {edges.data[at]:g}"
        )
    if np.count_nonzero(A.sum(axis=1)) < 2:
        raise rk.ModelError("a normalised cut needs at least two nodes with edges")


def _cut_floor(A: Sparse, least: float) -> float:
    """A weight that every cut reaches, or 0 where that would not help the proof.

    A cut crosses an edge of the heaviest spanning tree. So with c for the lightest of those, it costs at least 4c / s,
    and a relaxed cut with the `least` volume weighs about `least` times that.
    """
    from scipy.sparse.csgraph import minimum_spanning_tree

    d = A.sum(axis=1)
    enough, per_weight = _ENOUGH_TO_PROVE * d.sum(), 4 * least / d.sum()
    if per_weight * A.data.min() > enough:
        return 0.0
    tree = minimum_spanning_tree(-sparse.triu(A, 1))
    lightest = -tree.data.max() if tree.nnz == np.count_nonzero(d) - 1 else 0.0
    is_of_use = lightest > _PROOF_ERROR * d.sum() and per_weight * lightest <= enough
    return float(min(lightest, enough)) if is_of_use else 0.0


def partition_cost(A: Sparse, parts: Ints) -> float:
    """The normalised cut of any number of parts, numbered from 0: the sum over them of cut / volume."""
    edges, count = A.tocoo(), parts.max() + 1
    cuts = totals(parts[edges.row], edges.data * (parts[edges.row] != parts[edges.col]), count)
    volumes = totals(parts[edges.row], edges.data, count)
    return float((cuts[volumes > 0] / volumes[volumes > 0]).sum())


def partition_bound(bounds: Sequence[float]) -> float:
    """A lower bound on `partition_cost`, from a bound b_k on the normalised cut of each part k against the rest.

    A part with the share p_k of the volume has cut / volume >= (1 - p_k) b_k. The shares sum to 1, so the cost is
    at least the sum of all b_k but the largest.
    """
    return sum(max(bound, 0.0) for bound in sorted(bounds)[:-1]) * (1 - (len(bounds) + 1) * EPS)
