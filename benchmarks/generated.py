"""Fresh instances. The same size and seed give the same data."""

import numpy as np
from scipy import sparse
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

import relaxkit as rk


def _graph(n, i, j, weights):
    upper = sparse.csr_array((weights[i != j], (np.minimum(i, j)[i != j], np.maximum(i, j)[i != j])), (n, n))
    return (upper + upper.T).tocsr()


def random_graph(n, degree, seed):
    i, j = np.random.default_rng([seed, n]).integers(n, size=(2, n * degree // 2))
    return _graph(n, i, j, np.ones(len(i)))


def torus(n, seed, dimensions=2):
    """A periodic mesh of about n nodes, with weights of +1 and -1."""
    side = round(n ** (1 / dimensions))
    grid = np.arange(side**dimensions).reshape([side] * dimensions)
    i, j = np.tile(grid.ravel(), dimensions), np.ravel([np.roll(grid, 1, axis) for axis in range(dimensions)])
    return _graph(grid.size, i, j, np.random.default_rng([seed, n]).choice([-1.0, 1.0], len(i)))


def lattice_qubo(n, seed):
    """The couplings of a torus, and a cost from -2 to 2 for each variable."""
    couplings = torus(n, seed)
    costs = np.random.default_rng([seed, n, 1]).uniform(-2, 2, couplings.shape[0])
    return (couplings + sparse.diags_array(costs)).tocsr()


def triangulation(n, seed):
    corners = Delaunay(np.random.default_rng([seed, n]).random((n, 2))).simplices.astype(np.int64)
    return _graph(n, corners.ravel(), np.roll(corners, 1, 1).ravel(), np.ones(corners.size)).sign()


def symmetric(n, density, seed):
    """Whole numbers from -100 to 100, as in the Biq Mac and BoxQP libraries."""
    rng = np.random.default_rng([seed, n])
    upper = np.triu(rng.integers(-100, 101, (n, n)) * (rng.random((n, n)) < density)).astype(float)
    Q = upper + np.triu(upper, 1).T
    return Q if density > 0.3 else sparse.csr_array(Q)


def gaussian_kernel(X, width=1.0):
    """The width is in units of the median distance."""
    squares = cdist(X, X, "sqeuclidean")
    return np.exp(-squares / (2 * width**2 * np.median(squares)))


def clouds(n, seed):
    """Two overlapping classes in ten dimensions."""
    classes = np.resize([1.0, -1.0], n)
    return np.random.default_rng([seed, n]).normal(size=(n, 10)) + 0.4 * classes[:, None], classes


def ellipsoids(n, count, seed):
    """A builder of an indefinite quadratic on the intersection of dense ellipsoids."""
    rng = np.random.default_rng([seed, n])
    Q, c, roots = rng.normal(size=(n, n)), rng.normal(size=n), rng.normal(size=(count, n, n)) / n**0.5
    shapes, centres = roots @ roots.mT + 0.1 * np.eye(n), rng.normal(size=(count, n)) / n**0.5

    def build():
        model = rk.Model()
        x = model.continuous(n)
        model.minimize(x @ Q @ x + c @ x)
        model.add([x @ shape @ x + centre @ x <= 1 for shape, centre in zip(shapes, centres, strict=True)])
        return model

    return build


def banded(n, seed):
    """A builder of a banded quadratic on a box, with a bilinear constraint on each pair of neighbours."""
    rng = np.random.default_rng([seed, n])
    Q, c = (
        sparse.diags_array([rng.normal(size=n - k) for k in range(4)], offsets=range(4)),
        rng.normal(size=n),
    )

    def build():
        model = rk.Model()
        x = model.continuous(n, lower=-1, upper=1)
        model.add(x[:-1] * x[1:] <= 0.5)
        model.minimize(x @ Q @ x + c @ x)
        return model

    return build
