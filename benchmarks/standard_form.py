"""Each relaxation as the peers get it, written apart from relaxkit's lift wherever a better form is known."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

import relaxkit as rk
from relaxkit.formats.conic_files import sdpa_export
from relaxkit.formats.sdpa import SdpaFile
from relaxkit.models.kernel_learning import combination


@dataclass(frozen=True, eq=False)
class Sdp:
    """Maximise <F[0], Y> subject to <F[k], Y> = cost[k - 1]. The relaxation's value is `offset + scale * that`."""

    content: SdpaFile
    scale: float = 1.0
    offset: float = 0.0
    has_unit_diagonal: bool = False

    def value(self, theirs):
        return self.offset + self.scale * theirs

    @property
    def order(self):
        return max(self.content.orders)


def exported(relaxation):
    """Our own presolved relaxation, in the orientation with fewer unknowns."""
    return Sdp(*sdpa_export(relaxation, compact=True))


def _maximum(gain, orders, cost, constraints, sign=1.0, **facts):
    """`constraints` are runs of (matrix, block, row, column, value). The gain is scaled to a largest entry of 1."""
    gain = sparse.triu(sparse.coo_array(gain)).tocoo()
    unit = np.abs(gain.data).max()
    runs = [(0, 0, gain.row, gain.col, gain.data / unit), *constraints]
    columns = [
        np.concatenate(parts) for parts in zip(*(np.broadcast_arrays(*run) for run in runs), strict=True)
    ]
    by_matrix = np.argsort(columns[0], kind="stable")
    content = SdpaFile(orders, np.asarray(cost, dtype=float), *(column[by_matrix] for column in columns))
    return Sdp(content, sign * unit, **facts)


def over_signs(Q, sense, constant=0.0):
    """The relaxation of y'Qy + constant over spins y."""
    n, sign, at = Q.shape[0], 1 if sense == "max" else -1, np.arange(Q.shape[0])
    off_diagonal, offset = sparse.triu(sparse.coo_array(Q), 1), constant + Q.diagonal().sum()
    rows = [(1 + at, 0, at, at, 1.0)]
    return _maximum(sign * off_diagonal, [n], np.ones(n), rows, sign, offset=offset, has_unit_diagonal=True)


def max_cut(A):
    return over_signs(-A / 4, "max", A.sum() / 4)


def _centred(Q, c):
    """x'Qx + c'x as z'Mz, where z = (1, 2 x - 1)."""
    Q = sparse.csr_array((Q + Q.T) / 2)
    slope = (Q.sum(axis=1) + c)[None] / 4
    return sparse.block_array(
        [[np.array([[Q.sum() / 4 + c.sum() / 2]]), slope], [slope.T, Q / 4]], format="csr"
    )


def qubo(Q):
    """As max-cut on one more node, which the mixing method takes too."""
    return over_signs(_centred(Q, np.zeros(Q.shape[0])), "min")


def box_qp(Q, c):
    """Maximise x'Qx + c'x on the unit box."""
    M, at = _centred(Q, c).tolil(), np.arange(len(c) + 1)
    offset, M[0, 0] = M[0, 0], 0
    rows = [(1 + at, 0, at, at, 1.0), (1 + at[1:], 1, at[:-1], at[:-1], 1.0)]
    return _maximum(M, [len(at), -len(c)], np.ones(len(at)), rows, offset=offset)


def s3vm(K, labels, C):
    """The squared hinge. The constant has the last row of the matrix."""
    n, at = len(K), np.arange(len(K))
    margins = 1 + at, 0, at, np.where(labels == 0, at, n), np.where(labels == 0, 1.0, labels / 2)
    rows = [margins, (1 + at, 1, at, at, -1.0), ([n + 1], 0, n, n, 1.0)]
    return _maximum(-np.linalg.inv(K + np.eye(n) / (2 * C)) / 2, [n + 1, -n], np.ones(n + 1), rows, -1.0)


def normalized_cut(A):
    """Minimise <L, G> / s subject to d'Gd / s^2 = q - 1, diag(G) = q and a cap on q, with degrees d that sum to s."""
    d, n, at = A.sum(axis=1), A.shape[0], np.arange(A.shape[0])
    s, least = d.sum(), d.min()
    most = s**2 / (4 * least * (s - least))
    rows = [
        (2 + at, 0, at, at, 1.0),
        (1 + np.arange(n + 1), 1, 0, 0, -1.0),
        (n + 2, 1, [0, 1], [0, 1], 1 / most),
    ]
    i, j = np.triu_indices(n)
    rows.append((1, 0, i, j, d[i] * d[j] / s**2))
    cost = [-1, *np.zeros(n), 1]
    return _maximum((A - sparse.diags_array(d)) / s, [n, -2], cost, rows, -1.0)


def theta(A):
    """Lovász's number: maximise the sum of X subject to a trace of 1, and X[i, j] = 0 on each edge."""
    n, edges = A.shape[0], sparse.triu(A, 1).tocoo()
    rows = [(1, 0, np.arange(n), np.arange(n), 1.0), (2 + np.arange(edges.nnz), 0, edges.row, edges.col, 1.0)]
    return _maximum(np.ones((n, n)), [n], np.eye(1, 1 + edges.nnz)[0], rows)


def equipartition(A):
    """Minimise <L, X> / 4 subject to a unit diagonal, and entries that sum to 0."""
    n, at = A.shape[0], np.arange(A.shape[0])
    rows = [(1, 0, *np.triu_indices(n), 1.0), (2 + at, 0, at, at, 1.0)]
    return _maximum((A - sparse.diags_array(A.sum(axis=1))) / 4, [n], np.append(0, np.ones(n)), rows, -1.0)


def fusion(kernels, y, C, trace):
    """The paper's matrix inequality. The last weight follows from the trace, since the peers have no equalities."""
    m, n = rk.Model(), len(y)
    traces = np.trace(kernels, axis1=1, axis2=2)
    mu, t, delta = m.continuous(len(kernels) - 1), m.continuous(), m.continuous(n, lower=0)
    weights = rk.concatenate([mu, (trace - traces[:-1] @ mu) / traces[-1]])
    g = 1 + m.continuous(n, lower=0) - delta + m.continuous() * y
    m.add(rk.block([[combination(kernels, weights) * np.outer(y, y), g[:, None]], [g, t]]) >> 0)
    m.minimize(t + 2 * C * delta.sum())
    return exported(m.relax("full"))
