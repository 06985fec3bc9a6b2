import csv
import inspect
import json
import math
import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import relaxkit as rk
from format_samples import SAMPLES
from relaxkit.cli import main, output
from relaxkit.cli.s3vm import s3vm
from relaxkit.estimators import S3VMClassifier

PENTAGON = "5 5\n1 2 1\n2 3 1\n3 4 1\n4 5 1\n1 5 1\n"
BARBELL = "a b\nb c\na c\nc =d\n=d e\ne f\n=d f\nz z\n"
FIELDS = {"status", "sense", "bound", "objective", "gap", "relaxation_value", "solver", "seconds", "solution"}
FIELDS |= {"failure_probability", "format"}


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs a command among sample files. Gives its exit code, its output or JSON, and its standard error."""
    monkeypatch.chdir(tmp_path)
    for name, text in {**SAMPLES, "pentagon.txt": PENTAGON, "barbell.edges": BARBELL}.items():
        Path(name).write_text(text)

    def run(command):
        code = main(command.split())
        out, err = capfd.readouterr()
        return code, json.loads(out) if "--json" in command and out else out, err

    return run


def rows_of(name, delimiter=","):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def clouds(classes, known=2):
    """A spreadsheet's export of well separated clouds, whose second feature is on a much larger scale."""
    rng, lines, truth = np.random.default_rng(0), ["Survey;;;", "ID;Width;Mass;Kind"], []
    for row in range(12 * len(classes)):
        number = row % len(classes)
        width, mass = rng.normal([4 * math.cos(2 * number), 4 * math.sin(2 * number)], 0.4) * [1, 1000]
        label = classes[number] if row < known * len(classes) else ""
        lines.append(f"=p{row};{width:.2f};{mass:.1f};{label}".replace(".", ","))
        truth.append(classes[number])
    Path("survey.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    return truth


def test_solve_bounds_and_rounds(run):
    code, result, err = run("solve pentagon.txt --json")
    assert (code, err, set(result)) == (0, "", FIELDS)
    assert 4.522542 <= result["bound"] <= 4.5231
    y = np.array(result["solution"])
    assert result["objective"] == (y != np.roll(y, 1)).sum() == 4


@pytest.mark.parametrize("options", ["--cuts triangle --blocks full", "--solver enumerate", "--solver scip"])
def test_solve_closes_the_gap(run, options):
    _, result, _ = run(f"solve pentagon.txt {options} --json")
    assert (result["status"], result["bound"]) == ("optimal", pytest.approx(4, rel=2e-4))


def test_solve_takes_a_convex_problem(run):
    _, result, _ = run("solve two.dat-s --json")
    assert 29.99 <= result["bound"] <= 30
    assert result["solution"] == pytest.approx([1, 1], abs=1e-2)


def test_a_limit_leaves_a_valid_bound(run):
    code, result, _ = run("solve pentagon.txt --solver cvxopt --max-iterations 1 --json")
    assert (code, result["status"]) == (0, "iteration_limit")
    assert result["bound"] >= 4.522542


def test_what_is_infinite_or_absent_is_null(run):
    Path("none.lp").write_text("Minimize\n x\nSubject To\n x >= 2\n x <= 1\nEnd\n")
    code, result, _ = run("solve none.lp --json")
    assert (code, result["status"]) == (0, "infeasible")
    assert result["bound"] is result["objective"] is result["solution"] is None


def test_a_randomised_proof_is_declared():
    result = rk.toys.max_cut(6).relax().solve()
    risky = replace(result, failure_probability=1e-10)
    certain, randomised = (output.summary(output.figures(each))["upper bound"] for each in (result, risky))
    assert ("chance" in certain, "chance of at most 1e-10" in randomised) == (False, True)


def test_the_summary_is_for_people(run):
    _, text, _ = run("solve pentagon.txt --plot a.png")
    assert "upper bound  4.52" in text
    assert "objective    4\n" in text
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_a_printed_bound_is_still_a_bound():
    assert output.bound_text(2 / 3, "min") == "0.66666666"
    assert output.bound_text(1 / 3, "max") == "0.33333334"
    assert output.bound_text(-math.inf, "min") == "-inf"


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("solve missing.lp --json", 1, "cannot read missing.lp"),
        ("solve kite.mtx", 1, "holds a graph"),
        ("solve pentagon.txt --cuts square", 1, "square"),
        ("solve pentagon.txt --plot a.bmp", 1, ".png"),
        ("solve pentagon.txt --plot nowhere/a.png", 1, "cannot write"),
        ("solve pentagon.txt --tol", 2, "--tol"),
        ("solve pentagon.txt --solver simplex", 3, "unknown solver"),
        ("s3vm plants.csv --out ./plants.csv", 1, "would replace plants.csv"),
        ("s3vm plants.csv --out a.xlsx", 1, ".csv"),
        ("s3vm plants.csv --label sort", 1, "no column is named 'sort'"),
        ("s3vm plants.csv --C much", 2, "--C"),
        ("ncut kite.mtx --labels plants.csv --out plants.csv", 1, "would replace"),
        ("ncut square.txt", 1, "the edge from 2 to 3 has a negative weight"),
        ("export two.dat-s --to two.dat-s", 1, "would replace"),
        ("export pentagon.txt --to a.lp", 1, ".cbf"),
        ("compare max_cat", 1, "max_cut"),
        ("slove", 2, "solve"),
    ],
)
def test_errors_take_one_line_and_change_no_file(run, command, code, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    found, out, err = run(command)
    assert (found, out, err.count("\n")) == (code, "", 1)
    assert err.startswith("error: ")
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_link_to_the_input_is_not_overwritten(run):
    os.link("plants.csv", "same.csv")
    assert run("s3vm plants.csv --out same.csv")[0] == 1


def test_a_spreadsheet_becomes_a_labelled_file_and_a_picture(run):
    truth = clouds(["-1", "Moos ü"])
    code, result, err = run("s3vm survey.csv --label kind --out labelled.csv --plot a.png --json")
    assert (code, result["solution"]) == (0, truth)
    assert 0 < result["bound"] <= result["objective"]
    assert "'ID' is carried along" in err
    header, *rows = rows_of("labelled.csv", ";")
    assert header == ["ID", "Width", "Mass", "Kind", "predicted", "score", "probability", "far"]
    assert [row[:4] for row in rows] == [["'" + row[0], *row[1:]] for row in rows_of("survey.csv", ";")[2:]]
    assert [row[4] for row in rows] == truth
    assert all(float(row[5].replace(",", ".")) > 0 for row in rows)
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_three_classes(run):
    truth = clouds(["c", "a", "b"])
    _, result, _ = run("s3vm survey.csv --kernel gaussian --C 2 --out labelled.tsv --json")
    assert (result["solution"], result["kernel"], result["C"]) == (truth, "gaussian", 2)
    assert result["bound"] == pytest.approx(sum(result["per_class"][name]["bound"] for name in "abc"))
    assert [row[4] for row in rows_of("labelled.tsv", "\t")[1:]] == truth


def test_the_command_has_the_estimators_defaults():
    ours = {name: item.default for name, item in inspect.signature(s3vm).parameters.items()}
    ours |= {"C": ours["cost"], "random_state": ours["seed"], "cuts": tuple(ours["cuts"])}
    theirs = S3VMClassifier().get_params()
    assert all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())


def test_one_class_is_not_enough(run):
    Path("a.csv").write_text("x,label\n1,yes\n2,\n")
    code, _, err = run("s3vm a.csv --label label")
    assert code == 1
    assert "only the class 'yes'" in err


def test_a_warning_takes_one_line(run):
    code, _, err = run("s3vm plants.csv --label kind --relaxation bai-full --loss hinge")
    assert code == 0
    assert [line.partition(":")[0] for line in err.splitlines()] == ["note", "warning"]


def test_ncut_reports_what_it_did_to_the_graph(run):
    Path("known.txt").write_text("a west\nf east\n")
    code, result, err = run("ncut barbell.edges --labels known.txt --out sides.csv --plot a.svg --json")
    assert (code, result["isolated"], result["solution"]) == (0, ["z"], [1, 1, 1, -1, -1, -1, 1])
    assert result["bound"] <= result["objective"] == pytest.approx(2 / 7)
    assert "loops dropped: 1" in err
    assert "isolated nodes" in err
    assert rows_of("sides.csv")[2:5] == [
        ["b", "west", "1.0000"],
        ["c", "west", "0.6667"],
        ["'=d", "east", "0.6667"],
    ]
    assert "<svg" in Path("a.svg").read_text()


TRIANGLES = "a b\nb c\na c\nd e\ne f\nd f\ng h\nh i\ng i\nc d\nf g\n"


@pytest.mark.parametrize("how", ["--parts 3", "--parts 3 --exact", "--labels known.txt"])
def test_ncut_finds_three_triangles(run, how):
    Path("chain.edges").write_text(TRIANGLES)
    Path("known.txt").write_text("a x\ne y\ni z\n")
    code, result, err = run(f"ncut chain.edges {how} --out parts.csv --json")
    parts = np.reshape(result["solution"], (3, 3))
    assert (code, sorted(parts[:, 0]), np.ptp(parts, axis=1).max()) == (0, [1, 2, 3], 0)
    assert 0 < result["bound"] <= result["objective"] == pytest.approx(1 / 7 + 2 / 8 + 1 / 7)
    assert ("does not prove the whole" in err) == ("--exact" in how)
    header, *rows = rows_of("parts.csv")
    assert (header, rows[2][::2]) == (["node", "part", "score"], ["c", "0.6667"])
    assert [row[1] for row in rows] == [result["side_names"][str(part)] for part in result["solution"]]
    assert "--labels" not in how or [row[1] for row in rows] == list("xxxyyyzzz")


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("--labels known.txt --parts 2", "does not fit"),
        ("--labels known.txt --min-share 0.2", "for two classes"),
        ("--parts 7", "only 6 nodes have edges"),
        ("--parts 3 --exact --solver interior", "branch:interior"),
    ],
)
def test_ncut_refuses_parts_that_cannot_be(run, how, message):
    Path("known.txt").write_text("a x\nb y\nc z\n")
    code, _, err = run(f"ncut barbell.edges {how}")
    assert (code, message in err) == (1, True)


def test_ncut_names_an_option_that_avoids_the_cut_between_components(run):
    Path("apart.edges").write_text(TRIANGLES + "x y\n")
    _, result, err = run("ncut apart.edges --json")
    assert (result["objective"], result["components"]) == (0, [9, 2])
    assert "2 components of 9, 2 nodes" in err
    _, result, err = run(f"ncut apart.edges {re.search(r'--min-share [0-9.]+', err)[0]} --json")
    assert result["objective"] > 0
    assert "avoids" not in err


def test_compare_takes_files_and_toys(run):
    command = (
        "compare pentagon.txt spin_glass:6 --repeats 2 --relaxations shor,triangle --out a.md --plot a.pdf"
    )
    code, result, _ = run(f"{command} --json")
    assert (code, len(result["rows"])) == (0, 6)
    assert [row["bound"] for row in result["rows"][:2]] == pytest.approx([4.522542, 4], rel=2e-4)
    assert result["rows"][0]["optimum"] == 4
    assert "| pentagon.txt | triangle |" in Path("a.md").read_text()
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")


def test_an_exported_relaxation_has_the_same_value(run):
    assert run("export pentagon.txt --to a.dat-s")[0] == 0
    assert run("solve a.dat-s --json")[1]["relaxation_value"] == pytest.approx(4.522542, rel=1e-4)


@pytest.mark.parametrize(
    ("command", "title", "name", "sense"),
    [
        ("solve pentagon.txt", "Gset max-cut", "gset", "max"),
        ("solve pentagon.txt --format qubo", "Biq Mac QUBO", "qubo", "min"),
        ("ncut kite.mtx", "Matrix Market", "mtx", "min"),
        ("s3vm plants.csv --kernel linear --C 1", "delimited text or a workbook", "csv", "min"),
        ("compare pentagon.txt --truth none", "Gset max-cut", "gset", "max"),
        ("export pentagon.txt --to a.cbf", "Gset max-cut", "gset", "max"),
    ],
)
def test_every_command_says_what_it_read(run, command, title, name, sense):
    aim = "" if command.startswith("s3vm") else f", to be {sense}imised"
    assert f"{title} (--format {name}){aim}\n" in run(command)[1]
    if not command.startswith("export"):
        result = run(f"{command} --json")[1]
        record = result["files"]["pentagon.txt"] if "files" in result else result
        assert (record["format"], record["sense"]) == (name, sense)


def test_solvers_says_what_is_ready(run):
    _, found, _ = run("solvers --json")
    assert found["lowrank"] == {"kind": "conic", "obstacle": None}
    assert found["enumerate"] == {"kind": "exact", "obstacle": None}


def test_the_demo_brackets_the_optimum_and_labels_digits(run):
    code, result, _ = run("demo --json")
    assert code == 0
    assert all(row["objective"] <= row["optimum"] <= row["bound"] for row in result["toy"].values())
    assert result["accuracy"] > 0.9


def test_ctrl_c_reports_the_best_so_far(run, monkeypatch):
    pressed = []

    def press_once(progress, _):
        if not pressed and math.isfinite(progress.bound):
            pressed.append(signal.raise_signal(signal.SIGINT))

    monkeypatch.setattr(output, "progress_text", press_once)
    code, result, _ = run("solve pentagon.txt --cuts triangle --json")
    assert (code, result["status"]) == (130, "interrupted")
    assert result["bound"] >= 4


def test_help_loads_no_heavy_library():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "relaxkit"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "Examples:" in run.stdout
    assert "typer" in loaded
    assert not loaded & {"scipy", "sklearn", "matplotlib", "networkx", "numba", "pyomo", "rich"}


def test_exact_proves_the_optimum_and_writes_its_proof(run):
    assert run("solve pentagon.txt --exact --json")[1]["bound"] == 4
    code, record, _ = run("solve pentagon.txt --exact --blocks pairs --certificate proof.rk --json")
    assert (code, record["solver"], record["bound"], record["tree_nodes"] >= 1) == (0, "branch", 4, True)
    assert run("verify pentagon.txt proof.rk --json")[1]["bound"] == 4
    assert "branch, 1 node, " in run("solve pentagon.txt --exact --checkpoint tree")[1]
    assert run("ncut barbell.edges --exact --json")[1]["status"] == "optimal"
    for options, message in (
        ("--jobs 2", "add --exact"),
        ("--exact --solver scip --cuts rlt", "no blocks, cuts or order"),
    ):
        code, _, error = run(f"solve pentagon.txt {options}")
        assert (code, message in error) == (1, True)
