"""One step of facial reduction in the dual (Borwein and Wolkowicz, 1981), for a proof where that has no interior.

Let a scalar cost nothing, and occur only in one matrix inequality, with the coefficient a a'. Every feasible
multiplier Y then has Y a = 0, which no floating-point Y can be shown to have. So the proof multiplies B'MB in place
of the matrix M, where the columns of B span the vectors orthogonal to a. The scalar cancels there, and Y = B R B'.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from relaxkit.checker.lagrangian import Lagrangian
from relaxkit.checker.rules import Congruence, MatrixRows, Rule
from relaxkit.cones import pack, unpack
from relaxkit.conic.dual_face import costless_squares
from relaxkit.linalg.arrays import Floats, Ints
from relaxkit.reductions.lift import Lifted


def dual_face(lifted: Lifted) -> Lifted | None:
    """The relaxation on the face, if a scalar is as above and the entries of its a are 0, 1 and -1 up to a factor."""
    problem, lagrangian = lifted.problem, lifted.lagrangian
    if not (lagrangian.rules and isinstance(matrices := lagrangian.rules[-1], MatrixRows)):
        return None
    coordinates = lagrangian.coordinates
    if len(matrices.numbers) < len(problem.cones.semidefinite):  # It is on its face already.
        return None
    is_open = np.isinf(coordinates.upper - coordinates.lower)[coordinates.orders[0] :][: len(problem.cost)]
    rules: list[Rule] = [MatrixRows(number[None]) for number in matrices.numbers]
    for square in costless_squares(problem):
        if is_open[square.scalar] and np.isin(square.vector, (-1, 0, 1)).all():
            rules[square.number] = Congruence(int(matrices.numbers[square.number]), *_basis(square.vector))
    if not any(isinstance(rule, Congruence) for rule in rules) or not coordinates.facts.is_as_stored:
        return None
    return Lifted.of(Lagrangian(lagrangian.terms, [*lagrangian.rules[:-1], *rules], lagrangian.equalities))


def projected_on(face: Lifted, lifted: Lifted, multipliers: Floats) -> Floats:
    """The multipliers of `lifted` as those of its face: each R makes B R B' the nearest matrix to Y."""
    from scipy.sparse.linalg import splu

    cones = lifted.problem.cones
    linear, *matrices = np.split(multipliers, cones.semidefinite_starts)
    parts, rules = [linear], face.lagrangian.rules[-len(matrices) :]
    for packed, order, rule in zip(matrices, cones.semidefinite, rules, strict=True):
        if isinstance(rule, Congruence):
            identity = sparse.eye_array(order, format="csc")
            B = identity[:, rule.pairs[:, 0]] - identity[:, rule.pairs[:, 1]] * rule.signs
            solve = splu(sparse.csc_array(B.T @ B), permc_spec="MMD_AT_PLUS_A").solve
            parts.append(pack(solve(solve(B.T @ unpack(packed, order) @ B).T)))
        else:
            parts.append(packed)
    return np.concatenate(parts)


def _basis(signs: Floats) -> tuple[Ints, Floats]:
    """Each nonzero entry of a is paired with its parent in a binary tree, which keeps B sparse and well conditioned."""
    support, parents = signs.nonzero()[0], np.arange(len(signs))
    parents[support[1:]] = support[np.arange(len(support) - 1) // 2]
    kept = np.delete(np.arange(len(signs)), support[0])
    return np.column_stack([kept, parents[kept]]), (signs * signs[parents])[kept]
