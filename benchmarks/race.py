"""Times us and the peers on a family of problems, and makes its table."""

import itertools
import math
import statistics
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import NamedTuple
from unittest import mock

import numpy as np
from numba.core.event import install_recorder
from scipy.linalg import lapack

from benchmarks import headline
from benchmarks.headline import COUNTED_FROM, PROFILE_RANGE
from benchmarks.isolation import Capped
from benchmarks.page import Table
from benchmarks.peers import ACCURACY, Csdp, Job, is_accurate
from benchmarks.timing import Time
from relaxkit.checker import definite
from relaxkit.cones import semidefinite

LONGEST = 20.0
SHORTEST_CAP, LONGEST_CAP = 1.5 * COUNTED_FROM, 10.0
CAP_OVER_OURS = 5
"""A peer is stopped at this multiple of our time, or once it can neither be the best peer nor enter the profile."""
STAGES = ("building", "lifting", "solving", "proving", "rounding")


class Answer(NamedTuple):
    """What we gave. `timings` are the stages that were clocked, in seconds."""

    bound: float
    value: float | None
    solver: str
    timings: dict

    @staticmethod
    def of(result):
        return Answer(result.bound, result.relaxation_value, result.solver, dict(result.timings))


@dataclass
class Case:
    """`model` builds ours from data in memory, and `sdp` the peers'. Each road takes a time limit."""

    name: str
    size: int
    model: Callable
    sdp: Callable
    reference: float | None = None
    roads: dict[str, Callable[[float], Answer]] = field(default_factory=dict)

    def solve(self, limit, solver="auto", tol=ACCURACY):
        return Answer.of(self.model().relax().solve(solver, tol, limit))


class Ours(NamedTuple):
    seconds: float
    answer: Answer

    def split(self):
        """Each stage's share in %. What is outside the solve is building, and other stages count as solving."""
        timings = self.answer.timings
        if not timings:
            return ""
        seconds = dict.fromkeys(STAGES, 0.0) | {"building": max(self.seconds - sum(timings.values()), 0)}
        for stage, spent in timings.items():
            seconds[stage if stage in STAGES else "solving"] += spent
        return "/".join(f"{100 * spent / sum(seconds.values()):.0f}" for spent in seconds.values())

    def accuracy(self, reference):
        if is_accurate(self.answer.bound, reference):
            return "proven"
        return "unproven" if is_accurate(self.answer.value, reference) else "missed"


def time_ours(road, limit=LONGEST):
    """The median run. Left out are a quick first one, and any in which Numba compiled or loaded a loop."""
    runs = []
    for number in range(20):
        with install_recorder("numba:compiler_lock") as compiler:
            started = perf_counter()
            answer = road(limit)
            seconds = perf_counter() - started
        if not compiler.buffer and (number or seconds > min(3, limit)):
            runs.append(Ours(seconds, answer))
        if len(runs) == 15 or sum(run.seconds for run in runs) > 0.4:
            break
    return sorted(runs, key=lambda run: run.seconds)[(len(runs) - 1) // 2]


def cholesky_seconds(case):
    """The time of LAPACK's Cholesky factorisation alone, at the largest order at which our proof calls it."""
    with (
        mock.patch.object(definite, "lapack", wraps=lapack) as on_slack,
        mock.patch.object(semidefinite, "all_definite", wraps=semidefinite.all_definite) as on_multipliers,
    ):
        case.solve(LONGEST)
    calls = [*on_slack.dpotrf.call_args_list, *on_multipliers.call_args_list]
    order = max([1, *(call.args[0].shape[-1] for call in calls)])
    times = []
    while len(times) < 3 and sum(times) < 1:
        matrix = np.full((order, order), 1 / order, order="F")
        np.fill_diagonal(matrix, 1.0)
        started = perf_counter()
        lapack.dpotrf(matrix, lower=True, overwrite_a=True, clean=False)
        times.append(perf_counter() - started)
    return min(times)


def reference_of(case, job, peers):
    """The published value, or else ours if proven to a quarter of the accuracy, or else CSDP's at 1e-8."""
    if case.reference is not None:
        return case.reference
    answer = case.solve(LONGEST / 2, tol=ACCURACY / 10)
    if answer.value is not None and abs(answer.value - answer.bound) <= ACCURACY / 2 * abs(answer.value):
        return (answer.value + answer.bound) / 2
    for csdp in (peer for peer in peers if isinstance(peer, Csdp)):
        with suppress(Capped):
            values = [job.sdp.value(value) for value in csdp.run(job, None, LONGEST, 1e-8)[1]]
            if values and is_accurate(min(values), max(values)):
                return statistics.mean(values)
    return math.nan


class Field:
    """The peers of one family. If its problems are `alike`, a peer that was far too slow sits out larger ones."""

    def __init__(self, peers, alike):
        self.peers, self._alike, self._order, self._caps = peers, alike, list(peers), []

    def times(self, job, ours):
        """The time of each peer that takes the problem, or None if it sits out."""
        times, size, longest = {}, job.sdp.order, min(CAP_OVER_OURS * ours, LONGEST_CAP)
        # Where the last winner tells nothing, a short round comes first, to find a peer that caps the others.
        trials = [longest / CAP_OVER_OURS**2] if not self._alike and longest > 2 else []
        for ceiling, peer in itertools.product([*trials, longest], self._order):
            best = min(
                (time.seconds for time in times.values() if time and not time.is_capped), default=math.inf
            )
            cap = max(min(ceiling, max(best, PROFILE_RANGE * min(best, ours))), SHORTEST_CAP)
            earlier = times.get(peer) or Time(0, True)
            if peer.takes(job.sdp) and earlier.is_capped and earlier.seconds < cap:
                times[peer] = None if times and self._sits_out(peer, size, cap) else peer.time(job, cap)
        self._caps += [(peer, size, time.seconds) for peer, time in times.items() if time and time.is_capped]
        # The last winner runs first, since its time caps the others.
        self._order.sort(key=lambda peer: (times.get(peer) or Time(math.inf, True))[::-1])
        return times

    def _sits_out(self, peer, size, cap):
        """A peer that forms the matrix needs time that grows at least as its entries do."""
        return (self._alike and peer.forms_the_matrix) and any(
            capped is peer and order <= size and seconds * (size / order) ** 2 >= cap
            for capped, order, seconds in self._caps
        )


def time_text(time):
    return "skipped" if time is None else str(time)


def mean_text(ratios):
    """The geometric mean of times that are already divided by ours."""
    return str(headline.mean(ratios))


def race(name, cases, options, *, alike=True, from_launch=False):
    """`from_launch` times whole processes, and so leaves out the peers that are libraries."""
    cases = [case for case in cases if options.wants(case.name)]
    field = Field([peer for peer in options.peers if peer.is_program or not from_launch], alike)
    ours_columns = "Ours", "Solver", "Split, %", "Accuracy", "Dense Cholesky"
    names = [peer.name for peer in field.peers]
    table = Table(name, "Problem", "Size", "Through", *ours_columns, *names, "Best peer / ours")
    for case in cases:
        roads = case.roads if from_launch else {"model": case.solve} | case.roads
        ours = {road: time_ours(run) for road, run in roads.items()}
        with tempfile.TemporaryDirectory() as folder:
            job = Job(case.sdp(), Path(folder), from_launch=from_launch)
            job.reference = reference_of(case, job, field.peers)
            if math.isnan(job.reference):
                table.note(f"No solver gave a reference for {case.name}.")
                continue
            times = field.times(job, next(iter(ours.values())).seconds)
        best = min(filter(None, times.values()))
        peers_cells = [time_text(times[peer]) if peer in times else "" for peer in field.peers]
        for road, run in ours.items():
            accuracy = run.accuracy(job.reference)
            cholesky = cholesky_seconds(case) if road == "model" and run.seconds > best.seconds / 2 else ""
            ratio = "lost" if accuracy == "missed" else Time(best.seconds / run.seconds, best.is_capped)
            our_cells = run.seconds, run.answer.solver, run.split(), accuracy, cholesky
            table.add(case.name, case.size, road, *our_cells, *peers_cells, ratio)
    for road in dict.fromkeys(row["Through"] for row in table.rows):
        problems = headline.problems_of(table.rows, road)
        counted, smaller = ([one for one in problems if one.is_counted == wanted] for wanted in (True, False))
        table.note(
            f"Through the {road}, the best peer's time over ours is {headline.mean_text(counted)} on the "
            f"{len(counted)} problems that count, and {headline.mean_text(smaller)} on {len(smaller)} smaller ones."
        )
    return table
