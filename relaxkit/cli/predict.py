"""The command `predict`."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument

from relaxkit.cli import labelled, options, output
from relaxkit.errors import FormatError


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file that 'relaxkit s3vm --save' wrote.")],
    file: labelled.TableFile,
    out: labelled.Out = None,
    format: options.Format = None,
    decimal: options.Decimal = None,
    dates: labelled.Dates = None,
    sheet: labelled.Sheet = None,
    json: options.Json = False,
) -> int:
    """Label a new table with a saved model.

    Columns are matched by name. Their order, other columns and new categories do not matter.

    \b
    Example:
      relaxkit s3vm may.csv --label kind --save plants.rk
      relaxkit predict plants.rk june.csv --out labelled.csv
    """
    from relaxkit.estimators import S3VMClassifier
    from relaxkit.estimators.encoding import column_kinds
    from relaxkit.estimators.labels import winners
    from relaxkit.formats import read_features
    from relaxkit.storage import load

    output.require_sheet_name(out)
    output.check_outputs([model, file], out)
    classifier = load(model)
    if not (isinstance(classifier, S3VMClassifier) and hasattr(classifier, "accuracy_")):
        raise FormatError(
            f"{model} holds no fitted S3VMClassifier of this release: make one with s3vm --save"
        )
    kinds = column_kinds(classifier)
    used = {name: kind for name, kind in kinds.items() if kind}
    table = read_features(file, used, decimal=decimal, dates=dates, sheet=sheet, format=format)
    output.tell("note", *table.notes)

    X = table.frame.reindex(columns=list(kinds))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X has feature names")
        scores = classifier.decision_function(X)
        found = labelled.Labelled.of(classifier, X, scores, winners(scores))
    classes, counts = [str(name) for name in classifier.classes_], found.counts()
    if json:
        output.print_json(found.record() | {"classes": classes, "notes": table.notes})
    else:
        lines = {
            "table": f"{file.name}, {len(X):,} rows, {len(used):,} features",
            "classes": ", ".join(f"{name}: {counts[name]:,}" for name in classes),
        }
        output.show(lines | found.far_line())
    if out:
        found.write(out, table)
    return output.ExitCode.RESULT
