"""Rows of a matrix as single values in a `Kernel`.

Interpreted, such a value is a NumPy array. Compiled, it lives in the processor's vector registers, which Numba
does not use for short loops by itself. It can be added to or subtracted from another, and multiplied by a
number on its left. Matrices must be C-contiguous.
"""

from __future__ import annotations

from typing import Any

import numpy as np

LOOKAHEAD = 64
"""How many reads to have under way, to cover the wait for memory."""


def load(matrix: Any, row: int, lanes: tuple[Any, ...]) -> Any:
    """`lanes` has one entry per column, since the length of a tuple is known when compiling."""
    return matrix[row].copy()


def store(matrix: Any, row: int, value: Any) -> None:
    matrix[row] = value


def inner(first: Any, second: Any) -> Any:
    return first @ second


def prefetch(matrix: Any, row: int, lanes: tuple[Any, ...]) -> None:
    """Start to bring a row into the cache."""


def aligned(matrix: Any, dtype: Any) -> Any:
    """A copy that starts on a cache line, so that no load straddles two."""
    size = matrix.size * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, dtype=np.uint8)
    start = -memory.ctypes.data % 64
    copy = memory[start : start + size].view(dtype).reshape(matrix.shape)
    copy[...] = matrix
    return copy
