"""Conic problems: their forms, their certificates, and all that a conic backend imports."""

from relaxkit.cones import (
    ROOT_TWO,
    Cones,
    lower_triangle_order,
    matrix_entries,
    pack,
    packed_position,
    packing_scale,
    square_storage,
    triangle,
    unpack,
)
from relaxkit.conic.backend import ConicBackend, Estimate, Size, Trial
from relaxkit.conic.face import restrict
from relaxkit.conic.native_picos import cvxopt_matrix, to_picos
from relaxkit.conic.packing import (
    block_functions,
    factor_from_packed,
    packed_coefficients,
    packed_from_factor,
)
from relaxkit.conic.problem import ConicProblem, Solution
from relaxkit.conic.steps import chain
from relaxkit.control import Budget, Settings, Status
from relaxkit.errors import SolverError
from relaxkit.linalg import lanes
from relaxkit.linalg.arrays import (
    Bools,
    Floats,
    Ints,
    Sparse,
    marked,
    maxima,
    no_columns,
    ranges,
    row_dots,
    totals,
)
from relaxkit.linalg.dense import cholesky, inverse_from, matrix_product, solved_with
from relaxkit.linalg.jit import Kernel
from relaxkit.linalg.laplacians import laplacian_factors
from relaxkit.linalg.ordering import factor_entries
from relaxkit.linalg.penalty import ConePenalty
from relaxkit.linalg.products import effective_lengths, substituted, with_stars_factored
from relaxkit.linalg.quadratics import Quadratics, add, stack
from relaxkit.linalg.row_split import split_rows
from relaxkit.linalg.symmetric import Symmetric, matrices_of, matrix_of
from relaxkit.linalg.threads import ONE_THREAD, THREADS_PAY_FROM, side_by_side

__all__ = [
    "ONE_THREAD",
    "ROOT_TWO",
    "THREADS_PAY_FROM",
    "Bools",
    "Budget",
    "ConePenalty",
    "Cones",
    "ConicBackend",
    "ConicProblem",
    "Estimate",
    "Floats",
    "Ints",
    "Kernel",
    "Quadratics",
    "Settings",
    "Size",
    "Solution",
    "SolverError",
    "Sparse",
    "Status",
    "Symmetric",
    "Trial",
    "add",
    "block_functions",
    "chain",
    "cholesky",
    "cvxopt_matrix",
    "effective_lengths",
    "factor_entries",
    "factor_from_packed",
    "inverse_from",
    "lanes",
    "laplacian_factors",
    "lower_triangle_order",
    "marked",
    "matrices_of",
    "matrix_entries",
    "matrix_of",
    "matrix_product",
    "maxima",
    "no_columns",
    "pack",
    "packed_coefficients",
    "packed_from_factor",
    "packed_position",
    "packing_scale",
    "ranges",
    "restrict",
    "row_dots",
    "side_by_side",
    "solved_with",
    "split_rows",
    "square_storage",
    "stack",
    "substituted",
    "to_picos",
    "totals",
    "triangle",
    "unpack",
    "with_stars_factored",
]
