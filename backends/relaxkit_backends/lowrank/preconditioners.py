"""Preconditioners for L-BFGS: cheap stand-ins for the inverse Hessian of the augmented Lagrangian.

Up to a factor, that Hessian is S on each column of V, plus the Gauss-Newton term rho J'J of the active
constraints' gradients J. There are three stand-ins:

| Kind | For S | For J'J | Used |
| --- | --- | --- | --- |
| dense | its eigenvalues made positive | exact, or averaged over the columns | where `Slack.is_exact` |
| sparse | a factorisation of the cost | nothing | on a mesh with few active constraints |
| diagonal | the norms of the cost's rows | its diagonal | otherwise |
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.linalg.blas import dtrsv

from relaxkit.conic import Floats, Sparse, Symmetric, factor_entries, laplacian_factors, row_dots, totals
from relaxkit_backends.lowrank.lagrangian import Lagrangian, State
from relaxkit_backends.lowrank.slack import Slack

Inverse = Callable[[Floats], Floats]
"""Applies the inverse of a preconditioner."""

_TINY = 1e-6
"""Added to a diagonal so that it can be inverted. The data are of unit size."""
_IDLE_WEIGHT = 0.1
"""For the scalars, an inactive constraint counts with this share of its weight, since a step may run into it."""

# Dense.
_DAMPING = 10
"""Times the gradient's norm. Far from a stationary point the model is poor, and its soft directions must stay short."""
_FLOOR_SHARE, _FLOOR_QUANTILE, _FLOOR_MEAN = 0.1, 0.25, 0.3
"""Eigenvalues are raised by a share of a typical one: the larger of this quantile and this part of their mean."""
_FEW_EXACT_ROWS, _MOST_EXACT_ROWS, _THOROUGH_AFTER = 300, 1200, 400
"""Constraints whose term is inverted exactly. The larger number costs hundreds of steps, so it waits for that many."""
_LARGEST_DIRECT, _LARGEST_WOODBURY = 800, 4e6
"""The most entries of V for a factorisation of the whole Hessian, and of J for Woodbury's formula."""
_SPHERE_STIFFNESS = 30
"""A fixed norm enters as a constraint whose gradient is this many times the root of its row's curvature."""
_AVERAGE_MARGIN = 1.01
"""On the diagonal of the averaged term, which keeps it well conditioned."""

# Sparse.
_ORDER_PER_ACTIVE_ROW = 20
"""It ignores the constraints, so V must have this many rows for each active one."""
_LARGEST_SPARSE, _UNCHECKED_ORDER = 200_000, 1000
"""The largest order that is factorised, and that up to which it is cheaper to try than to count the fill first."""
_MOST_FILL = 1.5
"""The entries of both factors, for each of the cost and each doubling of the order. A planar mesh stays below it."""
_EXCESS = 1e-4
"""A Laplacian is singular, and this excess on its diagonal spares its small eigenvalues."""

# Diagonal.
_MEDIAN_FLOOR = 1e-2
"""The share of the median entry that is added to all, so that no row of V takes far longer steps than the rest."""


class Preconditioners:
    """Makes the preconditioner of each round, and keeps what does not change between rounds."""

    def __init__(self, function: Lagrangian) -> None:
        self._function = function

    def inverse(self, state: State, slack: Slack, steps: int) -> Inverse:
        """The preconditioner at this state, for vectors laid out as `state.point`.

        Parameters
        ----------
        state, slack
            The iterate, and a slack matrix near it.
        steps
            Those taken so far. A dearer preconditioner waits until cheaper ones have not sufficed.
        """
        function, structure = self._function, self._function.structure
        problem, V, weight = function.problem, state.V, function.penalty.weight
        active = function.active(state)
        weights = np.where(active, weight / state.denominator, 0.0)
        may_be_sparse = (
            steps or structure.is_ratio
        ) and _ORDER_PER_ACTIVE_ROW * active.sum() < structure.order
        if slack.is_exact:
            is_thorough = structure.is_ratio or steps >= _THOROUGH_AFTER
            on_factor = self._dense(
                state, slack, weights, _MOST_EXACT_ROWS if is_thorough else _FEW_EXACT_ROWS
            )
        elif may_be_sparse and self._sparse is not None:
            on_factor = self._sparse
        else:
            on_factor = self._diagonal(V, weights)
        if not len(problem.cost):
            return lambda direction: on_factor(direction.reshape(V.shape)).ravel()
        on_scalars = 2 / ((weights + _IDLE_WEIGHT * weight) @ problem.matrix**2 + _TINY)
        return lambda direction: np.append(
            on_factor(direction[: V.size].reshape(V.shape)), on_scalars * direction[V.size :]
        )

    def _dense(self, state: State, slack: Slack, weights: Floats, most_rows: int) -> Inverse:
        V, (order, rank) = state.V, state.V.shape
        matrix, jacobian = self._definite_slack(state, slack), self._jacobian(V, weights)
        count = jacobian.shape[0] // rank
        is_direct = V.size <= min(count, most_rows, _LARGEST_DIRECT)
        if is_direct or (count <= most_rows and count * V.size <= _LARGEST_WOODBURY):
            spheres = self._function.structure.on_sphere.nonzero()[0]
            stiff = _SPHERE_STIFFNESS * np.sqrt(matrix.diagonal()[spheres])[:, None] * V[spheres]
            radial = (stiff.ravel(), np.repeat(spheres, rank), np.arange(stiff.size + 1))
            jacobian = sparse.vstack([jacobian, sparse.csr_array(radial, (stiff.size, order))], format="csr")
            if jacobian.shape[0]:
                return (_direct_inverse if is_direct else _woodbury_inverse)(matrix, jacobian, rank)
        else:
            matrix += (jacobian.T @ jacobian).toarray() / rank
            matrix[np.diag_indices(order)] *= _AVERAGE_MARGIN
        inverse = np.linalg.inv(matrix)
        return lambda direction: inverse @ direction

    def _definite_slack(self, state: State, slack: Slack) -> Floats:
        """The slack matrix with its eigenvalues made positive, plus the null vectors' penalty."""
        V, penalty, (values, vectors) = state.V, self._function.penalty, slack.eigenpairs
        damping = _DAMPING * state.denominator * np.linalg.norm(state.gradient[: V.size]) / np.linalg.norm(V)
        sizes = np.abs(values)
        floor = _FLOOR_SHARE * max(np.quantile(sizes, _FLOOR_QUANTILE), _FLOOR_MEAN * sizes.mean())
        matrix: Floats = (vectors * (sizes + floor + damping + 1e-9)) @ vectors.T
        if len(penalty.null):
            matrix += penalty.null_weight * penalty.null.T @ penalty.null
        return matrix

    def _jacobian(self, V: Floats, weights: Floats) -> Sparse:
        """The active constraints' weighted gradients, with one row for each of them and each column of V."""
        terms, (order, rank) = self._function.terms, V.shape
        terms = terms.where(weights[terms.row] > 0)
        U, (active, position) = terms.extended(V), np.unique(terms.row, return_inverse=True)
        ends, partners = np.append(terms.left, terms.right) % len(U), np.append(terms.right, terms.left)
        slopes = np.tile(terms.weight * np.sqrt(weights[terms.row] / 2), 2)[:, None] * U[partners]
        where = (np.tile(position, 2)[:, None] * rank + np.arange(rank)).ravel(), np.repeat(ends, rank)
        jacobian = sparse.csr_array((slopes.ravel(), where), shape=(len(active) * rank, len(U)))
        if len(U) == order:
            return jacobian
        on_factors = np.zeros((jacobian.shape[0], order))
        on_factors[:, : terms.factors.shape[1]] = jacobian[:, order:] @ terms.factors
        return jacobian[:, :order] + sparse.csr_array(on_factors)

    @cached_property
    def _sparse(self) -> Inverse | None:
        has_scalars = len(self._function.problem.cost) > 0
        return None if has_scalars else factorised(self._function.structure.cost, _EXCESS, _TINY)

    @cached_property
    def _cost_norms(self) -> Floats:
        return self._function.structure.cost.row_norms()

    def _diagonal(self, V: Floats, weights: Floats) -> Inverse:
        terms, order = self._function.terms, len(V)
        U = terms.extended(V)
        squares = row_dots(U, U)
        shares = terms.weight**2 * weights[terms.row] * np.where(terms.left == terms.right, 1, 0.5)
        shares /= np.sqrt(max(V.shape[1], 1))
        on_u = totals(terms.left % len(U), shares * squares[terms.right], len(U))
        on_u += totals(terms.right % len(U), shares * squares[terms.left], len(U))
        on_u[: terms.factors.shape[1]] += on_u[order:] @ terms.factors**2
        sizes = self._cost_norms + on_u[:order]
        inverse = 1 / (sizes + _MEDIAN_FLOOR * np.median(np.append(sizes, 0)) + _TINY)[:, None]
        return lambda direction: direction * inverse


def factorised(cost: Symmetric, excess: float, floor: float) -> Inverse | None:
    """The inverse of a sparse cost, made diagonally dominant; None if its factors would fill in.

    Each diagonal entry exceeds the rest of its row by the share `excess`, and by the share `floor` of the largest.
    """
    if cost.is_dense or not 0 < cost.order < _LARGEST_SPARSE:
        return None
    links = cost.base - sparse.diags_array(cost.base.diagonal())
    sizes = abs(links).sum(axis=1)
    dominant = links + sparse.diags_array((1 + excess) * sizes + floor * sizes.max(initial=0) + (sizes == 0))
    most = _MOST_FILL * dominant.nnz * math.log2(cost.order + 1)
    if cost.order > _UNCHECKED_ORDER and 2 * factor_entries(dominant) > most:
        return None
    factors = laplacian_factors(dominant)
    return factors.solve if factors.nnz <= most else None


def _by_constraint(jacobian: Sparse, rank: int) -> Sparse:
    """J itself: one row for each constraint, and one column for each entry of V."""
    entries, (height, order) = jacobian.tocoo(), jacobian.shape
    where = entries.row // rank, entries.col * rank + entries.row % rank
    return sparse.csr_array((entries.data, where), shape=(height // rank, order * rank))


def _direct_inverse(matrix: Floats, jacobian: Sparse, rank: int) -> Inverse:
    """Of `matrix` on each column plus J'J, by a factorisation of the order of V's entries."""
    J, order, each = _by_constraint(jacobian, rank), len(matrix), np.arange(rank)
    hessian = (J.T.tocsr() @ J).toarray()
    hessian.reshape(order, rank, order, rank)[:, each, :, each] += matrix
    solve = _solver(hessian)
    return lambda direction: solve(direction.ravel())


def _woodbury_inverse(matrix: Floats, jacobian: Sparse, rank: int) -> Inverse:
    """The same as Z - Z J' (I + J Z J')^-1 J Z, where Z is the inverse of `matrix`."""
    J, Z = _by_constraint(jacobian, rank), np.linalg.inv(matrix)
    (count, size), transposed = J.shape, J.T.tocsr()
    inner = J @ (jacobian @ Z).reshape(count, rank, len(Z)).T.reshape(size, count)
    inner[np.diag_indices(count)] += 1
    solve = _solver(inner)

    def inverse(direction: Floats) -> Floats:
        free = Z @ direction
        return np.asarray(free - Z @ (transposed @ solve(J @ free.ravel())).reshape(free.shape))

    return inverse


def _solver(matrix: Floats) -> Inverse:
    root = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)[0]
    return lambda vector: dtrsv(root, dtrsv(root, vector, lower=True), lower=True, trans=1)
