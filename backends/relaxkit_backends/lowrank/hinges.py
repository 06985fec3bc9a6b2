"""Recognises the relaxation of a semi-supervised SVM with the hinge loss, and writes it without its slacks:

    minimise  |W|^2 / 2 + sum_i c_i max(0, m_i - <y_i, u_i>),   where   u_i = (F W)_i + b_i e_0.

W holds the rows of V that have a cost, rescaled. Each *label* y_i is a unit vector: a row of V that occurs in no
other hinge, or else row 0, which is e_0. One more constraint, the *balance* |sum_i a_i y_i| <= radius, may tie them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from relaxkit.conic import Bools, Floats, Ints, Quadratics, marked
from relaxkit_backends.lowrank.elastic import ElasticScalars
from relaxkit_backends.lowrank.structure import Structure

LEAST_HINGES = 100
"""With fewer, the general method takes a fraction of a second."""
_LEAST_DENSITY = 1 / 4
"""F is kept as a dense matrix, so the problem must already store this share of its entries."""


class Balance(NamedTuple):
    """The constraint `weight * (radius^2 - |a'Y|^2) >= 0` with the number `row`. A null vector has none."""

    a: Floats
    radius: float
    weight: float = 0.0
    row: int | None = None


@dataclass(frozen=True)
class Hinges:
    """The data of the formula above, and their places in the conic problem.

    Attributes
    ----------
    F, b, m, c, balance
    labels : ndarray of int
        For each hinge, the row of V that is its label, up to that row's length.
    weights, units : ndarray
        The rows of V that are W, and what they are multiplied by.
    slacks : ElasticScalars
        One for each hinge.
    is_margin : ndarray of bool, of shape (hinges, 2)
        Which of a slack's two constraints is the hinge's, and not its own bound.
    """

    F: Floats
    b: Floats
    m: Floats
    c: Floats
    balance: Balance | None
    labels: Ints
    weights: Ints
    units: Floats
    slacks: ElasticScalars
    is_margin: Bools


def hinges_of(structure: Structure) -> Hinges | None:
    """The problem in this form, if it has it."""
    problem, cones = structure.problem, structure.problem.cones
    if len(problem.cost) < LEAST_HINGES or len(problem.orders) != 1 or cones.size > cones.linear:
        return None
    slacks, terms = ElasticScalars(problem), problem.block_rows
    is_margin = terms.lengths[slacks.rows] > 0
    if len(slacks.columns) < len(problem.cost) or (is_margin.sum(axis=1) != 1).any():
        return None
    if not _has_only_labels_and_weights(structure):
        return None
    rows, slopes = slacks.rows[is_margin], slacks.slopes[is_margin]
    if (parts := _labels_and_values(terms.take(rows).scaled(1 / slopes), structure)) is None:
        return None
    labels, values = parts
    is_other = structure.is_penalised & ~marked(slacks.rows.ravel(), cones.size)
    balances = _balances(structure, is_other.nonzero()[0], labels)
    if len(balances) > 1 or None in balances:
        return None

    weights = (~structure.on_sphere).nonzero()[0]
    units = np.sqrt(2 * structure.cost.diagonal()[weights])
    # Each slack is measured from its own bound.
    m = (problem.offset[slacks.rows] / slacks.slopes)[~is_margin] - problem.offset[rows] / slopes
    lengths = np.sqrt(structure.norms.lower[labels])
    F, b = values[:, 1:] * lengths[:, None] / units, values[:, 0] * lengths
    if not (F.any() and (m > 0).any()):
        return None
    balance = balances[0] if balances else None
    return Hinges(F, b, m, slacks.prices, balance, labels, weights, units, slacks, is_margin)


def _has_only_labels_and_weights(structure: Structure) -> bool:
    """Whether row 0 is a unit vector, and each row has either a fixed length or a cost in its own square alone."""
    diagonal = structure.cost.diagonal()
    return bool(
        not structure.is_ratio
        and structure.on_sphere[0]
        and structure.norms.lower[0] == 1
        and np.where(structure.on_sphere, diagonal == 0, diagonal > 0).all()
        and np.allclose(structure.cost.row_norms(), diagonal, rtol=1e-12, atol=0)
    )


def _labels_and_values(margins: Quadratics, structure: Structure) -> tuple[Ints, Floats] | None:
    """Each margin as a label times a linear form in row 0 and W. The forms' coefficients are the rows of a matrix."""
    order, count = structure.order, margins.count
    is_label = np.append(structure.on_sphere, np.zeros(len(margins.factors), bool))
    rank = np.where(is_label, np.arange(len(is_label)), -1)
    # Row 0 is the label only where no other is.
    is_left = rank[margins.left] >= rank[margins.right]
    label, other = np.where(is_left, [margins.left, margins.right], [margins.right, margins.left])
    labels = np.zeros(count, np.int64)
    labels[margins.row] = label
    if not (is_label[label] & (label == labels[margins.row])).all():
        return None
    if not np.array_equal(np.sort(labels[labels > 0]), structure.on_sphere.nonzero()[0][1:]):
        return None
    if len(margins.row) + margins.factors.size < _LEAST_DENSITY * count * (~structure.on_sphere).sum():
        return None
    on_u = sparse.csr_array((margins.weight, (margins.row, other % len(is_label))), (count, len(is_label)))
    plain, factored = on_u[:, :order], on_u[:, order:]
    is_used = marked(plain.indices, order)
    is_used[: margins.factors.shape[1]] |= margins.factors[np.unique(factored.indices)].any(axis=0)
    if (is_used & structure.on_sphere)[1:].any():
        return None
    kept = np.append(0, (~structure.on_sphere).nonzero()[0])
    values = plain[:, kept].toarray()
    if factored.nnz:
        in_factors = kept < margins.factors.shape[1]
        values[:, in_factors] += factored @ margins.factors[:, kept[in_factors]]
    return labels, values


def _balances(structure: Structure, rows: Ints, labels: Ints) -> list[Balance | None]:
    """These constraints and the null vectors, each as a balance, or None if it is something else."""
    problem = structure.problem
    found = [_on_labels(structure, vector, labels, 0.0) for vector in problem.null_vectors[:2]]
    for row in rows[:2].tolist():
        terms, offset = problem.block_rows.at_position(row), problem.offset[row]
        is_square = len(terms.row) == 1 and terms.left[0] == terms.right[0] < 0
        if is_square and row >= problem.cones.zero and terms.weight[0] < 0 < offset:
            weight = -float(terms.weight[0])
            balance = _on_labels(structure, terms.factors[terms.left[0]], labels, math.sqrt(offset / weight))
            found.append(balance and balance._replace(weight=weight, row=row))
        else:
            found.append(None)
    return found


def _on_labels(structure: Structure, vector: Floats, labels: Ints, radius: float) -> Balance | None:
    vector = np.pad(vector, (0, structure.order - len(vector)))
    if vector[0] or vector[~structure.on_sphere].any() or not vector.any():
        return None
    return Balance(vector[labels] * np.sqrt(structure.norms.lower[labels]), radius)
