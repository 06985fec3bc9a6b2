"""The options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

Solver = Annotated[
    str, Option(metavar="NAME", help="See 'relaxkit solvers'. branch, scip and enumerate are exact.")
]
Tol = Annotated[
    float, Option(metavar="X", help="Relative distance of the bound from the relaxation's optimum.")
]
TimeLimit = Annotated[float | None, Option(metavar="SECONDS", help="Stop, and report the best so far.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw the result as .png, .svg or .pdf.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]
Format = Annotated[str | None, Option(metavar="NAME", help="The file's format, if its suffix does not tell.")]
Decimal = Annotated[
    str | None, Option(metavar="MARK", help="The decimal mark, . or , if it could be either.")
]
Blocks = Annotated[str, Option(metavar="NAME", help="auto, full, chordal or pairs.")]
Cuts = Annotated[str, Option(metavar="A,B", help="Cuts that tighten the bound: rlt, triangle, clique, sign.")]
Exact = Annotated[
    bool, Option("--exact", help="Prove the optimum, by branch and bound or another exact solver.")
]
Jobs = Annotated[int | None, Option(metavar="N", help="How many processes; -1 is one for each core.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster, as in tcp://host:8786.")
]


def names(listed: str) -> list[str]:
    """The items of a list with commas."""
    return [name.strip() for name in listed.split(",") if name.strip()]
