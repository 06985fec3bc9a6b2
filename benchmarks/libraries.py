"""A standard form in CVXPY and in PICOS. These functions run inside `isolated`."""

import warnings
from functools import partial

import cvxopt
import cvxpy as cp
import numpy as np
import picos
from scipy import sparse

from relaxkit.conic import cvxopt_matrix


def block_maps(content):
    """For each block: its order, F[0] as a vector, and the matrix whose columns are the other F."""
    maps = []
    for number, order in enumerate(content.orders):
        own = content.block == number
        k, i, j, values = content.matrix[own], content.row[own], content.column[own], content.values[own]
        if order <= 1:
            length, places = abs(order), i
        else:
            mirrored = i != j
            length, places = order**2, np.append(i * order + j, (j * order + i)[mirrored])
            k, values = np.append(k, k[mirrored]), np.append(values, values[mirrored])
        F = sparse.csc_array((values, (places, k)), shape=(length, len(content.cost) + 1))
        maps.append((order, F[:, [0]], F[:, 1:]))
    return maps


def cvxpy_value(solver, over_entries, cost, maps, tolerance):
    """The unknowns are either the entries of the matrix or the multipliers of its constraints."""
    if over_entries:
        parts = [
            cp.vec(cp.Variable((n, n), PSD=True), "F") if n > 1 else cp.Variable(abs(n), nonneg=True)
            for n, _, _ in maps
        ]
        gain = sum(F0.T @ part for (_, F0, _), part in zip(maps, parts, strict=True))
        rows = sum(F.T @ part for (_, _, F), part in zip(maps, parts, strict=True))
        problem = cp.Problem(cp.Maximize(gain), [rows == cost])
    else:
        x = cp.Variable(len(cost))
        slacks = [(n, F @ x - F0.toarray().ravel()) for n, F0, F in maps]
        cones = [cp.reshape(slack, (n, n), "F") >> 0 if n > 1 else slack >= 0 for n, slack in slacks]
        problem = cp.Problem(cp.Minimize(cost @ x), cones)
    names = ("eps",) if solver == "SCS" else ("tol_gap_abs", "tol_gap_rel", "tol_feas")
    with warnings.catch_warnings(action="ignore"):
        return problem.solve(solver, **dict.fromkeys(names, tolerance))


def picos_value(cost, maps, tolerance):
    """Over the multipliers, on which CVXOPT is many times faster."""
    x, problem = picos.RealVariable("x", len(cost)), picos.Problem()
    problem.set_objective("min", cvxopt.matrix(cost) | x)
    for n, F0, F in maps:
        parts = {x: cvxopt_matrix(F), (): cvxopt_matrix(-F0)}
        slack = picos.expressions.AffineExpression("slack", (n, n) if n > 1 else (abs(n), 1), parts)
        problem.add_constraint(slack >> 0 if n > 1 else slack >= 0)
    settings = {"*_tol": tolerance, "duals": False, "primals": None, "max_iterations": 100}
    problem.solve(solver="cvxopt", **settings)
    return problem.value


FORMULATIONS = {
    "SCS": [partial(cvxpy_value, "SCS", over_entries) for over_entries in (False, True)],
    "Clarabel": [partial(cvxpy_value, "CLARABEL", over_entries) for over_entries in (False, True)],
    "PICOS": [picos_value],
}
