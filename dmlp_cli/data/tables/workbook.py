"""Excel workbooks."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from dmlp_cli.data.tables.grid import ROWS_ABOVE_HEADER, Grid, RateHeader, Row, from_rows
from dmlp_cli.data.tables.records import as_text
from dmlp_cli.errors import DmlpError, some_of


def read_workbook(path: Path, rate: RateHeader) -> Grid:
    rows = table_sheet(path, rate)[1]
    width = max((len(cells) for _, cells in rows), default=0)
    return from_rows(((number, cells + [""] * (width - len(cells))) for number, cells in rows), path, rate)


def table_sheet(path: Path, rate: RateHeader) -> tuple[str, list[Row]]:
    """The title and the rows of the one sheet that holds a table of labels."""
    import openpyxl

    try:
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {sheet.title: list(_rows(sheet)) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except Exception as error:  # the zip and XML readers each raise their own
        raise DmlpError(f"{path} is not a readable workbook ({error}). Save it again as .xlsx or CSV.") from error
    ratings = {
        title: max((rate(cells) for _, cells in islice(rows, ROWS_ABOVE_HEADER)), default=-1)
        for title, rows in sheets.items()
    }
    best = [title for title, rating in ratings.items() if rating == max(ratings.values()) >= 0]
    if len(best) > 1:
        raise DmlpError(
            f"{path} has a table on several sheets: {some_of(best)}. Hide the others, or save one sheet by itself."
        )
    return (best[0], sheets[best[0]]) if best else ("", [])


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record a wrong size
    for number, row in enumerate(sheet.iter_rows(), 1):
        if any(cells := [_shown(cell) for cell in row]):
            yield number, cells


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if type(value) in (int, float) and value % 1 == 0:
        # The format 0000 shows the id 7 as 0007.
        return str(int(value)).zfill(0 if cell.number_format.strip("0") else len(cell.number_format))
    return as_text(value)
