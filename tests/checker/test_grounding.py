"""The two steps that a normalised cut's proof rests on, against every cut in exact fractions."""

import dataclasses
from contextlib import suppress
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import relaxkit as rk
from benchmarks.spectral import patches, spectral_bound
from exact_algebra import exact, is_semidefinite
from fraction_checker import Proof, matrices
from relaxkit.checker.facts import DenominatorFloor, Facts, minimising_denominator
from relaxkit.checker.grounding import GroundedBound, Grounding
from relaxkit.checker.intervals import CostLessRow
from relaxkit.checker.rules import Cliques


def two_groups(seed):
    """They hang together by light edges, so the spectral bound is next to the best cut."""
    rng, side = np.random.default_rng(seed), np.arange(6) < 2 + seed % 2
    upper = np.triu(rng.uniform(0.1, 1, (6, 6)), 1)
    upper[side != side[:, None]] *= 10.0 ** -rng.uniform(3, 10)
    return upper + upper.T


def best_cut(model):
    program = model.compile()
    cost, denominator = matrices(program.functions, program.width)[:2]
    points = exact(np.array(list(product([1.0], [1.0], *[(-1.0, 1.0)] * (program.width - 2)))[:-1]))
    return min((z @ cost @ z) / (z @ denominator @ z) for z in points)


def spectral_step(A, level):
    """A model, the facts with its denominator's floor, and the step that aims at the level.

    Each spin's multiplier cancels what the denominator's constant leaves.
    """
    model, degrees = rk.models.normalized_cut(A), A.sum(axis=1)
    floor = DenominatorFloor((CostLessRow(0, 1.0),))
    facts, lagrangian = Facts.of(model.compile()).after(floor), model.relax().recipe.lift.apply().lagrangian
    unit, values = lagrangian.coordinates.frame.unit, np.zeros(lagrangian.cones.size)
    values[0], values[1 : 1 + len(A)] = level, -level * degrees.sum() * degrees / unit
    multipliers = lagrangian.slack(values).multipliers
    reserve = 1e-6 * level * facts.least_denominator / unit
    return model, facts, GroundedBound(multipliers, 1, reserve, np.full(len(A) + 1, 1e-14))


@pytest.mark.parametrize("seed", range(2))
def test_a_grounded_bound_reaches_the_best_cut_and_never_passes_it(seed):
    A = two_groups(seed)
    optimum, bounds = best_cut(rk.models.normalized_cut(A)), []
    _, facts, step = spectral_step(A, float(optimum))
    for share, reserve, diagonal in product((0.99, 1 - 1e-9, 1 + 1e-9, 1.01), (1e-9, 1), (-1e-9, 0, 1e-14)):
        multipliers = dataclasses.replace(step.multipliers, values=share * step.multipliers.values)
        with suppress(rk.CertificateError):
            claim = GroundedBound(multipliers, 1 + seed, reserve * step.reserve, np.full(7, diagonal))
            bounds.append(facts.after(claim).bound)
    assert 0.98 * optimum < max(bounds) <= optimum


@pytest.mark.parametrize("seed", range(2))
def test_exact_fractions_confirm_the_value_at_ones_and_the_floor(seed):
    A, rng = two_groups(seed), np.random.default_rng(seed)
    model, facts, step = spectral_step(A, 0.5 * spectral_bound(rk.models.inputs.adjacency(A)))
    values = step.multipliers.values * rng.uniform(1, 1.01, len(step.multipliers.values))
    values[7:] = 1e-3 * values[0] / step.multipliers.frame.unit
    step = dataclasses.replace(
        step, multipliers=dataclasses.replace(step.multipliers, values=values), reserve=values[0]
    )
    grounding = Grounding(step.multipliers.slack(facts))
    floor = grounding.floor(step, facts.prover)

    cost, denominator, *rows = matrices(model.compile().functions, 7)
    y, ones = exact(values), exact(np.ones(7))
    S = (cost - y[0] * denominator) / Fraction(step.multipliers.frame.unit)
    S -= sum(multiple * row for multiple, row in zip(y[7:], rows, strict=True))
    assert 0 <= ones @ S @ ones - Fraction(grounding.at_ones) < 1e-13 * values[0]
    r = exact(grounding.slopes)
    tested = S + np.diag(r - S @ ones - exact(floor.values)) - np.outer(r, r) / Fraction(step.reserve)
    assert is_semidefinite(tested[2:, 2:])


def test_a_corrupted_grounded_bound_is_refused_or_still_true():
    A, rng = two_groups(0), np.random.default_rng(0)
    optimum, outcomes = best_cut(rk.models.normalized_cut(A)), set()
    _, facts, step = spectral_step(A, 0.99 * float(optimum))
    values, frame = step.multipliers.values, step.multipliers.frame
    changes = [{"pivot": pivot} for pivot in (-1, 0, 4, 7, 1.5)]
    changes += [{"reserve": reserve} for reserve in (-1.0, 0.0, 1e-99, 1.0, np.inf, np.nan)]
    changes += [{"diagonal": np.full(size, entry)} for size in (6, 7) for entry in (-1, 1e-3, np.nan)]
    parts = [{"values": values + 10.0**-k * values[0] * rng.normal(size=len(values))} for k in range(-2, 6)]
    parts += [{"values": values * np.append(2, np.ones(len(values) - 1))}, {"partners": np.ones((1, 7))}]
    parts += [{"frame": dataclasses.replace(frame, unit=frame.unit * factor)} for factor in (0.3, 3)]
    changes += [{"multipliers": dataclasses.replace(step.multipliers, **part)} for part in parts]
    # Without the spins' multipliers any level has a semidefinite matrix, if the reserve is as large as the constant.
    bare = dataclasses.replace(step.multipliers, values=values * np.append(2, np.zeros(len(values) - 1)))
    changes += [
        {
            "multipliers": bare,
            "reserve": 4 * values[0] * A.sum() ** 2 / frame.unit,
            "diagonal": np.full(7, 1e-13),
        }
    ]
    for change in changes:
        try:
            assert facts.after(dataclasses.replace(step, **change)).bound <= optimum, change
            outcomes.add("true")
        except rk.CertificateError:
            outcomes.add("refused")
    assert outcomes == {"true", "refused"}


@pytest.mark.parametrize("fault", ["linear term", "offset in a factor", "box", "cut"])
def test_grounding_is_refused_where_its_argument_fails(fault):
    A = two_groups(0)
    step, model, d = spectral_step(A, 1e-12)[2], rk.Model(), A.sum(axis=1)
    y = model.continuous(6, lower=-1, upper=1) if fault == "box" else model.spin(6)
    model.add((d @ y) ** 2 <= 0.999 * d.sum() ** 2)
    cost = y @ (np.diag(d) - A) @ y - 1e-20 * y[0] * (fault == "linear term")
    model.minimize(cost / (d.sum() ** 2 - (d @ y + 1e-9 * (fault == "offset in a factor")) ** 2))
    rules = step.multipliers.rules[fault == "box" :]
    rules += (Cliques(np.array([[1, 2, 3]]), np.ones((1, 3))),) * (fault == "cut")
    values = np.zeros(2 + 6 * (fault != "box") + (fault == "cut"))
    multipliers = dataclasses.replace(step.multipliers, rules=rules, values=values)
    with pytest.raises(rk.CertificateError, match="cannot be grounded"):
        Facts.of(model.compile()).after(dataclasses.replace(step, multipliers=multipliers))


def test_an_image_whose_best_cut_is_next_to_nothing_keeps_the_spectral_bound(tmp_path):
    A = patches(0, 20, 30)
    A.data -= 0.9e-6
    model = rk.models.normalized_cut(A)
    result = model.relax().solve(rounding=False)
    assert result.status == "solved"
    assert result.bound >= spectral_bound(A) - 2e-12
    rk.save(result.certificate, tmp_path / "proof.rk")
    assert rk.verify(model, tmp_path / "proof.rk") == result.bound


def test_a_row_gives_the_floor_that_it_states_and_no_multiple_gives_more():
    A = two_groups(0)[:3, :3]
    program, d = rk.models.normalized_cut(A).compile(), A.sum(axis=1)
    inner = minimising_denominator(Facts.of(program))
    stated = 4 * d.min() * (d.sum() - d.min())
    assert inner.after(CostLessRow(0, 1.0)).bound == pytest.approx(stated, rel=1e-12)
    for multiple in (0.0, 0.5, 1 - 1e-15, 1.0, 1 + 1e-15, 3.0):
        proof = Proof(inner.program)
        proof.follow([CostLessRow(0, multiple)])
        assert proof.facts.bound <= stated
    for row, multiple in ((0, -1.0), (0, np.nan), (0, np.inf), (-1, 1.0), (9, 1.0)):
        with pytest.raises(rk.CertificateError):
            inner.after(CostLessRow(row, multiple))
