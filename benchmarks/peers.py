"""The peers, each timed at the loosest setting with which it reaches the reference value."""

import math
import re
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import libraries, standard_form
from benchmarks.isolation import Capped, Failed, capped_at, isolated, timed_lines
from benchmarks.timing import Time
from relaxkit.formats.lines import number_lines

ACCURACY = 1e-4
TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
ENTRIES_READ_IN_A_SECOND = 2e5
"""A few times fewer than the slowest reader manages."""
LARGE = 400
"""Below this order the peers are faster with BLAS on one thread. From it on, fewer settings are worth a try."""


def is_accurate(value, reference):
    return value is not None and abs(value - reference) <= ACCURACY * abs(reference)


@dataclass
class Job:
    """One problem, and its files in `folder`. With `from_launch`, starting and reading are on the clock."""

    sdp: standard_form.Sdp
    folder: Path
    reference: float = math.nan
    from_launch: bool = False

    def written(self, name, text):
        (self.folder / name).write_text(text)
        return name

    @cached_property
    def sdpa_file(self):
        return self.written("problem.dat-s", self.sdp.content.text())

    @cached_property
    def graph_file(self):
        content = self.sdp.content
        gain = content.matrix == 0
        edges = number_lines(content.row[gain] + 1, content.column[gain] + 1, -4 * content.values[gain])
        return self.written("graph", "\n".join([f"{self.sdp.order} {len(edges)}", *edges, ""]))

    def lines_of(self, command, cap, clock_starts):
        threads = {"OPENBLAS_NUM_THREADS": "1"} if self.sdp.order < LARGE else {}
        reading = len(self.sdp.content.values) / ENTRIES_READ_IN_A_SECOND
        clock_starts = None if self.from_launch else clock_starts
        return timed_lines(command, self.folder, cap, clock_starts, threads, reading)

    def is_met_by(self, value):
        return value is not None and is_accurate(self.sdp.value(value), self.reference)


def repeated(seconds, again):
    """A quick run is made three more times, and those count."""
    return seconds if seconds > 0.15 else statistics.median(again() for _ in range(3))


def loosest(job, run):
    """`run(tolerance)` gives its seconds and the values that it reports, any of which may meet the reference."""
    for tolerance in TOLERANCES:
        seconds, values = run(tolerance)
        if any(map(job.is_met_by, values)):
            return repeated(seconds, lambda tolerance=tolerance: run(tolerance)[0])
    return math.inf


def best_time(attempts, cap):
    """The least of `attempt(cap)`, where each has only as long as the best before it."""
    best, was_capped = math.inf, False
    for attempt in attempts:
        try:
            best = min(best, attempt(min(cap, 1.5 * best + 0.02)))
        except Capped:
            was_capped = True
        except Failed as error:
            print(f"a peer failed: {error}", file=sys.stderr)
    return Time(cap, True) if was_capped and best > cap else Time(best)


class Peer:
    is_program, forms_the_matrix = True, True

    def __init__(self, name, path=None):
        self.name, self.path = name, path

    def takes(self, sdp):
        return True

    def time(self, job, cap):
        return best_time(self.attempts(job), cap)


class Program(Peer):
    """Its clock runs from the line that follows reading the problem to the last line with a value."""

    variants, sign = (None,), 1

    def attempts(self, job):
        def attempt(variant, cap):
            return loosest(job, partial(self.run, job, variant, cap))

        return [
            partial(attempt, variant) for variant in self.variants[: 1 if job.sdp.order >= LARGE else None]
        ]

    def run(self, job, variant, cap, tolerance):
        seconds, values = 0.0, {}
        with job.lines_of(
            [self.path, *self.arguments(job, variant, tolerance)], cap, self.clock_starts
        ) as lines:
            for at, line in lines:
                if found := re.search(self.value_line, line):
                    seconds, values[found["side"]] = at, self.sign * float(found["value"])
                elif re.search(self.last_line, line):
                    break
        return seconds, list(values.values())


NUMBER = r"(?P<value>[-+]?\d\.\d+e[-+]\d+)"


class Csdp(Program):
    clock_starts, value_line, last_line = "Iter: +0", rf"(?P<side>\w+) objective value: {NUMBER}", "^Relative"

    def arguments(self, job, _, tolerance):
        job.written("param.csdp", "".join(f"{name}={tolerance}\n" for name in ("axtol", "atytol", "objtol")))
        return [job.sdpa_file]


class Dsdp(Program):
    clock_starts, last_line, sign = "Read Data File", "DSDP Solve Time", -1
    value_line = rf"(?P<side>P Objective|DSDP Solution) *: +{NUMBER}"

    def arguments(self, job, _, tolerance):
        return [job.sdpa_file, "-gaptol", str(tolerance)]


class Sdpa(Program):
    clock_starts, value_line, last_line = (
        "Schur computation",
        rf"objVal(?P<side>\w+) *= {NUMBER}",
        "feas.error",
    )
    variants = (1e2, 1e5)
    """The size of the starting point, which should exceed that of the solution."""

    def arguments(self, job, start, tolerance):
        settings = (
            100,
            tolerance,
            start,
            2.0,
            -1e30,
            1e30,
            0.1,
            0.2,
            0.9,
            tolerance,
            *["NOPRINT"] * 3,
            "%+.12e",
        )
        parameters = job.written("param.sdpa", "".join(f"{setting} -\n" for setting in settings))
        return ["-ds", job.sdpa_file, "-o", "sdpa.out", "-p", parameters]


class Sdplr(Program):
    clock_starts, value_line, last_line = "major +minor", rf"^(?P<side>) *\d+ +\d+ +{NUMBER}", "DIMACS"
    forms_the_matrix, sign = False, -1

    def arguments(self, job, _, tolerance):
        return [job.sdpa_file, job.written("sdplr.params", f"Feasibility tolerance : {tolerance:.1e}\n")]


class Mixing(Peer):
    """Its iterates are feasible and improve, so its time is that of the first one that is accurate."""

    forms_the_matrix = False
    RANKS = "16", "8", "12", "24", "/1"
    """The last is its default, the square root of twice the order."""
    _ITERATE = re.compile(r"iter +(?P<number>\d+) time (?P<seconds>\S+)\s+fval (?P<value>\S+)")

    def takes(self, sdp):
        return sdp.has_unit_diagonal

    def attempts(self, job):
        return [partial(self._seconds, job, rank) for rank in self.RANKS]

    def _command(self, job, rank, iterations):
        return [self.path, "-s", "maxcut", "-k", rank, "-e", "1e-7", "-t", iterations, job.graph_file]

    def _seconds(self, job, rank, cap):
        content = job.sdp.content
        edges_total = content.values[content.matrix == 0].sum()
        with job.lines_of(self._command(job, rank, "max"), cap, "^iter") as lines:
            iterates = ((at, found) for at, line in lines if (found := self._ITERATE.match(line)))
            accurate = (pair for pair in iterates if job.is_met_by(2 * edges_total - float(pair[1]["value"])))
            at, found = next(accurate, (math.inf, None))
        if job.from_launch or not found:
            return at
        # Reading a line for each iteration takes time from it on a shared core, so it runs again unwatched.
        unwatched = partial(self._own_clock, job, rank, found["number"])
        return repeated(unwatched(), unwatched)

    def _own_clock(self, job, rank, iterations):
        with (job.folder / "mixing.log").open("w+") as log:
            subprocess.run(self._command(job, rank, iterations), cwd=job.folder, stdout=log, stderr=log)
            log.seek(0)
            return float(self._ITERATE.findall(log.read())[-1][1])


class Library(Peer):
    """Its clock runs from sparse matrices to the value, in a process that has already solved a toy."""

    is_program = False

    def attempts(self, job):
        return [
            partial(isolated, _library_seconds, job, solve) for solve in libraries.FORMULATIONS[self.name]
        ]


def _library_seconds(job, solve, cap):
    def run(content, maps, seconds, tolerance):
        with capped_at(seconds):
            started = time.perf_counter()
            value = solve(content.cost, maps, tolerance)
            return time.perf_counter() - started, [value]

    toy, content = standard_form.box_qp(np.tri(3), -np.ones(3)).content, job.sdp.content
    with threadpool_limits(1 if job.sdp.order < LARGE else None):
        run(toy, libraries.block_maps(toy), 60, TOLERANCES[0])
        return loosest(job, partial(run, content, libraries.block_maps(content), cap))


def available(mixing=None, sdplr=None):
    programs = [Dsdp("DSDP", shutil.which("dsdp5")), Csdp("CSDP", shutil.which("csdp"))]
    programs += [Sdpa("SDPA", shutil.which("sdpa")), Sdplr("SDPLR", sdplr), Mixing("mixing", mixing)]
    return [*(peer for peer in programs if peer.path), *map(Library, libraries.FORMULATIONS)]
