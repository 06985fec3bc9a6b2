"""The benchmarks give the peers our own relaxations, and touch only their marked places in the page."""

import sys
from functools import partial

import numpy as np
import pytest

import relaxkit as rk
from benchmarks import generated, page, standard_form
from benchmarks.isolation import Capped, timed_lines
from relaxkit.formats.sdpa import sdpa_model

GRAPH, Q = generated.triangulation(12, 0), generated.symmetric(8, 1, 0)
KERNEL, LABELS = generated.gaussian_kernel(generated.clouds(10, 0)[0]), np.array([1, -1, 1, *[0] * 7])


def quadratic(Q, c=None):
    model = rk.Model()
    if c is None:
        y = model.binary(len(Q))
        model.minimize(y @ Q @ y)
    else:
        x = model.continuous(len(Q), lower=0, upper=1)
        model.maximize(x @ Q @ x + c @ x)
    return model


@pytest.mark.parametrize(
    ("model", "form", "data"),
    [
        (rk.models.max_cut, standard_form.max_cut, [GRAPH]),
        (rk.models.normalized_cut, standard_form.normalized_cut, [GRAPH]),
        (rk.models.s3vm, standard_form.s3vm, [KERNEL, LABELS, 1.5]),
        (rk.models.diagonal_dominance, partial(standard_form.over_signs, sense="min"), [KERNEL]),
        (quadratic, standard_form.qubo, [Q]),
        (quadratic, standard_form.box_qp, [Q, np.linspace(-90, 60, 8)]),
    ],
)
def test_the_peers_get_the_same_relaxation(model, form, data):
    sdp = form(*data)
    theirs = sdp.value(sdpa_model(sdp.content).solve("clarabel", tol=1e-6).relaxation_value)
    assert theirs == pytest.approx(
        model(*data).relax().solve("clarabel", tol=1e-6).relaxation_value, rel=2e-5
    )


def test_only_the_marked_table_is_rewritten(tmp_path):
    path = tmp_path / "page.md"
    path.write_text("Prose\n<!-- table: a b -->\nold\n<!-- end -->\nMore\n<!-- table: a -->\n<!-- end -->\n")
    page.rewrite("a", r"| \1 |", path)
    expected = (
        "Prose\n<!-- table: a b -->\nold\n<!-- end -->\nMore\n<!-- table: a -->\n\n| \\1 |\n\n<!-- end -->\n"
    )
    assert (path.read_text(), page.marked_names(path)) == (expected, ["a b", "a"])
    path.write_text(damaged := expected.replace("<!-- end -->\nMore", "More"))
    for name in ("a b", "c"):
        with pytest.raises(LookupError, match=f"table: {name}"):
            page.rewrite(name, "new", path)
    assert path.read_text() == damaged


def test_a_program_is_stopped_at_its_cap(tmp_path):
    command = [sys.executable, "-c", "import time; print('read'); time.sleep(600)"]
    with timed_lines(command, tmp_path, 0.3, clock_starts="read") as lines:
        assert next(lines) == (0, "read\r")
        with pytest.raises(Capped):
            next(lines)
