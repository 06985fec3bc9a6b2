"""No wrong answer on seeded hostile models. `python -m benchmarks.hostile --show SEED` prints one of them."""

import pytest

from benchmarks.hostile.case import random_case
from benchmarks.hostile.judge import trial

BATCHES = [range(start, start + 50) for start in range(0, 200, 50)]


@pytest.mark.parametrize("seeds", BATCHES, ids=str)
def test_every_promise_is_kept(seeds):
    verdicts = {seed: trial(random_case(seed)) for seed in seeds}
    assert {seed: verdict.faults for seed, verdict in verdicts.items() if verdict.faults} == {}
    assert [seed for seed, verdict in verdicts.items() if verdict.found_point is False] == []
