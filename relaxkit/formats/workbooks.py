"""A sheet of an Excel or OpenDocument workbook as text, which any reader of rows can take."""

from __future__ import annotations

import csv
import io
from pathlib import Path

from relaxkit.errors import FormatError

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def sheet_text(path: Path, name: str | None = None) -> tuple[str, str | None]:
    """The sheet with tabs between its cells, and a note if it was one of several.

    Without a name, it is the visible sheet with the most cells.
    """
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            visible = [
                sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
            ]
            if name not in (None, *book.sheet_names):
                raise FormatError(f"{path} has no sheet {name!r}, only {', '.join(map(repr, visible))}")
            wanted = visible or book.sheet_names if name is None else [name]
            sheets = (book.get_sheet_by_name(each, load_merged_cells=False) for each in wanted)
            sheet = max(sheets, key=lambda each: each.height * each.width)
            rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise FormatError(f"{path} is not a workbook that can be opened: {error}") from None
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
    is_chosen = name is None and len(visible) > 1
    return (
        text.getvalue(),
        f"read the largest sheet, {sheet.name!r}; --sheet names another" if is_chosen else None,
    )


def _cell_text(value: object) -> str:
    """A workbook holds a whole number as a float."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
