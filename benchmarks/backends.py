"""Our total time through each outside solver, beside CVXPY's with the same solver on the same relaxation."""

from functools import partial

import picos

from benchmarks import twins
from benchmarks.page import Table
from benchmarks.timing import measured
from relaxkit.backend import load_backend

SOLVERS = ("clarabel", "cvxopt", "scs", "mosek")


def natural_picos(A):
    problem, X = picos.Problem(), picos.SymmetricVariable("X", len(A))
    problem.set_objective("max", (A.sum() - (picos.Constant(A) | X)) / 4)
    problem.add_list_of_constraints([picos.maindiag(X) == 1, X >> 0])
    return problem.solve(solver="cvxopt").value


def in_cvxpy(build, solver):
    return build().solve(solver.upper())


def pairs():
    for solver in (solver for solver in SOLVERS if load_backend(solver).obstacle() is None):
        for family in (twins.max_cut, twins.box_qp, twins.lovasz_theta):
            for n in (10, 30, 150 if solver == "scs" else 50):
                ours, theirs = family(n)
                name = f"{family.__name__.replace('_', ' ')} {n}"
                yield name, solver, ours, "CVXPY", partial(in_cvxpy, theirs, solver)
    yield "max cut 60", "picos", twins.max_cut(60)[0], "PICOS", lambda: natural_picos(twins.dense_weights(60))


def tables(options):
    table = Table(
        "backends", "Problem", "Solver", "Ours", "Beside", "Its time", "Its time / ours", "Values differ by"
    )
    for name, solver, ours, rival, theirs in pairs():
        if options.wants(name):
            our_seconds, result = measured(lambda ours=ours, solver=solver: ours().solve(solver), 0.5)
            seconds, value = measured(theirs, 0.5)
            difference = f"{abs(result.bound / value - 1):.0e}"
            table.add(name, solver, our_seconds, rival, seconds, seconds / our_seconds, difference)
    return [table]
