"""The benchmarks give the peers our own relaxations, and touch only their marked places in the page."""

import sys
from functools import partial

import numpy as np
import pytest

import relaxkit as rk
from benchmarks import generated, headline, page, standard_form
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
        "Prose\n<!-- table: a b -->\nold\n<!-- end -->\nMore\n<!-- table: a -->\n| \\1 |\n<!-- end -->\n"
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


def test_stored_rows_come_back_and_replace_only_their_own_table(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("")
    for name, cells, date in [("b", ("x, y", 1.23456), "1"), ("a", ("old", 2), "1"), ("a", ("new", ""), "2")]:
        table = page.Table(name, "Problem", "Seconds")
        table.add(*cells)
        page.store(table, date, "code", path)
    assert page.stored_rows("a", path) == [{"Problem": "new", "date": "2", "code": "code"}]
    assert page.stored_rows("b", path) == [
        {"Problem": "x, y", "Seconds": "1.235", "date": "1", "code": "code"}
    ]


def race_row(name, ours, csdp, mixing, cholesky="", through="model", accuracy="proven"):
    cells = name, through, ours, accuracy, cholesky, csdp, mixing
    columns = "Problem", "Through", "Ours", "Accuracy", "Dense Cholesky", "CSDP", "mixing"
    return dict(zip(columns, cells, strict=True))


def test_a_headline_counts_only_problems_on_which_the_best_peer_needs_a_tenth_of_a_second():
    rows = [
        race_row("a", "0.1", "5", "0.9"),
        race_row("a", "7", "5", "0.9", through="estimator"),
        race_row("b", "0.4", "fails", "0.4", cholesky="0.3"),
        race_row("small", "0.1", "3", "0.01"),
        race_row("wrong", "0.001", "1", "skipped", accuracy="missed"),
    ]
    text = headline.summary({"Family": rows, "Capped": [race_row("c", "0.1", ">0.5", "skipped")]})
    assert "| Family | 2 | **3** | 1 (b) | 6 |" in text
    assert "| Capped | 1 | **over 5** | over 5 (c) |  |" in text
    assert all(part in text for part in ("Family 0.1 (1).", "Family, b, 1.3.", "accuracy: wrong."))


def test_a_profile_gives_no_credit_for_a_stopped_run():
    rows = [race_row("a", "2", "1", ">5"), race_row("b", "1", "3", "fails")]
    profiles = headline.profiles(headline.problems_of(rows))
    assert [list(profiles[name]) for name in ("relaxkit", "CSDP", "mixing")] == [[1, 2], [1, 3], [np.inf] * 2]
