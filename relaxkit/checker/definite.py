"""Proofs that a matrix is positive semidefinite, valid in floating-point arithmetic.

Cholesky's method gives L L' = A + E with a known bound on |E|. The row sums e of that bound make diag(e) - E
diagonally dominant, so A + diag(e) is semidefinite (compare Rump, Verification of positive definiteness, 2006).
Each other rounding error is a symmetric perturbation too, and adds its row sums to e.

A rounding is charged EPS, twice the unit roundoff. The other half pays for terms of second order and for the
rounding of the bounds themselves. It pays for underflow too: A is scaled to a unit diagonal, so every row is
charged at least EPS, while an underflow loses under 1e-323 and is then multiplied by less than 1e200.
An overflow leaves an infinity or a NaN in a pivot or in e, and the proof fails.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from relaxkit.checker.cholesky import partial_cholesky
from relaxkit.checker.randomised import FEW_STEPS, MOST_STEPS, is_plainly_indefinite, randomised_test
from relaxkit.linalg.arrays import EPS, Floats, Sparse
from relaxkit.linalg.ordering import Elimination, TooMuchFill, elimination_of
from relaxkit.linalg.symmetric import Symmetric
from relaxkit.linalg.threads import ONE_THREAD, THREADS_PAY_FROM

RISK = 1e-10
"""The chance that any of one prover's randomised tests passes a matrix that it should not."""

_RANGE = 1e290
"""Diagonal entries must lie between its inverse and it, so that scaling neither underflows nor overflows."""
_LARGEST_ROW = 1e30
"""A limit on the scaled rows' sizes. It keeps out NaN and infinity, and limits what multiplies an underflow."""
_DENSE_UP_TO, _DENSE_SHARE = 1200, 1 / 25
"""Above this share of nonzero entries a dense factorisation is the quicker. Up to this order it takes about 20 ms,
while the sparse one takes seconds to compile on first use."""
_DEAR_CORE = 3000
"""A core above this order takes longer to factorise than a short search for a negative direction."""
_HUGE = 500_000
"""From this order even a mesh takes several times longer to factorise than a loose bound takes to test."""
_CUSHION = 1e3 * EPS
"""A guess at the errors still to come in a row of the border, per rounding. It is checked afterwards."""


class Prover:
    """Tests one solve's matrices, which mostly share a pattern and so an order of elimination.

    Parameters
    ----------
    seed : int or None
        For the randomised test of matrices that are too costly to factorise. Without one they fail.
        The stated risk holds for matrices that were not chosen with knowledge of the seed.

    Attributes
    ----------
    failure_probability : float
        0 until a randomised test is passed, and then `RISK`.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._seed, self._draws, self.failure_probability = seed, 0, 0.0
        self._pattern: tuple[bytes, ...] = ()
        self._plan: Elimination | None = None

    @np.errstate(all="ignore")
    def excess(self, matrix: Symmetric, shift: Floats) -> Floats | None:
        """A tiny vector e such that `matrix - diag(shift) + diag(e)` is proven semidefinite, or None."""
        diagonal = matrix.diagonal() - shift
        if not ((diagonal > 1 / _RANGE) & (diagonal < _RANGE)).all():
            return None
        # A congruence keeps definiteness. It takes 3 roundings an entry, and `toarray` 1 for each vector.
        scaled = matrix.congruent(1 / np.sqrt(diagonal), -shift)
        sizes = scaled.row_sums()
        if not (sizes < _LARGEST_ROW).all():
            return None
        if scaled.is_dense and not len(scaled.weights):
            found = _dense_excess(scaled.base)
        elif (
            scaled.is_dense or len(sizes) <= _DENSE_UP_TO or scaled.base.nnz > _DENSE_SHARE * len(sizes) ** 2
        ):
            found = _dense_excess(scaled.toarray())
        else:
            found = self._sparse_excess(scaled)
        if found is None:
            return None
        excess = (found + (len(scaled.weights) + 8) * EPS * sizes) * diagonal
        return excess if np.isfinite(excess).all() else None

    def _sparse_excess(self, matrix: Symmetric) -> Floats | None:
        if matrix.order >= _HUGE and (passes := self._passes_at_random(matrix, FEW_STEPS)) is not None:
            return np.zeros(matrix.order) if passes else None
        bordered = _bordered(matrix)
        if (pattern := (bordered.indptr.tobytes(), bordered.indices.tobytes())) != self._pattern:
            self._pattern, self._plan = pattern, None
            with suppress(TooMuchFill):
                self._plan = elimination_of(bordered, np.arange(bordered.shape[0]) >= matrix.order)
        if self._plan is None:
            return np.zeros(matrix.order) if self._passes_at_random(matrix, MOST_STEPS) else None
        if matrix.order - self._plan.edges[-2] > _DEAR_CORE and is_plainly_indefinite(matrix):
            return None
        return _bordered_excess(bordered, matrix.weights, self._plan)

    def _passes_at_random(self, matrix: Symmetric, steps: int) -> bool | None:
        if self._seed is None:
            return None
        # Each test has a stream of its own, apart from the solver's. The sum of 1 / (k (k + 1)) is below 1.
        self._draws += 1
        rng = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(self._draws,)))
        if passes := randomised_test(matrix, rng, RISK / (self._draws * (self._draws + 1)), steps):
            self.failure_probability = RISK
        return passes


def _dense_excess(array: Floats) -> Floats | None:
    """The row sums of the bound on |E|. It reads the lower triangle, and overwrites the array.

    Row i, counted from 0, has |E| <= (i + 3) EPS / 2 |L| |L|', even if a division is a product with a reciprocal
    (Higham, Accuracy and Stability of Numerical Algorithms, lemma 8.4 and theorem 10.3).
    """
    with ONE_THREAD.lifted(len(array) >= THREADS_PAY_FROM):
        factor, failure = lapack.dpotrf(array.T, lower=False, overwrite_a=True, clean=True)
    sizes = np.abs(factor, out=factor)
    return None if failure else np.asarray((np.arange(len(array)) + 3) * EPS * (sizes.sum(axis=1) @ sizes))


def _bordered(matrix: Symmetric) -> Sparse:
    """M = [[B, V'], [V, -W]] for S = B + V' W V, where W is a diagonal of signs. The border V adds no fill."""
    if not len(matrix.weights):
        return matrix.base
    border, corner = sparse.csr_array(matrix.vectors), sparse.diags_array(-matrix.weights, format="csr")
    return sparse.block_array([[matrix.base, border.T.tocsr()], [border, corner]], format="csr")


def _bordered_excess(bordered: Sparse, signs: Floats, plan: Elimination) -> Floats | None:
    """S is the Schur complement of -W in M. So by Haynsworth's inertia formula, S + diag(e) is semidefinite if
    M + diag(e, 0) has no more negative eigenvalues than -W has. We write it as a semidefinite matrix less that
    many squares: one for each negative pivot, and the rows of G below.
    """
    rank, first = len(signs), plan.edges[-2]
    if (partial := partial_cholesky(bordered, plan, int((signs > 0).sum()))) is None:
        return None
    core, error, negatives = partial
    if rank:
        # No excess is allowed on the border, which leads the core, so it pays in advance for its errors.
        cushion = 2 * error[first : first + rank] + _CUSHION * (rank + 4) * np.abs(core[:, :rank]).sum(axis=0)
        core[np.diag_indices(rank)] -= cushion
        columns = np.vstack([core[:rank, :rank] + np.tril(core[:rank, :rank], -1).T, core[rank:, :rank]])
        if not np.isfinite(columns).all():
            return None
        # Any G is valid. This one reflects the corner's negative eigenvalues and keeps its Schur complement.
        values, vectors = np.linalg.eigh(columns[:rank])
        G = (columns @ (vectors[:, values < 0] * np.sqrt(-2 / values[values < 0]))).T
        if len(G) > negatives:
            return None
        sizes = np.abs(core)
        error[first:] += 2 * EPS * (sizes.sum(axis=0) + sizes.sum(axis=1))
        error[first:] += (rank + 1) * EPS * (np.abs(G).sum(axis=1) @ np.abs(G))
        error[first : first + rank] -= cushion
        core += np.matmul(G.T, G, out=sizes)
    if (found := _dense_excess(core)) is None:
        return None
    error[first:] += found
    excess, order = error[np.argsort(plan.nodes)], len(error) - rank
    return excess[:order] if (excess[order:] <= 0).all() else None
