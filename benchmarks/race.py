"""Times us and the peers on a family of problems, and makes its table."""

import itertools
import math
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from numba.core.event import install_recorder

from benchmarks.isolation import Capped
from benchmarks.page import Table
from benchmarks.peers import ACCURACY, Csdp, Job, Mixing, Time, is_accurate
from benchmarks.timing import figure

LONGEST = 20.0
SHORTEST_CAP, LONGEST_CAP = 0.15, 10.0
CAP_OVER_OURS, CAP_OVER_BEST_PEER = 12, 2
COUNTED_FROM = 100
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

    @property
    def to_bound(self):
        """The seconds without the search for a point, which follows the proof."""
        return self.seconds - self.answer.timings.get("rounding", 0.0)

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


def reference_of(case, job, peers):
    """The published value, or else ours proven to a tenth of the accuracy, or else CSDP's at 1e-8."""
    if case.reference is not None:
        return case.reference
    answer = case.solve(LONGEST / 2, tol=ACCURACY / 10)
    if answer.value is not None and abs(answer.value - answer.bound) <= ACCURACY / 5 * abs(answer.value):
        return (answer.value + answer.bound) / 2
    for csdp in (peer for peer in peers if isinstance(peer, Csdp)):
        with suppress(Capped):
            values = [job.sdp.value(value) for value in csdp.run(job, None, LONGEST, 1e-8)[1]]
            if values and is_accurate(min(values), max(values)):
                return statistics.mean(values)
    return math.nan


def is_reported(peer, job):
    """Whether the table gives this peer a mean of its own."""
    return peer.is_specialist and job.sdp.has_unit_diagonal and not job.from_launch


class Field:
    """The peers of one family. If its problems are `alike`, a peer that was far too slow sits out larger ones."""

    def __init__(self, peers, alike):
        self.peers, self._alike, self._order, self._caps = peers, alike, list(peers), []

    def times(self, job, ours):
        times, size, longest = {}, job.sdp.order, min(CAP_OVER_OURS * ours, LONGEST_CAP)
        # Where the last winner tells nothing, short rounds come first, to find a peer that caps the others.
        trials = [] if self._alike else [seconds for seconds in (0.3, 1.5) if 3 * seconds < longest]
        for ceiling, peer in itertools.product([*trials, longest], self._order):
            finished = [time.seconds for time in times.values() if time and not time.is_capped]
            beaten = (
                math.inf if is_reported(peer, job) else CAP_OVER_BEST_PEER * min(finished, default=math.inf)
            )
            if self._alike and isinstance(peer, Mixing):
                ceiling = LONGEST  # It is quick, and a cap would hide its true ratio.
            cap, earlier = max(min(ceiling, beaten), SHORTEST_CAP), times.get(peer) or Time(0, True)
            if peer.takes(job.sdp) and earlier.is_capped and earlier.seconds < cap / CAP_OVER_BEST_PEER:
                times[peer] = None if times and self._sits_out(peer, size, cap) else peer.time(job, cap)
        self._caps += [(peer, size, time.seconds) for peer, time in times.items() if time and time.is_capped]
        # The last winner runs first, since its time caps the others.
        self._order.sort(key=lambda peer: (times.get(peer) or Time(math.inf, True))[::-1])
        return times

    def _sits_out(self, peer, size, cap):
        """A peer that forms the matrix needs time that grows at least as its entries do."""
        return (self._alike and not peer.is_specialist) and any(
            capped is peer and order <= size and seconds * (size / order) ** 2 >= cap
            for capped, order, seconds in self._caps
        )


def time_text(time, unit=1.0):
    if time is None:
        return "skipped"
    return "fails" if time.seconds == math.inf else ">" * time.is_capped + figure(time.seconds / unit)


def mean_text(ratios):
    """The geometric mean of times that are already divided by ours."""
    mean = statistics.geometric_mean(ratio.seconds for ratio in ratios)
    return time_text(Time(mean, any(ratio.is_capped for ratio in ratios)))


def summary(rival, ratios):
    if not (reached := [ratio for ratio in ratios if ratio.seconds < math.inf]):
        return f"{rival} fails on every row"
    return f"{rival} {mean_text(reached)} (least {time_text(min(reached))}, {len(reached)} rows)"


def race(name, cases, options, *, alike=True, from_launch=False):
    """`from_launch` times whole processes, and so leaves out the peers that are libraries."""
    cases = [case for case in cases if options.wants(case.name)]
    peers = [peer for peer in options.peers if peer.is_program or not from_launch]
    forms = [case.sdp() for case in cases]
    field = Field([peer for peer in peers if any(map(peer.takes, forms))], alike)
    names = [peer.name for peer in field.peers]
    table = Table(
        name,
        "Problem",
        "Size",
        "Ours",
        "Solver",
        "Split, %",
        "Accuracy",
        *names,
        "Best peer / ours",
        "Without rounding",
    )
    ratios, missed = defaultdict(lambda: defaultdict(list)), []
    for case, sdp in zip(cases, forms, strict=True):
        roads = case.roads if from_launch else {"": case.solve} | case.roads
        ours = {road: time_ours(run) for road, run in roads.items()}
        with tempfile.TemporaryDirectory() as folder:
            job = Job(sdp, Path(folder), from_launch=from_launch)
            job.reference = reference_of(case, job, peers)
            if math.isnan(job.reference):
                missed.append(f"{case.name} (no solver gave a reference)")
                continue
            times = field.times(job, min(run.seconds for run in ours.values()))
        best = min(filter(None, times.values()))
        for road, run in ours.items():
            label, accuracy = f"{case.name}, {road}".removesuffix(", "), run.accuracy(job.reference)
            cells = [time_text(times[peer]) if peer in times else "" for peer in field.peers]
            own = [
                "lost" if accuracy == "missed" else time_text(best, unit)
                for unit in (run.seconds, run.to_bound)
            ]
            table.add(label, case.size, run.seconds, run.answer.solver, run.split(), accuracy, *cells, *own)
            if accuracy == "missed":
                missed.append(label)
            elif case.size >= COUNTED_FROM:
                rivals = {peer.name: times[peer] for peer in field.peers if is_reported(peer, job)}
                for rival, time in ({"the best peer": best} | rivals).items():
                    for measure, unit in (("ours", run.seconds), ("ours without rounding", run.to_bound)):
                        ratios[measure][rival].append(Time(time.seconds / unit, time.is_capped))
    for measure, by_rival in ratios.items():
        means = "; ".join(summary(rival, own) for rival, own in by_rival.items())
        table.note(f"Their time over {measure}, as a geometric mean from size {COUNTED_FROM} up: {means}.")
    if missed:
        table.note(f"Not in any mean, since we miss the accuracy: {'; '.join(missed)}.")
    return table
