"""Excel workbooks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

from dmlp_cli.data.tables import sheet_xml
from dmlp_cli.data.tables.grid import ROWS_ABOVE_HEADER, Grid, RateHeader, Row, from_rows
from dmlp_cli.data.tables.records import as_text
from dmlp_cli.data.tables.workbook_parts import Parts
from dmlp_cli.errors import DmlpError, some_of

# In a column's name or formula, these words show that its values may decide how a row is treated.
DECISIVE = re.compile(
    r"split|set\b|fold|partition|train|test|val(?!ue)|group|patient|subject|[\W_]id\b|action|sampled|annotator|worker|rater",
    re.IGNORECASE,
)


def read_workbook(path: Path, rate: RateHeader) -> Grid:
    title, rows = table_sheet(path, rate)
    with _reading(path), ZipFile(path) as archive:
        formulas = _uncalculated(Parts(archive), title) if rows else []
    _show_formulas(formulas, rows, path, rate)
    width = max((len(cells) for _, cells in rows), default=0)
    return from_rows(((number, cells + [""] * (width - len(cells))) for number, cells in rows), path, rate)


def table_sheet(path: Path, rate: RateHeader) -> tuple[str, list[Row]]:
    """The title and the rows of the one sheet that holds a table of labels."""
    with _reading(path), path.open("rb") as file:
        sheets = visible_sheets(file)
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


def visible_sheets(file: BinaryIO) -> dict[str, list[Row]]:
    import openpyxl

    book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    return {sheet.title: list(_rows(sheet)) for sheet in book.worksheets if sheet.sheet_state == "visible"}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the zip and XML readers each raise their own
        raise DmlpError(f"{path} is not a readable workbook ({error}). Save it again as .xlsx or CSV.") from error


def _uncalculated(parts: Parts, title: str) -> list[tuple[sheet_xml.Cell, str]]:
    """The formulas that have no cached value, as when a script wrote them."""
    formulas = list(sheet_xml.formulas(parts.text(parts.sheets[title])))
    if parts.is_from_a_script and all(cell.value == "0" for cell, _ in formulas):  # XlsxWriter's stand-in for a value
        return formulas
    return [(cell, text) for cell, text in formulas if not cell.has_value]


def _show_formulas(formulas: list[tuple[sheet_xml.Cell, str]], rows: list[Row], path: Path, rate: RateHeader) -> None:
    """An uncalculated formula is refused where its value matters. In a column that is only carried, it is its text."""
    if not formulas:
        return
    header_number, header = max(rows[:ROWS_ABOVE_HEADER], key=lambda row: rate(row[1]))
    cells_of, has_both_roles = dict(rows), rate(header) == 2
    decisive = {at for at, name in enumerate(header) if rate([name, ""]) or DECISIVE.search(name)}
    for cell, text in formulas:
        if has_both_roles and cell.row <= header_number:
            continue
        if not has_both_roles or cell.column in decisive or any(map(DECISIVE.search, text.split('"')[1::2])):
            raise DmlpError(
                f"{path}, cell {cell.name}, has a formula that was never calculated. "
                "Open the workbook in Excel or LibreOffice, recalculate it and save it, or type the values in."
            )
        if cells := cells_of.get(cell.row):
            cells += [""] * (cell.column + 1 - len(cells))
            cells[cell.column] = text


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
