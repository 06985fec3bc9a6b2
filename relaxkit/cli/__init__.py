"""The `relaxkit` command. Commands import what they need when they run, so that help is quick."""

from __future__ import annotations

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence

import typer

from relaxkit.cli.compare import compare
from relaxkit.cli.demo import demo
from relaxkit.cli.ncut import ncut
from relaxkit.cli.output import ExitCode, tell
from relaxkit.cli.predict import predict
from relaxkit.cli.s3vm import s3vm
from relaxkit.cli.solve import export, solve, solvers
from relaxkit.cli.verify import verify
from relaxkit.errors import FormatError, RelaxkitError, SolverError

app = typer.Typer(
    add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
)
for command in (demo, solve, verify, s3vm, predict, ncut, compare, export, solvers):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"relaxkit {version('relaxkit')}")
        raise typer.Exit


@app.callback()
def _overview(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version and exit."
    ),
) -> None:
    """Proven bounds and feasible points for hard quadratic problems, from SDP relaxations.

    \b
    Examples:
      relaxkit demo
      relaxkit solve G14.txt
      relaxkit s3vm plants.csv --label kind --out labelled.csv --plot plants.png
      relaxkit ncut friends.edges --out sides.csv

    \b
    Exit codes: 0 a result, 1 bad input, 2 bad usage, 3 no suitable solver, 130 Ctrl-C.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    if arguments is None:
        # The process is ours. Searching the imported libraries for garbage would take a third of a short run.
        gc.set_threshold(5000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not cost the user the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: tell("warning", message)
        try:
            return int(typer.main.get_command(app).main(words, "relaxkit", standalone_mode=False) or 0)
        except typer.TyperException as error:
            tell("error", f"{error.format_message()} (see --help)")
            return ExitCode.BAD_USAGE
        except (SolverError, MemoryError) as error:
            tell("error", str(error) or "out of memory")
            return ExitCode.NO_SOLVER
        except FormatError as error:
            # A table's faults come together, one on each line.
            tell("error", *str(error).split("\n"))
            return ExitCode.BAD_INPUT
        # scikit-learn refuses a parameter or data with a plain ValueError.
        except (RelaxkitError, ValueError) as error:
            tell("error", error)
            return ExitCode.BAD_INPUT
