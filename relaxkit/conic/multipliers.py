"""Makes a solver's multipliers fit for a proof: inside their cones, and exact on unbounded scalars."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg, sparse

from relaxkit.algebra.arrays import EPS, Bools, Floats, Sparse, maxima, power_of_two, totals
from relaxkit.algebra.cones import Cones, pack, packed_position, triangle, unpack
from relaxkit.algebra.definite import Prover, all_semidefinite, rounding_margin
from relaxkit.algebra.symmetric import Symmetric
from relaxkit.conic.problem import ConicProblem


def inside(cones: Cones, multipliers: Floats, radius: Floats) -> bool:
    """Whether the multipliers are proven to stay in their cones under any change that `radius` allows.

    For a matrix that is any D E D with E of norm at most 1, where the diagonal of `radius` is that of D D.
    """
    signed = slice(cones.zero, cones.linear)
    shrunk = multipliers - radius * cones.identity() if cones.semidefinite else multipliers
    return bool((multipliers[signed] >= radius[signed]).all()) and all(
        all_semidefinite(unpack(shrunk[rows], order)) for order, rows in cones.semidefinite_groups
    )


def moved_inside(cones: Cones, multipliers: Floats) -> Floats:
    """A nearby point of the dual cones, far enough inside for `inside` to prove it."""

    def padded(vector: Floats) -> Floats:
        vector[cones.zero : cones.linear] = vector[cones.zero : cones.linear].clip(0)
        if not cones.semidefinite:
            return vector
        identity = cones.identity()
        identity[: cones.linear] = 0
        traces = totals(cones.owner, np.abs(vector) * identity, 0)[cones.owner]
        return vector + 4 * rounding_margin(max(cones.semidefinite)) * traces * identity

    clipped = padded(multipliers.copy())
    return (
        clipped if inside(cones, clipped, np.zeros(cones.size)) else padded(cones.project_dual(multipliers))
    )


def reduced_costs(problem: ConicProblem, multipliers: Floats, radius: Floats) -> tuple[Floats, Floats]:
    """The Lagrangian's coefficient on each scalar, and a bound on its error."""
    sizes = abs(problem.matrix)
    lengths = np.bincount(sizes.indices, minlength=len(problem.cost))
    error = (lengths + 8) * EPS * (np.abs(problem.cost) + np.abs(multipliers) @ sizes) + radius @ sizes
    return problem.cost - multipliers @ problem.matrix, np.where(lengths > 0, error, 0)


def is_unbalanced(problem: ConicProblem, multipliers: Floats, columns: Bools) -> bool:
    """Whether `rebalanced` has work to do. It needs a dense solve, so large problems go without."""
    cones = problem.cones
    if not cones.semidefinite or not columns.any() or cones.size * columns.sum() > 4e6:
        return False
    residual, error = reduced_costs(problem, multipliers, np.zeros(cones.size))
    return bool((np.abs(residual) > 1e4 * error)[columns].any())


def rebalanced(problem: ConicProblem, multipliers: Floats, columns: Bools) -> Floats:
    """Remove the reduced costs of `columns` by the step that is shortest in the multipliers' own metric.

    For a matrix Y = R R' that step is R E R', which stays in the cone however thin Y is in some directions.
    """
    cones = problem.cones
    if not is_unbalanced(problem, multipliers, columns):
        return multipliers
    freedom = np.append(
        np.full(cones.zero, np.abs(multipliers).max()), multipliers[cones.zero : cones.linear]
    )
    roots = []
    for order, rows in cones.semidefinite_groups:
        values, vectors = np.linalg.eigh(unpack(multipliers[rows], order))
        roots.append((order, rows, vectors * np.sqrt(values.clip(0))[:, None, :]))
    scaled = problem.matrix[:, columns].T.toarray()
    scaled[:, : cones.linear] *= freedom
    for order, rows, root in roots:
        scaled[:, rows] = pack(root.mT @ unpack(scaled[:, rows], order) @ root)
    residual = (problem.cost - multipliers @ problem.matrix)[columns]
    step = linalg.lstsq(scaled, residual, cond=1e-14, lapack_driver="gelsy")[0]
    if not np.abs(step).max() < 0.5:
        return multipliers
    step[: cones.linear] *= freedom
    for order, rows, root in roots:
        step[rows] = pack(root @ unpack(step[rows], order) @ root.mT)
    return np.asarray(multipliers + step)


def made_exact(problem: ConicProblem, multipliers: Floats, columns: Bools) -> tuple[Floats, Floats] | None:
    """Multipliers and a radius, within which lies a vector that gives `columns` reduced costs of exactly 0.

    No floating-point vector does so itself. A least-squares step leaves a residual r of rounding size, and the
    step that would remove r is no longer than `norm(r)` over the matrix's smallest singular value.
    """
    cones = problem.cones
    room = np.abs(multipliers)
    for order, rows in cones.semidefinite_groups:
        roots, (i, j) = np.sqrt(room[rows[:, packed_position(*[np.arange(order)] * 2)]]), triangle(order)
        room[rows] = roots[:, i] * roots[:, j]
    # A multiplier close to its cone's boundary may hardly move.
    freedom = np.where(room > 0, power_of_two(np.sqrt(room / (room.max() or 1))), 0)
    freedom[: cones.zero] = 1
    matrix = sparse.diags_array(freedom) @ problem.matrix[:, columns]
    norms = np.sqrt(totals(matrix.indices, matrix.data**2, matrix.shape[1]))
    if not norms.all():
        return None
    scale = 1 / power_of_two(norms)
    matrix = matrix @ sparse.diags_array(scale)
    gram = (matrix.T @ matrix).tocsc()
    try:
        solve = _solver(gram)
    except (RuntimeError, np.linalg.LinAlgError):
        return None
    none = np.zeros(cones.size)
    residual, error = reduced_costs(problem, multipliers, none)
    for _ in range(2):
        multipliers = multipliers + freedom * (matrix @ solve(scale * residual[columns]))
        residual, error = reduced_costs(problem, multipliers, none)
    direction = np.random.default_rng(0).normal(size=len(scale))
    for _ in range(4):
        direction = solve(direction / np.linalg.norm(direction))
    smallest = _eigenvalue_floor(gram, matrix, guess=0.1 / float(np.linalg.norm(direction)))
    if not smallest > 0:
        return None
    length = np.linalg.norm(scale * (np.abs(residual) + error)[columns]) / np.sqrt(smallest)
    touched = maxima(cones.owner, 1.0 * (np.diff(matrix.tocsr().indptr) > 0), cones.size)[cones.owner]
    # The factor covers the rounding of `freedom` to powers of two, and that of this line.
    return multipliers, 3 * length * freedom * touched


def _solver(gram: Sparse) -> Callable[[Floats], Floats]:
    if gram.nnz > gram.shape[0] ** 2 / 25:
        factor = linalg.cho_factor(gram.toarray(), overwrite_a=True, check_finite=False)
        return partial(linalg.cho_solve, factor, check_finite=False)
    from scipy.sparse.linalg import splu

    solve: Callable[[Floats], Floats] = splu(gram, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
    return solve


def _eigenvalue_floor(gram: Sparse, matrix: Sparse, guess: float) -> float:
    excess = Prover().excess(Symmetric.of((gram.T + gram) / 2), np.full(gram.shape[0], guess))
    if excess is None:
        return 0.0
    sizes = abs(matrix).tocsc()
    in_gram = (np.diff(sizes.indptr) + 4) * EPS * (sizes.sum(axis=1) @ sizes)
    return float(guess - (excess + in_gram).max())
