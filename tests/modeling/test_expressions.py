import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import relaxkit as rk
from relaxkit.linalg.products import expanded, substituted


def value(expression, z):
    return expression.functions.at(z).reshape(expression.shape)


def random_step(rng, pool):
    """One operation, applied alike to an expression and to its numbers."""
    e, v = pool[rng.integers(len(pool))]
    f, w = pool[rng.integers(len(pool))]
    data = rng.normal(size=e.shape)
    steps = [
        lambda: (e + data, v + data),
        lambda: (data - e, data - v),
        lambda: (data * e, data * v),
        lambda: (e / (3 + data**2), v / (3 + data**2)),
        lambda: (e.T, v.T),
        lambda: (np.sum(e), np.sum(v)),
        lambda: (e.reshape(-1, 1), v.reshape(-1, 1)),
        lambda: (rk.concatenate([e.ravel(), 2, f.ravel()]), np.concatenate([v.ravel(), [2], w.ravel()])),
    ]
    if e.ndim:
        axis, picks = int(rng.integers(e.ndim)), rng.integers(len(e), size=3)
        before, after = rng.normal(size=(3, e.shape[0])), rng.normal(size=(e.shape[-1], 2))
        steps += [
            lambda: (e.sum(axis), v.sum(axis)),
            lambda: (e[picks], v[picks]),
            lambda: (e[::-2], v[::-2]),
            lambda: (e[..., -1], v[..., -1]),
            lambda: (before @ e, before @ v),
            lambda: (before[0] @ e, before[0] @ v),
            lambda: (sparse.csr_array(before) @ e, before @ v),
            lambda: (e @ after, v @ after),
            lambda: (e @ after[:, 0], v @ after[:, 0]),
            lambda: (e @ sparse.coo_matrix(after), v @ after),
            lambda: (rk.diag(e), np.diag(v)),
            lambda: (rk.block([[e, data], [data, e]]), np.block([[v, data], [data, v]])),
        ]
    if e.shape[-1:] == f.shape[-1:] and (e.shape == f.shape or f.ndim < 2):
        steps.append(lambda: (e - f, v - w))
    if e.degree < 2:
        steps += [lambda: (e**2, v**2), lambda: (rk.sum_squares(e), np.sum(v**2))]
    if e.degree + f.degree <= 2:
        steps.append(lambda: (rk.outer(e, f), np.outer(v, w)))
        if e.ndim and f.ndim and e.shape[-1] == f.shape[0]:
            steps += [lambda: (e @ f, v @ w)] * 3
    return steps[rng.integers(len(steps))]()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(0, 2**32))
def test_random_operation_sequences_match_numpy(seed):
    rng = np.random.default_rng(seed)
    m = rk.Model()
    variables = [m.continuous(shape) for shape in [(), 3, (3, 3), (2, 3), 150]]
    z = np.append(1, rng.normal(size=169))
    pool = [(x, z[x.index]) for x in variables]
    dense = rng.normal(size=(150, 150))
    pool.append((dense @ variables[-1], dense @ pool[-1][1]))
    for _ in range(12):
        e, v = random_step(rng, pool)
        assert e.shape == np.shape(v)
        np.testing.assert_allclose(value(e, z), v, rtol=1e-9, atol=1e-9 * np.abs(v).max())
        if e.size <= 200:
            pool.append((e, np.asarray(v)))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 2**32))
def test_arithmetic_on_single_entries_matches_numpy(seed):
    rng, m = np.random.default_rng(seed), rk.Model()
    t, x, Y = m.continuous(), m.continuous(5), m.continuous((2, 3))
    z = np.append(1, rng.normal(size=12))
    pool = [(t, z[1]), (x[-1], z[6]), (x[np.int64(2)], z[4]), (Y[1, 0], z[10]), (x.sum(), z[2:7].sum())]
    for _ in range(25):
        (e, v), (f, w) = (pool[k] for k in rng.integers(len(pool), size=2))
        c = (2, 0, -0.5, np.float64(1.5), np.int64(3), np.float32(0.25))[rng.integers(6)]
        options = [
            (e + f, v + w),
            (e - f, v - w),
            (c - e, c - v),
            (c * e, c * v),
            (-e / 3, -v / 3),
            (e + c, v + c),
        ]
        options += [(sum(e for _ in range(40)) / 40, v)] + (
            [(e * f, v * w)] * 3 if e.degree + f.degree <= 2 else []
        )
        pool.append(options[rng.integers(len(options))])
        assert value(pool[-1][0], z) == pytest.approx(pool[-1][1], rel=1e-6, abs=1e-9)
    (e, v), (f, w) = pool[-2:]
    m.add([e <= f, x >= 0, e >= 2, 1 == f, e == f])  # noqa: SIM300
    rows = pickle.loads(pickle.dumps(m)).compile().rows.at(z)
    assert rows == pytest.approx([w - 1, v - w, w - v, *z[2:7], v - 2], rel=1e-6, abs=1e-9)


def test_single_entries_refuse_what_arrays_refuse():
    x, other = rk.Model().continuous(3), rk.Model().continuous(3)
    for mistake, message in [
        (lambda: x[0] + other[0], "two models"),
        (lambda: x[0] <= np.nan, "NaN"),
        (lambda: np.inf * x[0], "infinity"),
        (lambda: x[0] / 0, "division by zero"),
        (lambda: 0 <= x[0] <= 1, "no truth value"),
        (lambda: rk.Model().add(x[0] <= 1), "another model"),
    ]:
        with pytest.raises(rk.ModelError, match=message):
            mistake()
    with pytest.raises(IndexError):
        x[3]


@pytest.mark.parametrize("shape", [(), (1,)])
def test_an_equality_keeps_its_direction_when_its_right_side_is_a_variable(shape):
    m = rk.Model()
    x, t = m.continuous(shape), m.continuous(shape, lower=1, upper=2)
    m.add(2 * x == t, name="tie")
    m.minimize(x.sum())
    assert m.solve().dual("tie") == pytest.approx(np.full(shape, 0.5), abs=1e-3)


def test_factors_survive_expansion_and_substitution():
    rng = np.random.default_rng(0)
    x = rk.Model().continuous(140)
    a, b = rng.normal(size=(2, 140, 140))
    functions = rk.concatenate(
        [x @ a @ x, rk.sum_squares(b @ x + 1), (a[0] @ x) * (b @ x)[:2], x[0] * 2]
    ).functions
    assert len(functions.factors)
    scale, shift = np.append(1, rng.normal(size=140)), np.append(0, rng.normal(size=140))
    scale[5] = 0
    target = np.append(0, 1 + rng.permutation(140))
    w = np.append(1, rng.normal(size=140))
    z = shift + scale * w[target]
    truth = [z[1:] @ a @ z[1:], np.sum((b @ z[1:] + 1) ** 2), *(a[0] @ z[1:] * (b @ z[1:])[:2]), 2 * z[1]]
    np.testing.assert_allclose(expanded(functions).at(z), truth)
    np.testing.assert_allclose(substituted(functions, target, scale, shift).at(w), truth)


def test_a_squared_sum_stays_rank_one():
    y = rk.Model().spin(100_000)
    square = (np.arange(100_000.0) @ y) ** 2
    assert len(square.functions.row) == 1
    assert value(square, np.ones(100_001)) == np.arange(100_000.0).sum() ** 2


def test_a_recurrence_does_not_blow_up():
    e = rk.Model().continuous()
    for _ in range(200):
        e = e + e / 2
    assert value(e, np.ones(2)) == pytest.approx(1.5**200)


def test_changing_the_data_afterwards_does_not_change_the_model():
    x, data = rk.Model().continuous(200), np.ones((200, 200))
    expressions = [data @ x, data[0] * x, x + data[0]]
    data[:] = 7
    assert [value(e, np.ones(201))[0] for e in expressions] == [200, 1, 2]


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda m, x: np.array([1, np.nan, 1]) @ x, r"NaN at index \[1\]"),
        (lambda m, x: x <= np.inf, "infinity"),
        (lambda m, x: sparse.csr_array(np.diag([1, 1, np.inf])) @ x, r"infinity at index \[2, 2\]"),
        (lambda m, x: x**1.5, "exponent"),
        (lambda m, x: 0 <= x <= 1, "two constraints"),
        (lambda m, x: x < 1, "use <="),
        (lambda m, x: x + rk.Model().spin(3), "two models"),
        (lambda m, x: m.add(rk.Model().spin() == 1), "another model"),
        (lambda m, x: m.add(True), "not bool"),
        (lambda m, x: m.minimize(x), "scalar"),
        (lambda m, x: x + np.ones(4), "broadcast"),
        (lambda m, x: np.ones((2, 2)) @ x, "do not match"),
        (lambda m, x: x * "a", "real numbers"),
        (lambda m, x: x / 0, "division by zero"),
        (lambda m, x: x[0] / x[1] <= 1, "only be an objective"),
        (lambda m, x: m.continuous((2, 2)) >> 0, "symmetric"),
        (lambda m, x: m.psd(2) >> 1, "np.eye"),
        (lambda m, x: m.integer(2, lower=0.2, upper=0.8), "no value"),
        (lambda m, x: m.spin(-1), "shape"),
        (lambda m, x: m.spin(name="x"), "already"),
    ],
)
def test_mistakes_are_named_where_they_are_written(write, cause):
    m = rk.Model()
    with pytest.raises(rk.ModelError, match=cause):
        write(m, m.continuous(3, name="x"))


def test_a_pickled_model_keeps_its_variables():
    m = rk.Model()
    x = m.binary(2)
    copy = pickle.loads(pickle.dumps(m))
    copy.minimize(x @ x + 3)
    assert copy.compile().cost_at(np.array([1.0, 1, 0])) == 4
