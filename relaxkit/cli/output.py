"""What commands print and write. Results go to standard output, and all else to standard error."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relaxkit.errors import RelaxkitError

if TYPE_CHECKING:
    from relaxkit.formats.catalogue import Format


class ExitCode(IntEnum):
    RESULT = 0
    BAD_INPUT = 1
    BAD_USAGE = 2
    NO_SOLVER = 3
    INTERRUPTED = 130


_MEANINGS = {
    "optimal": "the point meets the bound",
    "solved": "the relaxation is solved, and a gap remains",
    "time_limit": "the bound holds, and more time may improve it",
    "iteration_limit": "the bound holds, and more iterations may improve it",
    "interrupted": "the best so far",
    "inaccurate": "the bound holds, but the solver fell short of the tolerance",
    "infeasible": "no point meets the constraints",
    "unbounded": "there is no finite bound",
}


def tell(kind: str, *messages: object) -> None:
    from relaxkit.formats.lines import printable

    for message in messages:
        print(f"{kind}: {printable(str(message))}", file=sys.stderr)


def show(lines: Mapping[str, object]) -> None:
    from relaxkit.formats.lines import printable

    width = max(map(len, lines))
    for name, text in lines.items():
        print(f"{name:{width}}  {printable(str(text))}".rstrip())


def read_as(format: Format, sense: str | None = None) -> str:
    """What a file was read as and, if the user has to know it, the sense of the problem that was made of it."""
    return f"{format.title} (--format {format.name})" + (f", to be {sense}imised" if sense else "")


def figures(result: Any) -> dict[str, Any]:
    """The fields that every solving command reports."""
    fields = ("status", "sense", "bound", "objective", "gap", "relaxation_value", "solver", "seconds")
    record = {name: getattr(result, name) for name in (*fields, "failure_probability")}
    return record | ({"tree_nodes": result.nodes} if result.nodes else {})


def summary(record: Mapping[str, Any]) -> dict[str, str]:
    side, objective = "lower" if record["sense"] == "min" else "upper", record["objective"]
    lines = {
        "status": f"{record['status']}: {_MEANINGS[record['status']]}",
        f"{side} bound": bound_text(record["bound"], record["sense"]),
        "objective": "no feasible point was found" if objective is None else f"{objective:z.8g}",
    }
    if risk := record.get("failure_probability"):
        lines[f"{side} bound"] += f" (a randomised proof, wrong with a chance of at most {risk:g})"
    if record["gap"] is not None and math.isfinite(record["gap"]):
        lines["gap"] = f"{100 * record['gap']:.3g}%"
    nodes = (
        f"{record['tree_nodes']:,} node{'s' * (record['tree_nodes'] > 1)}, " if "tree_nodes" in record else ""
    )
    return lines | {"solver": f"{record['solver']}, {nodes}{record['seconds']:.2f} s"}


def bound_text(bound: float, sense: str) -> str:
    """Eight digits, rounded away from the optimum so that what is printed is a bound too."""
    from decimal import ROUND_CEILING, ROUND_FLOOR, Context

    return f"{float(Context(8, ROUND_FLOOR if sense == 'min' else ROUND_CEILING).create_decimal(bound)):z.8g}"


def report(record: Mapping[str, Any], as_json: bool, lines: Mapping[str, object]) -> ExitCode:
    """Print `record` as JSON, or `lines` and its summary for people."""
    if as_json:
        print_json(record)
    else:
        show({**lines, **summary(record)})
    return ExitCode.INTERRUPTED if record["status"] == "interrupted" else ExitCode.RESULT


def print_json(record: Mapping[str, Any]) -> None:
    print(json.dumps(_plain(record), allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        if value.dtype.kind in "biu" or (value.dtype.kind == "f" and (abs(value) < math.inf).all()):
            return value.tolist()
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def live_line() -> Iterator[Callable[[str], None]]:
    """On a terminal, a line with a clock that the function given rewrites. It is gone afterwards."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as line:
        task = line.add_task("solving; Ctrl-C stops with the best so far")
        yield lambda text: line.update(task, description=text)


def progress_text(progress: Any, counting: str = "round") -> str:
    from relaxkit.control import relative_gap

    text = f"{counting} {progress.round:,}  bound {progress.bound:.8g}"
    if progress.objective is None:
        return text
    return (
        f"{text}  best {progress.objective:.8g}  gap {relative_gap(progress.objective, progress.bound):.2%}"
    )


def check_outputs(inputs: Sequence[Path | None], out: Path | None = None, plot: Path | None = None) -> None:
    """Refuse, before the work is done, what could not be written or would replace an input."""
    taken = [path for path in inputs if path is not None]
    for path in filter(None, (out, plot)):
        for other in taken:
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and path.samefile(other)
            ):
                raise RelaxkitError(f"writing {path} would replace {other}: choose another name")
        if (
            path.is_dir()
            or not path.parent.is_dir()
            or not os.access(path if path.exists() else path.parent, os.W_OK)
        ):
            raise RelaxkitError(
                f"cannot write {path}: name a file in a folder that exists and can be written"
            )
        taken.append(path)
    if plot is not None:
        try:
            from relaxkit.plots import picture_format
        except ImportError as error:
            raise RelaxkitError(str(error)) from None
        picture_format(plot)


def require_sheet_name(out: Path | None) -> None:
    if out is not None and out.suffix.lower() not in (".csv", ".tsv", ".txt", ""):
        raise RelaxkitError(f"--out writes delimited text: end {out} in .csv or .tsv")


def draw(path: Path, *panels: Callable[..., object]) -> None:
    """Save panels side by side. Each is called with its `ax`."""
    from matplotlib.figure import Figure

    from relaxkit.plots import save

    figure = Figure(figsize=(6 * len(panels), 5), layout="constrained")
    for number, panel in enumerate(panels, 1):
        panel(ax=figure.add_subplot(1, len(panels), number))
    save(figure, path)
    tell("wrote", path)
