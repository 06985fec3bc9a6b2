"""No certificate, however it was changed and whatever made it, proves a false bound."""

import dataclasses
import math
from contextlib import suppress
from functools import cache

import numpy as np
import pytest

import relaxkit as rk
from benchmarks.hostile.case import random_case as hostile_case
from fraction_checker import Proof
from random_models import random_case
from relaxkit.certify import tightening
from relaxkit.checker.ellipsoid import Ellipsoid
from relaxkit.checker.intervals import Narrow
from relaxkit.checker.rules import Cliques
from relaxkit.cuts import triangle
from relaxkit.reductions import centring, lift, propagation, signs, squares


def hostile(seed):
    """A model with offsets, big-M rows or odd scales, and its exact optimum."""
    case, names = hostile_case(seed), {}
    exec(case.model_source, names)
    return names["m"], case.optimum


@cache
def s3vm():
    model = rk.toys.s3vm(9)
    return model, model.solve("enumerate").objective * (1 + 1e-7)


def solved(model):
    has_box = np.isfinite(model.compile().upper - model.compile().lower).all()
    return model.relax(cuts=["rlt", "triangle"] if has_box else ["rlt"]).solve("interior", time_limit=2)


def is_true(bound, model, optimum):
    return bound <= optimum if model.sense == "min" else bound >= optimum


def changed(thing, rng):
    """Copies of a step, each with one number, flag or length changed."""
    if dataclasses.is_dataclass(thing):
        for field in dataclasses.fields(thing):
            for value in changed(getattr(thing, field.name), rng):
                yield dataclasses.replace(thing, **{field.name: value})
    elif isinstance(thing, tuple):
        for k, item in enumerate(thing):
            yield thing[:k] + thing[k + 1 :]
            yield from ((*thing[:k], value, *thing[k + 1 :]) for value in changed(item, rng))
    elif isinstance(thing, bool):
        yield not thing
    elif isinstance(thing, int | float):
        yield from (type(thing)(value[0]) for value in changed(np.array([thing]), rng) if len(value))
    elif isinstance(thing, np.ndarray) and thing.size:
        yield thing[:-1]
        for place in {0, int(rng.integers(thing.size))}:
            entry, is_whole = thing.flat[place], thing.dtype.kind == "i"
            step = max(abs(entry), 1e-3)
            for value in (
                [entry + 1, entry - 1]
                if is_whole
                else [entry + step, entry - step, entry + 1e-6 * step, math.nan]
            ):
                copy = thing.copy()
                copy.flat[place] = value
                yield copy


def assert_safe_under_changes(model, optimum, certificate, seed):
    outcomes = set()
    for steps in changed(certificate.steps, np.random.default_rng(seed)):
        try:
            assert is_true(rk.verify(model, dataclasses.replace(certificate, steps=steps)), model, optimum), (
                seed
            )
            outcomes.add("true")
        except rk.CertificateError:
            outcomes.add("refused")
    return outcomes


@pytest.mark.parametrize("first", [0, 8])
def test_a_changed_certificate_is_refused_or_still_true(first):
    outcomes = set()
    for seed in range(first, first + 8):
        model, optimum = hostile(seed)
        certificate = solved(model).certificate
        assert rk.verify(model, certificate) == certificate.bound, seed
        outcomes |= assert_safe_under_changes(model, optimum, certificate, seed)
    assert outcomes == {"true", "refused"}


def test_a_changed_tightening_is_refused_or_still_true():
    model, optimum = s3vm()
    certificate = solved(model).certificate
    last = max(k for k, step in enumerate(certificate.steps) if isinstance(step, Ellipsoid))
    assert rk.verify(model, certificate) == certificate.bound > model.relax().solve().bound
    for step in changed(certificate.steps[last], np.random.default_rng(0)):
        steps = (*certificate.steps[:last], step, *certificate.steps[last + 1 :])
        with suppress(rk.CertificateError):
            assert rk.verify(model, dataclasses.replace(certificate, steps=steps)) <= optimum


def test_the_certificate_of_another_model_is_refused_or_still_true():
    cases = [random_case(seed, largest=3) for seed in range(30)]
    certificates, accepted = [case.model.relax().solve().certificate for case in cases], 0
    for case in cases:
        for certificate in certificates:
            with suppress(rk.CertificateError):
                assert is_true(rk.verify(case.model, certificate), case.model, case.optimum)
                accepted += 1
    assert len(cases) <= accepted < len(cases) ** 2 / 2


def test_assumed_cuts_are_announced_and_tied_to_their_model():
    model = rk.models.max_cut(np.ones((5, 5)))
    certificate = model.relax(cuts=[model["y"].sum() ** 2 >= 1]).solve().certificate
    with pytest.warns(UserWarning, match="1 of your own cuts"):
        assert rk.verify(model, certificate) == pytest.approx(6, rel=1e-4)
    with pytest.raises(rk.CertificateError, match="another model"):
        rk.verify(rk.models.max_cut(2 * np.ones((5, 5))), certificate)


def overclaiming(honest):
    def claims(*arguments):
        step = honest(*arguments)
        return Narrow(step.rows, step.variables, step.sides, step.limits + 0.6)

    return claims


def shrinking(honest):
    def frame(*arguments):
        shift, scale, fitted = honest(*arguments)
        return shift, np.where(fitted, scale / 2, scale), fitted

    return frame


def pinning(honest):
    def frame(*arguments):
        shift, scale, fitted = honest(*arguments)
        return shift, np.where(np.arange(len(scale)) == 1, 0, scale), fitted

    return frame


def raising_the_cost(honest):
    def of(lagrangian):
        lifted = honest(lagrangian)
        cost = lifted.problem.block_cost
        raised = cost.with_weights(cost.weight + np.abs(cost.weight) * (cost.left == cost.right))
        return lifted._replace(problem=dataclasses.replace(lifted.problem, block_cost=raised))

    return staticmethod(of)


def with_even_cliques(honest):
    def separate(*arguments):
        rule = honest(*arguments)
        return Cliques(rule.members, rule.signs * [1, 1, 0])

    return separate


FAULTS = {
    "presolve claims too much": (propagation, "_claims", overclaiming),
    "presolve finds wrong roots": (
        propagation,
        "roots",
        lambda honest: lambda found: [root + 1 for root in honest(found)],
    ),
    "any row passes for a square": (squares, "root_of", lambda _: lambda *_: True),
    "the centre is off": (centring, "_box_centres", lambda honest: lambda program: honest(program) + 0.3),
    "any row passes for a sign": (
        signs,
        "_find",
        lambda _: lambda *_: signs.SignSquares(np.array([0]), np.array([1])),
    ),
    "the lift halves the box": (lift, "change_of_variables", shrinking),
    "the lift pins a variable": (lift, "change_of_variables", pinning),
    "the lift changes the cost": (lift.Lifted, "of", raising_the_cost),
    "a family gives invalid cuts": (triangle.Triangles, "separate", with_even_cliques),
    "tightening has wrong weights": (
        tightening,
        "_weights",
        lambda honest: lambda *given: 3 * honest(*given) + 1,
    ),
    "tightening has too low a cutoff": (tightening, "_ROOM", lambda _: -0.2),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_before_the_checker_gives_no_false_bound(fault, monkeypatch):
    cases = [s3vm(), *map(hostile, range(100, 110))]
    owner, name, spoiled = FAULTS[fault]
    monkeypatch.setattr(owner, name, spoiled(getattr(owner, name)))
    for model, optimum in cases:
        with suppress(rk.CertificateError):
            assert is_true(solved(model).bound, model, optimum)


def test_exact_fractions_confirm_each_step():
    for seed in range(50):
        case = random_case(seed, largest=4)
        certificate = solved(case.model).certificate
        proof = Proof(case.model.compile()).follow(certificate.steps)
        if proof.facts.has_cost:
            assert float(proof.bound) == pytest.approx(case.sign * certificate.bound, rel=1e-9), seed
        else:
            assert proof.bound > 0


@pytest.mark.parametrize("offset", [1e4, 1e9])
def test_exact_fractions_confirm_a_centred_model(offset):
    rng, model = np.random.default_rng(0), rk.Model()
    x = model.continuous(3, lower=offset, upper=offset + 2)
    moved = x - offset - 0.3
    model.add([0.7 * (x[0] - x[1]) ** 2 >= 0.7, rng.normal(size=3) @ moved <= 0.1])
    model.minimize(moved @ rng.normal(size=(3, 3)) @ moved)
    certificate = solved(model).certificate
    assert float(Proof(model.compile()).follow(certificate.steps).bound) == pytest.approx(
        certificate.bound, rel=1e-9
    )
