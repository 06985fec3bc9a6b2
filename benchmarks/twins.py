"""The same relaxation in relaxkit and in vectorised CVXPY. Each function returns the two builders."""

import cvxpy as cp
import numpy as np
from scipy import sparse

import relaxkit as rk
from benchmarks import generated


def dense_weights(n):
    upper = np.triu(np.random.default_rng(n).random((n, n)), 1)
    return upper + upper.T


def _max_cut(A):
    def theirs():
        X = cp.Variable(A.shape, PSD=True)
        return cp.Problem(cp.Maximize((A.sum() - cp.sum(cp.multiply(A, X))) / 4), [cp.diag(X) == 1])

    return lambda: rk.models.max_cut(A).relax(), theirs


def max_cut(n):
    return _max_cut(dense_weights(n))


def sparse_max_cut(n):
    return _max_cut(generated.random_graph(n, 6, 0))


def _moments(n):
    Z = cp.Variable((n + 1, n + 1), PSD=True)
    return Z[0, 1:], Z[1:, 1:], Z[0, 0] == 1


def box_qp(n):
    rng = np.random.default_rng(n)
    Q, c = rng.normal(size=(n, n)), rng.normal(size=n)

    def ours():
        model = rk.Model()
        x = model.continuous(n, lower=0, upper=1)
        model.minimize(x @ Q @ x + c @ x)
        return model.relax()

    def theirs():
        x, X, unit = _moments(n)
        return cp.Problem(cp.Minimize(cp.sum(cp.multiply(Q, X)) + c @ x), [unit, cp.diag(X) <= x])

    return ours, theirs


def bilinear_rows(n):
    """Twenty constraints x[i] * x[j] <= b for each variable."""
    rng = np.random.default_rng(n)
    (i, j), b = rng.integers(n, size=(2, 20 * n)), rng.uniform(0.1, 1, 20 * n)
    Q = sparse.random_array((n, n), density=5 / n, rng=rng, data_sampler=rng.normal).tocsr()

    def ours():
        model = rk.Model()
        x = model.continuous(n, lower=-1, upper=1)
        model.minimize(x @ Q @ x)
        model.add(x[i] * x[j] <= b)
        return model.relax()

    def theirs():
        X = cp.Variable((n, n), PSD=True)
        return cp.Problem(cp.Minimize(cp.sum(cp.multiply(Q, X))), [cp.diag(X) <= 1, X[i, j] <= b])

    return ours, theirs


def lovasz_theta(n):
    i, j = np.nonzero(np.triu(dense_weights(n) > 0.8))

    def ours():
        model = rk.Model()
        X = model.psd(n)
        model.maximize(X.sum())
        model.add([rk.trace(X) == 1, X[i, j] == 0])
        return model.relax()

    def theirs():
        X = cp.Variable((n, n), PSD=True)
        return cp.Problem(cp.Maximize(cp.sum(X)), [cp.trace(X) == 1, X[i, j] == 0])

    return ours, theirs
