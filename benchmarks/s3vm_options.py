"""What the hinge and a numeric balance cost, beside the default fit of `S3VMClassifier` on 1,500 points."""

import statistics
from time import process_time

from benchmarks.page import Table
from relaxkit.datasets import load_ssl_book
from relaxkit.estimators import S3VMClassifier

SETS = "g241c", "Digit1", "USPS"
OPTIONS = {
    "hinge": {"loss": "hinge"},
    "balance=100": {"balance": 100},
    "balance=0": {"balance": 0},
    "hinge, balance=100": {"loss": "hinge", "balance": 100},
}


def fitted(name, **parameters):
    X, y, _ = load_ssl_book(name)
    started = process_time()
    status = S3VMClassifier(**parameters).fit(X, y).result_.status
    return process_time() - started, status


def tables(options):
    table = Table("s3vm-options", "Set", "Option", "Status", "Seconds", "Default fit", "Ratio")
    for parameters in {}, OPTIONS["balance=100"]:
        fitted("BCI", **parameters)  # Loads the compiled loops.
    for name in filter(options.wants, SETS):
        default = fitted(name)[0]
        for option, parameters in OPTIONS.items():
            seconds, status = fitted(name, **parameters)
            table.add(name, option, status, seconds, default, seconds / default)
    for option in OPTIONS:
        if ratios := [float(row["Ratio"]) for row in table.rows if row["Option"] == option]:
            table.note(
                f"With `{option}`: {statistics.geometric_mean(ratios):.1f}, and at most {max(ratios):.1f}."
            )
    return [table]
