"""The command `s3vm`."""

from __future__ import annotations

import warnings
from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from relaxkit.cli import labelled, options, output
from relaxkit.errors import FormatError

if TYPE_CHECKING:
    from relaxkit.formats.table import Table

_WORST_FIRST = (
    "interrupted",
    "infeasible",
    "time_limit",
    "iteration_limit",
    "inaccurate",
    "unbounded",
    "solved",
)


def s3vm(
    file: labelled.TableFile,
    label: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="Its name or number. By default 'label', 'class', 'target' or the last."
        ),
    ] = None,
    ids: Annotated[
        list[str] | None, Option("--id", metavar="COLUMN", help="Not a feature; may be given again.")
    ] = None,
    unlabelled: Annotated[
        str | None, Option(metavar="VALUE", help="A label that means none, as an empty cell does.")
    ] = None,
    kernel: Annotated[
        str, Option(metavar="NAME", help="auto, linear, gaussian, graph or precomputed.")
    ] = "auto",
    cost: Annotated[str, Option("--C", metavar="X", help="The cost of a margin error, or auto.")] = "auto",
    loss: Annotated[str, Option(metavar="NAME", help="squared_hinge or hinge.")] = "squared_hinge",
    relaxation: Annotated[
        str, Option(metavar="NAME", help="margin, label-matrix, bai-full or bai-blocks.")
    ] = "margin",
    cuts: options.Cuts = "",
    out: labelled.Out = None,
    save: Annotated[
        Path | None, Option(metavar="MODEL", help="Keep the model, for 'relaxkit predict'.")
    ] = None,
    format: options.Format = None,
    decimal: options.Decimal = None,
    dates: labelled.Dates = None,
    sheet: labelled.Sheet = None,
    solver: options.Solver = "auto",
    tol: options.Tol = 1e-4,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    plot: options.Plot = None,
    json: options.Json = False,
) -> int:
    """Label a table from a few labels, with a semi-supervised SVM.

    A row whose label is empty, NA or ? is unlabelled. The other columns may hold numbers, amounts,
    dates, categories and empty cells.

    \b
    Examples:
      relaxkit s3vm plants.csv --label kind --out labelled.csv --plot plants.png
      relaxkit s3vm points.csv --kernel gaussian --C 10 --solver scip --json
    """
    import numpy as np

    from relaxkit.formats import identify, read_table
    from relaxkit.formats.lines import is_number
    from relaxkit.storage import save as save_model
    from relaxkit.studies import cluster

    if cost != "auto" and not is_number(cost):
        raise BadParameter(f"{cost!r} is neither a number nor auto.", param_hint="--C")
    output.require_sheet_name(out)
    output.check_outputs([file], out, plot)
    output.check_outputs([file, out, plot], save)
    table = read_table(
        file,
        label,
        ids=ids or (),
        decimal=decimal,
        dates=dates,
        sheet=sheet,
        unlabelled=unlabelled,
        format=format,
    )
    read = identify(file, format, "table")
    output.tell("note", *table.notes)
    _require_classes(file, table)

    with cluster(scheduler), output.live_line():
        from relaxkit.estimators import S3VMClassifier

        classifier = S3VMClassifier(
            kernel=kernel,
            C=cost if cost == "auto" else float(cost),
            loss=loss.replace("-", "_"),
            relaxation=relaxation,
            cuts=options.names(cuts),
            solver=solver,
            tol=tol,
            time_limit=time_limit,
            random_state=seed,
            n_jobs=jobs,
            unlabeled=None,
        ).fit(table.frame, np.where(table.labels < 0, np.array(None), table.labels))
    # Fitted to numbers, the result does not depend on how the classes are spelled.
    codes, classifier.classes_ = classifier.transduction_, np.array(table.classes)
    classifier.transduction_ = classifier.classes_[codes]
    found = labelled.Labelled.of(classifier, table.frame, classifier.transduction_scores_, codes)
    found.far[table.labels >= 0] = False

    record: dict[str, Any] = _figures(classifier, table) | found.record()
    record |= {"classes": table.classes, "notes": table.notes, "format": read.name}
    record |= {"kernel": classifier.kernel_, "C": classifier.C_}
    record["accuracy"] = _accuracy(classifier, table, record["status"])
    if json:
        output.print_json(record)
    else:
        summary = output.summary(record)
        if "gap" in summary:
            summary["gap"] += ": this is about the optimisation only, and is not an error rate"
        lines = _description(file, table, found, classifier) | {"read as": output.read_as(read)}
        output.show(lines | _accuracy_lines(record["accuracy"]) | found.far_line() | summary)
    if out:
        found.write(out, table)
    if save:
        # The solved models are as large as a kernel matrix for each class, and no prediction needs them.
        del classifier.results_
        save_model(classifier, save)
        output.tell("wrote", save)
    if plot:
        _draw(plot, classifier, table)
    return output.ExitCode.INTERRUPTED if record["status"] == "interrupted" else output.ExitCode.RESULT


def _require_classes(file: Path, table: Table) -> None:
    count, given = len(table.classes), int((table.labels >= 0).sum())
    if count < 2:
        found = f"only the class {table.classes[0]!r}" if count else "no labels"
        raise FormatError(f"{file} has {found}: label at least one row of each of two classes")
    if count > 20 and 2 * count > given == len(table.labels):
        raise FormatError(
            f"{file} has {count:,} different labels in {given:,} rows: is --label the right column?"
        )
    if given == len(table.labels):
        output.tell("note", "every row has a label; if one of them means none, name it with --unlabelled")


def _figures(classifier: Any, table: Table) -> dict[str, Any]:
    """With more than two classes, each is set against the rest, and the figures are those problems' sums."""
    from relaxkit.control import relative_gap

    if len(table.classes) == 2:
        return output.figures(classifier.result_)
    parts = [output.figures(result) for result in classifier.results_]
    total: dict[str, Any] = parts[0] | {"per_class": dict(zip(table.classes, parts, strict=True))}
    for name in ("bound", "objective", "relaxation_value", "seconds", "failure_probability"):
        values = [part[name] for part in parts]
        total[name] = None if None in values else sum(values)
    statuses = [part["status"] for part in parts]
    total["status"] = next((status for status in _WORST_FIRST if status in statuses), statuses[0])
    total["gap"] = None if total["objective"] is None else relative_gap(total["objective"], total["bound"])
    return total


def _description(file: Path, table: Table, found: labelled.Labelled, classifier: Any) -> dict[str, str]:
    given, counts = Counter(table.labels.tolist()), found.counts()
    rows, features = table.frame.shape
    return {
        "table": f"{file.name}, {rows:,} rows ({given[-1]:,} unlabelled), {features:,} features",
        "classes": ", ".join(
            f"{name}: {counts[name]:,} ({given[code]:,} given)" for code, name in enumerate(table.classes)
        ),
        "model": f"{classifier.kernel_} kernel, C = {classifier.C_:.4g}",
    }


def _accuracy(classifier: Any, table: Table, status: str) -> dict[str, Any] | None:
    """None where the labels need not be those that the estimate is for: the solve was cut short, or is void."""
    from relaxkit.estimators.validation import baselines

    if status in ("interrupted", "time_limit") or classifier.relaxation.startswith("bai"):
        return None
    return dict(classifier.accuracy_._asdict()) | baselines(classifier.encode(table.frame), table.labels)


def _accuracy_lines(accuracy: dict[str, Any] | None) -> dict[str, str]:
    if accuracy is None:
        return {
            "accuracy": "not estimated, since the solve was cut short or this relaxation's value is always 0"
        }
    ours = (
        "about {estimate:.0%}, from {labels:,} labels held out in turn (95% interval {low:.0%} to {high:.0%})"
    )
    theirs = (
        "{logistic_regression:.0%} for logistic regression, {majority_class:.0%} for always the largest class"
    )
    return {"accuracy": ours.format(**accuracy), "beside": theirs.format(**accuracy)}


def _draw(path: Path, classifier: Any, table: Table) -> None:
    import numpy as np

    from relaxkit import plots

    if isinstance(table.features, np.ndarray):
        points = table.frame.fillna(table.frame.median()).to_numpy()
    else:
        # With three features or more, the picture is of principal components, and has no decision regions.
        points = np.pad(classifier.encode(table.frame), ((0, 0), (0, 2)))
    given = np.append(classifier.classes_, "")[table.labels]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        output.draw(
            path, partial(plots.boundary, classifier, points, given, feature_names=table.feature_names)
        )
