"""The estimators beside scikit-learn and CVXPY. Run with --help for the parts."""

import argparse
import itertools
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from scipy import sparse, stats
from sklearn import datasets
from sklearn.metrics import pairwise
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

import relaxkit as rk
from relaxkit.datasets import SSL_BOOK, load_ssl_book
from relaxkit.estimators import MultipleKernelSVC, S3VMClassifier
from relaxkit.models.semi_supervised import kernel_factor
from timing import instances, measured, print_row, timed


def header(*names):
    print_row(*names)
    print_row(*["---"] * len(names))


def tuned_svc(X, y):
    """Each row's class. C and the width by cross-validation, on raw or standardised features."""
    known, searches = y >= 0, []
    folds = min(5, np.bincount(y[known]).min())
    for features in [X] if sparse.issparse(X) else [scale(X), X]:
        squares = pairwise.euclidean_distances(features, features[known], squared=True)
        for factor in (1, 0.25, 4):
            K, svc = np.exp(-factor * squares / squares.mean() * 2), SVC(kernel="precomputed", C=10)
            search = GridSearchCV(svc, {"C": [10, 1, 100]}, cv=folds) if folds > 1 else svc
            search.fit(K[known], y[known])
            searches.append((getattr(search, "best_score_", 0), search.predict(K)))
    return max(searches, key=lambda pair: pair[0])[1]


def errors(X, y, truth, holds_out):
    """Ours and the SVC's on the unlabelled rows. If a third of them is held out of our fit, on those too."""
    is_new = holds_out & (y < 0) & (np.random.default_rng(0).random(len(y)) < 1 / 3)
    model, ours, theirs = S3VMClassifier().fit(X[~is_new], y[~is_new]), truth.copy(), tuned_svc(X, y)
    ours[~is_new] = model.transduction_
    groups = [(y < 0) & ~is_new]
    if holds_out:
        ours[is_new] = model.predict(X[is_new])
        groups.append(is_new)
    return [100 * (found != truth)[rows].mean() for rows in groups for found in (ours, theirs)]


def compare_errors(sets, holds_out=False):
    columns = ["S3VMClassifier", "Tuned SVC", "Standard error of the difference"]
    header("Set", *columns, *[f"{name}, new points" for name in columns] * holds_out)
    for name, splits in sets:
        pairs = np.reshape([errors(*split, holds_out) for split in splits], (len(splits), -1, 2))
        figures = np.column_stack([pairs.mean(axis=0), stats.sem(pairs[..., 0] - pairs[..., 1])])
        print_row(name, *(f"{figure:.1f}" for figure in figures.ravel()))


def book(options):
    """Test errors in % on the SSL book's splits."""
    compare_errors(
        (name, [load_ssl_book(name, 1 + split, options.labels) for split in range(options.splits)])
        for name in options.sets or SSL_BOOK
    )


def other_sets():
    images, digits = datasets.load_digits(return_X_y=True)
    for pair in ((3, 8), (4, 9), (1, 7)):
        yield (
            "digits {} and {}".format(*pair),
            images[np.isin(digits, pair)],
            digits[np.isin(digits, pair)] == pair[1],
        )
    yield "digits odd and even", images[:900], digits[:900] % 2
    for name in ("iris", "wine", "breast_cancer"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    X, target = datasets.make_friedman1(500, random_state=0)
    yield "friedman1", X, target > np.median(target)
    yield "hastie", *datasets.make_hastie_10_2(500, random_state=0)
    for name, (path, _) in instances("s3vm").items():
        table = np.loadtxt(path)
        yield name.removesuffix(".txt"), table[:, :-1], table[:, -1]


def drawn(truth, count, rng):
    """Labels on rows drawn at random, until every class has one."""
    while True:
        y = np.where(rng.permutation(len(truth)) < count, truth, -1)
        if len(set(y)) == len(set(truth)) + 1:
            return y


def with_drawn_labels(sets, options):
    for name, X, target in sets:
        rng, truth = np.random.default_rng(1), np.unique(target, return_inverse=True)[1]
        count = max(min(options.labels, len(X) // 5), 2 * len(set(truth)))
        if name in (options.sets or [name]):
            yield name, [(X, drawn(truth, count, rng), truth) for _ in range(options.splits)]


def others(options):
    """Test errors in % on other sets, with labels on at most a fifth of the rows."""
    compare_errors(with_drawn_labels(other_sets(), options))


def generated_sets(seed):
    """Of varied size, imbalance, label noise and units."""
    rng = np.random.default_rng(seed)
    for classes, share, noise in itertools.product((2, 3), (0.5, 0.7, 0.85), (0, 0.1)):
        features, mixes_units = rng.choice([10, 30, 100]), rng.random() < 0.5
        X, target = datasets.make_classification(
            600,
            features,
            n_informative=rng.integers(4, 9),
            n_classes=classes,
            n_clusters_per_class=rng.integers(1, 3),
            weights=[share, *[(1 - share) / (classes - 1)] * (classes - 1)],
            flip_y=noise,
            class_sep=rng.uniform(0.8, 1.6),
            scale=None if mixes_units else 1.0,
            random_state=rng.integers(2**31),
        )
        yield f"{classes} classes, largest {share:.0%}, {noise:.0%} noise, {features} features", X, target


def generated(options):
    """Test errors in % on sets made from --seed, on the rows given to fit and on new ones."""
    compare_errors(with_drawn_labels(generated_sets(options.seed), options), holds_out=True)


def speed(options):
    """A default fit, in inversions of a kernel matrix of its size."""
    header("Set", "Seconds", "Inversions")
    S3VMClassifier().fit(*load_ssl_book("USPS")[:2])  # Loads Numba.
    for name in options.sets or SSL_BOOK:
        X, y, _ = load_ssl_book(name)
        seconds = timed(partial(S3VMClassifier().fit, X, y))
        print_row(
            name, seconds, seconds / timed(partial(np.linalg.inv, pairwise.rbf_kernel(X) + np.eye(len(y))))
        )


LARGE_SETS = {
    "two moons": partial(datasets.make_moons, noise=0.12),
    "20 features, 3 classes": partial(
        datasets.make_classification, n_features=20, n_informative=8, n_classes=3, class_sep=1.5
    ),
}


def large_fit(name, seed):
    """Our seconds, error, peak memory and statuses, and then the seconds and error of LabelSpreading."""
    X, truth = LARGE_SETS[name](100_000, random_state=seed)
    y, figures = np.where(np.arange(len(X)) < 100, truth, -1), []
    # The smallest fit that compiles or loads the same loops.
    S3VMClassifier("linear").fit(X[:3000], y[:3000])
    for model in (S3VMClassifier(), LabelSpreading("knn")):
        started = time.process_time()
        model.fit(X, y)
        figures += [time.process_time() - started, 100 * (model.transduction_ != truth).mean()]
        if isinstance(model, S3VMClassifier):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            figures += [peak, ", ".join({str(result.status) for result in model.results_})]
    return figures


def size(options):
    """Default fits on 100,000 points with 100 labels, each in a process of its own, in processor seconds."""
    ours, notes = ("Seconds", "Error %", "Peak GB", "Status"), []
    header("Set", *ours, "LabelSpreading, seconds", "Its error %", "Target, seconds")
    for name in LARGE_SETS:
        if not options.sets or any(word in name for word in options.sets):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                figures = process.submit(large_fit, name, options.seed).result()
            seconds, error, _, _, its_seconds, its_error = figures
            print_row(name, *figures, target := max(30.0, 5 * its_seconds))
            notes.append(
                f"On {name}: {seconds:.0f} s against a target of {target:.0f} s, with {error:.1f}% of errors; "
                f"`LabelSpreading` takes {its_seconds:.1f} s, with {its_error:.1f}%."
            )
    print("", *notes, sep="\n")


def cvxpy_fusion(kernels, y, C, nonnegative, solver, limit):
    """The cheapest form that CVXPY takes: a cone program for nonnegative weights, and otherwise the SDP."""
    import cvxpy as cp

    if nonnegative:
        alpha, t = cp.Variable(len(y), bounds=[0, C or np.inf]), cp.Variable()
        rows = [cp.sum_squares(kernel_factor(K).T @ cp.multiply(y, alpha)) <= t for K in kernels]
        problem = cp.Problem(cp.Maximize(2 * cp.sum(alpha) - t), [*rows, y @ alpha == 0])
    else:
        mu, t, nu = cp.Variable(len(kernels)), cp.Variable((1, 1)), cp.Variable(len(y), nonneg=True)
        delta = cp.Variable(len(y), nonneg=True) if C else np.zeros(len(y))
        g = (cp.multiply(y, 1 + nu - delta) + cp.Variable())[:, None]
        matrix = cp.bmat([[sum(mu[j] * K for j, K in enumerate(kernels)), g], [g.T, t]])
        cost = t[0, 0] + 2 * (C or 0) * cp.sum(delta)
        problem = cp.Problem(cp.Minimize(cost), [cp.sum(mu) == 1, matrix >> 0])
    settings = {
        "SCS": {"time_limit_secs": limit, "eps": 1e-4},
        "CVXOPT": {"reltol": 1e-4},
        "CLARABEL": {"tol_gap_rel": 1e-4},
    }
    try:
        with warnings.catch_warnings(action="ignore"):
            value = problem.solve(solver, **settings[solver])
    except cp.SolverError:
        return "fails"
    return f"{value:.6g}" + f" ({problem.status})" * (problem.status != "optimal")


def fusion(options):
    """Five kernels on 300 points. Clarabel would need about 16 GB for free weights."""
    X, truth = datasets.load_breast_cancer(return_X_y=True)
    X, truth = scale(X[:300]), truth[:300]
    kernels = [X @ X.T, pairwise.polynomial_kernel(X, degree=2)]
    kernels += [pairwise.rbf_kernel(X, gamma=gamma) for gamma in (0.01, 0.05, 0.3)]
    centring, y = np.eye(300) - 1 / 300, 2.0 * truth - 1
    kernels = [centring @ K @ centring * 300 / np.vdot(centring, K) for K in kernels]
    header("Weights", "Margin", "Solver", "Value", "Seconds", "Over ours")
    for weights, (margin, C) in itertools.product(("nonnegative", "free"), {"soft": 1, "hard": None}.items()):
        if {weights, margin} >= set(options.sets):
            nonnegative = weights == "nonnegative"
            estimator = MultipleKernelSVC("precomputed", C, nonnegative=nonnegative)
            ours = timed(partial(estimator.fit, np.dstack(kernels), truth))
            print_row(weights, margin, "MultipleKernelSVC", f"{estimator.objective_:.6g}", ours, "")
            for solver in ["CVXOPT", "SCS", *["CLARABEL"] * nonnegative]:
                seconds, value = measured(
                    partial(cvxpy_fusion, kernels, y, C, nonnegative, solver, 10 * ours + 10)
                )
                print_row(weights, margin, f"CVXPY with {solver}", value, seconds, seconds / ours)


def dominance(options):
    """Diagonal dominance of a Gaussian kernel on 1,500 points."""
    K = pairwise.rbf_kernel(load_ssl_book("g241c").X)
    seconds, (reduced, d) = measured(partial(rk.models.reduce_diagonal, K))
    header("Mean of d", "Least eigenvalue of K", "Least eigenvalue left", "Seconds")
    print_row(d.mean(), np.linalg.eigvalsh(K)[0], np.linalg.eigvalsh(reduced)[0], seconds)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (book, others, generated, speed, size, fusion, dominance)}
    parser = argparse.ArgumentParser(
        description=" ".join(f"{name}: {part.__doc__}" for name, part in parts.items()).replace("%", "%%")
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("sets", nargs="*", help="only these rows")
    parser.add_argument("--labels", type=int, choices=(10, 100), default=100)
    parser.add_argument("--splits", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
