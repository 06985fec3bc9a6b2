"""Operations that multiply terms out, each choosing between listing terms and keeping factors."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from relaxkit.control import require_memory
from relaxkit.linalg.arrays import Floats, Ints, Sparse, marked, ranges, starts_of, totals
from relaxkit.linalg.compensated import exactly_scaled
from relaxkit.linalg.quadratics import NO_FACTORS, Quadratics, add

_BYTES_PER_TERM = 80
_LONG_STAR = 40
_DENSE_FROM = 2**12
"""Below this many entries, a dense matrix is handled faster as a list of terms."""
_STRIP = 128
"""So many rows of a matrix can be read across within the cache."""


def product(
    first: Quadratics, first_rows: Ints, second: Quadratics, second_rows: Ints, exactly: bool = False
) -> Quadratics:
    """The functions `first[first_rows] * second[second_rows]` of linear functions.

    With `exactly`, the rounding errors of the products of weights are kept as further terms.
    """
    if len(first.row) > 3 or len(second.row) > 3:
        width = max(first.width, second.width)
        first_uses = totals(first_rows, second.lengths[second_rows].astype(float), first.count)
        second_uses = totals(second_rows, first.lengths[first_rows].astype(float), second.count)
        if first is second:
            first = second = _with_long_forms_factored(first, np.maximum(first_uses, second_uses), width)
        else:
            first = _with_long_forms_factored(first, first_uses, width)
            second = _with_long_forms_factored(second, second_uses, width)
    first_lengths, second_lengths = first.lengths, second.lengths
    one: Ints | slice
    other: Ints | slice
    is_row_by_row = _is_range(first_rows, first.count) and _is_range(second_rows, second.count)
    if is_row_by_row and (first_lengths == 1).all():
        # As in `x * (A @ x)`, the long side's terms stay where they are.
        row, one, other = second.row, second.row, slice(None)
    elif is_row_by_row and (second_lengths == 1).all():
        row, one, other = first.row, slice(None), first.row
    else:
        row, one, other = _all_pairs(
            starts_of(first_lengths)[first_rows],
            first_lengths[first_rows],
            starts_of(second_lengths)[second_rows],
            second_lengths[second_rows],
        )
    left, right, factors = first.right[one], second.right[other], second.factors
    if len(first.factors) and first.factors is not factors:
        both = add(first.where(first.row < 0), second.where(second.row < 0))
        left, factors = left - len(factors) * (left < 0), both.factors
    terms = _constant_first(Quadratics(len(first_rows), row, left, right, first.weight[one], factors))
    weights = second.weight[other]
    return exactly_scaled(terms, weights) if exactly else terms.with_weights(terms.weight * weights)


def _is_range(index: Ints, count: int) -> bool:
    return len(index) == count and bool((index == np.arange(count)).all())


def _with_long_forms_factored(forms: Quadratics, uses: Floats, width: int) -> Quadratics:
    lengths = forms.lengths
    is_long = (lengths >= 4) & ((lengths - 1) * uses > max(256, 2 * width))
    if not is_long.any():
        return forms
    rows = is_long.nonzero()[0]
    require_memory(8.0 * len(rows) * width, "this product", "introduce variables for its linear forms")
    factors = forms.take(rows).matrix(width).toarray()
    as_factors = _factor_functions(factors).summed(rows, forms.count)
    return add(forms.where(~is_long[forms.row]).pruned(), as_factors)


def _star_centres(functions: Quadratics) -> Ints:
    """For each long function that is one coordinate times a linear form, that coordinate; -1 for the others."""
    lengths, centres = functions.lengths, np.full(functions.count, -1)
    if lengths.max(initial=0) >= _LONG_STAR:
        first, row = starts_of(lengths).clip(max=len(functions.row) - 1), functions.row
        for end in (functions.left, functions.right):
            centre = end[first]
            touches = (
                (functions.left == centre[row]) | (functions.right == centre[row])
            ) & ~functions.factored
            centres = np.where(
                (lengths >= _LONG_STAR) & ~marked(row[~touches], len(lengths)), centre, centres
            )
    return centres


def effective_lengths(functions: Quadratics, order: int) -> Floats:
    """The number of terms that each function comes to on a matrix: one for a star, all entries for many factors."""
    lengths = np.where(_star_centres(functions) < 0, functions.lengths, 1.0)
    if len(functions.factors):
        lengths[totals(functions.row, functions.factored.astype(float), functions.count) > 8 + order / 8] = (
            order**2 / 2
        )
    return lengths


def expanded_lengths(functions: Quadratics) -> Floats:
    """The number of terms in each function once its factors are multiplied out."""
    sizes = np.append(np.ones(functions.width), np.count_nonzero(functions.factors, axis=1))
    return totals(functions.row, sizes[functions.left] * sizes[functions.right], functions.count)


def with_stars_factored(functions: Quadratics) -> Quadratics:
    """The same functions, with one term for each that has a centre."""
    centres = _star_centres(functions)
    if not len(rows := (centres >= 0).nonzero()[0]):
        return functions
    stars, width = functions.take(rows), functions.width
    places = stars.row * width + stars.left + stars.right - centres[rows][stars.row]
    factors = totals(places, stars.weight, len(rows) * width).reshape(-1, width)
    products = Quadratics.monomials(centres[rows], np.arange(-len(rows), 0), factors)
    return add(functions.where(centres[functions.row] < 0), products.summed(rows, functions.count))


def _factor_functions(factors: Floats) -> Quadratics:
    return Quadratics.monomials(np.zeros(len(factors), dtype=np.int64), np.arange(-len(factors), 0), factors)


def _all_pairs(
    starts: Ints, lengths: Ints, other_starts: Ints, other_lengths: Ints
) -> tuple[Ints, Ints, Ints]:
    """For each k, every pair from two runs: k, the position in one run and that in the other."""
    sizes = lengths * other_lengths
    require_memory(
        _BYTES_PER_TERM * float(sizes.sum()), "multiplying these terms out", "write the product in factors"
    )
    owner = np.repeat(np.arange(len(sizes)), sizes)
    if (lengths == 1).all():
        return owner, starts.repeat(sizes), ranges(other_starts, sizes)
    if (other_lengths == 1).all():
        return owner, ranges(starts, sizes), other_starts.repeat(sizes)
    one, other = np.divmod(np.arange(len(owner)) - starts_of(sizes)[owner], other_lengths[owner])
    return owner, starts[owner] + one, other_starts[owner] + other


def _constant_first(functions: Quadratics) -> Quadratics:
    if not (swap := functions.right == 0).any():
        return functions
    left, right = np.where(swap, 0, functions.left), np.where(swap, functions.left, functions.right)
    return Quadratics(functions.count, functions.row, left, right, functions.weight, functions.factors)


def mapped(matrix: Floats | Sparse, functions: Quadratics) -> Quadratics:
    """The functions `matrix @ functions`."""
    width, count = functions.width, matrix.shape[0]
    span = width + len(functions.factors)
    if functions.left.any():
        keys, column = np.unique((functions.left % span) * span + functions.right % span, return_inverse=True)
        terms = sparse.csr_array(
            (functions.weight, (functions.row, column)), shape=(functions.count, len(keys))
        )
        result = (sparse.csr_array(matrix) @ terms).tocoo()
        left, right = (np.where(i >= width, i - span, i) for i in np.divmod(keys[result.col], span))
        return Quadratics.of(count, result.row.astype(np.int64), left, right, result.data, functions.factors)
    if _stays_dense(matrix, functions, width):
        return _factor_functions(_dense_product(matrix, functions, width))
    if (
        len(functions.row) == functions.count
        and functions.lengths.all()
        and (np.diff(functions.right) > 0).all()
    ):
        return _on_single_terms(matrix, functions)
    terms = sparse.csr_array(
        (functions.weight, (functions.row, functions.right % span)), shape=(functions.count, span)
    )
    return Quadratics.linear(sparse.csr_array(matrix) @ terms, functions.factors)


def _on_single_terms(matrix: Floats | Sparse, functions: Quadratics) -> Quadratics:
    """With one term in each function, as in a variable, the matrix's entries are the new terms."""
    if isinstance(matrix, np.ndarray):
        row, column = matrix.nonzero()
        entries = matrix[row, column]
    else:
        matrix = matrix.tocsr()
        row, column, entries = (
            np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)),
            matrix.indices,
            matrix.data,
        )
    # Gathering with narrow indices would first widen them, each time.
    column = column.astype(np.int64)
    weight = functions.weight[column]
    weight *= entries
    right, left = functions.right[column], np.zeros(len(row), dtype=np.int64)
    return Quadratics(matrix.shape[0], row, left, right, weight, functions.factors).where(weight != 0)


def _stays_dense(matrix: Floats | Sparse, functions: Quadratics, width: int) -> bool:
    return bool(
        isinstance(matrix, np.ndarray)
        and len(matrix) > 1
        and matrix.size >= _DENSE_FROM
        and 8 * functions.coordinates(width).sum() >= width
        and 4 * np.count_nonzero(matrix) >= matrix.size
    )


def _dense_product(matrix: Floats, functions: Quadratics, width: int) -> Floats:
    count, start = functions.count, int(functions.right[0])
    is_slice = start >= 0 and np.array_equal(functions.right, np.arange(start, start + count))
    if is_slice and functions.lengths.all():
        factors = np.zeros((len(matrix), width))
        # In strips, since `x @ Q` reads its matrix transposed.
        for first in range(0, count, _STRIP):
            strip = slice(first, first + _STRIP)
            np.multiply(
                matrix[:, strip], functions.weight[strip], out=factors[:, start : start + count][:, strip]
            )
        return factors
    coefficients = functions.matrix(width)
    return np.ascontiguousarray(matrix @ (coefficients.toarray() if len(functions.factors) else coefficients))


def expanded(functions: Quadratics) -> Quadratics:
    """The same functions with no factors."""
    factored = functions.factored
    plain = functions.where(~factored).pruned()
    if not factored.any():
        return plain
    rest, width = functions.where(factored), functions.width
    basis, span = rest.basis(width), width + len(rest.factors)
    left, right = rest.left % span, rest.right % span
    # Functions with many factored terms, such as a sum of squares, overlap themselves: sum them by BLAS.
    lengths = np.diff(basis.indptr).astype(np.int64)
    crowded = totals(rest.row, 1.0 * lengths[left] * lengths[right], rest.count) > 4.0 * width * width
    parts = [plain]
    for row in crowded.nonzero()[0]:
        require_memory(_BYTES_PER_TERM * float(width) ** 2, "a dense quadratic", "use the solver 'lowrank'")
        own = rest.row == row
        matrix = (basis[left[own]].toarray().T * rest.weight[own]) @ basis[right[own]].toarray()
        i, j = matrix.nonzero()
        parts.append(Quadratics(rest.count, np.full(len(i), row), i, j, matrix[i, j], NO_FACTORS))
    listed = ~crowded[rest.row]
    left, right, starts = left[listed], right[listed], basis.indptr.astype(np.int64)
    term, one, other = _all_pairs(starts[left], lengths[left], starts[right], lengths[right])
    weight = rest.weight[listed][term] * basis.data[one] * basis.data[other]
    columns = basis.indices.astype(np.int64)
    parts.append(
        Quadratics(rest.count, rest.row[listed][term], columns[one], columns[other], weight, NO_FACTORS)
    )
    return _constant_first(add(*parts))


def substituted(functions: Quadratics, target: Ints, scale: Floats, shift: Floats) -> Quadratics:
    """The functions of w, where `z[j] = shift[j] * w[0] + scale[j] * w[target[j]]`.

    Entry 0 must map to itself, and entries with a nonzero scale to different targets. Terms are not merged,
    so that their sizes still bound the rounding errors made here.
    """
    extra = len(functions.factors)
    if not extra and not shift.any() and (scale == 1).all() and _is_range(target, len(target)):
        return functions.where(functions.weight != 0)
    factors = _substituted_factors(functions.factors, target, scale, shift) if extra else NO_FACTORS
    target = np.append(target, np.arange(-extra, 0))
    scale, shift = np.append(scale, np.ones(extra)), np.append(shift, np.zeros(extra))
    left, right, weight = functions.left, functions.right, functions.weight

    def part(new_left: Ints, new_right: Ints, weights: Floats) -> Quadratics:
        terms = Quadratics(functions.count, functions.row, new_left, new_right, weights, factors)
        return terms.where(weights != 0)

    main = part(target[left], target[right], weight * scale[left] * scale[right])
    if not shift.any():
        return main
    zero = np.zeros_like(left)
    return add(
        main,
        part(zero, target[right], weight * shift[left] * scale[right]),
        part(zero, target[left], weight * scale[left] * shift[right]),
        part(zero, zero, weight * shift[left] * shift[right]),
    )


def gathered(function: Quadratics, target: Ints, scale: Floats, shift: Floats) -> Quadratics:
    """`substituted` for one function without factors, with one linear term and one constant for each variable.

    A shift would make four terms of each. For the matrix W of the weights, it adds `scale * ((W + W') shift)` to
    the linear part, and `shift * (W' shift)` to the constant.
    """
    left, right, weight, width = function.left, function.right, function.weight, len(scale)
    scale, shift = np.append(0, scale[1:]), np.append(1, shift[1:])
    at_right, at_left = totals(right, weight * shift[left], width), totals(left, weight * shift[right], width)
    zero = np.zeros(width, dtype=np.int64)
    parts = (
        Quadratics.of(1, zero, zero, zero, shift * at_right),
        Quadratics.of(1, zero, zero, target, scale * (at_right + at_left)),
        Quadratics.of(1, function.row, target[left], target[right], weight * scale[left] * scale[right]),
    )
    return add(*(part.where(part.weight != 0) for part in parts))


def _substituted_factors(factors: Floats, target: Ints, scale: Floats, shift: Floats) -> Floats:
    width = factors.shape[1]
    target, scale, shift = target[:width], scale[:width], shift[:width]
    used = np.asarray(factors.any(axis=0))
    used[0] = True
    if not ((target != np.arange(width)) | (scale != 1) | (shift != 0))[used].any():
        return factors if used[-1] else factors[:, : used.nonzero()[0][-1] + 1]
    kept = (used & (scale != 0)).nonzero()[0]
    source, multiplier = np.zeros(target[kept].max() + 1, dtype=np.int64), np.zeros(target[kept].max() + 1)
    source[target[kept]], multiplier[target[kept]] = kept, scale[kept]
    result = (factors if _is_range(source, width) else factors.take(source, axis=1)) * multiplier
    if shift.any():
        result[:, 0] += factors @ shift
    return result


def on_matrix(functions: Quadratics, factor: Floats, correction: Sparse | None) -> Floats:
    """The values at `factor @ factor.T` plus a sparse symmetric matrix, of which the upper triangle is read."""
    values = functions.on_gram(factor)
    if correction is not None and len((terms := expanded(functions)).row):
        entries = correction[np.minimum(terms.left, terms.right), np.maximum(terms.left, terms.right)]
        values += totals(terms.row, terms.weight * entries, terms.count)
    return values
