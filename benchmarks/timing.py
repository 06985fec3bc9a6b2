"""What the benchmarks share: the clock, and the folder of public instances."""

import csv
import math
import os
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Time(NamedTuple):
    """Infinite if the accuracy was not reached at any setting, and a lower bound if capped."""

    seconds: float
    is_capped: bool = False

    def __str__(self):
        return "fails" if self.seconds == math.inf else ">" * self.is_capped + f"{self.seconds:.3g}"

    @staticmethod
    def parse(text):
        return (
            Time(math.inf) if text == "fails" else Time(float(text.removeprefix(">")), text.startswith(">"))
        )


def measured(run, seconds=2.0, clock=time.perf_counter):
    """The median time of `run`, and its last result. A quick run is repeated, and its first try left out."""
    times, started = [], time.perf_counter()
    while not times or (time.perf_counter() - started < seconds and len(times) < 15):
        before = clock()
        result = run()
        times.append(clock() - before)
    return statistics.median(times[1:] or times), result


def timed(run):
    return measured(run)[0]


def data_folder(name):
    if not os.environ.get("RELAXKIT_DATA"):
        sys.exit("Set RELAXKIT_DATA to the folder of benchmark files: see docs/benchmarks.md.")
    return Path(os.environ["RELAXKIT_DATA"]) / name


def reference_rows(folder):
    """The known values of a public collection."""
    with (data_folder(folder) / "reference.csv").open() as table:
        return list(csv.DictReader(table))


def instances(folder):
    """Each file of a public collection, with its row of reference values."""
    return {row["file"]: (data_folder(folder) / row["file"], row) for row in reference_rows(folder)}


def row_text(*cells):
    """A row of a Markdown table."""
    return "| " + " | ".join(figure(cell) if isinstance(cell, float) else str(cell) for cell in cells) + " |"


def figure(number):
    return f"{number:,.0f}" if 100 <= abs(number) < 1e9 else f"{number:.3g}"


def print_row(*cells):
    print(row_text(*cells), flush=True)
