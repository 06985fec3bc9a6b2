"""Sorts the constraints of a conic problem by what they ask of the factor V, and says which methods suit it."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from relaxkit.conic import Bools, ConicProblem, Floats, Solution, marked, totals
from relaxkit_backends.lowrank.bounds import RowBounds

MOST_TERMS_PER_ROW = 250
"""The mixing method takes constraints term by term. With more for each row of V, whole matrices do better."""
_LEAST_COUPLED_ORDER = 41
"""The other methods spare a smaller coupled problem the wait for Numba."""

NEWTON_ORDER, _DENSE_NEWTON_ORDER = 300, 8000
"""Newton rounds factorise dense matrices: of up to the first order always, and of the second if the cost is dense."""
NEWTON_ROWS, _NEWTON_ROWS_PER_ORDER = 40, 1 / 8
"""Each active constraint costs Newton rounds a product with a dense inverse. They take the larger of these numbers."""

LEAST_FIEDLER_ORDER, FIEDLER_ROWS = 20, 4
"""The Fiedler iteration needs room for its search space, and each step evaluates every inequality several times."""
_ROUNDING = 1e-10
"""A Laplacian's row sums to 0 within this share of its diagonal entry."""

FACTORISABLE_ORDER, _DENSE_FACTORISABLE_ORDER = 600, 2000
"""Up to this order a batch of steps repays an eigendecomposition. Steps on a dense cost are dearer, and repay more."""


class Structure:
    """The constraints of a problem in three kinds: on the norm of a row of V, on its first entry, and the rest.

    Attributes
    ----------
    norms : RowBounds
        On X[i, i], the squared norm of row i.
    means : RowBounds
        On X[0, i], which is V[i, 0] while row 0 is the first unit vector. Only for a row whose cost is convex and
        whose norm is free, since there the bound is a projection.
    on_sphere, has_mean_bound : ndarray of bool, of shape (order,)
        The rows of V whose norm is fixed, and those with a bound in `means`.
    is_coupling : ndarray of bool, of shape (constraints,)
        The constraints that are in neither `norms` nor `means`.
    is_penalised : ndarray of bool, of shape (constraints,)
        All but those that fix a norm, and a ratio's denominator. Newton rounds and L-BFGS penalise these.
    is_coupled : bool
        Whether there is a coupling constraint or a null vector.
    is_ratio : bool
        Whether it is solved as a ratio; see `_ratio_ties`.
    """

    def __init__(self, problem: ConicProblem) -> None:
        self.problem, self.order, self.cost = problem, problem.order, problem.cost_matrix
        terms, cones = problem.block_rows, problem.cones
        # For each term, the length of its constraint if that is linear and free of scalars, and otherwise 0.
        is_plain = (np.diff(problem.matrix.indptr) == 0) & (np.arange(cones.size) < cones.linear)
        length = (is_plain * np.bincount(terms.row, minlength=cones.size))[terms.row]
        is_square = (terms.left == terms.right) & (terms.left >= 0)

        ties, tied_norms = _ratio_ties(problem, is_square & (length == 2))
        self.is_ratio = bool(ties.any())
        slacks, partners = _slack_terms(problem, is_square & (length == 2) & (not self.is_ratio))
        self._slacks, has_slack = terms.where(slacks), marked(terms.row[slacks], cones.size)
        is_equality = (np.arange(cones.size) < cones.zero) & ~has_slack

        on_norms = ties if self.is_ratio else (is_square & (length == 1)) | partners
        offset = tied_norms if self.is_ratio else problem.offset
        self.norms = RowBounds(self.order, terms.where(on_norms), offset, is_equality, has_slack)
        if self.is_ratio:
            self.norms.values[:, 0] = 1
        self.norms.upper[self._slacks.right] = 0
        self.on_sphere: Bools = (self.norms.lower == self.norms.upper) & (self.norms.lower > 0)

        on_means = (length == 1) & self._is_free_mean()
        self.means = RowBounds(self.order, terms.where(on_means), problem.offset, is_equality, has_slack)
        self.has_mean_bound: Bools = np.isfinite(self.means.values).any(axis=0)

        self.is_coupling: Bools = ~marked(terms.row[on_norms | on_means], cones.size)
        self.is_coupled = bool(self.is_coupling.any() or problem.null_vectors.any())
        fixing = self.norms.rows[:, self.on_sphere].ravel()
        self.is_penalised: Bools = ~marked(fixing[fixing >= 0], cones.size)
        self.is_penalised[:1] &= not self.is_ratio

    def _is_free_mean(self) -> Bools:
        """Which terms are an X[0, i] that `means` may bound."""
        terms, lower, upper = self.problem.block_rows, self.norms.lower, self.norms.upper
        has_unit_row = not self.is_ratio and self.order > 0 and lower[0] == upper[0] == 1
        is_free = (self.cost.diagonal() > 0) & (lower <= 0) & np.isinf(upper)
        is_free = np.append(is_free, np.zeros(len(terms.factors), bool))
        return np.asarray((terms.left == 0) & (terms.right > 0) & has_unit_row & is_free[terms.right])

    @cached_property
    def is_follower(self) -> Bools:
        """The rows of V with a fixed norm and no cost, such as labels that only have to agree with their scores."""
        return np.asarray(self.on_sphere & (self.cost.row_norms() == 0))

    @property
    def _has_only_linear_rows(self) -> bool:
        problem = self.problem
        return not (self.is_ratio or len(problem.cost)) and problem.cones.size == problem.cones.linear

    @cached_property
    def suits_mixing(self) -> bool:
        """Whether each row of V has a best place when the others are held, and the constraints are short."""
        terms, norms = self.problem.block_rows, self.norms
        return bool(
            self.order >= (_LEAST_COUPLED_ORDER if self.is_coupled else 2)
            and self._has_only_linear_rows
            and len(terms.row) + self.order * terms.factored.sum() < MOST_TERMS_PER_ROW * self.order
            and (norms.lower.clip(0) <= norms.upper).all()
            and (self.means.lower <= self.means.upper).all()
            and ((self.cost.diagonal() > 0) | np.isfinite(norms.upper)).all()
        )

    @property
    def suits_newton(self) -> bool:
        """Whether the constraints are few, and dense factorisations affordable."""
        return bool(
            1 < self.order <= (_DENSE_NEWTON_ORDER if self.cost.is_dense else NEWTON_ORDER)
            and self._has_only_linear_rows
            and not len(self.problem.null_vectors)
            and self.is_coupling.sum() <= self.most_newton_rows
        )

    @property
    def suits_fiedler(self) -> bool:
        """Whether it is a ratio with a graph's Laplacian as its cost, unit norms, and a few inequalities."""
        problem, cost, cones = self.problem, self.cost, self.problem.cones
        if not self.is_ratio or self.order < LEAST_FIEDLER_ORDER or len(cost.weights):
            return False
        return bool(
            not (len(problem.cost) or len(problem.null_vectors) or self.is_coupling[1 : cones.zero].any())
            and cones.size == cones.linear
            and 0 < cones.nonnegative == self.is_coupling[cones.zero :].sum() <= FIEDLER_ROWS
            and (self.norms.values == 1).all()
            and (cost.base > 0).sum() == (cost.diagonal() > 0).sum()
            and (np.abs(cost @ np.ones(self.order)) <= _ROUNDING * cost.diagonal()).all()
        )

    @property
    def most_newton_rows(self) -> float:
        """How many constraints may be active in a Newton round."""
        return max(NEWTON_ROWS, self.order * _NEWTON_ROWS_PER_ORDER)

    @property
    def is_factorisable(self) -> bool:
        """Whether dense factorisations of X's order are affordable between batches of steps."""
        has_dear_steps = self.suits_mixing and not self.is_coupled and self.cost.is_dense
        return 0 < self.order <= (_DENSE_FACTORISABLE_ORDER if has_dear_steps else FACTORISABLE_ORDER)

    def with_slacks(self, V: Floats) -> Floats:
        """V with the rows of its slack entries, which the mixing method leaves at 0, filled in."""
        if len((slacks := self._slacks).row):
            V = V.copy()
            missing = -(self.problem.offset + self.problem.block_rows.on_gram(V))[slacks.row]
            V[slacks.right, 0] = np.sqrt((missing / slacks.weight).clip(0))
        return V

    def with_own_axis(self, solution: Solution) -> Solution:
        """Where nothing links row 0 to the others its direction is arbitrary, and it is made orthogonal to them."""
        problem, V = self.problem, solution.factor
        if self.order < 2 or problem.null_vectors[:, :1].any():
            return solution
        for terms in (problem.block_cost, problem.block_rows):
            if ((terms.left == 0) != (terms.right == 0)).any() or terms.factors[:, :1].any():
                return solution
        factor = np.zeros((len(V), V.shape[1] + 1))
        factor[1:, :-1], factor[0, -1] = V[1:], np.linalg.norm(V[0])
        return replace(solution, factor=factor)


def _ratio_ties(problem: ConicProblem, is_paired_square: Bools) -> tuple[Bools, Floats]:
    """The terms w X[i, i] of constraints w X[i, i] + t X[0, 0], and each constraint's t; none unless it is a ratio.

    The lift of a ratio sets its denominator to 1 in constraint 0, and has no other constant. So its X is free up to
    that scale. Fixing X[0, 0] = 1 in its place, and dividing by the denominator, turns these ties into fixed norms.
    Left as penalties they stall every method here.
    """
    terms, cones = problem.block_rows, problem.cones
    if not (cones.zero and problem.offset[0] < 0 and not problem.offset[1:].any()):
        return np.zeros(len(terms.row), bool), problem.offset
    at_origin = (terms.left == 0) & (terms.right == 0)
    origin_weights = totals(terms.row, terms.weight * at_origin, cones.size)
    ties = is_paired_square & ~at_origin & (origin_weights != 0)[terms.row] & (terms.row > 0)
    return ties, origin_weights


def _slack_terms(problem: ConicProblem, is_paired_square: Bools) -> tuple[Bools, Bools]:
    """The two terms of each equality a X[i, i] + b X[j, j] = c in which X[j, j] is a slack: first it, then the other.

    A slack occurs nowhere else, and b has the sign of a. The equality is then an upper bound on X[i, i].
    """
    terms, cones = problem.block_rows, problem.cones
    slacks = is_paired_square & (terms.row < cones.zero) & (not len(terms.factors))
    if not slacks.any():
        return slacks, slacks
    ends = np.bincount(np.append(terms.left, terms.right), minlength=problem.order)
    slacks &= (ends[terms.right] == 2) & ~problem.block_cost.coordinates(problem.order)[terms.right]
    has_one_slack = np.bincount(terms.row[slacks], minlength=cones.size) == 1
    has_like_signs = totals(terms.row, np.sign(terms.weight), cones.size) != 0
    partners = is_paired_square & ~slacks & (has_one_slack & has_like_signs)[terms.row]
    return slacks & marked(terms.row[partners], cones.size)[terms.row], partners
