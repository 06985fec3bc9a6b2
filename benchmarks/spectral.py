"""`NormalizedCut` beside scikit-learn's `SpectralClustering`: on networks, images and graphs of nearest neighbours."""

import statistics
import time
from functools import partial

import numpy as np
from PIL import Image
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn import datasets
from sklearn.cluster import SpectralClustering
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.neighbors import kneighbors_graph

from benchmarks.page import Table
from benchmarks.timing import instances, measured
from relaxkit.estimators import NormalizedCut
from relaxkit.formats import read_graph
from relaxkit.models.graph_cuts import partition_cost

POINTS, NEIGHBOURS = 6000, 10
CONTRAST, LEAST_WEIGHT = 10, 1e-6
"""As in scikit-learn's example of segmenting coins."""


def pixel_graph(brightness):
    """Neighbouring pixels weigh exp(-CONTRAST * difference / the image's deviation) + LEAST_WEIGHT."""
    edges, values = sparse.triu(grid_to_graph(*brightness.shape), 1).tocoo(), brightness.ravel()
    weights = np.exp(-CONTRAST * np.abs(values[edges.row] - values[edges.col]) / values.std()) + LEAST_WEIGHT
    upper = sparse.csr_array((weights, (edges.row, edges.col)), shape=edges.shape)
    return upper + upper.T


def photograph(name, height, width):
    grey = Image.fromarray(datasets.load_sample_image(f"{name}.jpg")).convert("F")
    return pixel_graph(np.asarray(grey.resize((width, height)), dtype=float))


def patches(seed, height, width):
    """Four noisy patches, and one pixel in a hundred far too bright. The best cut weighs next to nothing."""
    rng, pixels = np.random.default_rng(seed), np.indices((height, width)).transpose(1, 2, 0)
    centres = rng.uniform(0, [height, width], (4, 2))
    patch = ((pixels[:, :, None] - centres) ** 2).sum(axis=3).argmin(axis=2)
    return pixel_graph(patch + 0.05 * rng.normal(size=patch.shape) + 9 * (rng.random(patch.shape) < 0.01))


def neighbour_graph(X):
    """The one that `SpectralClustering` makes."""
    links = sparse.csr_array(kneighbors_graph(X, NEIGHBOURS))
    return (links + links.T) / 2


def networks(seed):
    for name, (path, facts) in instances("graphs").items():
        if facts["components"] == "1":
            yield name, lambda path=path: sparse.csr_array(read_graph(path).adjacency)


def images(seed):
    for size in (42, 64), (256, 256):
        for name in "china", "flower":
            yield "{} {} x {}".format(name, *size), partial(photograph, name, *size)
        yield "patches {} x {}".format(*size), partial(patches, seed, *size)


def neighbours(seed):
    rng = np.random.default_rng(seed)
    for name, X in {
        "two moons": datasets.make_moons(POINTS, noise=0.12, random_state=seed)[0],
        "square": rng.random((POINTS, 2)),
        "Swiss roll": datasets.make_swiss_roll(POINTS, noise=0.5, random_state=seed)[0],
        "cube": rng.random((POINTS, 3)),
        "blobs in 5 dimensions": datasets.make_blobs(POINTS, 5, cluster_std=4, random_state=seed)[0],
    }.items():
        yield name, partial(neighbour_graph, X)


def spectral_bound(A):
    """The second least eigenvalue of the normalised Laplacian, as the Rayleigh quotient of its vector."""
    d, edges = A.sum(axis=1), sparse.triu(A, 1).tocoo()
    D = sparse.diags_array(d, format="csc")
    values, vectors = eigsh(D - A, 2, D, sigma=-1e-9)
    x = vectors[:, values.argmax()] - d @ vectors[:, values.argmax()] / d.sum()
    return edges.data @ (x[edges.row] - x[edges.col]) ** 2 / (d @ x**2)


def compared(family, parts, options):
    costs = "Status", "Spectral bound", "Our bound", "Bounds' ratio", "Our cut", "Its cut"
    table = Table(f"spectral {family.__name__}", "Graph", *costs, "Our seconds", "Its seconds", "Ours / its")
    for name, build in family(options.seed):
        if options.wants(name):
            A = build()
            A.indices, A.indptr = A.indices.astype(np.int32), A.indptr.astype(np.int32)
            ours = NormalizedCut(parts, affinity="precomputed")
            theirs = SpectralClustering(parts, affinity="precomputed", random_state=0)
            seconds = [measured(partial(model.fit, A), 1, time.process_time)[0] for model in (ours, theirs)]
            status = ", ".join(sorted({str(result.status) for result in ours.results_}))
            spectral, bound = spectral_bound(A), ours.results_[0].bound
            cuts = ours.cost_, partition_cost(A, theirs.labels_)
            figures = spectral, bound, f"{bound / spectral:.5f}", *cuts, *seconds, seconds[0] / seconds[1]
            table.add(name, status, *figures)
    if table.rows:
        ratios = [float(row["Ours / its"]) for row in table.rows]
        weakest = min(float(row["Bounds' ratio"]) for row in table.rows)
        cheaper = sum(float(row["Our cut"]) <= float(row["Its cut"]) for row in table.rows)
        table.note(
            f"We take {statistics.geometric_mean(ratios):.1f} times as long, and at most {max(ratios):.1f} times. "
            f"Our bound is at least {weakest:.4f} of the spectral one, and our cut costs no more than its cut on "
            f"{cheaper} of {len(ratios)} graphs."
        )
    return table


def tables(options):
    NormalizedCut(affinity="precomputed").fit(patches(0, 40, 40))  # Loads the compiled loops.
    return [compared(*case, options) for case in ((networks, 2), (images, 4), (neighbours, 2))]
