"""What every solve shares: its settings, its budget and the reason it stopped."""

from __future__ import annotations

import math
import signal
import threading
import time
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

from relaxkit.errors import TooLargeError


class Status(StrEnum):
    """Why a solve ended."""

    OPTIMAL = "optimal"
    SOLVED = "solved"
    TIME_LIMIT = "time_limit"
    ITERATION_LIMIT = "iteration_limit"
    INTERRUPTED = "interrupted"
    INACCURATE = "inaccurate"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"


LIMITS = (Status.TIME_LIMIT, Status.ITERATION_LIMIT, Status.INTERRUPTED)

_FAIR_TURN, _RIVAL_SHARE = 1.5, 0.3
"""A solver keeps its turn for this multiple of its own estimate and this share of its rival's, however it fares."""


def relative_gap(objective: float, bound: float) -> float:
    """`abs(objective - bound) / max(abs(objective), abs(bound))`, which is infinite if either is."""
    if objective == bound and math.isfinite(bound):
        return 0.0
    return (
        abs(objective - bound) / max(abs(objective), abs(bound))
        if math.isfinite(objective - bound)
        else math.inf
    )


@dataclass
class Stopwatch:
    """Adds up the seconds between each `start` and the `stop` after it."""

    _total: float = 0.0
    _started: float | None = None

    @property
    def seconds(self) -> float:
        started = self._started
        return self._total + (0.0 if started is None else time.perf_counter() - started)

    def start(self) -> None:
        self._started = time.perf_counter()

    def stop(self) -> None:
        self._total, self._started = self.seconds, None


COMPILING = Stopwatch()
"""The time that this process has spent on loading the compiler and compiling its loops."""


class Budget:
    """The clock and the Ctrl-C flag of one solve. Compiling does not count against its limit."""

    def __init__(self, time_limit: float | None = None) -> None:
        self._started, self._compiled_before = time.perf_counter(), COMPILING.seconds
        self._limit = math.inf if time_limit is None else time_limit
        self.interrupted = False
        self.timings: dict[str, float] = {}

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    @property
    def used(self) -> float:
        """The seconds that count against the limit."""
        return self.elapsed - max(0.0, COMPILING.seconds - self._compiled_before)

    @property
    def remaining(self) -> float:
        """Seconds left: never negative, and infinite without a limit."""
        return max(0.0, self._limit - self.used)

    def exhausted(self) -> Status | None:
        """The reason to stop now, if there is one."""
        if self.interrupted:
            return Status.INTERRUPTED
        return Status.TIME_LIMIT if self.remaining == 0 else None

    def is_overdue(self, grace: float) -> bool:
        """Whether the limit, or the first sight of Ctrl-C, lies more than `grace` seconds back."""
        if self.interrupted:
            self._limit = min(self._limit, self.used)
        return self.used > self._limit + grace

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Add the time spent inside to `timings[name]`, less that of compiling and of any stage within."""
        started, booked = self.used, sum(self.timings.values())
        try:
            yield
        finally:
            within = sum(self.timings.values()) - booked
            self.timings[name] = self.timings.get(name, 0.0) + self.used - started - within

    @contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        """Turn the first Ctrl-C into a request to stop; a second one raises as usual."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return

        def request_stop(*_: object) -> None:
            if self.interrupted:
                raise KeyboardInterrupt
            self.interrupted = True

        signal.signal(signal.SIGINT, request_stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Pace:
    """Watches an iterative solver's errors, and tells when its rival would be done sooner.

    `usual` is the solver's own estimate of its steps, and `rival` the rival's estimate in those steps. The clock has
    no say, so a seed gives the same result.
    """

    usual: float
    rival: float
    has_lost: bool = False
    _steps: list[int] = field(default_factory=list)
    _least: list[float] = field(default_factory=list)

    def is_outrun(self, steps: int, error: float) -> bool:
        """Note the error, in units of the tolerance, and extrapolate its fall over the last half of the steps."""
        if self._steps and steps < self._steps[-1]:
            self._steps, self._least = [], []
        self._steps.append(steps)
        self._least.append(least := min([error, *self._least[-1:]]))
        if (
            steps < max(_FAIR_TURN * self.usual, _RIVAL_SHARE * self.rival)
            or not least > 1
            or self._steps[0] > steps / 2
        ):
            return False
        half = bisect_right(self._steps, steps / 2) - 1
        fall = math.log(self._least[half] / least)
        self.has_lost = not fall * self.rival > math.log(least) * (steps - self._steps[half])
        return self.has_lost


@dataclass(frozen=True)
class Settings:
    """What a backend is asked to respect. `options` are in the solver's own words."""

    tol: float = 1e-4
    max_iterations: int | None = None
    seed: int = 0
    verbose: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    budget: Budget = field(default_factory=Budget)
    rough: bool = False
    """Set while more cuts are to come: a quick primal solution then matters more than a proof."""
    pace: Pace | None = None
    """Set by `auto`. An iterative solver tells it its errors, and stops at `iteration_limit` once it is outrun."""
    has_rival: bool = False
    """Set if another solver is waiting for its turn, so that giving up early is better than a long struggle."""
    is_convex: bool = False
    """Set if the solver's own point is the answer. Its error is about the square root of the value's."""
    is_dual: bool = False
    """Set if the problem is the dual of the user's, so that its multipliers are the user's point."""
    cutoff: float = math.inf
    """The cost of a known feasible point. The optimum is no higher, so a bound within `tol` of it ends the solve."""
    start: Any = None
    """For an exact backend: a feasible z = (1, x) of its program, or None."""

    def allowance(self, value: float, unit: float) -> float:
        """`tol` as a distance from `value`. Relative to 0 it would be none, so there the cost's `unit` stands in."""
        floor = 1e-3 * unit
        return self.tol * (abs(value) if abs(value) > self.tol * floor else floor)


@cache
def memory_limit() -> float:
    """The bytes that one step may plan to use: most of the memory of the machine, or of the container."""
    import psutil

    return 0.8 * min(float(psutil.virtual_memory().total), cgroup_memory_limit(Path("/")))


def cgroup_memory_limit(root: Path) -> float:
    """The tightest limit in bytes on this process's control group or on one above it; infinite if there is none.

    Parameters
    ----------
    root
        The folder that holds `proc` and `sys`.
    """
    limits = [math.inf]
    for line in _text_of(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # Version 2 of control groups has one hierarchy for all.
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        # A container may see its own group as the top one, under a path that is the host's.
        own = Path(group.lstrip("/"))
        texts = (_text_of(mount / folder / name).strip() for folder in (own, *own.parents))
        limits += [float(text) for text in texts if text.isdigit()]
    return min(limits)


def _text_of(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def fits_in_memory(size: float) -> bool:
    return size < 2**28 or size <= memory_limit()


def require_memory(size: float, what: str, advice: str) -> None:
    """Refuse `what` before it is attempted if its `size` in bytes cannot fit."""
    if not fits_in_memory(size):
        raise TooLargeError(
            f"{what} needs about {size / 1e9:,.1f} GB, and this machine can give "
            f"{memory_limit() / 1e9:,.1f} GB: {advice}"
        )
