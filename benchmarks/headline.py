"""The one rule for headlines, and the summary table and the plot that follow from the stored rows.

A family's headline is the best peer's time over ours, as a geometric mean over the problems on which that
peer needs `COUNTED_FROM` seconds or more.
"""

import math
import statistics
from typing import NamedTuple

import numpy as np

from benchmarks import page
from benchmarks.timing import Time, row_text

FAMILIES = {
    "max-cut": "Max-cut",
    "qubo": "QUBO",
    "box-qp": "Box QP",
    "qcqp": "Constrained QCQP",
    "s3vm": "Semi-supervised SVM",
    "normalized-cut": "Normalised cut",
    "kernel-learning": "Kernel learning",
    "sdplib": "SDPLIB",
}
PEER_NAMES = "DSDP", "CSDP", "SDPA", "SDPLR", "mixing", "SCS", "Clarabel", "PICOS"
COUNTED_FROM = 0.1
PROFILE_RANGE = 3
"""The profiles reach this multiple of the quickest time."""
PLOT = page.PAGE.with_suffix(".svg")


class Problem(NamedTuple):
    """One row of a race. `cholesky` is the time of the dense factorisation that our proof needs."""

    name: str
    ours: float
    cholesky: float
    is_missed: bool
    peers: dict[str, Time]

    @staticmethod
    def of(row):
        peers = {
            name: Time.parse(row[name]) for name in PEER_NAMES if row.get(name, "") not in ("", "skipped")
        }
        cholesky = float(row.get("Dense Cholesky") or 0)
        return Problem(row["Problem"], float(row["Ours"]), cholesky, row["Accuracy"] == "missed", peers)

    @property
    def best(self):
        return min(self.peers.values())

    @property
    def is_counted(self):
        return self.best.seconds >= COUNTED_FROM

    @property
    def is_held_by_cholesky(self):
        """Whether the factorisation alone rules out being twice as quick as the best peer."""
        return self.cholesky > self.best.seconds / 2

    def ratio(self, with_cholesky=True):
        ours = self.ours - (0 if with_cholesky or not self.is_held_by_cholesky else self.cholesky)
        return Time(self.best.seconds / ours, self.best.is_capped)


def problems_of(rows, road="model"):
    """Those that have a ratio: we reach the accuracy, and so does some peer, or it is stopped at its cap."""
    problems = (Problem.of(row) for row in rows if row["Through"] == road)
    return [problem for problem in problems if not problem.is_missed and problem.best.seconds < math.inf]


def mean(ratios):
    """The geometric mean. It is a lower bound if any ratio is."""
    ratios = list(ratios)
    return Time(
        statistics.geometric_mean(ratio.seconds for ratio in ratios), any(r.is_capped for r in ratios)
    )


def ratio_text(ratio):
    return "over " * ratio.is_capped + (
        f"{ratio.seconds:.2g}" if ratio.seconds < 99 else f"{ratio.seconds:.0f}"
    )


def mean_text(problems, with_cholesky=True):
    return ratio_text(mean(problem.ratio(with_cholesky) for problem in problems)) if problems else "none"


def summary(families):
    """The page's table and the lines under it, from each family's rows by its title."""
    lines = [
        row_text("Family", "Problems", "Best peer / ours", "Worst problem", "Without the dense Cholesky"),
        row_text(*["---"] * 5),
    ]
    smaller, held, missed, shipped = [], [], [], []
    for title, rows in families.items():
        problems = problems_of(rows)
        counted = [problem for problem in problems if problem.is_counted]
        worst = min(counted, key=Problem.ratio, default=None)
        own_held = [problem for problem in counted if problem.is_held_by_cholesky]
        worst_text = f"{ratio_text(worst.ratio())} ({worst.name})" if worst else ""
        without = mean_text(counted, with_cholesky=False) if own_held else ""
        lines.append(row_text(title, len(counted), f"**{mean_text(counted)}**", worst_text, without))
        if rest := [problem for problem in problems if not problem.is_counted]:
            smaller.append(f"{title} {mean_text(rest)} ({len(rest)})")
        others = [*problems_of(rows, "estimator"), *problems_of(rows, "function")]
        if others := [problem for problem in others if problem.is_counted]:
            shipped.append(f"{title} {mean_text(others)}")
        held += [f"{title}, {problem.name}, {problem.ours / problem.cholesky:.1f}" for problem in own_held]
        missed += [row["Problem"] for row in rows if row["Accuracy"] == "missed"]
    for opening, items in (
        ("Through the estimator or function that solves the same relaxation", shipped),
        ("The smaller problems, with their number", smaller),
        ("Our time over that of the dense Cholesky, where it exceeds half of the peer's", held),
        ("In no mean, since we miss the accuracy", missed),
    ):
        lines += ["", f"{opening}: {'; '.join(items)}."] if items else []
    return "\n".join(lines)


def profiles(problems):
    """For each solver, its time over the quickest on each problem, sorted (Dolan and Moré, 2002).

    It is infinite where the solver was stopped, failed or does not apply.
    """
    times = {"relaxkit": [problem.ours for problem in problems]}
    for name in PEER_NAMES:
        own = (problem.peers.get(name, Time(math.inf)) for problem in problems)
        times[name] = [math.inf if time.is_capped else time.seconds for time in own]
    quickest = np.min(list(times.values()), axis=0)
    return {name: np.sort(own / quickest) for name, own in times.items()}


def plot(problems, path=PLOT):
    from matplotlib import pyplot

    with pyplot.rc_context({"svg.hashsalt": "relaxkit", "svg.fonttype": "none"}):
        figure, axes = pyplot.subplots(figsize=(7, 3.6), layout="constrained")
        factors = np.linspace(1, PROFILE_RANGE, 400)
        for name, ratios in profiles(problems).items():
            shares = 100 * np.searchsorted(ratios, factors, side="right") / len(ratios)
            axes.step(factors, shares, where="post", label=name, linewidth=2.5 if name == "relaxkit" else 1.2)
        axes.set(xlim=(1, PROFILE_RANGE), ylim=(0, 102), xlabel="Time over that of the quickest solver")
        axes.set(ylabel=f"Share of the {len(problems)} problems, %")
        figure.legend(loc="outside right upper", frameon=False)
        figure.savefig(path, metadata={"Date": None})


def publish():
    families = {title: page.stored_rows(name) for name, title in FAMILIES.items()}
    rows = [row for own in families.values() for row in own]
    runs = " and ".join(sorted({f"{row['date']} at {row['code']}" for row in rows}))
    page.rewrite(
        "summary", f"\n{summary(families)}\n\n*Measured on {runs}. The last run had {page.machine()}.*\n"
    )
    plot([problem for problem in problems_of(rows) if problem.is_counted])
