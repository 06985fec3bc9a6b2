"""The pairs from which triangles are sought, where there are too many to try them all."""

import numpy as np

import relaxkit as rk


def test_a_dense_cost_in_factors_still_gets_cuts(monkeypatch):
    monkeypatch.setattr("relaxkit.cuts.triangle._MOST_TRIPLES", 3e4)
    monkeypatch.setattr("relaxkit.solve.cut_loop._MOST_ROUNDS", 3)
    model = rk.Model()
    y = model.spin(64)
    model.minimize(y @ np.random.default_rng(0).normal(size=(64, 64)) @ y)
    assert len(model.compile().cost.factors)
    plain, cut = (
        model.relax(cuts=cuts).solve("lowrank", 1e-2, rounding=False) for cuts in ([], ["triangle"])
    )
    assert cut.bound > plain.bound + 0.02 * abs(plain.bound)
