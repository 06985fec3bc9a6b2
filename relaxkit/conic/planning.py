"""Chooses the solver, the decomposition and the orientation, by the backends' own estimates."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol, cast, runtime_checkable
from weakref import WeakKeyDictionary

import numpy as np

from relaxkit.backend import backend_names, load_backend
from relaxkit.conic.backend import ConicBackend, Estimate, Size, Trial
from relaxkit.conic.dual_face import null_squares
from relaxkit.conic.dualize import dual_cones
from relaxkit.conic.problem import ConicProblem
from relaxkit.conic.steps import Transformed
from relaxkit.control import fits_in_memory, require_memory
from relaxkit.linalg.arrays import marked, totals
from relaxkit.linalg.products import effective_lengths

Layouts = Callable[[ConicBackend, float], Iterator[Transformed]]
"""The forms in which a backend may be given the problem. The number is the best estimate so far, in seconds."""

_ASKED_FIRST = {"interior": 6e-3, "lowrank": 2e-2}
"""The built-in solvers, and the estimate in seconds below which each is taken at once."""
_DENSE_SHARE = 1 / 8
"""A quarter of a triangle."""
_SIZES: WeakKeyDictionary[ConicProblem, tuple[Size, Size]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Plan:
    backend: ConicBackend
    layout: Transformed
    dual: bool
    estimate: Estimate | None
    is_retry: bool = False
    next_best: float = math.inf
    """The seconds of the best other plan that is known."""

    @property
    def is_trial(self) -> bool:
        return isinstance(self.estimate, Trial)

    @property
    def seconds(self) -> float:
        return self.estimate.seconds if self.estimate and fits_in_memory(self.estimate.memory) else math.inf


@runtime_checkable
class Staged(Protocol):
    """A backend whose estimate may be a `Trial`. `auto` runs its two stages as backends of their own."""

    def trial(self) -> ConicBackend:
        """Its quick methods, which give up if they stall while a rival waits."""

    def fallback(self) -> ConicBackend:
        """What it has left after that."""


def conic_backends() -> list[ConicBackend]:
    """All that load. One that does not, such as a broken plug-in, raises only for a user who names it."""
    backends = []
    for name in backend_names():
        with suppress(Exception):
            backends.append(load_backend(name))
    return [backend for backend in backends if isinstance(backend, ConicBackend)]


def plans(backend: ConicBackend | None, layouts: Layouts) -> Iterator[Plan]:
    """The plan for a named backend, or those of all usable backends that fit, quickest first."""
    if backend is not None:
        plan = _ranked([backend], layouts)[0]
        if plan.estimate is not None and not fits_in_memory(plan.estimate.memory):
            other = next(_usable(_ranked(conic_backends(), layouts)), None)
            advice = f"use solver={other.backend.name!r}, which fits" if other else "no solver here fits it"
            require_memory(plan.estimate.memory, f"solving this problem with {backend.name}", advice)
        yield plan
        return
    tried = set()
    for plan in _candidates(layouts, is_retry=False):
        is_staged = plan.is_trial and isinstance(plan.backend, Staged)
        yield replace(plan, backend=cast(Staged, plan.backend).trial()) if is_staged else plan
        if plan.is_trial:
            # Its estimate may have made the search for a decomposition seem too dear.
            yield from (
                other for other in _candidates(layouts, is_retry=True) if other.backend.name not in tried
            )
            return
        tried.add(plan.backend.name)


def _candidates(layouts: Layouts, is_retry: bool) -> Iterator[Plan]:
    # Asking every backend would take a good share of a small solve, so the rest wait until they are needed.
    ranked: list[Plan] = []
    early: list[Plan] = []
    for name, quick in _ASKED_FIRST.items():
        ranked = _ranked([cast(ConicBackend, load_backend(name))], layouts, ranked, is_retry)
        if ranked[0].backend.name == name and ranked[0].seconds < quick:
            early = list(_usable(ranked))
            break
    yield from early
    asked = {plan.backend.name for plan in ranked}
    ranked = _ranked(
        [backend for backend in conic_backends() if backend.name not in asked], layouts, ranked, is_retry
    )
    if ranked[0].seconds == math.inf:
        least = min(plan.estimate.memory for plan in ranked if plan.estimate)
        require_memory(least, "this relaxation", "relax it with smaller blocks, such as blocks='pairs'")
    yield from (plan for plan in _usable(ranked) if all(plan.backend is not other.backend for other in early))


def _usable(ranked: list[Plan]) -> Iterator[Plan]:
    return (plan for plan in ranked if plan.seconds < math.inf and plan.backend.obstacle() is None)


def _ranked(
    backends: Sequence[ConicBackend], layouts: Layouts, known: Sequence[Plan] = (), is_retry: bool = False
) -> list[Plan]:
    """Each backend's best plan, best first."""
    found = list(known)
    # A backend that takes blocks needs no decomposition, and its estimate may spare the search for one.
    for backend in sorted(backends, key=lambda backend: not backend.takes_blocks):
        own, backend = [], backend.fallback() if is_retry and isinstance(backend, Staged) else backend
        for layout in layouts(backend, min((plan.seconds for plan in found), default=math.inf)):
            if layout[0] not in _SIZES:
                _SIZES[layout[0]] = _sizes(layout[0])
            for dual, size in enumerate(_SIZES[layout[0]]):
                size = size if backend.takes_blocks else _flattened(size)
                own.append(
                    (Plan(backend, layout, bool(dual), backend.estimate(size), is_retry), size.scalars)
                )
        found.append(min(own, key=lambda pair: (pair[0].seconds, _memory(pair[0]), pair[1]))[0])
    found.sort(key=lambda plan: plan.seconds)
    return [replace(found[0], next_best=found[1].seconds), *found[1:]] if len(found) > 1 else found


def _memory(plan: Plan) -> float:
    return plan.estimate.memory if plan.estimate else 0.0


def _sizes(problem: ConicProblem) -> tuple[Size, Size]:
    """The size of the problem and that of its dual."""
    cones, rows, order = problem.cones, problem.block_rows, problem.order
    lengths = np.append(np.ones(order), np.full(len(rows.factors), order))
    # `used` are the rows with a term on X, and `row` numbers the terms by those.
    is_first = np.diff(rows.row, prepend=-1) > 0
    used, row = rows.row[is_first], np.cumsum(is_first) - 1
    per_row = totals(row, lengths[rows.left] * lengths[rows.right], len(used))
    nonzeros = problem.matrix.nnz + float(np.minimum(per_row, order**2 / 2).sum())
    is_coupling = np.diff(problem.matrix.indptr) > 0
    is_coupling[rows.row[((rows.left != rows.right) & (rows.left != 0)) | rows.factored | ~is_first]] = True
    # Null vectors change the basis, which fills each row on X.
    filled = np.minimum(per_row * (order**2 if len(problem.null_vectors) else 1), order**2 / 2)
    per_cone = np.diff(problem.matrix.indptr[np.append(cones.starts, cones.size)]).astype(float)
    per_cone += totals(cones.owner_of(used), filled, cones.count)
    on_blocks = effective_lengths(rows, order) if problem.orders else np.zeros(0)
    primal = Size(
        len(problem.cost),
        nonzeros,
        cones,
        problem.orders,
        int(np.count_nonzero(is_coupling)) + len(problem.null_vectors),
        problem.matrix.nnz + len(rows.row),
        np.append(on_blocks, (problem.null_vectors != 0).sum(axis=1) ** 2 / 2),
        _entry_rows(problem),
        float(per_cone @ per_cone),
        bool(len(problem.block_cost.factors)) or _is_dense(len(problem.block_cost.row), order),
    )
    return primal, _dual_size(problem, nonzeros, float(filled.sum()))


def _dual_size(problem: ConicProblem, nonzeros: float, filled: float) -> Size:
    """`nonzeros` counts all coefficients, and `filled` those on X once the null vectors are gone."""
    cones, matrix, split = problem.cones, problem.matrix, problem.cones.semidefinite_start
    is_null = marked(np.array([square.scalar for square in null_squares(problem)], int), len(problem.cost))
    flipped = dual_cones(cones, int((~is_null).sum()), problem.orders)
    coupled, entries = flipped.size + int(is_null.sum()), 0
    if len(problem.cost):
        columns = problem.columns
        lone = columns.indices[columns.indptr[:-1][np.diff(columns.indptr) == 1]]
        first, second = cones.diagonal_rows(lone)
        coupled, entries = coupled - int((first == second).sum()), int((lone >= split).sum())
    on_matrices = np.bincount(matrix.indices[matrix.indptr[split] :], minlength=len(is_null)).astype(float)
    lengths, on_nulls = on_matrices[~is_null], on_matrices[is_null]
    if len(on_nulls):
        lengths = np.concatenate([lengths, np.zeros(flipped.size - len(lengths)), on_nulls])
    return Size(
        split,
        nonzeros + split - cones.zero,
        flipped,
        tuple(cones.semidefinite),
        coupled,
        int(nonzeros - on_nulls.sum()),
        lengths,
        entries,
        float(filled**2 + np.sum(np.bincount(matrix.indices) ** 2.0)),
        _is_dense(int(np.count_nonzero(problem.offset[split:] != 0)), sum(cones.semidefinite)),
    )


def _is_dense(entries: int, order: int) -> bool:
    return entries > _DENSE_SHARE * order**2


def _entry_rows(problem: ConicProblem) -> int:
    """A product of two bounds counts, since it is one entry once the variables are measured from those bounds."""
    count = problem.cones.linear
    rows = problem.block_rows.first(count)
    products = totals(rows.row, (rows.left != 0) + 2.0 * rows.factored, count)
    is_entry = (products == 1) & (rows.lengths <= 4) & (np.diff(problem.matrix.indptr[: count + 1]) == 0)
    return int(is_entry.sum())


def _flattened(size: Size) -> Size:
    entries = sum(order * (order + 1) // 2 for order in size.orders)
    cones = replace(size.cones, semidefinite=(*size.cones.semidefinite, *size.orders))
    return Size(size.scalars + entries, size.nonzeros + entries, cones, pairs=size.pairs)
