"""Announces that Numba is compiling one of our loops, and keeps that time off every solve's limit.

Numba sends its event only when a loop is not in its cache, and holds a lock meanwhile.
"""

from __future__ import annotations

import gc
import logging
from collections.abc import Callable
from types import CodeType
from typing import Any

from numba.core import event

from relaxkit.control import COMPILING

_NOTICE = (
    "relaxkit is compiling its inner loops, which takes from a few seconds to half a minute and does not count "
    "against a time limit. They are kept for later runs."
)


class _Watch(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self.loops: set[CodeType] = set()
        self._has_announced = self._was_collecting = False

    def _is_ours(self, compilation: Any) -> bool:
        return compilation.data["dispatcher"].py_func.__code__ in self.loops

    def on_start(self, compilation: Any) -> None:
        if self._is_ours(compilation):
            if not self._has_announced:
                self._has_announced = True
                logging.getLogger("relaxkit").warning(_NOTICE)
            COMPILING.start()
            # Searching the compiler's many objects for cycles would take an eighth of its time.
            self._was_collecting = gc.isenabled()
            gc.disable()

    def on_end(self, compilation: Any) -> None:
        if self._is_ours(compilation):
            if self._was_collecting:
                gc.enable()
            COMPILING.stop()


_WATCH = _Watch()
event.register("numba:compile", _WATCH)


def watch(loop: Callable[..., Any]) -> None:
    _WATCH.loops.add(loop.__code__)
