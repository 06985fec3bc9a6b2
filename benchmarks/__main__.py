"""Runs relaxkit beside its peers, and writes docs/benchmarks.csv and the marked parts of docs/benchmarks.md."""

import argparse
import os
import shutil
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from benchmarks import headline, page, peers
from benchmarks.headline import FAMILIES

MIXED = ("qcqp", "kernel-learning", "sdplib")
DEFAULT = tuple(FAMILIES)
ON_REQUEST = (
    "auto",
    "backends",
    "branch",
    "command-line",
    "cuts",
    "first-solve",
    "learning",
    "learning-rest",
    "modelling",
    "polynomials",
    "power-flow",
    "s3vm-gaps",
    "s3vm-options",
    "scale",
    "small",
    "spectral",
    "strong",
    "variety",
)


@dataclass(frozen=True)
class Options:
    peers: list
    seed: int
    only: list[str]
    biqbin: str | None = None

    def wants(self, row):
        return not self.only or any(word in row for word in self.only)


def tables(section, options):
    name = section.replace("-", "_")
    if section in FAMILIES:
        from benchmarks import families
        from benchmarks.race import race

        return [race(section, getattr(families, name)(options.seed), options, alike=section not in MIXED)]
    if section.startswith("learning"):
        from benchmarks.learning_tables import learning_tables

        return learning_tables(options, quick=section == "learning")
    return import_module(f"benchmarks.{name}").tables(options)


def program(path):
    if not shutil.which(Path(path).absolute()):
        raise argparse.ArgumentTypeError(f"{path} is not a program")
    return str(Path(path).absolute())


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    listed = f"by default {', '.join(DEFAULT)}; on request {', '.join(ON_REQUEST)}"
    parser.add_argument("sections", nargs="*", metavar="SECTION", default=DEFAULT, help=listed)
    parser.add_argument("--mixing", type=program, metavar="PATH", help="the program of locuslab/mixing")
    parser.add_argument("--sdplr", type=program, metavar="PATH", help="the program of sburer/sdplr")
    parser.add_argument(
        "--biqbin",
        type=program,
        metavar="PATH",
        help="the program of Rudolfovoorg/serial_biqbin_maxcut, in its checkout",
    )
    parser.add_argument("--no-write", action="store_true", help="only print the tables")
    parser.add_argument("--seed", type=int, default=0, help="for the generated instances")
    only = "rows whose name holds this text; may be repeated, and implies --no-write"
    parser.add_argument("--only", action="append", default=[], metavar="TEXT", help=only)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - {*DEFAULT, *ON_REQUEST}:
        parser.error(f"unknown section {', '.join(sorted(unknown))}: {listed}")
    # Commands are timed as installed, with their bytecode cached.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    options = Options(
        peers.available(arguments.mixing, arguments.sdplr), arguments.seed, arguments.only, arguments.biqbin
    )
    writes = not (arguments.no_write or arguments.only)
    for section in arguments.sections:
        started = time.perf_counter()
        for table in tables(section, options):
            if writes:
                page.publish(table, f"{section} --seed {options.seed}" if options.seed else section)
        if writes and section in FAMILIES:
            headline.publish()
        print(f"\n{section} took {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
