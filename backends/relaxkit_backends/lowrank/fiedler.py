"""A ratio whose solution lies next to the all-ones matrix, as that of a normalised cut does.

    minimise  <C, X> / <B, X>   subject to   diag(X) = 1  and  <G_k, X> >= 0

C is a graph's Laplacian, and the ratio is 0 / 0 at X = 11', which a few inequalities barely exclude. Descent on the
factor loses its digits there. But the solution is X = VV' with the rows a_i (1, w_i), where a_i makes them unit
vectors and w is close to a small multiple of the Fiedler vector. For any a > 0 let

    Q_a = diag(a) Q diag(a) - diag(a * Qa),   so that Q_a 1 = 0,    and    f(Q) = sum(Qa / a).

If G is the inequality that binds, the multipliers that make the slack matrix vanish on a prove the bound t where

    C_a - m G_a - t B_a  is semidefinite,   and   f(C) - m f(G) - t f(B) = 0.

So t is the least eigenvalue of a pencil, and w is its eigenvector. Each step improves w by one step of LOBPCG,
preconditioned by an inverse of C, scales it until G holds, and renews a and m.

References
----------
Knyazev, Toward the optimal preconditioned eigensolver: locally optimal block preconditioned conjugate gradient method,
SIAM Journal on Scientific Computing 23, 2001.
Saad, Iterative Methods for Sparse Linear Systems, second edition, 2003.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from relaxkit.conic import (
    Floats,
    Settings,
    Solution,
    Status,
    Symmetric,
    cholesky,
    marked,
    matrix_of,
    row_dots,
    totals,
)
from relaxkit_backends.lowrank.accuracy import Errors
from relaxkit_backends.lowrank.preconditioners import Inverse, factorised
from relaxkit_backends.lowrank.progress import QuickMethod, limit_after, no_solution, report
from relaxkit_backends.lowrank.structure import Structure

_BLOCK = 3
"""The eigenvectors that are iterated. The spare ones keep a close second eigenvalue from slowing the first."""
_SPARE_COST = 0.01
"""The spare vectors are columns of V, for rounding to try, at this share of the tolerance each."""
_PATIENCE, _PROGRESS = 4, 0.5
"""It has stalled if these steps leave this share of the error, as when the solution needs a third column."""
_LARGEST_DENSE = 2000
"""Up to this order a dense factorisation is cheap."""
_LEAST_EIGENVALUE, _CHEBYSHEV_STEPS = 0.005, 20
"""A graph whose factors fill in is well connected, so few of its eigenvalues are smaller. The steps are about
sqrt(2 / eigenvalue), which halves the error on all the others."""
_EXCESS = 1e-11
"""On the diagonal of the factorised Laplacian: above its rounding errors, and below any eigenvalue that they leave."""
_DEPENDENT = 1e-10
"""A direction of the search space with this share of the largest squared length is rounding noise."""
_FIRST_ENTRY, _LARGEST_ENTRY, _SCALING_STEPS = 0.1, 3, 2
"""The largest entry of w: at first, and beyond which the solution is not next to the all-ones matrix. An inequality is
almost linear in its square, so a few secant steps from the last one meet it."""
_NEARLY_MET = 1e-6
"""A cut that meets an inequality exactly may, by rounding, miss it by this share of what the all-ones matrix does."""
_NEGLIGIBLE_VALUE = 1e-5
"""The unit of the tolerance where the value is 0, as for a disconnected graph. Data of unit size leave few digits of
the tolerance that it gives."""
_ROUNDING = 1e-12
"""No finer tolerance can be met, as a share of the ratio of the traces of C and B."""
_TARGET, _SETTLED = 0.05, 3e-3
"""The error at which a proof is tried, and the gain of a step below which further steps cannot help a refused one."""
_SHARP = 1e-3
"""A value further than this from its bound gets one more step, since the first try of a proof gives up very little."""


def fiedler_iteration(structure: Structure, settings: Settings) -> QuickMethod:
    """Yield solutions that look converged. It returns `no_solution` if descent should take over, from its own start."""
    forms = _Forms(structure)
    if forms.is_excluded.any() and (sides := forms.free_cut()) is not None:
        yield forms.solution(sides, np.zeros(structure.problem.cones.size))
    if not forms.is_excluded.any() or (inverse := _inverse(structure.cost)) is None:
        return no_solution(structure)
    pencil = _Pencil(forms, np.ones(structure.order), 0, 0.0)
    noise = np.random.default_rng(settings.seed).standard_normal((structure.order, _BLOCK))
    ritz = _Ritz(
        np.zeros(_BLOCK), forms.smoothed(inverse, forms.smoothed(inverse, noise)), noise[:, :0], math.inf
    )
    totals = [math.inf] * _PATIENCE
    noise_in_ratio = _ROUNDING * forms.C.diagonal().sum() / (abs(forms.B.diagonal().sum()) or math.inf)
    for step in count(1):
        ritz = pencil.improved(inverse, ritz)
        if (placed := forms.placed(ritz.columns(_SPARE_COST * settings.tol))) is None:
            break
        V, binding = placed
        solution = pencil.solution(V, ritz.value)
        value, denominator = solution.value or 0.0, -structure.problem.offset[0]
        allowed = max(settings.allowance(value, _NEGLIGIBLE_VALUE), denominator * noise_in_ratio)
        errors = Errors(
            abs(value - denominator * ritz.value) / allowed, denominator * ritz.gain / allowed, 0.0
        )
        report(settings, f"{step} steps of LOBPCG", V, errors)
        is_sharpening = errors.primal > _SHARP and errors.total <= _TARGET < totals[-1]
        if errors.total <= _TARGET and not is_sharpening:
            yield solution
            if errors.dual <= _SETTLED:
                return None
        if limit := limit_after(settings, step, errors):
            yield replace(solution, status=limit)
            return None
        if not (is_sharpening or errors.total < _PROGRESS * totals[-_PATIENCE]):
            break
        totals.append(errors.total)
        pencil = _Pencil(forms, V[:, 0], binding, ritz.value)
    return no_solution(structure)


def _inverse(laplacian: Symmetric) -> Inverse | None:
    """By a factorisation or, where a large one would fill in, by a polynomial."""
    if (inverse := factorised(laplacian, _EXCESS, 0.0)) is not None:
        return inverse
    if not laplacian.is_dense and laplacian.order > _LARGEST_DENSE:
        return partial(_chebyshev, laplacian)
    diagonal = laplacian.diagonal()
    root = cholesky(laplacian.scaled(1.0, _EXCESS * diagonal + (diagonal == 0)).toarray())
    return None if root is None else lambda columns: lapack.dpotrs(root, columns, 1)[0]


def _chebyshev(laplacian: Symmetric, columns: Floats) -> Floats:
    """The Chebyshev iteration for L x = columns, scaled by the degrees (Saad, algorithm 12.1).

    The scaled Laplacian's eigenvalues are at most 2, and those from `_LEAST_EIGENVALUE` up are inverted well.
    """
    diagonal = laplacian.diagonal()
    scale = 1 / (diagonal + (diagonal == 0))[:, None]
    centre, radius = 1 + _LEAST_EIGENVALUE / 2, 1 - _LEAST_EIGENVALUE / 2
    residual, ratio = scale * columns, radius / centre
    x = step = residual / centre
    for _ in range(_CHEBYSHEV_STEPS):
        residual = residual - scale * (laplacian @ step)
        last, ratio = ratio, 1 / (2 * centre / radius - ratio)
        step = ratio * (last * step + 2 / radius * residual)
        x = x + step
    return np.asarray(x)


class _Ritz(NamedTuple):
    """The state of LOBPCG. It converges quickly, so the `gain` in the least `value` is more than the error left."""

    values: Floats
    block: Floats
    last_step: Floats
    gain: float

    @property
    def value(self) -> float:
        return float(self.values[0])

    def columns(self, share: float) -> Floats:
        """The first vector, and the others at lengths that cost this share of its value."""
        squares = share * max(self.value, 0.0) / self.values[1:].clip(1e-300)
        return np.asarray(self.block * np.sqrt(np.append(1.0, squares)))


class _Forms:
    """The matrices C, B and each G of a ratio, and which of the inequalities exclude the all-ones matrix."""

    def __init__(self, structure: Structure) -> None:
        self.structure, self.rows, self.C = structure, structure.is_coupling.nonzero()[0], structure.cost
        terms = structure.problem.block_rows
        self.B, *self.G = (matrix_of(terms.take(row), structure.order) for row in self.rows[:, None])
        self._has_edges = (self.C.diagonal() > 0)[:, None]
        self._at_ones = self._inequalities(np.ones((structure.order, 1)))
        self.is_excluded, self._square = self._at_ones < 0, _FIRST_ENTRY**2

    def _inequalities(self, V: Floats) -> Floats:
        return np.array([np.vdot(G @ V, V) for G in self.G])

    def free_cut(self) -> Floats | None:
        """A column of signs that parts a disconnected graph about evenly, if that meets the inequalities.

        It costs 0, and may lie far from the all-ones matrix. No relative tolerance would stop a descent there.
        """
        from scipy.sparse.csgraph import connected_components

        count, component = connected_components(self.C.base < 0, directed=False)
        volumes = totals(component, self.C.diagonal(), count)
        by_volume = np.argsort(-volumes, kind="stable")
        first = by_volume[: 1 + np.abs(volumes[by_volume].cumsum() - volumes.sum() / 2).argmin()]
        sides = np.where(marked(first, count)[component], 1.0, -1.0)[:, None]
        is_feasible = (self._inequalities(sides) >= _NEARLY_MET * self._at_ones.clip(max=0)).all()
        return sides if is_feasible and np.vdot(self.B @ sides, sides) > 0 else None

    def solution(self, V: Floats, multipliers: Floats) -> Solution:
        """With the factor scaled to the denominator that the problem asks for."""
        V = V * math.sqrt(-self.structure.problem.offset[0] / np.vdot(self.B @ V, V))
        return Solution(Status.SOLVED, np.zeros(0), multipliers, V, value=float(np.vdot(self.C @ V, V)))

    def smoothed(self, inverse: Inverse, columns: Floats) -> Floats:
        """About the pseudo-inverse of C times the columns: 0 on the constants, and at coordinates with no edges."""
        return self._centred(inverse(self._centred(columns)))

    def _centred(self, columns: Floats) -> Floats:
        return np.asarray((columns - self._has_edges.T @ columns / self._has_edges.sum()) * self._has_edges)

    def placed(self, direction: Floats) -> tuple[Floats, int] | None:
        """The factor of the shortest w in this direction that meets the inequalities, and which of them binds."""
        direction, square = direction / np.abs(direction).max(), self._square
        for _ in range(_SCALING_STEPS):
            gains = (self._inequalities(_factor(math.sqrt(square) * direction)) - self._at_ones) / square
            if not (gains[self.is_excluded] > 0).all():
                return None
            needed = np.divide(-self._at_ones, gains, out=np.zeros(len(gains)), where=self.is_excluded)
            if (square := needed.max()) > _LARGEST_ENTRY**2:
                return None
        self._square, V = square, _factor(math.sqrt(square) * direction)
        return None if (self._inequalities(V)[~self.is_excluded] < 0).any() else (V, int(needed.argmax()))


def _factor(w: Floats) -> Floats:
    return np.asarray(np.column_stack([np.ones(len(w)), w]) / np.sqrt(1 + row_dots(w, w))[:, None])


class _Pencil:
    """The stiffness C_a - m G_a and the mass B_a, for one a and the inequality that binds. m is that of a `bound`."""

    def __init__(self, forms: _Forms, a: Floats, binding: int, bound: float) -> None:
        self._forms, self._a, self._binding = forms, a[:, None], binding
        self._matrices = forms.C, forms.B, forms.G[binding]
        self._diagonals = [matrix @ self._a / self._a for matrix in self._matrices]
        on_cost, on_denominator, on_row = (float(diagonal.sum()) for diagonal in self._diagonals)
        # The first pencil has a = 1 and the bound 0. Its f(C) is rounding noise, which a tiny f(G) would magnify.
        is_known = on_row < 0 and bound != 0
        self._multiplier = max((on_cost - bound * on_denominator) / on_row, 0.0) if is_known else 0.0

    def _images(self, columns: Floats) -> tuple[Floats, Floats]:
        a, u = self._a, self._a * columns
        C, B, G = (Q @ u - diagonal * u for Q, diagonal in zip(self._matrices, self._diagonals, strict=True))
        return a * (C - self._multiplier * G), a * B

    def improved(self, inverse: Inverse, ritz: _Ritz) -> _Ritz:
        """The best block in the span of this one, its preconditioned residuals and the last step."""
        block, (K, M) = ritz.block, self._images(ritz.block)
        quotients = np.einsum("ij,ij->j", K, block) / np.einsum("ij,ij->j", M, block)
        others = np.hstack([self._forms.smoothed(inverse, K - M * quotients), ritz.last_step])
        basis, (more_K, more_M) = np.hstack([block, others]), self._images(others)
        stiffness, mass = basis.T @ np.hstack([K, more_K]), basis.T @ np.hstack([M, more_M])
        units = 1 / np.sqrt(np.where(mass.diagonal() > 0, mass.diagonal(), np.inf))[:, None]
        sizes, axes = np.linalg.eigh(units * mass * units.T)
        kept = sizes > _DEPENDENT * sizes[-1]
        axes = units * axes[:, kept] / np.sqrt(sizes[kept])
        values, vectors = np.linalg.eigh(axes.T @ stiffness @ axes)
        mix = axes @ vectors[:, :_BLOCK]
        return _Ritz(
            values[:_BLOCK], basis @ mix, others @ mix[block.shape[1] :], abs(quotients[0] - values[0])
        )

    def solution(self, V: Floats, bound: float) -> Solution:
        """The factor with the multipliers of this bound."""
        forms, structure = self._forms, self._forms.structure
        multipliers = np.zeros(structure.problem.cones.size)
        multipliers[0], multipliers[forms.rows[1 + self._binding]] = bound, self._multiplier
        C, B, G = (diagonal[:, 0] for diagonal in self._diagonals)
        structure.norms.absorb(multipliers, C - bound * B - self._multiplier * G, structure.on_sphere)
        return forms.solution(V, multipliers)
