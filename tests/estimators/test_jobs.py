import pickle

import numpy as np
import pytest
from joblib import parallel_config
from joblib.parallel import ThreadingBackend
from sklearn.datasets import load_wine

from relaxkit.cli import main
from relaxkit.estimators import MultipleKernelSVC, NormalizedCutClassifier, S3VMClassifier

X, TRUTH = load_wine(return_X_y=True)
Y = np.where(np.arange(len(X)) % 6, -1, TRUTH)

each_kind = pytest.mark.parametrize("kind", [S3VMClassifier, NormalizedCutClassifier, MultipleKernelSVC])


class Copying(ThreadingBackend):
    """Like a cluster, it shares nothing with its caller."""

    tasks = 0

    def submit(self, func, callback=None):
        self.tasks += len(func)
        copy = pickle.loads(pickle.dumps(func))
        return super().submit(lambda: pickle.loads(pickle.dumps(copy())), callback)


def assert_same(model, reference):
    assert (model.transduction_ == reference.transduction_).all()
    assert model.decision_function(X) == pytest.approx(reference.decision_function(X), abs=1e-5)


@each_kind
def test_jobs_do_not_change_the_result(kind):
    assert_same(kind(n_jobs=2).fit(X, Y), kind().fit(X, Y))


@each_kind
def test_the_configured_backend_gets_the_work(kind):
    backend = Copying()
    with parallel_config(backend, n_jobs=2):
        model = kind(time_limit=600).fit(X, Y)
    assert backend.tasks >= 3
    assert_same(model, kind().fit(X, Y))


def test_the_command_hands_on_its_jobs(tmp_path):
    table, backend = tmp_path / "wine.csv", Copying()
    table.write_text(
        "\n".join(",".join(map(str, [*row, "" if y < 0 else y])) for row, y in zip(X, Y, strict=True))
    )
    with parallel_config(backend, n_jobs=1):
        assert (main(["s3vm", str(table)]), backend.tasks) == (0, 0)
        assert main(["s3vm", str(table), "--jobs", "2"]) == 0
    assert backend.tasks >= 3
