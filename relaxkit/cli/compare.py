"""The command `compare`."""

from __future__ import annotations

import inspect
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from relaxkit.cli import options, output
from relaxkit.errors import RelaxkitError

if TYPE_CHECKING:
    from relaxkit.model import Model


def compare(
    instances: Annotated[
        list[str],
        Argument(
            metavar="INSTANCE...",
            help="A problem file, or a toy with an optional size, as in max_cut:14. The toys are box_qp, "
            "knapsack, max_cut, normalized_cut, s3vm and spin_glass.",
        ),
    ],
    relaxations: Annotated[
        str, Option(metavar="A,B", help="shor, full, chordal, pairs, or names of cuts; + joins them.")
    ] = "shor",
    solvers: Annotated[
        str, Option("--solvers", "--solver", metavar="A,B", help="See 'relaxkit solvers'.")
    ] = "auto",
    truth: Annotated[str, Option(metavar="NAME", help="The exact solver, or none.")] = "auto",
    repeats: Annotated[int, Option(min=1, metavar="N", help="How many instances of each toy.")] = 1,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Keep finished solves here, and skip them next time.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the table as .csv, .md or .tex.")] = None,
    format: options.Format = None,
    tol: options.Tol = 1e-4,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    plot: options.Plot = None,
    json: options.Json = False,
) -> int:
    """Set relaxations and solvers beside the exact optimum.

    \b
    Examples:
      relaxkit compare max_cut box_qp:10 --relaxations shor,rlt,triangle
      relaxkit compare *.lp --solvers cvxopt,scs --jobs 4 --out gaps.tex
    """
    from relaxkit import studies
    from relaxkit.formats import identify
    from relaxkit.studies.table import renderer

    if out:
        renderer(out)
    output.check_outputs([*map(Path, instances)], checkpoint)
    output.check_outputs([*map(Path, instances), checkpoint], out, plot)
    models: dict[str, Model] = {}
    for instance in instances:
        models |= _models(instance, format, range(seed, seed + repeats))
    files = {name: identify(name, format, "problem") for name in instances if Path(name).exists()}
    with studies.cluster(scheduler), output.live_line() as update:
        table = studies.compare(
            models,
            options.names(relaxations),
            options.names(solvers),
            truth=None if truth == "none" else truth,
            tol=tol,
            time_limit=time_limit,
            seed=seed,
            n_jobs=jobs,
            checkpoint=checkpoint,
            progress=lambda done, total: update(f"{done} of {total} solves"),
        )
    if json:
        read = {name: {"format": found.name, "sense": models[name].sense} for name, found in files.items()}
        output.print_json({"rows": table.to_dicts(), "files": read})
    else:
        for name, found in files.items():
            output.show({"read as": f"{name}: {output.read_as(found, models[name].sense)}"})
        print(table)
    if out:
        table.write(out)
        output.tell("wrote", out)
    if plot:
        from relaxkit import plots

        output.draw(plot, partial(plots.gaps, table))
    statuses = {row.status for row in table}
    if "interrupted" in statuses:
        return output.ExitCode.INTERRUPTED
    return output.ExitCode.NO_SOLVER if statuses == {"error"} else output.ExitCode.RESULT


def _models(instance: str, format: str | None, seeds: range) -> dict[str, Model]:
    from relaxkit.formats import read_model
    from relaxkit.studies import toys

    if Path(instance).exists():
        return {instance: read_model(instance, format)}
    generators = {name: toy for name, toy in inspect.getmembers(toys, inspect.isfunction) if name[0] != "_"}
    found = re.fullmatch(r"([\w-]+)(?::(\d{1,4}))?", instance)
    if not found or (toy := generators.get(found[1].replace("-", "_"))) is None:
        raise RelaxkitError(f"{instance} is neither a file nor one of the toys {', '.join(generators)}")
    size = [int(found[2])] if found[2] else []
    return {f"{instance} #{seed}" if len(seeds) > 1 else instance: toy(*size, seed=seed) for seed in seeds}
