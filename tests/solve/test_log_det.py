"""Log-determinants, against closed forms and published values."""

import itertools
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

import relaxkit as rk
from relaxkit.checker.tangents import Tangents

RNG = np.random.default_rng(0)
DATA = RNG.normal(size=(4, 30))


def likelihood(covariance):
    model = rk.Model()
    precision = (model.hermitian if np.iscomplexobj(covariance) else model.psd)(len(covariance), name="P")
    model.minimize(rk.trace(covariance @ precision) - rk.log_det(precision))
    return model


@pytest.mark.parametrize("solver", ["auto", "clarabel", "scs"])
def test_log_partition(solver):
    model = rk.models.log_partition([[0, 0.5, -0.3], [0, 0, 0.8], [0, 0, 0]], [0.2, -0.1, 0])
    result = model.solve(solver)
    assert result.status == "optimal"
    assert 3.177655 <= rk.verify(model, result.certificate) <= 3.177655 * (1 + 1e-4)
    assert result["mean"] == pytest.approx([0.212, -0.042, -0.080], abs=1e-3)


@pytest.mark.parametrize("data", [DATA, 100 * DATA, DATA / 100, DATA[:2] + 1j * DATA[2:]])
def test_the_likeliest_gaussian(data):
    covariance = np.cov(data)
    result, least = likelihood(covariance).solve(), len(data) + np.linalg.slogdet(covariance)[1]
    assert result.status == "optimal"
    assert result.bound <= least
    assert result["P"] @ covariance == pytest.approx(np.eye(len(data)), abs=2e-2)


def test_two_log_determinants_in_rows(tmp_path):
    model = rk.Model()
    A, B = model.psd(3), model.psd(2)
    model.add(rk.log_det(A) + rk.log_det(B) >= 5, name="volume")
    model.minimize(rk.trace(A) + rk.trace(B))
    result = model.solve()
    assert [result.bound, result.objective, result.dual("volume")] == pytest.approx(
        [5 * np.e, 5 * np.e, np.e], rel=1e-3
    )
    rk.save((model, result), tmp_path / "both")
    assert rk.verify(*rk.load(tmp_path / "both")) == pytest.approx(result.bound)
    model.add(rk.trace(A) + rk.trace(B) <= 1)
    assert model.solve().status == "infeasible"


def test_a_design_of_few_experiments():
    model, points = rk.Model(), DATA[:2, :6]
    chosen = model.binary(6)
    model.add(chosen.sum() == 3)
    model.maximize(rk.log_det(points @ rk.diag(chosen) @ points.T))
    best = max(
        np.linalg.slogdet(part.T @ part)[1] for part in map(np.array, itertools.combinations(points.T, 3))
    )
    result = model.relax().solve()
    assert result.objective == pytest.approx(best)
    assert best <= result.bound <= best + 0.2


def test_tampered_tangents():
    covariance = np.cov(DATA)
    model, least = likelihood(covariance), 4 + np.linalg.slogdet(covariance)[1]
    certificate = model.solve().certificate
    tangents, *rest = certificate.steps
    for size in (1e-6, 1e-4, 1e-2, 1):
        forged = Tangents((tangents.factors[0] * (1 + size * RNG.normal(size=(4, 4))),))
        with suppress(rk.CertificateError):
            assert rk.verify(model, replace(certificate, steps=(forged, *rest))) <= least
    for steps in ((tangents, tangents), (Tangents((np.zeros((4, 4)),)),), (Tangents(()),)):
        with pytest.raises(rk.CertificateError):
            rk.verify(model, replace(certificate, steps=steps))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.solve("scip"), "scip cannot take log_det"),
        (lambda m: m.solve("branch"), "branch cannot take log_det"),
        (lambda m: m.to_pyomo(), "Pyomo cannot take log_det"),
        (lambda m: m.relax().conic(), "export cannot take log_det"),
        (lambda m: m.relax(order=2), "higher order cannot take log_det"),
        (lambda m: (m.minimize(rk.log_det(m["P"])), m.solve()), "log_det is concave"),
        (lambda m: rk.log_det(m["P"] @ np.tri(2)), "symmetric"),
        (lambda m: rk.models.log_partition(np.eye(3), [1, 2]), "shapes"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(rk.RelaxkitError, match=message):
        call(likelihood(np.eye(2)))


def test_a_d_optimal_design_meets_the_equivalence_theorem():
    """At the optimum no point's variance exceeds the dimension (Kiefer and Wolfowitz, 1960)."""
    points, model = np.random.default_rng(1).normal(size=(200, 7)), rk.Model()
    w = model.continuous(200, 0, 1)
    information = (w @ np.einsum("ki,kj->kij", points, points).reshape(200, -1)).reshape(7, 7)
    assert len(information.functions.factors), "long sums should be held as factors here"
    model.add(w.sum() == 1)
    model.maximize(rk.log_det(information))
    result = model.solve()
    assert result.status == "optimal"
    assert rk.verify(model, result.certificate) == pytest.approx(result.bound)
    variances = np.einsum("ki,ij,kj->k", points, np.linalg.inv(result[information]), points)
    assert variances.max() == pytest.approx(7, rel=1e-2)
