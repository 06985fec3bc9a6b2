import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_classifiers_classes, parametrize_with_checks

from relaxkit.estimators import MultipleKernelSVC, NormalizedCut, NormalizedCutClassifier, S3VMClassifier

CLASSIFIERS = [S3VMClassifier, NormalizedCutClassifier, MultipleKernelSVC]

REPEATS = [("check_estimator_sparse_matrix", {}), ("check_classifiers_train", {"readonly_memmap": True})]
"""The same checks run on sparse arrays, and on read-only data in single precision."""


def exemptions(estimator):
    if not hasattr(estimator, "unlabeled"):
        return {}
    weights = "a weight is a factor on the cost, where a repeated row also shapes the kernel"
    return {
        "check_classifiers_classes": "it uses -1 as a class, which by default marks unlabelled rows",
        "check_sample_weight_equivalence_on_dense_data": weights,
        "check_sample_weight_equivalence_on_sparse_data": weights,
    }


@parametrize_with_checks(
    [kind(tol=1e-2) for kind in (*CLASSIFIERS, NormalizedCut)], expected_failed_checks=exemptions
)
def test_scikit_learn_accepts(estimator, check):
    if (check.func.__name__, check.keywords) in REPEATS:
        pytest.skip("it repeats another slow check")
    check(estimator)


@pytest.mark.parametrize("kind", [*CLASSIFIERS, NormalizedCut])
def test_a_sparse_matrix_is_as_good_as_a_sparse_array(kind):
    X, y = make_blobs(20, centers=2, random_state=0)
    fits = [kind(tol=1e-2).fit(form(X), y) for form in (sparse.coo_matrix, sparse.coo_array)]
    found = [fit.labels_ if kind is NormalizedCut else fit.predict(sparse.csr_matrix(X)) for fit in fits]
    assert (found[0] == found[1]).all()


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_the_exempt_check_passes_with_another_marker(kind):
    check_classifiers_classes(kind.__name__, kind(tol=1e-2, unlabeled=None))


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_grid_search_over_a_pipeline_scores_labelled_rows_only(kind):
    X, truth = make_blobs(60, centers=[(-3, 0), (3, 0)], random_state=0)
    frame, y = pd.DataFrame(X, columns=["a", "b"]), np.where(np.arange(60) % 3, -1, truth)
    grid = {f"{kind.__name__.lower()}__scale": [True, False]}
    search = GridSearchCV(make_pipeline(StandardScaler(), kind(tol=1e-2)), grid, cv=2).fit(frame, y)
    assert search.best_score_ > 0.9
    copy = pickle.loads(pickle.dumps(search))
    assert (copy.predict(frame) == truth).mean() > 0.95
    assert (copy.decision_function(frame) == search.decision_function(frame)).all()
