"""The split of quadratic functions into those that are held as dense matrices and those held as lists of terms."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from relaxkit.linalg.arrays import Floats, Ints
from relaxkit.linalg.products import effective_lengths
from relaxkit.linalg.quadratics import Quadratics
from relaxkit.linalg.symmetric import matrices_of


class RowSplit(NamedTuple):
    """Functions of a matrix of order n, in two groups. One that has no terms is in neither.

    Attributes
    ----------
    dense, listed : ndarray of int
        The positions of each group's functions, sorted.
    matrices : ndarray of shape (len(dense), n, n)
        The symmetric matrices of the dense functions.
    terms : Quadratics
        The listed functions, in the order of `listed`.
    """

    dense: Ints
    matrices: Floats
    listed: Ints
    terms: Quadratics


def split_rows(
    functions: Quadratics, order: int, most_terms: Callable[[Floats], float], lengths: Floats | None = None
) -> RowSplit:
    """Hold the long functions as matrices.

    Parameters
    ----------
    functions
        Linear functions of a symmetric matrix.
    order
        The order of that matrix.
    most_terms
        Gives the length above which a function is dense, from the lengths of all that have terms. Where that
        lies depends on what the solver computes with them.
    lengths
        The number of terms that each function comes to. By default these are the `effective_lengths`.
    """
    lengths = effective_lengths(functions, order) if lengths is None else lengths
    is_dense = lengths > most_terms(lengths[lengths > 0])
    dense, listed = is_dense.nonzero()[0], ((lengths > 0) & ~is_dense).nonzero()[0]
    matrices = (
        matrices_of(functions.take(dense).pruned(), order) if len(dense) else np.zeros((0, order, order))
    )
    terms = functions if len(listed) == functions.count else functions.take(listed)
    return RowSplit(dense, matrices, listed, terms.pruned())
