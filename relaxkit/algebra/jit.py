"""Numba on demand."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

_PATIENCE = 600_000
"""The steps that the interpreter takes in about the time that Numba needs to load."""

_TINY = 20_000

LOOKAHEAD = 32
"""How many reads to have under way, to cover the wait for memory."""


def prefetch(array: Any, position: int) -> None:
    """In compiled code, start to load this element of a contiguous array into the cache."""


@cache
def _numba() -> Any:
    import numba
    from llvmlite import ir

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, word = (
            builder.bitcast(builder.gep(start, [arguments[1]]), ir.PointerType(ir.IntType(8))),
            ir.IntType(32),
        )
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        # For reading, into every level, as data.
        hints = [word(0), word(3), word(1)]
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), [address, *hints]
        )
        return context.get_dummy_value()

    numba.extending.type_callable(prefetch)(lambda _: lambda array, position: numba.void)
    numba.extending.lower_builtin(prefetch, numba.types.Array, numba.types.Integer)(emit)
    return numba


class Kernel:
    """A loop that is interpreted until the work asked of it is worth loading Numba.

    Both ways give the same bits. With `reorder` they do not, so there the choice depends on the size of the
    work alone, which keeps a seeded solve repeatable.
    """

    def __init__(self, function: Callable[..., Any], reorder: bool = False) -> None:
        self._function, self._reorder = function, reorder
        self._compiled: Callable[..., Any] | None = None
        self._spent = 0.0

    def for_work(self, steps: float) -> Callable[..., Any]:
        """The function to call for about this many inner steps."""
        self._spent += steps
        if steps <= _TINY if self._reorder else self._spent <= _PATIENCE:
            return self._function
        if self._compiled is None:
            fast = {"reassoc", "contract", "nsz", "arcp"} if self._reorder else False
            self._compiled = _numba().njit(cache=True, nogil=True, error_model="numpy", fastmath=fast)(
                self._function
            )
        return self._compiled
