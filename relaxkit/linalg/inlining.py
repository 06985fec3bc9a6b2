"""Lets compiled loops call plain Python functions, each of which is compiled once for its arguments' types.

Numba's own `register_jitable` compiles a function once for the loop and again for other functions that call it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numba
from numba.core.typing import templates

_REGISTERED: set[Callable[..., Any]] = set()


def register(function: Callable[..., Any], options: Mapping[str, Any]) -> None:
    """Have calls of the function inlined, with these options of `numba.njit`. The first registration stands."""
    if function in _REGISTERED:
        return
    _REGISTERED.add(function)
    compiled = numba.njit(forceinline=True, no_cpython_wrapper=True, **options)(function)

    class Calls(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: tuple[Any, ...], _: Any) -> Any:
            # A constant has a type of its own, which would get a version of its own.
            arguments = tuple(map(numba.types.unliteral, arguments))
            compiled.compile(arguments)
            return compiled.overloads[arguments].signature

        def get_impl_key(self, signature: Any) -> Any:
            return compiled.overloads[signature.args].entry_point

    templates.infer_global(function, numba.types.Function(Calls))
