import numpy as np
import pytest

from relaxkit_backends.splitting.linearisation import Derivative, Schedule


def projected(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(0)) @ vectors.T


@pytest.mark.parametrize("shift", [-20, -1, 0, 3, 20])
def test_the_derivative_is_that_of_the_projection(shift):
    W, H = (part + part.T for part in np.random.default_rng(0).normal(size=(2, 9, 9)))
    W += shift * np.eye(9)
    derivative = Derivative(*np.linalg.eigh(W))
    assert derivative(W) == pytest.approx(projected(W), abs=1e-12)
    assert derivative(H) == pytest.approx(
        (projected(W + 1e-6 * H) - projected(W - 1e-6 * H)) / 2e-6, abs=1e-6
    )


def test_a_derivative_that_keeps_misleading_is_used_ever_less():
    schedule, linear = Schedule(), []
    for _ in range(2000):
        linear.append(schedule.allows_linear)
        schedule.note(linear[-1], residual=0.1 if linear[-1] else 1.0)
    assert sum(linear[:200]) > sum(linear[200:]) > 0
