"""Preconditioners: cheap stand-ins for the inverse Hessian of the augmented Lagrangian."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.linalg.blas import dtrsv

from relaxkit.conic import Floats, Sparse, factor_entries, row_dots, totals
from relaxkit_backends.lowrank.lagrangian import Lagrangian, State
from relaxkit_backends.lowrank.slack import Slack

Inverse = Callable[[Floats], Floats]
_MOST_EXACT_ROWS = 1200
_LARGEST_DIRECT = 800


class Curvature:
    """The Hessian is taken to act alike on every column of V, through one matrix of the order of X."""

    def __init__(self, function: Lagrangian) -> None:
        self._function = function

    def inverse(self, state: State, slack: Slack, steps: int) -> Inverse:
        function, structure = self._function, self._function.structure
        problem, V = function.problem, state.V
        active = function.active(state)
        weights = np.where(active, function.penalty / state.denominator, 0.0)
        if slack.is_exact:
            on_factor = self._dense(state, slack, weights, thorough=structure.is_ratio or steps >= 400)
        elif (
            (steps or structure.is_ratio) and 20 * active.sum() < structure.order and self._sparse is not None
        ):
            on_factor = self._sparse
        else:
            on_factor = self._diagonal(V, weights)
        if not len(problem.cost):
            return lambda direction: on_factor(direction.reshape(V.shape)).ravel()
        on_scalars = 2 / ((weights + 0.1 * function.penalty) @ problem.matrix**2 + 1e-6)
        return lambda direction: np.append(
            on_factor(direction[: V.size].reshape(V.shape)), on_scalars * direction[V.size :]
        )

    def _dense(self, state: State, slack: Slack, weights: Floats, thorough: bool) -> Inverse:
        """The slack matrix with its eigenvalues made positive, plus the active rows' Gauss-Newton term."""
        function, V = self._function, state.V
        order, rank = V.shape
        # Far from a stationary point the model is poor, and damping keeps its soft directions short.
        damping = 10 * state.denominator * np.linalg.norm(state.gradient[: V.size]) / np.linalg.norm(V)
        values, vectors = slack.eigenpairs
        sizes = np.abs(values)
        matrix = (
            vectors * (sizes + 0.1 * max(np.quantile(sizes, 0.25), 0.3 * sizes.mean()) + damping + 1e-9)
        ) @ vectors.T
        if len(function.null):
            matrix += function.null_penalty * function.null.T @ function.null
        jacobian = self._jacobian(V, weights)
        count, spheres = jacobian.shape[0] // rank, function.structure.on_sphere.nonzero()[0]
        # Inverting many rows exactly costs as much as hundreds of steps, so it waits until those have not sufficed.
        most = _MOST_EXACT_ROWS if thorough else _MOST_EXACT_ROWS // 4
        is_direct = V.size <= min(count, most, _LARGEST_DIRECT)
        if not is_direct and (count > most or count * V.size > 4e6):
            matrix += (jacobian.T @ jacobian).toarray() / rank
            matrix[np.diag_indices(order)] *= 1.01
            inverse = np.linalg.inv(matrix)
            return lambda direction: inverse @ direction

        # The term is inverted exactly: directly if V is small, else by Woodbury. Stiff rows hold the fixed norms.
        stiff = 30 * np.sqrt(matrix.diagonal()[spheres])[:, None] * V[spheres]
        radial = sparse.csr_array(
            (stiff.ravel(), np.repeat(spheres, rank), np.arange(stiff.size + 1)), shape=(stiff.size, order)
        )
        jacobian, inverse = sparse.vstack([jacobian, radial], format="csr"), np.linalg.inv(matrix)
        count += len(spheres)
        if not count:
            return lambda direction: inverse @ direction
        entries = jacobian.tocoo()
        rows = sparse.csr_array(
            (entries.data, (entries.row // rank, entries.col * rank + entries.row % rank)),
            shape=(count, V.size),
        )
        columns = rows.T.tocsr()
        if is_direct:
            hessian = (columns @ rows).toarray()
            hessian.reshape(order, rank, order, rank)[:, np.arange(rank), :, np.arange(rank)] += matrix
            solve = _solver(hessian)
            return lambda direction: solve(direction.ravel())
        core = rows @ (jacobian @ inverse).reshape(count, rank, order).T.reshape(V.size, count)
        core[np.diag_indices(count)] += 1
        forces = _solver(core)

        def apply(direction: Floats) -> Floats:
            free = inverse @ direction
            return np.asarray(free - inverse @ (columns @ forces(rows @ free.ravel())).reshape(V.shape))

        return apply

    def _jacobian(self, V: Floats, weights: Floats) -> Sparse:
        """The active rows' weighted gradients, with one row for each of them and each column of V."""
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
        """A factorisation of the cost, made diagonally dominant. Meshes need it; graphs that fill in do not."""
        cost = self._function.structure.cost
        if cost.is_dense or len(self._function.problem.cost) or not 0 < cost.order < 200_000:
            return None
        links = cost.base - sparse.diags_array(cost.base.diagonal())
        sizes = abs(links).sum(axis=1)
        dominant = links + sparse.diags_array(1.0001 * sizes + 1e-6 * sizes.max(initial=0) + (sizes == 0))
        most = 1.5 * dominant.nnz * math.log2(cost.order + 1)
        if cost.order > 1000 and 2 * factor_entries(dominant) > most:
            return None
        from scipy.sparse.linalg import splu

        factors = splu(dominant.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        return factors.solve if factors.nnz <= most else None

    @cached_property
    def _cost_norms(self) -> Floats:
        return self._function.structure.cost.row_norms()

    def _diagonal(self, V: Floats, weights: Floats) -> Inverse:
        terms, order = self._function.terms, len(V)
        U = terms.extended(V)
        lengths = row_dots(U, U)
        shares = terms.weight**2 * weights[terms.row] * np.where(terms.left == terms.right, 1, 0.5)
        shares /= np.sqrt(max(V.shape[1], 1))
        on_u = totals(terms.left % len(U), shares * lengths[terms.right], len(U))
        on_u += totals(terms.right % len(U), shares * lengths[terms.left], len(U))
        on_u[: terms.factors.shape[1]] += on_u[order:] @ terms.factors**2
        sizes = self._cost_norms + on_u[:order]
        inverse = 1 / (sizes + 1e-2 * np.median(np.append(sizes, 0)) + 1e-6)[:, None]
        return lambda direction: direction * inverse


def _solver(matrix: Floats) -> Inverse:
    root = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)[0]
    return lambda vector: dtrsv(root, dtrsv(root, vector, lower=True), lower=True, trans=1)
