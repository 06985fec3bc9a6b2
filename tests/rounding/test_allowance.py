"""The polish's share of the time, on a clock that the test moves."""

import time

import pytest

from relaxkit.control import Budget
from relaxkit.rounding.allowance import Allowance


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    for name in ("perf_counter", "thread_time"):
        monkeypatch.setattr(time, name, lambda: now[0])
    return now


@pytest.mark.parametrize(("solve", "within", "beyond"), [(0.01, 0.5, 1.0), (20, 10, 20)])
def test_a_polish_ends_within_a_second_or_the_time_of_the_solve(clock, solve, within, beyond):
    allowance = Allowance(Budget())
    clock[0] = solve
    with allowance.polishing(has_point=True):
        clock[0] = solve + within
        assert not allowance.exhausted()
        clock[0] = solve + beyond
        assert allowance.exhausted()
        assert allowance.is_overdue(grace=5)
    assert allowance.left < 0


def test_the_search_for_a_first_point_ends_only_at_the_time_limit(clock):
    allowance = Allowance(Budget(time_limit=100))
    with allowance.polishing(has_point=False):
        clock[0] = 99
        assert not allowance.exhausted()
        clock[0] = 101
        assert allowance.exhausted()
