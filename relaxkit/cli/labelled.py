"""What `s3vm` and `predict` share: their options for tables, and the rows that they label."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

from relaxkit.cli import output

if TYPE_CHECKING:
    from relaxkit.formats.table import Table

TableFile = Annotated[
    Path, Argument(metavar="TABLE", help="CSV, TSV, a workbook, svmlight, .npy or .npz; a point in each row.")
]
Out = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write the rows with their class and probability, as .csv or .tsv."),
]
Dates = Annotated[str | None, Option(metavar="ORDER", help="dmy or mdy, if 01/02/2024 could be either.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="A workbook's sheet. By default the largest.")]


class Labelled(NamedTuple):
    """For each row: its class, the decision value towards that class, its probability, and whether the row is far
    from every labelled one."""

    classes: list[str]
    scores: Any
    probabilities: Any
    far: Any

    @classmethod
    def of(cls, classifier: Any, X: Any, scores: Any, codes: Any) -> Labelled:
        rows = range(len(codes))
        return cls(
            [str(name) for name in classifier.classes_[codes]],
            scores[rows, codes] if scores.ndim == 2 else scores * (2 * codes - 1),
            classifier.probabilities_of(scores)[rows, codes],
            classifier.is_far(X),
        )

    def record(self) -> dict[str, Any]:
        return {"solution": self.classes, "probability": self.probabilities, "far": self.far}

    def counts(self) -> Counter[str]:
        return Counter(self.classes)

    def far_line(self) -> dict[str, str]:
        count = int(self.far.sum())
        if not count:
            return {}
        rows = "1 row is" if count == 1 else f"{count:,} rows are"
        return {"far": f"{rows} unlike every labelled one, and may be of a class that has no label"}

    def write(self, path: Path, table: Table) -> None:
        from relaxkit.formats.sheet import folded, write_sheet
        from relaxkit.formats.table import ADDED

        rows = [
            [*row, name, *(f"{x:z.4f}".replace(".", table.decimal) for x in figures), "yes" if far else "no"]
            for row, name, *figures, far in zip(table.rows, *self, strict=True)
        ]
        if table.header:
            added, taken = list(ADDED), set(map(folded, table.header))
            while taken & set(added):
                added = [f"new {name}" for name in added]
            rows.insert(0, table.header + added)
        keeps_delimiter = path.suffix.lower() != ".csv" or table.delimiter in ",;"
        write_sheet(path, rows, table.delimiter if keeps_delimiter else ",")
        output.tell("wrote", path)
