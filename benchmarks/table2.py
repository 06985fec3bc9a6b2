"""Table 2 of Bai, Chen and Niu: test errors in % with 100 labels, each beside the published figure.

The paper's relaxation always has the value 0, so its labels depend on the solver, and the paper's was SeDuMi.
"""

import argparse

import numpy as np
from sklearn.metrics import euclidean_distances
from sklearn.metrics.pairwise import linear_kernel
from sklearn.svm import SVC

from relaxkit.datasets import load_ssl_book
from relaxkit.estimators import S3VMClassifier
from relaxkit.models import s3vm_relaxation
from timing import print_row

PUBLISHED = {
    "g241c": (47.48, 30.95, 35.81),
    "g241d": (46.28, 30.33, 35.74),
    "USPS": (45.74, 13.51, 15.76),
    "COIL2": (48.47, 19.40, 20.1),
    "BCI": (31.44, 31.33, 43.28),
    "Text": (41.90, 32.85, 47.46),
}
"""The relaxation with the linear and the Gaussian kernel, and the supervised SVM."""


def gaussian(X):
    squares = euclidean_distances(X, squared=True)
    return np.exp(-squares / (2 * np.median(squares[np.triu_indices_from(squares, 1)])))


def bai_blocks(K, y, C, options):
    """The signs of the relaxation's omega, as in the paper."""
    relaxation = s3vm_relaxation("bai-blocks", K, np.where(y < 0, 0, 2 * y - 1), C)
    return relaxation.solve(options.solver, time_limit=options.time_limit, rounding=False).mean("omega") > 0


def mean_error(labels_of, splits):
    return 100 * np.mean([(labels_of(y) != truth)[y < 0].mean() for _, y, truth in splits])


def errors(name, options):
    splits = [load_ssl_book(name, 1 + split) for split in range(options.splits)]
    X, few = splits[0].X, splits[: options.bai_splits]
    K, svm = gaussian(X), SVC(C=1.5, kernel="precomputed")
    return [
        mean_error(lambda y: bai_blocks(linear_kernel(X), y, 3500, options), few),
        mean_error(lambda y: bai_blocks(K, y, 1.5, options), few),
        mean_error(lambda y: svm.fit(K[y >= 0][:, y >= 0], y[y >= 0]).predict(K[:, y >= 0]), splits),
        mean_error(lambda y: S3VMClassifier().fit(X, y).transduction_, splits),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.replace("%", "%%"))
    parser.add_argument("sets", nargs="*", default=list(PUBLISHED), help=", ".join(PUBLISHED))
    parser.add_argument("--splits", type=int, default=12)
    parser.add_argument("--bai-splits", type=int, default=1, help="how many of them bai-blocks gets")
    parser.add_argument("--solver", default="clarabel", help="for bai-blocks")
    parser.add_argument("--time-limit", type=float, help="seconds for each solve of bai-blocks")
    options = parser.parse_args()
    print_row("Set", "bai-blocks, linear", "bai-blocks, Gaussian", "SVM, Gaussian", "Our default")
    print_row(*["---"] * 5)
    for name in options.sets:
        *theirs, ours = errors(name, options)
        beside = zip(theirs, PUBLISHED[name], strict=True)
        print_row(name, *(f"{error:.2f} ({published:.2f})" for error, published in beside), f"{ours:.2f}")
