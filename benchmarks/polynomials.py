"""The sparse families of Wang, Magron, Lasserre and Mai (CS-TSSOS, 2022), with a unit ball on each 20 variables."""

import time
from contextlib import suppress
from functools import partial

import numpy as np

import relaxkit as rk
from benchmarks.isolation import Capped, capped_at, isolated
from benchmarks.page import Table
from benchmarks.timing import measured, reference_rows

SIZES, BALL = (100, 500, 1000), 20
PEER_SECONDS = 60
PEER_GROWTH = 3
"""Two more variables cost the peer at least this many times more, so a size that cannot finish is not begun."""


def gen_rosenbrock(x):
    return 1 + (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[1:]) ** 2).sum()


def chained_wood(x):
    a, b, c, d = x[0:-3:2], x[1:-2:2], x[2:-1:2], x[3::2]
    valleys = 100 * (b - a**2) ** 2 + (1 - a) ** 2 + 90 * (d - c**2) ** 2 + (1 - c) ** 2
    return 1 + (valleys + 10 * (b + d - 2) ** 2 + 0.1 * (b - d) ** 2).sum()


def broyden_tridiagonal(x):
    padded = rk.concatenate([0, x, 0]) if isinstance(x, rk.Expression) else np.pad(x, 1)
    return (((3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1) ** 2).sum()


FAMILIES = (gen_rosenbrock, chained_wood, broyden_tridiagonal)


def on_balls(family, n):
    model = rk.Model()
    x = model.continuous(n, name="x")
    model.add((x.reshape(-1, min(n, BALL)) ** 2).sum(axis=1) <= 1)
    model.minimize(family(x))
    return model


def ours(family, n):
    return on_balls(family, n).relax().solve()


def by_ncpol2sdpa(family, n):
    """Its seconds and value on SDPA, its default solver. The one ball is a clique, so its sparse form is the same."""
    from ncpol2sdpa import SdpRelaxation, generate_variables

    with capped_at(PEER_SECONDS):
        started, x = time.perf_counter(), np.array(generate_variables("x", n))
        relaxation = SdpRelaxation(list(x))
        relaxation.get_relaxation(2, objective=family(x).expand(), inequalities=[1 - x @ x])
        relaxation.solve(solver="sdpa")
        return time.perf_counter() - started, relaxation.primal


def published(options):
    table = Table(
        "polynomials", "Family", "n", "Bound", "Published bound", "Point", "Seconds", "Published seconds"
    )
    known = {(row["problem"], int(row["n"])): row for row in reference_rows("polynomials")}
    for family in FAMILIES:
        ours(family, SIZES[0])
        for n in SIZES * options.wants(family.__name__):
            (seconds, result), row = measured(partial(ours, family, n)), known[family.__name__, n]
            bound, point = f"{result.bound:.7g}", f"{result.objective:.7g}"
            table.add(family.__name__, n, bound, row["bound"], point, seconds, row["seconds"])
    if len(largest := [float(row["Seconds"]) for row in table.rows[2::3]]) == len(FAMILIES):
        text = "At 1,000 variables we take {:.3g} s (Rosenbrock), {:.3g} s (Wood) and {:.3g} s (Broyden)."
        table.note(text.format(*largest))
    return table


def beside_ncpol2sdpa(options):
    table = Table(
        "polynomials peer", "Family", "n", "Bound", "Ours", "Its value", "ncpol2sdpa", "Its time / ours"
    )
    for family in (family for family in FAMILIES if options.wants(family.__name__)):
        finished = []
        with suppress(Capped):
            for n in range(10, BALL + 1, 2):
                finished.append((n, *isolated(by_ncpol2sdpa, family, n)))
                if PEER_GROWTH * finished[-1][1] > PEER_SECONDS:
                    break
        n, theirs, value = finished[-1]
        seconds, result = measured(partial(ours, family, n))
        table.add(
            family.__name__, n, f"{result.bound:.6g}", seconds, f"{value:.6g}", theirs, theirs / seconds
        )
    return table


def tables(options):
    return published(options), beside_ncpol2sdpa(options)
