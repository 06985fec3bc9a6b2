import numpy as np
import pytest

import relaxkit as rk
from relaxkit.linalg.banded import is_definite
from relaxkit.modeling.feasibility import is_feasible


@pytest.mark.parametrize("seed", range(10))
def test_it_agrees_with_the_lowest_eigenvalue(seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.normal(size=(60, 60)) * (rng.random((60, 60)) < 0.04), 1)
    lowest = np.linalg.eigvalsh(upper + upper.T)[0]
    for margin in (1e-9, -1e-9):
        matrix = upper + (margin - lowest) * np.eye(60)
        row, column = matrix.nonzero()
        assert is_definite(row, column, matrix[row, column], 60) == (margin > 0)


@pytest.mark.parametrize("entry", [np.nan, np.inf])
def test_an_entry_that_is_not_finite_fails(entry):
    assert not is_definite(np.array([0, 0, 1]), np.array([0, 1, 1]), np.array([1, entry, 1]), 2)


def test_a_long_path_is_held_to_its_known_eigenvalue():
    n, m = 500, rk.Model()
    m.add(m.continuous() * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1) >> 0)
    program, largest = m.compile(), 2 * np.cos(np.pi / (n + 1))
    assert is_feasible(program, np.array([1, largest + 1e-5]))
    assert not is_feasible(program, np.array([1, largest - 1e-5]))
