"""Shifting variables, scaling rows and widening an inactive box change neither the status nor the bound."""

import random
from fractions import Fraction

import pytest

from benchmarks.hostile.case import TOL, Call, exact_case
from benchmarks.hostile.disguise import Disguise
from benchmarks.hostile.families import FAMILIES, unbounded

CHANGES = {
    "shift by 1e4": (Disguise(), Disguise(offsets=(10**4,))),
    "shift by 1e9": (Disguise(), Disguise(offsets=(10**9, -(10**8)))),
    "scale rows": (Disguise(), Disguise(row_scales=(Fraction(1, 2**30), Fraction(10**9), Fraction(1000)))),
    "widen the box": (Disguise(box=100), Disguise(box=10**9)),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("family", [family for family in FAMILIES if family is not unbounded])
def test_the_same_model_typed_another_way_gets_the_same_answer(family, change):
    for seed in range(3):
        problem, truth = family(random.Random(seed))
        call = Call(time_limit=60)
        cases = [exact_case(family.__name__, problem, truth, d, seed % 2, call) for d in CHANGES[change]]
        # At an optimum of 0 the relative gap, and so the status, hangs on the last bit of the bound.
        if None in cases or truth.value == 0:
            continue
        (before, _), (after, _) = (case.run() for case in cases)
        programs = "\n\n".join(map(str, cases))
        assert after.status == before.status, programs
        # Each bound is within `tol` of the relaxation's value, on the same side. That value may be 0.
        assert after.bound == pytest.approx(before.bound, rel=TOL, abs=1e-5), programs
