"""The Schur complement of a block, against NumPy."""

from unittest import mock

import numpy as np
import pytest

import relaxkit as rk
from relaxkit_backends import _listed_rows
from relaxkit_backends._schur import BlockRows


@pytest.mark.parametrize("seed", range(4))
def test_rows_of_every_kind_give_numpys_schur_complement(seed):
    rng, n = np.random.default_rng(seed), 70 + 5 * seed
    x, (P, B) = rk.Model().continuous(n - 1), rng.normal(size=(2, n - 1, n - 1))
    i, j = rng.integers(n - 1, size=(2, 30))
    kinds = [
        x[i] * x[j] - x[j],
        x @ P @ x,
        x[5] * (B[0] @ x),
        (B[1] @ x) ** 2,
        B[2] @ x,
        x[:9] ** 2,
        0 * x[0],
    ]
    assert_as_in_numpy(rk.concatenate([kinds[k] for k in rng.permutation(len(kinds))[: 4 + seed]]), n, rng)


def test_small_full_submatrices_go_by_rows_and_give_numpys_schur_complement():
    rng, n = np.random.default_rng(0), 85
    x = rk.Model().continuous(n - 1)
    groups = [x[rng.permutation(n - 1)[:6]] for _ in range(40)]
    elements = rk.concatenate([(group[:, None] * group * rng.normal(size=(6, 6))).sum() for group in groups])
    with mock.patch.object(_listed_rows, "_by_rows", wraps=_listed_rows._by_rows) as by_rows:
        assert_as_in_numpy(elements, n, rng)
    assert by_rows.called


def assert_as_in_numpy(expression, n, rng):
    functions = expression.functions
    basis = np.vstack([np.eye(n), np.pad(functions.factors, ((0, 0), (0, n - functions.factors.shape[1])))])
    matrices = np.zeros((functions.count, n, n))
    for row, left, right, weight in zip(
        functions.row, functions.left, functions.right, functions.weight, strict=True
    ):
        matrices[row] += (
            weight * (np.outer(basis[left], basis[right]) + np.outer(basis[right], basis[left])) / 2
        )
    X, Z = (root @ root.T for root in rng.normal(size=(2, n, n)))
    rows, y = BlockRows(functions, n), rng.normal(size=functions.count)
    values, schur = np.zeros(len(y)), np.zeros((len(y), len(y)))
    rows.add_values(values, X)
    rows.add_schur(schur, X, Z)
    np.testing.assert_allclose(values, np.einsum("kij,ij->k", matrices, X), atol=1e-8)
    np.testing.assert_allclose(rows.combination(y), np.einsum("k,kij->ij", y, matrices), atol=1e-10)
    np.testing.assert_allclose(rows.image(y, rows.combination(y), Z), rows.combination(y) @ Z, atol=1e-7)
    expected = np.einsum("kij,lji->kl", matrices @ X, matrices @ Z)
    np.testing.assert_allclose(schur, expected, atol=1e-12 * np.abs(expected).max())
