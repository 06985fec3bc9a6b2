"""The assembly of matrices, against the functions' values and exact fractions."""

from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exact_algebra import exact
from random_quadratics import random_functions
from relaxkit.linalg.arrays import EPS
from relaxkit.linalg.quadratics import Quadratics
from relaxkit.linalg.symmetric import matrices_of, matrix_of

seeds = st.integers(0, 10**6)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(seeds, st.sampled_from([5, 60, 170]), st.sampled_from([0, 2, 30]))
def test_every_assembly_gives_the_functions_values(seed, order, factors):
    rng = np.random.default_rng(seed)
    functions, z, shift = random_functions(rng, 3, order, 200, factors), *rng.normal(size=(2, order))
    values, room = functions.at(z), 1e-12 * functions.absolute().at(np.abs(z)).sum()
    assert z @ matrices_of(functions, order) @ z == pytest.approx(values, abs=room)
    changed = matrix_of(functions, order).scaled(-2.0, shift)
    assert z @ changed.toarray() @ z == pytest.approx(shift @ z**2 - 2 * values.sum(), abs=room)
    assert changed.diagonal() == pytest.approx(changed.toarray().diagonal(), abs=room)


def exact_rows(functions, order, rows):
    """These rows of the functions' matrix."""
    u = [*np.eye(order, dtype=object), *exact(functions.factors)]
    weights = defaultdict(Fraction)
    for left, right, weight in zip(functions.left, functions.right, functions.weight, strict=True):
        weights[left, right] += Fraction(weight) / 2
        weights[right, left] += Fraction(weight) / 2
    found = np.zeros((len(rows), order), dtype=object)
    for (left, right), weight in weights.items():
        for line, i in zip(found, rows, strict=True):
            if u[left][i]:
                line += weight * u[left][i] * u[right]
    return found


def assert_within_the_stated_error(functions, order, rows):
    matrix, extra = matrix_of(functions, order), len(functions.factors)
    base = matrix.base if matrix.is_dense else matrix.base.toarray()
    assert (base == base.T).all()
    computed = exact(base[rows])
    for weight, vector in zip(exact(matrix.weights), exact(matrix.vectors), strict=True):
        computed += np.outer(weight * vector[rows], vector)
    errors = abs(computed - exact_rows(functions, order, rows)).sum(axis=1)
    sizes = exact_rows(functions.absolute(), order, rows).sum(axis=1)
    touching = np.array([((functions.left == i) | (functions.right == i)).sum() for i in rows])
    roundings = touching + 2 * functions.factored.sum() + 2 * extra + 8
    assert (errors <= exact(EPS * roundings) * sizes).all()
    return matrix


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("order", "factors", "form"),
    [(8, 0, "dense"), (8, 3, "dense"), (160, 0, "sparse"), (160, 3, "low rank"), (160, 20, "dense")],
)
def test_every_assembly_is_within_its_stated_error(order, factors, form, seed):
    rng = np.random.default_rng(seed)
    # Few coordinates occur, so that many terms share an entry, and the factors' entries differ widely in size.
    few = random_functions(rng, 2, 4, 40, factors)
    forms = rng.normal(size=(factors, order)) * 10.0 ** rng.integers(-12, 12, (factors, order))
    functions = Quadratics(2, few.row, few.left, few.right, few.weight, forms if factors else few.factors)
    matrix = assert_within_the_stated_error(functions, order, np.array([0, 1, 3, 5]))
    assert form == ("dense" if matrix.is_dense else "low rank" if len(matrix.weights) else "sparse")


@pytest.mark.parametrize(
    ("scales", "order"), [((1.0, 1.0), 2500), ((1e-170, 1e170), 300), ((1e-170, 1e-100), 300)]
)
def test_a_flat_factor_times_a_spike_keeps_its_errors_in_their_rows(scales, order):
    rng = np.random.default_rng(0)
    flat, spike = 1 + rng.random(order) / 100, np.append(1, np.full(order - 1, 3e-18))
    product = Quadratics.monomials(
        np.array([-2]), np.array([-1]), np.array([flat * scales[0], spike * scales[1]])
    )
    assert len(assert_within_the_stated_error(product, order, np.arange(4)).weights) == 2


@pytest.mark.parametrize(("order", "factors"), [(8, 2), (160, 2), (160, 20)])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_weight_that_is_not_finite_is_not_lost(order, factors, bad):
    for left, right in [(0, 0), (0, 1), (0, -1), (-1, -1), (-2, -1)]:
        term = Quadratics.monomials(np.array([left]), np.array([right]), np.ones((factors, order)))
        with np.errstate(all="ignore"):
            assert not np.isfinite(matrix_of(term.scaled(bad), order).row_sums()).all()


@pytest.mark.parametrize(("order", "factors"), [(8, 2), (160, 0), (160, 2)])
def test_a_congruence_is_numpys(order, factors):
    rng = np.random.default_rng(0)
    matrix = matrix_of(random_functions(rng, 1, order, 200, factors), order)
    scale, shift = rng.normal(size=(2, order))
    expected = (matrix.toarray() + np.diag(shift)) * np.outer(scale, scale)
    np.testing.assert_allclose(matrix.congruent(scale, shift).toarray(), expected, atol=1e-9)
