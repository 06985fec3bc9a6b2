import numpy as np
import pytest
from sklearn.svm import LinearSVC

from relaxkit.models.feature_space import linear_s3vm
from relaxkit_backends.lowrank import elimination


def points(count, seed):
    rng, signs = np.random.default_rng(seed), np.arange(count) % 2 * 2 - 1
    return rng.normal(size=(count, 4)) + np.outer(signs, [1, 0.5, 0, 0]), signs


@pytest.fixture
def solved(monkeypatch, capsys):
    """The method takes small problems too, and must finish them alone."""
    monkeypatch.setattr(elimination, "_LEAST_ORDER", 0)

    def solved(model):
        result = model.relax().solve("lowrank", rounding=False, verbose=True)
        log = capsys.readouterr().err
        assert "steps" in log
        assert "sweeps" not in log
        return result

    return solved


def test_with_every_label_the_bound_is_the_svms_optimum(solved):
    F, signs = points(300, 0)
    w = LinearSVC(C=0.5, fit_intercept=False, tol=1e-10).fit(F, signs).coef_[0]
    optimum = w @ w / 2 + 0.5 * ((1 - signs * (F @ w)).clip(0) ** 2).sum()
    assert optimum * (1 - 2e-4) <= solved(linear_s3vm(F, signs, 0.5)).bound <= optimum


@pytest.mark.parametrize("seed", range(3))
def test_the_bound_is_that_of_the_mixing_method(solved, monkeypatch, seed):
    F, signs = points(200, seed)
    labels = signs * (np.arange(200) < 20)
    model = linear_s3vm(F, labels, np.where(labels, 1, 0.1), intercept=0.2 * seed)
    bound = solved(model).bound
    monkeypatch.undo()
    assert bound == pytest.approx(model.relax().solve("lowrank", rounding=False).bound, rel=2e-4)
