"""Vectors of polynomials in exact arithmetic.

A monomial is a row of variable numbers in falling order, padded with 0, which stands for the constant 1.
So [3, 1, 1, 0] is `w[3] * w[1]**2`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxkit.control import require_memory
from relaxkit.linalg.arrays import Floats, Ints, ranges, starts_of

_DIGITS = 53
_BYTES_PER_TERM, _BYTES_PER_FACTOR = 200, 32


@dataclass(frozen=True, eq=False)
class Polynomials:
    """`count` polynomials, as terms sorted by `row`. A coefficient is the Python integer `weight` over `2**bits`."""

    count: int
    row: Ints
    monomials: Ints
    weight: NDArray[Any]
    bits: int

    @staticmethod
    def terms(monomials: Ints, coefficients: Floats) -> Polynomials:
        """One polynomial for each monomial, with a finite coefficient."""
        fractions, exponents = np.frexp(coefficients)
        bits = _DIGITS - int(exponents.min(initial=0))
        whole = np.ldexp(fractions, _DIGITS).astype(np.int64).astype(object)
        weight = whole << (exponents + (bits - _DIGITS)).astype(object)
        return Polynomials(len(monomials), np.arange(len(monomials)), monomials, weight, bits)

    @property
    def lengths(self) -> Ints:
        return np.bincount(self.row, minlength=self.count)

    @property
    def degrees(self) -> Ints:
        degrees = np.zeros(self.count, dtype=np.int64)
        np.maximum.at(degrees, self.row, np.count_nonzero(self.monomials, axis=1))
        return degrees

    def rounded(self) -> Floats:
        """The coefficients, each rounded once. Raises `OverflowError` for one that is too large."""
        return np.asarray(self.weight / (1 << self.bits), dtype=np.float64)

    def _picked(self, count: int, row: Ints, terms: Ints) -> Polynomials:
        return Polynomials(count, row, self.monomials[terms], self.weight[terms], self.bits)

    def take(self, rows: Ints) -> Polynomials:
        """The polynomials at these positions, in this order."""
        lengths = self.lengths
        _require_room(float(lengths[rows].sum()), self.monomials.shape[1])
        terms = ranges(starts_of(lengths)[rows], lengths[rows])
        return self._picked(len(rows), np.repeat(np.arange(len(rows)), lengths[rows]), terms)

    def summed(self, groups: Ints, count: int) -> Polynomials:
        """Add polynomial r into polynomial `groups[r]` of `count` new ones, with each monomial once and no zeros."""
        row = groups[self.row]
        keys = _keys(np.column_stack([row, self.monomials]))
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        weight = np.add.reduceat(self.weight[order], starts) if len(starts) else self.weight
        first = order[starts][weight != 0]
        return Polynomials(count, row[first], trimmed(self.monomials[first]), weight[weight != 0], self.bits)

    def times(self, other: Polynomials) -> Polynomials:
        """The products, one by one. Their terms are not merged."""
        lengths = other.lengths
        each = lengths[self.row]
        _require_room(float(each.sum()), self.monomials.shape[1] + other.monomials.shape[1])
        own, others = np.repeat(np.arange(len(each)), each), ranges(starts_of(lengths)[self.row], each)
        monomials = multiplied(self.monomials[own], other.monomials[others])
        weight = self.weight[own] * other.weight[others]
        return Polynomials(self.count, self.row[own], monomials, weight, self.bits + other.bits)

    def times_monomials(self, monomials: Ints) -> Polynomials:
        return replace(self, monomials=multiplied(self.monomials, monomials[self.row]))


def _require_room(terms: float, degree: int) -> None:
    size = terms * (_BYTES_PER_TERM + _BYTES_PER_FACTOR * degree)
    require_memory(size, f"a polynomial of {terms:,.0f} terms", "name its long factors by variables")


def stacked(parts: Sequence[Polynomials]) -> Polynomials:
    """The polynomials of all parts, one part after another."""
    bits, counts = max(part.bits for part in parts), np.array([part.count for part in parts])
    row = np.concatenate([part.row + start for part, start in zip(parts, starts_of(counts), strict=True)])
    weight = np.concatenate([part.weight << (bits - part.bits) for part in parts])
    return Polynomials(int(counts.sum()), row, joined([part.monomials for part in parts]), weight, bits)


def joined(parts: Sequence[Ints]) -> Ints:
    """The monomials of all parts, padded to one degree."""
    lengths = np.array([len(part) for part in parts])
    monomials = np.zeros((lengths.sum(), max(part.shape[1] for part in parts)), dtype=np.int64)
    for part, start in zip(parts, starts_of(lengths).tolist(), strict=True):
        monomials[start : start + len(part), : part.shape[1]] = part
    return monomials


def trimmed(monomials: Ints) -> Ints:
    """Without the columns that only pad, but with one column at least."""
    return monomials[:, : max(int(monomials.any(axis=0).sum()), 1)]


def multiplied(*factors: Ints) -> Ints:
    """The products of monomials, row by row."""
    return trimmed(np.sort(np.hstack(factors), axis=1)[:, ::-1])


def distinct(monomials: Ints) -> tuple[Ints, Ints]:
    """The distinct monomials in lexicographic order, and the position of each given one among them."""
    _, first, position = np.unique(_keys(monomials), return_index=True, return_inverse=True)
    return monomials[first], position


def positions_in(table: Ints, monomials: Ints) -> Ints:
    """Where each monomial is in the table, or -1."""
    found, position = distinct(joined([table, monomials]))
    place = np.full(len(found), -1)
    place[position[: len(table)]] = np.arange(len(table))
    return place[position[len(table) :]]


def _keys(rows: Ints) -> Ints:
    """Numbers that are ordered as the rows are."""
    keys = np.zeros(len(rows), dtype=np.int64)
    for column in rows.T:
        base = int(column.max(initial=0)) + 1
        if (int(keys.max(initial=0)) + 1) * base >= 2**62:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * base + column
    return keys
