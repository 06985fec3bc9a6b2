"""AC optimal power flow on PGLib-OPF, beside the chordal relaxation written by hand in CVXPY, on Clarabel."""

import warnings
from functools import partial

import cvxpy as cp
import networkx as nx
import numpy as np
from networkx.algorithms.approximation import treewidth_min_degree
from scipy import sparse

from benchmarks.page import Table
from benchmarks.timing import instances, measured
from examples.optimal_power_flow import network, power_flow

RACED_FROM = 57
"""With fewer buses neither side takes a tenth of a second."""


def ours(text, order=1, rounding=True):
    return power_flow(text, order).relax("chordal", order=order).solve(rounding=rounding)


def chordal_cliques(tails, heads):
    bags = list(treewidth_min_degree(nx.Graph(zip(tails, heads, strict=True)))[1])
    return [np.array(sorted(bag)) for bag in bags if not any(bag < other for other in bags)]


def hermitian_entries(count, cliques):
    """A function from rows and columns to the real and imaginary parts of W there, whose cliques are variables."""
    keys = np.unique(np.concatenate([(c[:, None] * count + c)[np.triu_indices(len(c))] for c in cliques]))
    real, imaginary = cp.Variable(len(keys)), cp.Variable(len(keys))

    def at(rows, columns):
        places = keys.searchsorted(np.minimum(rows, columns) * count + np.maximum(rows, columns))
        return real[places], cp.multiply(np.sign(columns - rows), imaginary[places])

    return at


def by_hand(text):
    """The value of the rank relaxation with one semidefinite block for each clique (Jabr, 2012)."""
    base, bus, gen, costs, branch, (sites, tails, heads) = network(text)
    buses = np.arange(len(bus))
    cliques = chordal_cliques(tails, heads)
    W = hermitian_entries(len(bus), cliques)
    squares, (real, imaginary) = W(buses, buses)[0], W(tails, heads)
    p, q = (cp.Variable(len(gen), bounds=list(gen[:, ends].T / base)) for ends in ([9, 8], [4, 3]))
    rows = [squares >= bus[:, 12] ** 2, squares <= bus[:, 11] ** 2]
    rows += [imaginary >= cp.multiply(np.tan(np.radians(branch[:, 11])), real)]
    rows += [imaginary <= cp.multiply(np.tan(np.radians(branch[:, 12])), real)]
    for clique in cliques:
        a, b = W(clique[:, None], clique[None, :])
        rows.append(cp.bmat([[a, -b], [b, a]]) >> 0)

    series, identity = 1 / (branch[:, 2] + 1j * branch[:, 3]), sparse.eye_array(len(bus), format="csc")
    tap = np.where(branch[:, 8] == 0, 1, branch[:, 8]) * np.exp(1j * np.radians(branch[:, 9]))
    own = (series + 0.5j * branch[:, 4]).conj()
    active = identity[:, sites] @ p - (bus[:, 2] + cp.multiply(bus[:, 4], squares)) / base
    reactive = identity[:, sites] @ q - (bus[:, 3] - cp.multiply(bus[:, 5], squares)) / base
    for ends, near, far, sign in (
        (tails, own / abs(tap) ** 2, series.conj() / tap, 1),
        (heads, own, (series / tap).conj(), -1),
    ):
        terms = squares[ends], real, imaginary
        flow = [
            sum(map(cp.multiply, map(part, (near, -far, -1j * sign * far)), terms))
            for part in (np.real, np.imag)
        ]
        rows.append(cp.SOC(branch[:, 5] / base, cp.vstack(flow), axis=0))
        active, reactive = active - identity[:, ends] @ flow[0], reactive - identity[:, ends] @ flow[1]
    cost = costs[:, 4] @ cp.square(base * p) + costs[:, 5] @ (base * p) + costs[:, 6].sum()
    # Unless the cost is scaled, Clarabel fails from 118 buses up.
    unit = base * costs[:, 5].max()
    with warnings.catch_warnings(action="ignore"):
        problem = cp.Problem(cp.Minimize(cost / unit), [*rows, active == 0, reactive == 0])
        return unit * problem.solve(cp.CLARABEL, chordal_decomposition_enable=False)


def tables(options):
    columns = "Buses", "Order", "Bound", "Published bound", "Point", "Published point", "Ours"
    table = Table("power-flow", *columns, "CVXPY's value", "CVXPY", "CVXPY / ours", "CVXPY / our bound alone")
    for name, (path, facts) in instances("opf").items():
        text, count = path.read_text(), int(facts["buses"])
        for order in (1, 2)[: (1 + (count <= 5)) * options.wants(name)]:
            ours(text)  # This loads and compiles what the model needs.
            seconds, result = measured(partial(ours, text, order), seconds=4)
            peer = [""] * 4
            if count >= RACED_FROM:
                theirs, value = measured(partial(by_hand, text), seconds=4)
                alone = measured(partial(ours, text, rounding=False), seconds=4)[0]
                peer = [f"{value:.1f}", theirs, theirs / seconds, theirs / alone]
            values = result.bound, facts["sdp_bound"], result.objective, facts["ac_local_objective"]
            table.add(count, order, *(f"{float(value):.1f}" for value in values), seconds, *peer)
    return [table]
