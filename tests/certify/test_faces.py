"""Proofs where the dual has no interior."""

import numpy as np
import pytest

import relaxkit as rk
from relaxkit.solve import attempt


@pytest.mark.parametrize(("n", "solver"), [(12, "interior"), (30, "interior"), (30, "lowrank")])
def test_an_equipartition_is_proven_without_a_second_solve(n, solver, monkeypatch):
    monkeypatch.setattr(attempt._Proof, "_prove_on", lambda *_: pytest.fail("it solved again"))
    ring = np.roll(np.eye(n), 1, axis=1)
    m = rk.Model()
    d, t = m.continuous(n), m.continuous()
    m.add(2 * np.eye(n) - ring - ring.T - rk.diag(d) + t * np.ones((n, n)) >> 0)
    m.maximize(d.sum())
    # By symmetry d is constant, and so is the second eigenvalue of the ring's Laplacian.
    truth = n * (2 - 2 * np.cos(2 * np.pi / n))
    result = m.relax().solve(solver)
    assert truth <= result.bound == rk.verify(m, result.certificate) <= truth * (1 + 1e-4)
