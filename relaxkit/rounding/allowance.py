"""Keeps the polish from taking longer than the rest of the solve, or than a second."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from relaxkit.control import COMPILING, Budget

_LEAST_SECONDS, _SHARE = 1.0, 0.8
"""The polish gets this share of the longer of those times. The rest is for the other heuristics."""


class Allowance:
    """A solve's budget as the polish sees it. It also runs out with the polish's own time, once there is a point.

    That time is the processor's, so a busy machine does not cut the search short.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget, self._spent, self._wall_seconds = budget, 0.0, 0.0
        self._deadline: float | None = None

    @property
    def left(self) -> float:
        """The seconds that further polishes may take."""
        return _SHARE * max(_LEAST_SECONDS, self._budget.used - self._wall_seconds) - self._spent

    @contextmanager
    def polishing(self, has_point: bool) -> Iterator[None]:
        """Count the time inside, less compiling. The search for a first point is never cut short."""
        started, used, compiled = time.thread_time(), self._budget.used, COMPILING.seconds
        self._deadline = started + self.left if has_point else None
        try:
            yield
        finally:
            self._spent += max(0.0, time.thread_time() - started - (COMPILING.seconds - compiled))
            self._wall_seconds += self._budget.used - used
            self._deadline = None

    def _is_used_up(self) -> bool:
        return self._deadline is not None and time.thread_time() > self._deadline

    def exhausted(self) -> bool:
        return self._budget.exhausted() is not None or self._is_used_up()

    def is_overdue(self, grace: float) -> bool:
        """As for `Budget`. The polish's own time has no grace."""
        return self._budget.is_overdue(grace) or self._is_used_up()
