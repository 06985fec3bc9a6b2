"""Tables. Their rows go to docs/benchmarks.csv, and their notes to marked places in docs/benchmarks.md."""

import csv
import io
import os
import platform
import re
import shutil
import statistics
import subprocess
import time
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.timing import figure, row_text
from relaxkit.atomic import write_atomically

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
ROWS = PAGE.with_suffix(".csv")
FIELDS = "table", "row", "column", "value", "date", "code"
LIBRARIES = "numpy", "scipy", "numba", "scikit-learn", "cvxpy", "scs", "clarabel", "picos", "cvxopt"
DEBIAN_PACKAGES = "coinor-csdp", "dsdp", "sdpa"


class Table:
    """Rows are printed as they come, so that a long run shows where it is.

    Attributes
    ----------
    rows : list of dict
        The text of each cell, by column.
    notes : list of str
        The table's summary.
    """

    def __init__(self, name, *columns):
        self.name, self.columns, self.rows, self.notes = name, columns, [], []
        print(f"\n{name}\n")
        if columns:
            print(row_text(*columns), row_text(*["---"] * len(columns)), sep="\n")

    def add(self, *cells):
        print(row_text(*cells), flush=True)
        texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
        self.rows.append(dict(zip(self.columns, texts, strict=True)))

    def add_line(self, line):
        """A line of Markdown that a script printed: the header, a row or a note."""
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if not cells:
            if line.strip():
                self.note(line)
        elif not self.columns:
            self.columns = cells
            print(line)
        elif set(cells) != {"---"}:
            self.add(*cells)

    def note(self, text):
        print(f"\n{text}", flush=True)
        self.notes.append(text)

    def summary(self):
        """The notes. Without any: how many outcomes are optimal, and the range of the ratios or else of the seconds."""
        if self.notes:
            return " ".join(self.notes)
        outcomes = [name for name in self.columns if "outcome" in name.lower()]
        ratios = [name for name in self.columns if re.search(" / |^Share |^Over ", name)]
        ranges = ratios or [name for name in self.columns if name == "Seconds"]
        return " ".join([*map(self._optimal_count, outcomes), *filter(None, map(self._range, ranges))])

    def _optimal_count(self, column):
        outcomes = [outcome for row in self.rows for outcome in row[column].split(", ") if outcome]
        return f"{column}: {outcomes.count('optimal')} of {len(outcomes)} optimal."

    def _range(self, column):
        texts = (row[column].replace(",", "") for row in self.rows)
        numbers = sorted(float(text) for text in texts if re.fullmatch(r"[\d.]+(e[-+]\d+)?", text))
        if len(numbers) <= 1:
            return "".join(f"{column}: {figure(number)}." for number in numbers)
        least, median, most = map(figure, (numbers[0], statistics.median(numbers), numbers[-1]))
        return f"{column}: from {least} to {most}, median {median}."


def _records(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def store(table, date, code, path=ROWS):
    """Replace this table's lines in the CSV file, which has a line for each cell that is not empty."""
    records = [record for record in _records(path) if record["table"] != table.name]
    records += [
        dict(zip(FIELDS, (table.name, number, column, value, date, code), strict=True))
        for number, row in enumerate(table.rows, 1)
        for column, value in row.items()
        if value
    ]
    writer = csv.DictWriter(text := io.StringIO(), FIELDS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(sorted(records, key=lambda record: record["table"]))
    write_atomically(path, text.getvalue())


def stored_rows(name, path=ROWS):
    """The rows of a table in the CSV file, each with its date and code."""
    rows = defaultdict(dict)
    for record in _records(path):
        if record["table"] == name:
            rows[record["row"]] |= {
                record["column"]: record["value"],
                "date": record["date"],
                "code": record["code"],
            }
    return list(rows.values())


def publish(table, command):
    """Store the rows, and write the summary between the table's marks if the page has them."""
    date, code = time.strftime("%Y-%m-%d"), commit()
    store(table, date, code)
    if table.name in marked_names():
        rewrite(table.name, f"{table.summary()} {stamp(table.name, command, date, code, cores())}".strip())


def marked_names(page=PAGE):
    return re.findall(r"^<!-- table: (.+) -->$", page.read_text(encoding="utf-8"), re.MULTILINE)


def rewrite(name, content, page=PAGE):
    """Replace what stands between this table's marks, and nothing else."""
    start, end = f"<!-- table: {name} -->\n", "<!-- end -->"
    before, found, rest = page.read_text(encoding="utf-8").partition(start)
    old, closed, after = rest.partition(end)
    if not (found and closed) or "<!-- table:" in old:
        raise LookupError(f"{page} needs the line {start.strip()} and, after it, the line {end}")
    write_atomically(page, f"{before}{start}{content}\n{end}{after}")


def commit():
    query = ["git", "rev-parse", "--short", "HEAD"]
    return f"commit {subprocess.check_output(query, cwd=PAGE.parent, text=True).strip()}"


def cores():
    """Those that this process and its children may use."""
    return "1 core" if (count := len(os.sched_getaffinity(0))) == 1 else f"{count} cores"


def stamp(name, command, date, code, cores):
    return f"*(Table `{name}` of `python -m benchmarks {command}`; {date}, {code}, {cores}.)*"


def machine():
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    memory = psutil.virtual_memory().total / 2**30
    found = [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in LIBRARIES)]
    if shutil.which("dpkg-query"):
        query = ["dpkg-query", "--show", "--showformat=${Package} ${Version}\n", *DEBIAN_PACKAGES]
        found += subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    processor = model[1] if model else platform.machine()
    return f"{cores()} of {processor} with {memory:.0f} GB, under Linux, with {', '.join(found)}"
