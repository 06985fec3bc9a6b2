"""Moves the continuous variables of a point to a feasible local optimum, by the method of multipliers.

Each round minimises the cost plus the penalty of `linalg.penalty` over the box, takes the forces as the next
multipliers, and stiffens the penalty if the violation has not fallen enough. Gauss-Newton steps remove what is left.

References
----------
Nocedal and Wright, Numerical Optimization, second edition, 2006, section 17.4.
"""

from __future__ import annotations

import warnings
from functools import cached_property

import numpy as np
from scipy import linalg

from relaxkit.cones import Cones
from relaxkit.linalg.arrays import Bools, Floats, Sparse, maxima
from relaxkit.linalg.compensated import exactly_merged
from relaxkit.linalg.penalty import ConePenalty
from relaxkit.linalg.products import substituted
from relaxkit.linalg.quadratics import Quadratics, stack
from relaxkit.rounding.allowance import Allowance
from relaxkit.rounding.barrier import MOST_UNKNOWNS, by_barrier
from relaxkit.rounding.landscape import Landscape
from relaxkit.rounding.newton import LEAST_DENOMINATOR, DenseForms, Newton

GRACE = 0.5
"""The seconds that rounding may go on after a limit or Ctrl-C."""

_DENSE_UP_TO, _DENSE_UP_TO_IF_DENSE = 320, 1600
"""Up to this width Newton's method beats L-BFGS. A model that is dense anyway makes gradients dearer."""

_MOST_MERGED = 100_000
"""Exact merging of more terms than this would take longer than the polish."""

_WITH_NEWTON, _WITH_GRADIENTS = (16, 20), (12, 4)
"""The most rounds, and the factor by which one should cut the violation. Newton's rounds are the more exact."""

_SOFT_PENALTY, _FIRM_PENALTY, _PENALTY_GROWTH = 0.5, 30.0, 8
"""A soft first penalty lets the point cross to a better valley, at the price of more rounds."""

_INEXACTNESS, _ROUGHEST, _FINE, _FINEST = 1e-2, 1e-5, 1e-9, 1e-14
"""A round is solved to a share of the last penalty's value, within these limits. The last must be a fine one."""

_CONVERGED, _DIVERGED = 1e-7, 1e50
"""The violation from which the repair moves the point by a negligible amount, and the size of a runaway point."""

_SAME_VALLEY = 0.01
"""Two starts whose first rounds end within this share of their size lead to one minimum."""

_STEPS_PER_ROUND, _STEPS_WITHOUT_ROWS = 150, 2000
"""Those of L-BFGS. Without rows there is only one round."""

_REPAIRS, _MATRIX_REPAIRS = 15, 3
"""The most Gauss-Newton steps. Those for matrices are dear, and help only where the miss is tiny."""

_REPAIRED, _STILL_ACTIVE, _OVERSHOOT = 1e-12, 1e-9, 1e-6
"""A repair ends at the first miss, holds a mended row while it is below the second, and aims a share too far."""

_DEPENDENT, _LSQR_STEPS = 1e-10, 300
"""The relative singular value below which rows count as dependent, and the steps of a sparse least-squares solve."""

_BARRIER_WORK = 30
"""What one run of the barrier method counts for, in evaluations."""


class Subproblem:
    """The program in the `free` variables alone, scaled, each kept on its side of its hole.

    `is_kept` marks the rows that count, which are all by default.
    """

    def __init__(self, landscape: Landscape, z: Floats, free: Bools, is_kept: Bools | None = None) -> None:
        program = landscape.program
        self._landscape, self._free = landscape, free
        self._units = np.maximum(landscape.units, np.abs(z))[free]
        scale = np.eye(1, len(z))[0]
        scale[free] = self._units
        target, shift = np.where(free, np.cumsum(free), 0), np.where(scale == 0, z, 0)
        self._start_at(z)
        self._valleys: dict[bytes, list[Floats]] = {}

        rows = substituted(landscape.rows, target, scale, shift)
        varying = np.unique(rows.row[rows.right != 0])
        varying = varying if is_kept is None else varying[is_kept[varying]]
        matrix_rows = program.rows.take(np.arange(program.cones.linear, program.cones.size))
        rows = stack([rows.take(varying), substituted(matrix_rows, target, scale, shift)])
        # A big-M and its switch cancel, and neither says anything of the row's size.
        rows = exactly_merged(rows, keeps_low=False) if len(rows.row) <= _MOST_MERGED else rows
        zero = int(landscape.is_equality[varying].sum())
        self.cones = Cones(zero, len(varying) - zero, (), program.cones.semidefinite)
        ones = np.ones(len(self.start) + 1)
        sizes = maxima(self.cones.owner, self._sizes(rows.where(rows.right != 0), ones), rows.count)[
            self.cones.owner
        ]
        self.rows = rows.scaled(1 / np.where(sizes > 0, sizes, 1))
        self._ratio = substituted(program.functions.take(np.arange(2)).pruned(), target, scale, shift)
        sizes = self._sizes(self._ratio.where((self._ratio.right != 0) | (self._ratio.row == 1)), ones)
        sizes = np.where(sizes > 0, sizes, 1)
        self._ratio, self._cost_unit = self._ratio.scaled(1 / sizes), sizes[0] / sizes[1]

    def _start_at(self, z: Floats) -> None:
        free, (lower, upper) = self._free, self._landscape.limits_at(z)
        self.lower, self.upper = lower[free] / self._units, upper[free] / self._units
        self._z, self.start, self.evaluations = z, (z[free] / self._units).clip(self.lower, self.upper), 0

    def restarted(self, z: Floats) -> Subproblem:
        """The subproblem at another point, which is this one unless the other variables or the scales differ."""
        free = self._free
        units = np.maximum(self._landscape.units, np.abs(z))[free]
        if (
            not np.array_equal(z[~free], self._z[~free])
            or np.abs(np.log2(units / self._units)).max(initial=0) > 1
        ):
            return Subproblem(self._landscape, z, free)
        self._start_at(z)
        return self

    @staticmethod
    def _sizes(functions: Quadratics, ones: Floats) -> Floats:
        reach = np.sqrt(
            Quadratics.monomials(functions.left, functions.left, functions.factors**2).extended(ones)
        )
        return maxima(
            functions.row,
            np.abs(functions.weight) * reach[functions.left] * reach[functions.right],
            functions.count,
        )

    def point(self, x: Floats) -> Floats:
        z = self._z.copy()
        z[self._free] = x.clip(self.lower, self.upper) * self._units
        return z

    @cached_property
    def _forms(self) -> DenseForms | None:
        """The ratio's two parts and the rows, if they are few enough for dense derivatives."""
        width = len(self.start) + 1
        is_dense = self.rows.factors.size + len(self.rows.row) > width * width
        widest = _DENSE_UP_TO_IF_DENSE if is_dense else _DENSE_UP_TO
        if self.cones.semidefinite or width > widest or self.cones.size * width > 2 * _DENSE_UP_TO**2:
            return None
        return DenseForms(stack([self._ratio, self.rows]), width)

    def _values(self, x: Floats) -> Floats:
        w = np.append(1, x)
        return self.rows.at(w) if self._forms is None else self._forms.slopes(w)[2:] @ w

    def optimised(self, budget: Allowance, cutoff: float = np.inf, is_firm: bool = False) -> Floats | None:
        """By the method of multipliers. None once it is clear that the cost will not fall below `cutoff`,
        or that an earlier start has led to the same valley.
        """
        if (found := self._by_barrier(budget)) is not None:
            return self.repaired(found, budget)
        newton = self._forms and Newton(self._forms, self.cones.zero, self.lower, self.upper)
        rounds, wanted_fall = _WITH_NEWTON if newton else _WITH_GRADIENTS
        weight = _SOFT_PENALTY if newton and not is_firm else _FIRM_PENALTY
        x, penalty, last = (
            self.start,
            ConePenalty(self.cones.project_dual, np.zeros(self.cones.size), weight),
            np.inf,
        )
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for number in range(rounds):
                accuracy = _FINEST
                if newton:
                    if self.cones.size:
                        accuracy = min(max(_INEXACTNESS * penalty.weight * last**2, _FINEST), _ROUGHEST)
                    x, least = newton.minimised(x, penalty, accuracy, lambda: budget.is_overdue(GRACE))
                    self.evaluations = newton.steps
                    if least * self._cost_unit > cutoff or (not number and not is_firm and self._is_known(x)):
                        return None
                else:
                    x = self._by_gradients(x, penalty, budget)
                if not (np.abs(x) < _DIVERGED).all():
                    return self.repaired(self.start, budget)
                previous, penalty.multipliers = penalty.multipliers, penalty.forces(self._values(x))
                violation = np.abs(penalty.multipliers - previous).max(initial=0) / penalty.weight
                if (violation < _CONVERGED and accuracy < _FINE) or budget.exhausted():
                    break
                penalty.weight *= _PENALTY_GROWTH if violation > last / wanted_fall else 1
                last = violation
        return self.repaired(x, budget)

    def _by_barrier(self, budget: Allowance) -> Floats | None:
        """For many sparse equalities, on which a method of gradients crawls."""
        cones, ratio = self.cones, self._ratio
        is_plain = not (
            cones.semidefinite
            or ratio.right[ratio.row == 1].any()
            or len(ratio.factors)
            or len(self.rows.factors)
        )
        if self._forms or not (is_plain and cones.zero and len(self.start) + cones.zero <= MOST_UNKNOWNS):
            return None
        with np.errstate(all="ignore"):
            self.evaluations += _BARRIER_WORK
            box = self.lower, self.upper
            return by_barrier(
                ratio.at_position(0), self.rows, cones.zero, box, self.start, lambda: budget.is_overdue(GRACE)
            )

    def _is_known(self, x: Floats) -> bool:
        valleys = self._valleys.setdefault(self.lower.tobytes() + self.upper.tobytes(), [])
        radius = _SAME_VALLEY * np.abs(x).max(initial=0)
        is_known = any(np.abs(x - other).max(initial=0) < radius for other in valleys)
        valleys.append(x)
        return is_known

    def _by_gradients(self, x: Floats, penalty: ConePenalty, budget: Allowance) -> Floats:
        """The augmented Lagrangian's minimum by L-BFGS-B."""
        from scipy.optimize import Bounds, minimize

        def lagrangian(x: Floats) -> tuple[float, Floats]:
            self.evaluations += 1
            w = np.append(1, x)
            cost, denominator = self._ratio.at(w).tolist()
            denominator, forces = max(denominator, LEAST_DENOMINATOR), penalty.forces(self.rows.at(w))
            gradient = self._ratio.gradient(w, np.array([1, -cost / denominator]) / denominator)
            gradient -= self.rows.gradient(w, forces)
            return cost / denominator + penalty.value(forces), gradient[1:]

        def watch_the_clock(_: Floats) -> None:
            if budget.is_overdue(GRACE):
                raise StopIteration

        options = {
            "maxiter": _STEPS_PER_ROUND if self.cones.size else _STEPS_WITHOUT_ROWS,
            "ftol": _FINEST,
            "gtol": _FINE,
        }
        how = {
            "jac": True,
            "method": "L-BFGS-B",
            "bounds": Bounds(self.lower, self.upper),
            "options": options,
        }
        return np.asarray(minimize(lagrangian, x, callback=watch_the_clock, **how).x)

    def repaired(self, x: Floats, budget: Allowance) -> Floats:
        """Gauss-Newton steps of least length on to the violated constraints."""
        cones, held = self.cones, np.zeros(self.cones.size, dtype=bool)
        for _ in range(_MATRIX_REPAIRS if cones.semidefinite else _REPAIRS):
            values, w = self._values(x), np.append(1, x)
            shortfall = cones.shortfall(values)[cones.owner]
            if not _REPAIRED < shortfall.max(initial=0) < _DIVERGED or budget.is_overdue(2 * GRACE):
                break
            wanted = shortfall * cones.identity() * (1 + _OVERSHOOT)
            wanted[: cones.zero] = -values[: cones.zero]
            held = (held & (values < _STILL_ACTIVE)) | (shortfall > 0)
            held[: cones.zero] = True
            forms = self._forms
            jacobian = (
                2 * forms.slopes(w)[2:][held, 1:] if forms else self.rows.jacobian(w)[held][:, 1:].tocsc()
            )
            pull = wanted[held] @ jacobian
            usable = ~((x <= self.lower) & (pull <= 0)) & ~((x >= self.upper) & (pull >= 0))
            if not usable.any():
                break
            x = x.copy()
            x[usable] += _shortest_solution(jacobian[:, usable], wanted[held])
            x = x.clip(self.lower, self.upper)
        return x


def _shortest_solution(matrix: Floats | Sparse, target: Floats) -> Floats:
    if isinstance(matrix, np.ndarray):
        return np.asarray(
            linalg.lstsq(matrix, target, _DEPENDENT, check_finite=False, lapack_driver="gelsy")[0]
        )
    from scipy.sparse.linalg import lsqr

    return np.asarray(lsqr(matrix, target, atol=_REPAIRED, btol=_REPAIRED, iter_lim=_LSQR_STEPS)[0])
