"""bound <= optimum <= objective, the bound with no tolerance, against optima that NumPy enumerates."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import relaxkit as rk
from random_models import random_case
from relaxkit.certify.search import prove_bound
from relaxkit.solve import attempt

BATCHES = [range(start, start + 40) for start in range(0, 280, 40)]
"""Each test takes its own, so that together they see the most models."""


@pytest.mark.parametrize("seeds", BATCHES[:2], ids=str)
def test_solved_relaxations_bracket_the_optimum_and_agree(seeds):
    found = stuck = 0
    for seed in seeds:
        case = random_case(seed, largest=5)
        results = [
            case.model.relax().solve(solver) for solver in ("clarabel", "cvxopt", "interior", "lowrank")
        ]
        for result in results:
            case.check(result)
        # A first-order method may give up on a relaxation with no interior, and must then say so.
        if results[-1].status == "inaccurate":
            stuck, results = stuck + 1, results[:-1]
        for result in results:
            assert result.status in ("optimal", "solved", "infeasible"), seed
            assert result.bound == pytest.approx(results[0].bound, rel=2e-4), seed
        found += results[0].objective == pytest.approx(case.optimum, rel=1e-6) or math.isinf(case.optimum)
    assert found >= 0.9 * len(seeds)
    assert stuck <= 3


@pytest.mark.parametrize("seeds", BATCHES[2:5], ids=str)
def test_solves_cut_short_still_prove_a_finite_bound(seeds):
    for seed in seeds:
        case, solver = (
            random_case(seed, largest=5),
            ("clarabel", "cvxopt", "interior", "lowrank", "scs")[seed % 5],
        )
        result = case.model.relax().solve(solver, max_iterations=1 + seed % 3)
        case.check(result)
        assert math.isfinite(result.bound) or math.isinf(case.optimum), seed


@pytest.mark.parametrize("seeds", BATCHES[5:], ids=str)
def test_corrupted_multipliers_cannot_prove_too_much(seeds, monkeypatch):
    rng, bounds = np.random.default_rng(seeds.start), []

    def corrupting(lifted, multipliers, target, *context, **options):
        if not lifted.is_ratio and case.model.compile().denominator is not None:
            return prove_bound(
                lifted, multipliers, target, *context, **options
            )  # A bound on the denominator.
        size = np.abs(multipliers).max()
        for noise in (0, 1e-15, 1e-9, 1e-3, 1, 1e6):
            wrong = multipliers + noise * size * rng.normal(size=len(multipliers))
            wrong[0] += noise * size  # This one is the claimed bound itself.
            bounds.append(prove_bound(lifted, wrong, wrong[0], *context, **options).proven)
        return prove_bound(lifted, np.full_like(multipliers, np.nan), target, *context, **options)

    monkeypatch.setattr(attempt, "prove_bound", corrupting)
    for seed in seeds:
        case = random_case(seed, largest=5)
        if math.isfinite(case.optimum):
            bounds.clear()
            case.check(case.model.relax().solve("clarabel"))
            assert max(bounds, default=-math.inf) <= case.sign * case.optimum, seed


@pytest.mark.parametrize("n", [6, 250])
@pytest.mark.parametrize("seed", range(4))
def test_free_variables_get_a_bound_from_convexity_alone(seed, n):
    rng = np.random.default_rng(seed)
    A, b, E, d = (
        rng.normal(size=(2 * n, n)),
        rng.normal(size=2 * n),
        rng.normal(size=(2, n)),
        rng.normal(size=2),
    )
    best = np.linalg.solve(np.block([[A.T @ A, E.T], [E, np.zeros((2, 2))]]), np.append(A.T @ b, d))[:n]
    m = rk.Model()
    x = m.continuous(n)
    m.add(E @ x == d)
    m.minimize(rk.sum_squares(A @ x - b))
    bound, optimum = m.relax().solve(rounding=False).bound, np.sum((A @ best - b) ** 2)
    assert optimum * (1 - 1e-4) <= bound <= optimum


@pytest.mark.parametrize("seed", range(20))
def test_linear_programs_with_free_variables_are_proven_exactly(seed):
    """Built around a known vertex in whole numbers, so that the optimum has no rounding error."""
    rng = np.random.default_rng(seed)
    A, vertex, prices = rng.integers(-9, 10, (9, 4)), rng.integers(-5, 6, 4), rng.integers(1, 5, 4)
    slack, cost = np.append(np.zeros(4), rng.integers(1, 5, 5)), prices @ A[:4]
    m = rk.Model()
    x = m.continuous(4)
    m.add(A @ x >= A @ vertex - slack, name="rows")
    m.minimize(cost @ x + 1000)
    result = m.relax().solve(("clarabel", "cvxopt", "scs")[seed % 3], rounding=False)
    assert (cost @ vertex + 1000) * (1 - 1e-4) <= result.bound <= cost @ vertex + 1000
    assert result.dual("rows") == pytest.approx(np.append(prices, np.zeros(5)), abs=1e-3)


def test_a_box_far_from_the_origin_loses_no_validity():
    m, far = rk.Model(), 1e8 + 0.1
    x = m.continuous(2, lower=far, upper=far + 1)
    m.minimize(-((x[0] - x[1]) ** 2))
    assert Fraction(m.relax().solve(rounding=False).bound) <= -((Fraction(far + 1) - Fraction(far)) ** 2)


def test_a_backend_that_lies_is_not_believed(monkeypatch):
    from relaxkit_backends.clarabel import Clarabel

    honest = Clarabel.solve

    def lying(self, problem, settings):
        solution = honest(self, problem, settings)
        return replace(solution, scalars=solution.scalars / 2, multipliers=solution.multipliers / 2)

    monkeypatch.setattr(Clarabel, "solve", lying)
    assert rk.models.max_cut(np.ones((5, 5))).relax().solve("clarabel").bound >= 6.25


def test_a_seed_fixes_the_result():
    A = np.triu(np.random.default_rng(0).normal(size=(90, 90)), 1)
    first, second = (rk.models.max_cut(A + A.T).relax().solve("lowrank", seed=3) for _ in range(2))
    assert (first.bound, first.objective) == (second.bound, second.objective)
    assert np.array_equal(first["y"], second["y"])


@pytest.mark.parametrize("solver", ["clarabel", "cvxopt", "interior", "lowrank"])
def test_a_direction_that_changes_nothing_does_not_block_the_proof(solver):
    m = rk.Model()
    x, w = m.continuous(3), m.continuous(2)
    m.add(x[0] + x[1] - 2 * x[2] >= 1, name="row")
    m.minimize((w[0] - w[1] - 1) ** 2 + 3 * (x[0] + x[1] - 2 * x[2]))
    result = m.solve(solver)
    assert result.status == "optimal"
    assert 3 * (1 - 1e-4) <= result.bound <= 3
    assert result.dual("row") == pytest.approx(3, rel=1e-3)
    m.add(x[0] + x[1] - 2 * x[2] <= 0)
    assert m.solve(solver).status == "infeasible"


def test_a_direction_that_changes_almost_nothing_is_not_closed():
    m = rk.Model()
    x = m.continuous(2)
    m.add(x.sum() >= 1)
    m.minimize(x[0] + (1 + 1e-12) * x[1])
    assert m.solve().bound == -math.inf
