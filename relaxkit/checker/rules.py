"""The functions that a certificate may multiply: each rule derives some that hold at every point in question."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement

import numpy as np
from scipy import sparse

from relaxkit.checker.facts import indices, numbers, require
from relaxkit.checker.frame import Coordinates, Rounded
from relaxkit.checker.intervals import greatest_values, nonnegative_rows, parabolas
from relaxkit.checker.rewriting import exact_arithmetic
from relaxkit.cones import ROOT_TWO, Cones, packed_position, packing_scale, triangle
from relaxkit.linalg.arrays import EPS, Floats, Ints, Sparse, ranges, totals
from relaxkit.linalg.compensated import exactly_merged, exactly_scaled, shifted
from relaxkit.linalg.products import product
from relaxkit.linalg.quadratics import NO_FACTORS, Quadratics, add, stack
from relaxkit.modeling.program import Program, canonical


class Rule(ABC):
    """A frozen dataclass of numbers and arrays, none of which is trusted."""

    @abstractmethod
    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        """Functions of w, and the cones in which their values lie. Raises `CertificateError` if they need not."""


def stacked(parts: list[Rounded]) -> Rounded:
    functions = stack([part.functions for part in parts])
    if all(part.sizes is None for part in parts):
        return Rounded(functions)
    return Rounded(functions, stack([part.majorant() for part in parts]))


def _linear_cones(count: int, are_equalities: bool) -> Cones:
    return Cones(zero=count) if are_equalities else Cones(nonnegative=count)


@dataclass(frozen=True, eq=False)
class ModelRows(Rule):
    """Equalities or inequalities of the program."""

    rows: Ints
    are_equalities: bool

    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        program = coordinates.facts.program
        rows = indices(self.rows, program.cones.zero if self.are_equalities else program.cones.linear, "row")
        return coordinates.rewritten(_rows_at(program, rows)), _linear_cones(len(rows), self.are_equalities)


@dataclass(frozen=True, eq=False)
class MatrixRows(Rule):
    """Matrix inequalities of the program, packed."""

    numbers: Ints

    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        program = coordinates.facts.program
        chosen = indices(self.numbers, len(program.cones.semidefinite), "matrix inequality")
        orders = np.array(program.cones.semidefinite, dtype=np.int64)[chosen]
        rows = ranges(program.cones.semidefinite_starts[chosen], orders * (orders + 1) // 2)
        return coordinates.rewritten(_rows_at(program, rows)), Cones(semidefinite=tuple(orders.tolist()))


@dataclass(frozen=True, eq=False)
class Congruence(Rule):
    """B'MB is semidefinite if the program's matrix M is. B has a column `e[a] - sign * e[b]` for each pair (a, b).

    A weight that is a power of two times its packing scale stands for that power, so such terms cancel exactly.
    """

    number: int
    pairs: Ints
    signs: Floats

    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        program = coordinates.facts.program
        require(coordinates.facts.is_as_stored, "a congruence must come before the centre")
        number = int(indices(self.number, len(program.cones.semidefinite), "matrix inequality"))
        order, start = program.cones.semidefinite[number], program.cones.semidefinite_starts[number]
        signs = numbers(self.signs, [len(self.pairs)], "signs")
        require(np.shape(self.pairs)[1:] == (2,) and len(signs), "it has no such congruence")
        require(np.isin(signs, (-1, 0, 1)), "a sign is not 1, 0 or -1")
        (first, second), (i, j) = indices(self.pairs, order, "coordinate").T, triangle(len(signs))
        # Each entry of B'MB is a signed sum of four entries of M.
        left = np.column_stack([first, first, second, second])[i].ravel()
        right = np.column_stack([first, second, first, second])[j].ravel()
        ones = np.ones(len(signs))
        factors = np.column_stack([ones, ones, -signs, -signs])[i] * np.column_stack([ones, -signs] * 2)[j]
        shape, starts = (len(i), order * (order + 1) // 2), np.arange(0, len(left) + 1, 4)
        sums = sparse.csr_array((factors.ravel(), packed_position(left, right), starts), shape)
        terms = _rows_at(program, start + np.arange(shape[1]))
        scale = packing_scale(*triangle(order))[terms.row]
        is_exact = (scale == 1) | (np.abs(np.frexp(terms.weight)[0]) == np.frexp(scale)[0])
        with exact_arithmetic():
            exact = _signed_sums(sums, terms.with_weights(terms.weight / scale).where(is_exact))
            # The others are off the diagonal. They cancel only if they are equal before they are rounded.
            rest = _signed_sums(sums, terms.where(~is_exact))
            rest = rest.with_weights(rest.weight / ROOT_TWO)
            entries = add(exactly_merged(exact, keeps_low=False), rest).scaled(packing_scale(i, j))
        return coordinates.rewritten(entries.where(entries.weight != 0)), Cones(semidefinite=(len(signs),))


def _signed_sums(sums: Sparse, functions: Quadratics) -> Quadratics:
    """`sums @ functions` exactly, for small whole numbers. Equal terms are counted, so most cancel at once."""
    span = functions.width + len(functions.factors)
    weights, size = np.unique(functions.weight, return_inverse=True)
    monomial = np.unique(functions.left % span * span + functions.right % span, return_inverse=True)[1]
    _, first, kind = np.unique(monomial * len(weights) + size, return_index=True, return_inverse=True)
    counts = sparse.csr_array((np.ones(len(kind)), (functions.row, kind)), (functions.count, len(first)))
    counts = (sums @ counts).tocoo()
    term = first[counts.col]
    parts = functions.left[term], functions.right[term], functions.weight[term], functions.factors
    return exactly_scaled(Quadratics(sums.shape[0], counts.row.astype(np.int64), *parts), counts.data)


def _rows_at(program: Program, rows: Ints) -> Quadratics:
    is_all = len(rows) == program.rows.count and (rows == np.arange(len(rows))).all()
    return program.rows if is_all else program.rows.take(rows).pruned()


@dataclass(frozen=True, eq=False)
class Bounds(Rule):
    """`side * z[j] >= limits[j]` for these variables j, where the box implies that."""

    variables: Ints
    limits: Floats
    side: float

    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        program = coordinates.facts.program
        variables, bounds = _placed(self.variables, coordinates), np.zeros(program.width)
        limits = numbers(self.limits, variables.shape, "limits")
        np.put(bounds, variables, limits)
        known = program.lower if self.side == 1 else -program.upper
        require(abs(self.side) == 1 and (limits <= known[variables]).all(), "a bound is tighter than the box")
        itself = Quadratics.monomials(0 * variables, coordinates.target[variables]).scaled(self.side)
        forms = add(itself, Quadratics.constants(-coordinates.limits(variables, bounds, self.side)))
        return Rounded(forms), Cones(nonnegative=len(variables))


def _placed(variables: Ints, coordinates: Coordinates) -> Ints:
    variables = indices(variables, len(coordinates.scale), "variable")
    require(coordinates.scale[variables] > 0, "a variable has no place")
    return variables


@dataclass(frozen=True, eq=False)
class Secants(Rule):
    """`(w - lower) * (upper - w) >= 0`. It is an equality for a variable that takes only those two values."""

    variables: Ints
    are_equalities: bool

    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        program, variables = coordinates.facts.program, _placed(self.variables, coordinates)
        index = coordinates.target[variables]
        lower, upper = coordinates.lower[index], coordinates.upper[index]
        require(np.isfinite(lower * upper), "a variable has no box")
        if self.are_equalities:
            # Halves of whole numbers below 2**51 are exact, so the values are exactly -1 and +1.
            low, high = program.lower[variables], program.upper[variables]
            shift, scale = coordinates.shift[variables], coordinates.scale[variables]
            is_exact = ((2 * shift) % 1 == 0) & ((2 * scale) % 1 == 0) & (np.abs(shift) + scale < 2.0**51)
            at_ends = (np.abs(low - shift) == scale) & (np.abs(high - shift) == scale)
            require(
                (program.two_valued | program.fixed)[variables] & is_exact & at_ends,
                "a variable has many values",
            )
            lower, upper = -np.ones(len(index)), np.ones(len(index))
        zero = 0 * index
        left, right = np.column_stack([zero, zero, index]), np.column_stack([zero, index, index])
        weight = np.column_stack([-lower * upper, lower + upper, zero - 1.0]).ravel()
        terms = Quadratics(
            len(index), np.arange(len(index)).repeat(3), left.ravel(), right.ravel(), weight, NO_FACTORS
        )
        return Rounded(terms.where(weight != 0)), _linear_cones(len(index), self.are_equalities)


def linear_forms(names: Ints, coordinates: Coordinates) -> Rounded:
    """Nonnegative linear functions. With n entries in z, name j is the lower bound of variable j, n + j its upper
    bound, and 2 n + r the row r. Name 2 n + rows + r is equality r negated.
    """
    program = coordinates.facts.program
    width, cones = program.width, program.cones
    names = indices(names, 2 * width + cones.linear + cones.zero, "linear inequality")
    is_bound = names < 2 * width
    index = coordinates.target[_placed(names[is_bound] % width, coordinates)]
    sides = np.where(names[is_bound] < width, 1.0, -1.0)
    limits = np.where(sides > 0, coordinates.lower[index], -coordinates.upper[index])
    rows = names[~is_bound] - 2 * width
    functions = program.rows.take(rows % max(cones.linear, 1)).scaled(
        np.where(rows < cones.linear, 1.0, -1.0)
    )
    own = coordinates.rewritten(functions.pruned())
    require(np.isfinite(limits).all() and not own.functions.left.any(), "it has no such linear inequality")
    bounds = add(Quadratics.monomials(0 * index, index).scaled(sides), Quadratics.constants(-limits))
    both, order = stacked([Rounded(bounds), own]), np.argsort(np.argsort(~is_bound, kind="stable"))
    return Rounded(both.functions.take(order), both.majorant().take(order))


@dataclass(frozen=True, eq=False)
class Products(Rule):
    """The product of two nonnegative linear functions is nonnegative. `pairs` holds their names, two in a row."""

    pairs: Ints

    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        names, position = np.unique(self.pairs, return_inverse=True)
        (first, second), forms = position.reshape(-1, 2).T, linear_forms(names, coordinates)
        # A long form is summed into a factor, which rounds once for each term. A factor is charged 600 at least.
        sizes = forms.majorant().scaled(1 + forms.functions.lengths / 300)
        functions, sizes = (product(part, first, part, second) for part in (forms.functions, sizes))
        return Rounded(functions, Rounded(sizes).majorant()), Cones(nonnegative=len(first))


@dataclass(frozen=True, eq=False)
class DoublyNonnegative(Rule):
    """`z[i] * z[j] >= 0` for all pairs of these nonnegative variables. The multipliers are a strict upper triangle."""

    variables: Ints

    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        program = coordinates.facts.program
        variables = indices(self.variables, program.width, "variable")
        require(variables.ndim == 1 and variables.all(), "it has no such variables")
        require(program.lower[variables] >= 0, "a variable may be negative")
        products = Quadratics.monomials(*variables[np.array(np.triu_indices(len(variables), 1))])
        return coordinates.rewritten(products), Cones(nonnegative=products.count)


@dataclass(frozen=True, eq=False)
class Conflicts(Rule):
    """`-z[i] * z[j] >= 0` for each pair of binary variables, since its row is negative if both are 1.

    The rows are numbered as for `nonnegative_rows`.
    """

    rows: Ints
    pairs: Ints

    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        program = coordinates.facts.program
        pairs = indices(self.pairs, program.width, "variable")
        require(
            pairs.shape == (len(self.rows), 2) and (pairs[:, 0] != pairs[:, 1]).all(), "it has no such pairs"
        )
        require(
            (program.discrete & (program.lower == 0) & (program.upper == 1))[pairs],
            "a variable is not binary",
        )
        rows, position = np.unique(self.rows, return_inverse=True)
        functions = nonnegative_rows(program, rows)
        found, greatest = parabolas(functions, program), greatest_values(functions, program)
        keys, wanted = found.row * program.width + found.variable, position[:, None] * program.width + pairs
        require(np.isin(wanted, keys), "a row lacks a variable of its conflict")
        # `greatest` counts each variable at its peak. Two of them give way to their values at 1.
        own, ones = found.take(keys.searchsorted(wanted)), np.ones(pairs.shape)
        parts = np.column_stack([greatest[position], -own.peak(0 * ones, ones), own.rise_above(ones)])
        require(parts.sum(axis=1) < -8 * EPS * np.abs(parts).sum(axis=1), "a row allows both of a pair")
        return coordinates.rewritten(Quadratics.monomials(*pairs.T).scaled(-1.0)), Cones(
            nonnegative=len(pairs)
        )


@dataclass(frozen=True, eq=False)
class DenominatorRow(Rule):
    """The denominator of a ratio is at least what an earlier step has proven."""

    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        least = coordinates.facts.least_denominator / coordinates.frame.unit
        require(2.0**-600 < least < np.inf, "it has no floor on the denominator")
        denominator, constant = coordinates.denominator, Quadratics.constants(np.array([least]))
        functions = add(denominator.functions, constant.scaled(-1.0))
        return Rounded(functions, add(denominator.majorant(), constant)), Cones(nonnegative=1)


@dataclass(frozen=True, eq=False)
class Cliques(Rule):
    """An odd number k of signs cannot add up to 0: `(k - 1) / 2 + sum(b[i] * b[j] * w[i] * w[j] for i < j) >= 0`.

    Each row of `members` lists distinct variables, or 0 for the constant, and `signs` holds b, with 0 for padding.
    The function is linear in each variable, so it holds on the whole box [-1, 1] (Burer and Letchford, 2009).
    """

    members: Ints
    signs: Floats

    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        index = coordinates.target[_placed(self.members, coordinates)]
        signs = numbers(self.signs, index.shape, "signs")
        sizes = np.abs(signs).sum(axis=1)
        require(((signs == 0) | (np.abs(signs) == 1)).all() and (sizes % 2 == 1).all(), "a clique is not odd")
        in_box = (coordinates.lower[index] >= -1) & (coordinates.upper[index] <= 1)
        require(in_box | (signs == 0), "a member of a clique may leave [-1, 1]")
        i, j = np.array([(0, 0), *combinations(range(index.shape[1]), 2)]).T
        left, right = np.minimum(index[:, i], index[:, j]), np.maximum(index[:, i], index[:, j])
        weight = signs[:, i] * signs[:, j]
        require(((left != right) | (weight == 0))[:, 1:], "a clique repeats a member")
        left[:, 0], right[:, 0], weight[:, 0] = 0, 0, (sizes - 1) / 2
        terms = np.arange(len(index)).repeat(len(i)), left.ravel(), right.ravel(), weight.ravel()
        return Rounded(Quadratics(len(index), *terms, NO_FACTORS).where(terms[3] != 0)), Cones(
            nonnegative=len(index)
        )


@dataclass(frozen=True, eq=False)
class SignCliques(Rule):
    """For an odd number k of reals with `abs(u[i]) >= 1`: `sum(u[i] * u[j] for i <= j) >= (k + 1) / 2`.

    With e = abs(u) - 1, the sum of the u is at least 1 - sum(e) in size, since their signs cannot add up to 0. So
    sum(u)**2 >= 1 - 2 sum(e) >= 1 - sum(u**2 - 1), which is the claim.

    Each u is its entry of `slopes`, or 0 for padding, times the variable z of a row `a * z**2 - c >= 0`. The number
    after the last linear row stands for the constant.
    """

    rows: Ints
    slopes: Floats

    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        variables, least_squares = square_floors(coordinates.facts.program)
        rows = indices(self.rows, len(variables), "row")
        require(rows.ndim == 2, "it has no such cliques")
        slopes, members = numbers(self.slopes, rows.shape, "slopes"), variables[rows]
        sizes = np.count_nonzero(slopes, axis=1)
        require(sizes % 2 == 1, "a clique is not odd")
        is_in_range = (np.abs(slopes) > 1e-100) & (np.abs(slopes) < 1e100)
        margin = np.where(members == 0, 0, 16 * EPS)
        is_outside = is_in_range & (slopes**2 * least_squares[rows] >= 1 + margin)
        require(is_outside | (slopes == 0), "a member of a clique may lie between -1 and 1")
        i, j = np.array([(0, 0), *combinations_with_replacement(range(rows.shape[1]), 2)]).T
        left, right = np.minimum(members[:, i], members[:, j]), np.maximum(members[:, i], members[:, j])
        weight = slopes[:, i] * slopes[:, j]
        left[:, 0], right[:, 0], weight[:, 0] = 0, 0, -(sizes + 1) / 2
        terms = np.arange(len(rows)).repeat(len(i)), left.ravel(), right.ravel(), weight.ravel()
        cuts = Quadratics(len(rows), *terms, NO_FACTORS).where(terms[3] != 0)
        return coordinates.rewritten(cuts), Cones(nonnegative=len(rows))


def square_floors(program: Program) -> tuple[Ints, Floats]:
    """For each linear row `a * z[j]**2 - c >= 0` its j and c / a, with 0 and 0 for other rows; then 0 and 1."""
    terms, count = program.rows.where(program.rows.row < program.cones.linear), program.cones.linear
    is_square, is_constant = (terms.left == terms.right) & (terms.left > 0), terms.right == 0
    is_constant &= terms.left == 0
    squares, constants, length, variable, a, c = (
        totals(terms.row, 1.0 * part, count)
        for part in (
            *(is_square, is_constant, np.ones(len(terms.row))),
            *(is_square * terms.left, is_square * terms.weight, is_constant * -terms.weight),
        )
    )
    suits = (squares == 1) & (constants == 1) & (length == 2)
    suits &= (np.minimum(a, c) > 1e-100) & (np.maximum(a, c) < 1e100)
    floors = np.divide(c, a, out=np.zeros(count), where=suits)
    return np.append(variable * suits, 0).astype(np.int64), np.append(floors, 1.0)


@dataclass(frozen=True, eq=False)
class Assumed(Rule):
    """The user's own cuts, as nonnegative functions of z. Nothing proves them.

    `digest` ties them to the model that they were given for, so that no slip changes either unnoticed.
    """

    cuts: Quadratics
    digest: str

    @staticmethod
    def of(cuts: Quadratics, program: Program) -> Assumed:
        arrays = [
            program.lower,
            program.upper,
            program.step,
            np.array([program.cones.zero, program.cones.linear]),
        ]
        for part in (program.functions, cuts):
            arrays += [
                np.array([part.count, *part.factors.shape]),
                part.row,
                part.left,
                part.right,
                part.weight,
                part.factors,
            ]
        digest = hashlib.sha256()
        for array in arrays:
            digest.update(np.ascontiguousarray(array + 0.0, dtype="<f8").data)
        return Assumed(cuts, digest.hexdigest())

    def derive(self, coordinates: Coordinates) -> tuple[Rounded, Cones]:
        facts = coordinates.facts
        require(
            Assumed.of(self.cuts, facts.original).digest == self.digest,
            "its cuts were assumed for another model",
        )
        cuts = canonical(self.cuts)
        if facts.centre.any():
            with exact_arithmetic():
                cuts = shifted(cuts, facts.centre)
        return coordinates.rewritten(cuts), Cones(nonnegative=cuts.count)
