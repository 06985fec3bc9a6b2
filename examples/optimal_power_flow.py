"""AC optimal power flow in complex voltages, on chordal blocks: python optimal_power_flow.py [CASE.m [ORDER]]

CASE.m is a MATPOWER file with polynomial costs of degree two at most. Without one, a ring of three buses is solved.
"""

import re
import sys
from pathlib import Path

import numpy as np
from scipy import sparse

import relaxkit as rk

RING = """
mpc.baseMVA = 100;
mpc.bus = [1 3 0 0 0 0 1 1 0 230 1 1.05 0.95; 2 2 40 10 0 0 1 1 0 230 1 1.05 0.95; 3 1 90 30 0 0 1 1 0 230 1 1.05 0.95];
mpc.gen = [1 0 0 80 -80 1 100 1 150 0; 2 0 0 80 -80 1 100 1 100 0];
mpc.gencost = [2 0 0 3 0.02 10 0; 2 0 0 3 0.05 14 0];
mpc.branch = [1 2 .02 .1 .02 60 0 0 0 0 1 -30 30; 2 3 .03 .12 .02 90 0 0 0 0 1 -30 30; 1 3 .02 .15 0 60 0 0 0 0 1 0 0];
"""


def table(text, name):
    body = re.search(rf"mpc\.{name}\s*=\s*(\[.*?\]|[\d.]+)", re.sub("%.*", "", text), re.DOTALL)[1].strip(
        "[]"
    )
    return np.array([row.split() for row in re.split("[;\n]", body) if row.strip()], dtype=float)


def network(text):
    """The tables of what is in service, and the positions of each generator's bus and of each line's two ends."""
    base, bus, gen, costs, branch = (
        table(text, name) for name in ("baseMVA", "bus", "gen", "gencost", "branch")
    )
    branch, costs, gen = branch[branch[:, 10] > 0], costs[gen[:, 7] > 0], gen[gen[:, 7] > 0]
    assert (costs[:, [0, 3]] == [2, 3]).all(), "costs must have three coefficients"
    place = {number: position for position, number in enumerate(bus[:, 0])}
    ends = [np.array([place[number] for number in numbers]) for numbers in (gen[:, 0], *branch.T[:2])]
    return base.item(), bus, gen, costs, branch, ends


def power_flow(text, order=1):
    base, bus, gen, costs, branch, (sites, tails, heads) = network(text)

    def at_buses(buses, values):
        return sparse.eye_array(len(bus), format="csc")[:, buses] @ values

    m = rk.Model()
    v = m.complex(len(bus), name="voltage")
    p = m.continuous(len(gen), gen[:, 9] / base, gen[:, 8] / base, name="active")
    q = m.continuous(len(gen), gen[:, 4] / base, gen[:, 3] / base, name="reactive")
    m.add([abs(v) ** 2 >= bus[:, 12] ** 2, abs(v) ** 2 <= bus[:, 11] ** 2, v[bus[:, 1].argmax()].imag == 0])

    # The power that enters each line at either end, by the pi model with a transformer at the tail.
    series, charging = 1 / (branch[:, 2] + 1j * branch[:, 3]), 0.5j * branch[:, 4]
    tap = np.where(branch[:, 8] == 0, 1, branch[:, 8]) * np.exp(1j * np.radians(branch[:, 9]))
    across, own = v[tails] * v[heads].conj(), (series + charging).conj()
    at_tails = own / abs(tap) ** 2 * abs(v[tails]) ** 2 - series.conj() / tap * across
    at_heads = own * abs(v[heads]) ** 2 - (series / tap).conj() * across.conj()
    flow, is_rated = rk.concatenate([at_tails, at_heads]).reshape(2, -1), branch[:, 5] > 0
    if order > 1:
        m.add(abs(flow[:, is_rated]) ** 2 <= (branch[is_rated, 5] / base) ** 2)
    else:
        # That limit has degree four. On variables of their own, the flows lie in cones.
        flow, formula = m.complex(flow.shape, name="flow"), flow
        m.add([flow == formula, abs(flow[:, is_rated]) <= branch[is_rated, 5] / base])
    for sign, angles in ((1, branch[:, 11]), (-1, branch[:, 12])):
        is_limited = (abs(angles) < 90) & (branch[:, 11] != branch[:, 12])
        m.add(sign * (across.imag - np.tan(np.radians(angles)) * across.real)[is_limited] >= 0)

    demand = (bus[:, 2] + 1j * bus[:, 3] + (bus[:, 4] - 1j * bus[:, 5]) * abs(v) ** 2) / base
    m.add(at_buses(sites, p + 1j * q) - demand == at_buses(tails, flow[0]) + at_buses(heads, flow[1]))
    m.minimize(costs[:, 4] @ (base * p) ** 2 + costs[:, 5] @ (base * p) + costs[:, 6].sum())
    return m


if __name__ == "__main__":
    order = int(sys.argv[2]) if sys.argv[2:] else 1
    model = power_flow(Path(sys.argv[1]).read_text() if sys.argv[1:] else RING, order)
    relaxation = model.relax("chordal", order=order)
    result = relaxation.solve()
    print(relaxation, result, sep="\n")
