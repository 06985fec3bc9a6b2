"""The tangent of a log-determinant, which lies above it: for any definite W and M of order n,

    log det M  <=  <W, M> - log det W - n.

That is `log x <= x - 1` for each eigenvalue of W M (Boyd and Vandenberghe, Convex optimization, 2004, section 3.3.1).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from relaxkit.checker.facts import Facts, Step, numbers, require
from relaxkit.checker.rewriting import exact_arithmetic
from relaxkit.cones import triangle
from relaxkit.linalg.arrays import EPS, Floats
from relaxkit.linalg.compensated import exactly_merged, with_linear_terms_expanded
from relaxkit.linalg.quadratics import Quadratics, add, stack
from relaxkit.modeling.definitions import Definition, log_dets
from relaxkit.modeling.expansion import constants

_RANGE = 2.0**200
"""Entries of a factor that are not 0 stay within this factor of 1, so that no entry of W underflows."""

_LOG_ROUNDINGS = 16
"""Far more than any library's logarithm is off by."""


@dataclass(frozen=True, eq=False)
class Tangents(Step):
    """Each log-determinant t gets its row `<W, M> - log det W - n - t >= 0`, where `W = L @ L.T` for its factor L.

    The model keeps its last inequalities empty for these.
    """

    factors: tuple[Floats, ...]

    def conclude(self, facts: Facts) -> Facts:
        program, definitions = facts.program, log_dets(facts.original.definitions)
        require(not facts.steps and len(definitions) == len(self.factors), "its tangents are out of place")
        tangents = stack(list(map(_tangent, definitions, self.factors)))
        places = np.arange(program.cones.linear - tangents.count, program.cones.linear)
        rows = add(program.rows, tangents.summed(places, program.rows.count))
        return replace(facts, program=replace(program, rows=rows), is_as_stored=False)


def _tangent(definition: Definition, given: Floats) -> Quadratics:
    order = definition.order
    factor = np.tril(numbers(given, [order, order], "factors"))
    sizes = np.abs(factor[factor != 0])
    require(
        factor.diagonal().all() and ((sizes > 1 / _RANGE) & (sizes < _RANGE)).all(),
        "a factor is out of range",
    )
    # W is formed in whole numbers, and rounded once.
    exact, (i, j) = constants(factor.ravel()), triangle(order)
    whole = exact.weight.reshape(order, order)
    weights = np.asarray((whole @ whole.T)[i, j] / (1 << 2 * exact.bits), dtype=np.float64) * np.where(
        i == j, 1, 2
    )
    logs = 2 * np.log(np.abs(factor.diagonal()))
    constant = -logs.sum() - order + (order + _LOG_ROUNDINGS) * EPS * (np.abs(logs).sum() + order)
    with exact_arithmetic():
        inner = exactly_merged(with_linear_terms_expanded(definition.first.scaled(weights).summed(0 * i, 1)))
    itself = Quadratics.monomials(0 * definition.index, definition.index)
    return add(
        inner.where(inner.weight != 0), itself.scaled(-1.0), Quadratics.constants(np.array([constant]))
    )
