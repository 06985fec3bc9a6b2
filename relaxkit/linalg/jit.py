"""Numba on demand."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from relaxkit.control import COMPILING

_STEPS_TO_LOAD_NUMBA = 600_000
"""The steps that the interpreter takes in about the time that Numba needs to load."""
_MOST_INTERPRETED_STEPS = 20_000
"""For one call of a kernel that reorders its sums. A solve makes a few dozen such calls."""

_OWN_FILES = [
    Path(__file__).with_name(name) for name in ("jit.py", "inlining.py", "lanes.py", "lanes_compiled.py")
]
_LOCK = threading.Lock()


class Kernel:
    """A loop that is interpreted until the work asked of it is worth loading Numba.

    Parameters
    ----------
    function
        The loop.
    reorder
        Whether the compiler may reorder sums. If not, both ways give the same bits. If so, the choice depends
        on the size of the work alone, which keeps a seeded solve repeatable.
    calls
        The functions that the loop calls. A loop that has any may allocate no array, which spares counting
        references at every call.
    allocates
        False spares that for a loop without calls too, which then compiles sooner.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        reorder: bool = False,
        calls: Sequence[Callable[..., Any]] = (),
        allocates: bool = True,
    ) -> None:
        self._function, self._reorder, self._calls = function, reorder, calls
        self._allocates = allocates and not calls
        self._compiled: Callable[..., Any] | None = None
        self._spent = 0.0
        # Taken on import, since an upgrade may replace the files under a running program.
        self._fingerprint = _fingerprint([function, *calls])

    def for_work(self, steps: float) -> Callable[..., Any]:
        """The function to call for about this many inner steps."""
        self._spent += steps
        if steps <= _MOST_INTERPRETED_STEPS if self._reorder else self._spent <= _STEPS_TO_LOAD_NUMBA:
            return self._function
        with _LOCK:
            self._compiled = self._compiled or self._compile()
        return self._compiled

    def _compile(self) -> Any:
        numba = _loaded_numba()
        import_module(f"{__package__}.compiler_watch").watch(self._function)
        options = {
            "nogil": True,
            "error_model": "numpy",
            "fastmath": {"reassoc", "contract", "nsz", "arcp"} if self._reorder else False,
            "_nrt": self._allocates,
            "no_cfunc_wrapper": True,
        }
        for helper in self._calls:
            import_module(f"{__package__}.inlining").register(helper, options)
        if self._fingerprint is not None:
            try:
                return numba.njit(cache=True, **options)(_renamed(self._function, self._fingerprint))
            except RuntimeError:
                pass  # Numba has found no folder that it may write to.
        return numba.njit(**options)(self._function)


@cache
def _loaded_numba() -> Any:
    """Loading it takes up to a second, which is kept off time limits as compiling is."""
    COMPILING.start()
    try:
        import numba

        import_module(f"{__package__}.lanes_compiled")
        numba.core.registry.cpu_target.target_context.refresh()
        return numba
    finally:
        COMPILING.stop()


def _fingerprint(functions: Sequence[Callable[..., Any]]) -> str | None:
    """A hash of all that is compiled into a kernel, or None if its source cannot be read.

    Numba's cache watches only the kernel's own file. This covers its helpers' files too, the modules that any
    of them names, and the constants that they import.
    """
    files, constants = set(_OWN_FILES), []
    for function in functions:
        files.add(Path(function.__code__.co_filename))
        for value in map(function.__globals__.get, function.__code__.co_names):
            if isinstance(value, ModuleType) and (file := getattr(value, "__file__", None) or "").endswith(
                ".py"
            ):
                files.add(Path(file))
            elif isinstance(value, int | float | tuple):
                constants.append(value)
    try:
        sources = [file.read_bytes() for file in sorted(files)]
    except OSError:
        return None
    return hashlib.sha256(b"\0".join([*sources, repr(constants).encode()])).hexdigest()[:16]


def _renamed(function: Callable[..., Any], suffix: str) -> Callable[..., Any]:
    """A copy under a longer name. Numba names the files of its cache after the function."""
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__qualname__ = f"{function.__qualname__}_{suffix}"
    return copy
