"""The multipliers of the user's named constraints, from those of the lift."""

from __future__ import annotations

from typing import Any

import numpy as np

from relaxkit.cones import packing_scale, triangle, unpack
from relaxkit.conic.problem import Solution
from relaxkit.linalg.arrays import Floats, starts_of
from relaxkit.linalg.compensated import shifted
from relaxkit.modeling.constraint import Relation
from relaxkit.modeling.moments import Moments
from relaxkit.modeling.program import Program
from relaxkit.reductions.lift import Lift, Lifted
from relaxkit.reductions.signs import SignElimination

_ACTIVE = 1e-6
"""A row that the lift absorbed counts as active within this share of the size of its terms."""


def named_duals(lift: Lift, lifted: Lifted, solution: Solution, moments: Moments) -> dict[str, Any]:
    """The solution's multipliers of the named constraints."""
    program = lift.reduced.facts.original
    return by_name(program, _multipliers(lift, lifted, solution, moments)) if program.named_rows else {}


def by_name(program: Program, multipliers: Floats) -> dict[str, Any]:
    """Each named constraint's multiplier, in its shape and with the sign that `Result.dual` describes."""
    duals = {}
    for name, (start, length, shape, relation) in program.named_rows.items():
        values = multipliers[start : start + length]
        if relation is Relation.SEMIDEFINITE:
            duals[name] = unpack(values, shape[0])
        else:
            duals[name] = (values * (program.sign if relation is Relation.ZERO else 1)).reshape(shape)[()]
    return duals


def _multipliers(lift: Lift, lifted: Lifted, solution: Solution, moments: Moments) -> Floats:
    facts, coordinates = lift.reduced.facts, lift.coordinates
    program, cones = facts.original, facts.original.cones
    q = float(solution.factor[0] @ solution.factor[0])
    # The program's row for each row of the relaxation, or a negative number.
    cuts = np.full(len(solution.multipliers) - len(lift.row_names), -1)
    source = np.insert(lift.row_names, lift.linear_rows, cuts)
    multipliers = np.zeros(cones.size)
    is_listed = source >= 0
    listed_rows = source[is_listed]
    multipliers[listed_rows] = solution.multipliers[is_listed]
    multipliers *= q
    if (signs := SignElimination.step_of(facts)) is not None:
        multipliers[signs.rows] *= -2 * program.rows.take(signs.rows).at(np.eye(1, program.width)[0])
    is_absorbed = np.full(cones.size, True)
    is_absorbed[listed_rows] = is_absorbed[lift.cone_rows] = False
    # The row a * b >= u @ u has the multiplier 2 * y[0] / (a + b), where y is that of its cone (a + b, a - b, 2 * u).
    own_cones = lifted.problem.cones
    heads = own_cones.linear + starts_of(np.array(own_cones.second_order, dtype=np.int64))
    sums = lift.values(lifted.lagrangian.functions.functions.take(heads), solution)
    multipliers[lift.cone_rows] += 2 * q * q * solution.multipliers[heads] / np.where(sums > 0, sums, np.inf)
    if not any(
        is_absorbed[start : start + length].any() for start, length, _, _ in program.named_rows.values()
    ):
        return multipliers

    # Rows that the lift absorbed get theirs from stationarity in the first moments.
    functions = shifted(program.functions, facts.centre) if facts.centre.any() else program.functions
    mean, listed, scale = moments.vectors @ moments.vectors[0], coordinates.listed, coordinates.scale
    on_objective = np.array([1, -solution.multipliers[0]]) * q / coordinates.frame.unit
    slope = functions.gradient(mean, np.append(on_objective, -multipliers))
    own = q * solution.multipliers * (source < 0)
    own[0] = own[own_cones.linear : own_cones.semidefinite_start] = 0
    w = (mean - coordinates.shift)[listed] / scale[listed]
    slope[listed] -= lifted.lagrangian.functions.functions.gradient(w, own) / scale[listed]

    is_absorbed[cones.linear :] = False
    unknown = ~program.fixed & ~lift.reduced.kept
    if is_absorbed.any() and unknown.any():
        from scipy.sparse.linalg import lsqr

        rows = functions.take(2 + is_absorbed.nonzero()[0]).pruned()
        is_active = rows.at(mean) <= _ACTIVE * rows.absolute().at(np.maximum(np.abs(mean), scale / 16))
        is_active[: is_absorbed[: cones.zero].sum()] = True
        jacobian = rows.jacobian(mean)[is_active][:, unknown]
        multipliers[is_absorbed.nonzero()[0][is_active]] = lsqr(
            jacobian.T, slope[unknown], atol=1e-12, btol=1e-12
        )[0]
        multipliers[cones.zero : cones.linear] = multipliers[cones.zero : cones.linear].clip(0)
    ends = np.cumsum([order * (order + 1) // 2 for order in coordinates.orders[1:]], dtype=np.int64)
    for number, entries in zip(lift.blocks, np.split(coordinates.entries, ends), strict=False):
        start, order = cones.semidefinite_starts[number], cones.semidefinite[number]
        multipliers[start : start + len(entries)] = slope[entries] / packing_scale(*triangle(order))
    return multipliers
