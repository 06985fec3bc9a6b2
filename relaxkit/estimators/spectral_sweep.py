"""A quick guess at what cutting a cluster would cost, which says whether its relaxation is worth solving yet.

The nodes are sorted by an eigenvector x of L x = lambda D x, and the best threshold gives a cut (Shi and Malik,
Normalized cuts and image segmentation, 2000).
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse

from relaxkit.linalg.arrays import Floats, Sparse, totals
from relaxkit.linalg.laplacians import laplacian_factors
from relaxkit.linalg.ordering import factor_entries

_VECTORS = 3
"""Those of the least eigenvalues. The first is constant, unless the cluster is disconnected."""

_DENSE_UP_TO, _UNCHECKED_UP_TO = 100, 1000
"""The orders up to which a dense solve is quicker, and up to which any sparse factorisation is cheap."""

_MOST_FILL = 10
"""The factor's entries for each of the graph's. With more, a guess would take longer than the relaxation."""

_SHIFT, _TOL = 1e-10, 1e-3
"""The shift is well above rounding errors, and below the cost of almost any cut. A sweep needs few digits."""


def swept_increase(inner: Sparse, outer: Floats) -> float:
    """How much the best sweep cut adds to the cost of the partition; 0 if there is no quick guess.

    Parameters
    ----------
    inner : (n, n) sparse array
        The edges within the cluster.
    outer : (n,) array
        The weight of each node's other edges.
    """
    degrees = inner.sum(axis=1) + outer
    if not (has_edges := degrees > 0).all():
        inner, outer, degrees = inner[has_edges][:, has_edges], outer[has_edges], degrees[has_edges]
    count = len(degrees)
    if count < 2 or (count > _UNCHECKED_UP_TO and factor_entries(inner) > _MOST_FILL * inner.nnz):
        return 0.0
    edges = inner.tocoo()
    return min(_sweep(edges, outer, degrees, x) for x in _eigenvectors(edges, outer, degrees).T)[1]


def _eigenvectors(edges: sparse.coo_array, outer: Floats, degrees: Floats) -> Floats:
    from scipy.sparse.linalg import LinearOperator, eigsh

    units = degrees**-0.5
    links = sparse.csc_array((edges.data * units[edges.row] * units[edges.col], edges.coords), edges.shape)
    laplacian = sparse.diags_array(1 - outer / degrees + _SHIFT, format="csc") - links
    if len(degrees) <= _DENSE_UP_TO:
        vectors = linalg.eigh(laplacian.toarray(), subset_by_index=(0, min(_VECTORS, len(degrees)) - 1))[1]
    else:
        solve = laplacian_factors(laplacian).solve
        start = np.random.default_rng(0).normal(size=len(degrees))
        vectors = eigsh(LinearOperator(edges.shape, solve, dtype=float), _VECTORS, v0=start, tol=_TOL)[1]
    return np.asarray(units[:, None] * vectors)


def _sweep(edges: sparse.coo_array, outer: Floats, degrees: Floats, x: Floats) -> tuple[float, float]:
    """The least normalised cut within the cluster at any threshold on x, and what that cut adds to the partition."""
    order = np.argsort(x)
    rank = np.argsort(order)
    changes = totals(rank[edges.row], edges.data * np.sign(rank[edges.col] - rank[edges.row]), len(x))
    # Each side is summed from its own end, so that a tiny one keeps its digits.
    volumes, leaving = (
        np.array([values.cumsum()[:-1], values[::-1].cumsum()[-2::-1]])
        for values in (degrees[order], outer[order])
    )
    cuts = np.where(volumes[0] < volumes[1], changes.cumsum()[:-1], -changes[::-1].cumsum()[-2::-1]).clip(0)
    costs = (cuts / volumes).sum(axis=0)
    best = costs.argmin()
    return costs[best], costs[best] + (leaving / volumes)[:, best].sum() - outer.sum() / degrees.sum()
