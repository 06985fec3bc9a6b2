"""Whole processes, from launch to the answer: the `relaxkit` command beside the peers that are programs."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import relaxkit as rk
from benchmarks import families, generated, standard_form
from benchmarks.race import Answer, Case, race
from relaxkit.cuts.request import Cuts
from relaxkit.formats import read_graph
from relaxkit.reductions.blocks import Blocks
from relaxkit.solve.recipe import Recipe

RELAXKIT = [sys.executable, "-m", "relaxkit"]


def through(case, *arguments):
    def road(limit):
        command = [*RELAXKIT, *arguments, "--json", "--time-limit", str(limit)]
        record = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        return Answer(record["bound"], record["relaxation_value"], record["solver"], {})

    return replace(case, roads={"command": road})


def s3vm_case(folder, seed):
    """The command centres the kernel and weighs the rows, so the peers get the model that it solves."""
    X, classes = generated.clouds(400, seed)
    labels, path = families.a_tenth_labelled(classes, seed), Path(folder, "clouds.csv")
    codes = np.where(labels == 0, -1, labels > 0)
    rows = [",".join([*map(str, row), ("a", "b", "")[code]]) for row, code in zip(X, codes, strict=True)]
    path.write_text("\n".join([",".join([*"ABCDEFGHIJ", "label"]), *rows]))
    result = rk.estimators.S3VMClassifier("gaussian", 1.5, tol=1e-6).fit(X, codes).result_
    program = result.program
    relaxation = rk.Relaxation(Recipe(program, Blocks.parse("full", program), Cuts.parse((), program)))
    case = Case("clouds 400", len(X), None, lambda: standard_form.exported(relaxation), result.bound)
    return through(case, "s3vm", path, "--kernel", "gaussian", "--C", "1.5")


def cases(folder, seed):
    for name, path, facts in families.public("gset", "G14.txt", "G55.txt", "G81.txt"):
        A = read_graph(path, "gset").adjacency
        yield through(families.max_cut_case(name, A, float(facts["sdp_bound"])), "solve", path)
    for name, path, _ in families.public("biqmac", "bqp250-1.sparse"):
        yield through(families.qubo_case(name, families.qubo_matrix(path)), "solve", path)
    for name, path, _ in families.public("boxqp", "spar125-075-1.in"):
        yield through(families.box_qp_case(name, *families.box_qp_data(path)), "solve", path)
    for file in families.public("qplib", "QPLIB_3815.qplib"):
        yield through(families.qplib_case(*file), "solve", file[1])
    for file in families.public("sdplib", "theta2.dat-s", "qpG11.dat-s"):
        yield through(families.sdplib_case(*file), "solve", file[1])
    for name, path, _ in families.public("graphs", "football.gml"):
        yield through(families.normalized_cut_case(name, read_graph(path).adjacency), "ncut", path)
    yield s3vm_case(folder, seed)


def tables(options):
    with tempfile.TemporaryDirectory() as folder:
        return [race("command-line", cases(folder, options.seed), options, alike=False, from_launch=True)]
