"""Which principal submatrices of the lifted matrix a relaxation keeps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from relaxkit.conic.backend import ConicBackend
from relaxkit.conic.chordal import cliques
from relaxkit.conic.completion import completable_cliques
from relaxkit.conic.decompose import Uncovered, decompose
from relaxkit.conic.planning import Layouts
from relaxkit.conic.problem import ConicProblem
from relaxkit.conic.steps import Transformed, unchanged
from relaxkit.errors import ModelError, TooLargeError
from relaxkit.linalg.arrays import Bools, Ints, marked
from relaxkit.linalg.products import expanded
from relaxkit.linalg.quadratics import stack
from relaxkit.modeling.expression import Expression
from relaxkit.modeling.functions import real_entries
from relaxkit.modeling.moments import resolve
from relaxkit.modeling.program import Program
from relaxkit.reductions.lift import Lift

_WIDEST_SEARCH = 120
"""Once every node has more neighbours than this, the rest is left as one clique."""

_SECONDS_PER_COORDINATE, _SECONDS_PER_ENTRY = 2e-4, 2e-6
"""A solve that is expected to take less than this is not worth a search for cliques."""

_WARM_SHARE = 1 / 3
"""From an earlier solution, as in a round of cuts, a solve takes at most about this share of its estimate."""

_LEAST_DECOMPOSED, _MOST_TERMS_PER_COORDINATE = 24, 200
"""A smaller matrix is solved whole as quickly, and a denser one has no small cliques."""

_WHOLE_WITH_EQUALITIES = 200
"""Below this order, facial reduction of the whole matrix beats equalities on cliques, which leave no interior."""

NAMES = ("auto", "full", "chordal", "pairs")
BlocksArgument: TypeAlias = str | Sequence[Any]


@dataclass(frozen=True, eq=False)
class Blocks:
    """One of `NAMES`, or "groups" with the user's groups as indices into z."""

    name: str
    groups: tuple[Ints, ...] = ()

    @staticmethod
    def parse(blocks: BlocksArgument, program: Program) -> Blocks:
        if isinstance(blocks, str) and blocks in NAMES:
            return Blocks(blocks)
        if isinstance(blocks, str) or not isinstance(blocks, Sequence):
            raise ModelError(
                f"blocks must be {', '.join(map(repr, NAMES))} or a list of groups, not {blocks!r}"
            )
        return Blocks("groups", tuple(_members(group, program) for group in blocks))

    @property
    def may_weaken(self) -> bool:
        return self.name in ("pairs", "groups")

    def mentioned(self, width: int) -> Bools:
        return marked(np.concatenate([np.zeros(0, dtype=np.int64), *self.groups]), width)

    def coordinates(
        self, lift: Lift, problem: ConicProblem, backend: ConicBackend | None = None
    ) -> list[Ints]:
        """The groups as sets of coordinates of X. Chordal cliques are merged as suits the backend."""
        if self.name == "groups":
            # A variable in no group still needs its own square, which holds its bounds.
            loners = (lift.boxed & ~self.mentioned(lift.program.width)).nonzero()[0]
            return [
                np.union1d(0, lift.target[group[lift.core[group]]])
                for group in (*self.groups, *loners[:, None])
            ]
        core = np.append(0, lift.target[lift.core])
        if self.name in ("auto", "full"):
            return [core if self.name == "auto" else np.arange(lift.order)]
        left, right = _pattern(problem, core, with_null_vectors=self.name == "chordal")
        if self.name == "pairs":
            keys = np.unique(np.append(left * lift.order + right, core))
            pairs = np.column_stack(np.divmod(keys, lift.order))
            return [*pairs[pairs[:, 0] != pairs[:, 1]]]
        cost = backend.clique_cost if backend else None
        return [
            core[clique]
            for clique in cliques(
                core.searchsorted(left), core.searchsorted(right), len(core), cost, _WIDEST_SEARCH
            )
        ]

    def cover_cliques(self, lift: Lift, problem: ConicProblem) -> bool:
        """Whether the groups hold every clique of a chordal cover of the pattern, and so keep the bound."""
        left, right = _pattern(problem, np.append(0, lift.target[lift.core]), with_null_vectors=True)
        groups = self.coordinates(lift, problem)
        held = {(i, j) for group in groups for i in group.tolist() for j in group.tolist()}
        is_covered = held.issuperset(
            (i, j) for i, j in zip(left.tolist(), right.tolist(), strict=True) if i and i != j
        )
        return is_covered and (not groups or completable_cliques(groups, left, right) is not None)

    def decomposed(
        self, lift: Lift, problem: ConicProblem, backend: ConicBackend | None = None
    ) -> Transformed:
        groups = self.coordinates(lift, problem, backend) if lift.order > 1 else None
        if groups is None or any(len(group) == lift.order for group in groups):
            return unchanged(problem)
        try:
            return decompose(problem, groups, as_cones=self.name == "pairs")
        except Uncovered as error:
            first, second = (
                lift.program.label(lift.coordinates.lifted[index]) for index in error.coordinates
            )
            raise ModelError(
                f"the product {first} * {second} is in no block: add a group that holds both"
            ) from None

    def layouts(self, lift: Lift, problem: ConicProblem, is_warm: bool = False) -> Layouts:
        """The forms that a backend may choose from. Each is built once, and only if it is asked for."""
        built: dict[object, Transformed] = {}

        def form(blocks: Blocks, backend: ConicBackend) -> Transformed:
            key = (blocks.name, blocks.name == "chordal" and tuple(map(backend.clique_cost, (3, 30))))
            if key not in built:
                built[key] = blocks.decomposed(lift, problem, backend)
            return built[key]

        def layouts(backend: ConicBackend, best: float) -> Iterator[Transformed]:
            if not self.may_weaken and (backend.takes_blocks or self.name == "full" or lift.order == 1):
                yield unchanged(problem)
            elif self.name != "auto":
                yield form(self, backend)
            else:
                is_worthwhile = _is_worth_a_search(lift, problem, best * _WARM_SHARE if is_warm else best)
                yield form(self, backend) if is_worthwhile else unchanged(problem)
                if is_worthwhile and _is_sparse(lift, problem):
                    with suppress(TooLargeError):
                        yield form(Blocks("chordal"), backend)

        return layouts


def _is_worth_a_search(lift: Lift, problem: ConicProblem, best: float) -> bool:
    """Whether looking for a decomposition costs much less than the `best` estimate of the solve, in seconds."""
    entries = sum(len(part.row) + part.factors.size for part in (problem.block_cost, problem.block_rows))
    has_equalities = len(problem.null_vectors) > 0 and lift.order < _WHOLE_WITH_EQUALITIES
    return best > _SECONDS_PER_COORDINATE * lift.order + _SECONDS_PER_ENTRY * entries and not has_equalities


def _is_sparse(lift: Lift, problem: ConicProblem) -> bool:
    """Whether the pattern may have small cliques. A factor or a long equality makes one large clique."""
    parts = problem.block_cost, problem.block_rows
    terms, longest = (
        sum(len(part.row) for part in parts),
        (problem.null_vectors != 0).sum(axis=1).max(initial=0),
    )
    is_thin = (
        terms < min(lift.order / 3, _MOST_TERMS_PER_COORDINATE) * lift.order and longest <= _WIDEST_SEARCH
    )
    return bool(
        is_thin and lift.core.sum() > _LEAST_DECOMPOSED and not any(part.factors.size for part in parts)
    )


def _members(group: Any, program: Program) -> Ints:
    parts = [group] if isinstance(group, (Expression, str)) or not isinstance(group, Sequence) else group
    found = [real_entries(resolve(part, program.owner, program.variables, program.visible)) for part in parts]
    functions = stack([entries.functions for entries in found])
    if (
        any(entries.hidden for entries in found)
        or functions.left.any()
        or (functions.lengths != 1).any()
        or (functions.right <= 0).any()
    ):
        raise ModelError("a group lists variables or slices of them, such as [x[:3], y[0]], and nothing else")
    return np.unique(functions.right)


def _pattern(problem: ConicProblem, core: Ints, with_null_vectors: bool) -> tuple[Ints, Ints]:
    """The entries of X in use among the `core` coordinates, each with the smaller index first."""
    terms = expanded(stack([problem.block_cost, problem.block_rows]))
    pairs = [np.array([terms.left, terms.right])]
    for vector in problem.null_vectors if with_null_vectors else ():
        support = vector.nonzero()[0]
        pairs.append(support[np.array(np.triu_indices(len(support)))])
    both = np.sort(np.hstack(pairs), axis=0)
    left, right = both[:, marked(core, problem.order)[both].all(axis=0)]
    return left, right
