"""A table's cells as text, and which of its rows, if any, is the header."""

import re
from collections.abc import Callable, Iterable
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.errors import DmlpError

ROWS_ABOVE_HEADER = 30
Row = tuple[int, list[str]]
"""Its number as an editor shows it, and its cells."""
RateHeader = Callable[[list[str]], int]
"""How many of the wanted columns a row names."""


class Grid(NamedTuple):
    header: list[str]
    columns: list[list[str]]
    row_numbers: list[int]


def from_rows(rows: Iterable[Row], path: Path, rate: RateHeader) -> Grid:
    """The header is the row near the top that `rate` likes best. Rows above it, and empty ones, are passed over."""
    filled = (row for row in rows if "".join(row[1]).strip())
    if not (top := list(islice(filled, ROWS_ABOVE_HEADER))):
        raise DmlpError(f"{path} is empty. A table needs a header such as id,label and a row for each image.")
    start = max(range(len(top)), key=lambda at: (rate(top[at][1]), _filled(top[at][1])))
    first_number, header = top[start]
    cells: list[str] = []
    numbers, width = [], len(header)
    for number, row in chain(top[start + 1 :], filled):
        if row == header:
            continue
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise DmlpError(
                    f"{path}, row {number}, has {len(row)} cells and row {first_number} has {width}. "
                    "Put quotes around a cell that contains the separator; each image takes one label."
                )
            row = (row + [""] * width)[:width]
        numbers.append(number)
        cells += row
    grid = Grid(list(map(str.strip, header)), [list(map(str.strip, cells[at::width])) for at in range(width)], numbers)
    return _without_header(grid, first_number) if not rate(header) and _starts_with_data(grid) else grid


def _filled(cells: list[str]) -> int:
    """A title has one cell. An image's row may have one too, if it has no label."""
    return min(2, sum(map(bool, cells)) + (len(cells) > 1 and any(map(has_image_suffix, cells))))


def _starts_with_data(grid: Grid) -> bool:
    """A header names no image, does not recur in its column, and is not numbered like the cell below it."""

    def shape(cell: str) -> str:
        return re.sub(r"\d+", "0", cell)

    return any(
        has_image_suffix(cell) or cell in column or ("0" in shape(cell) and [shape(cell)] == [*map(shape, column[:1])])
        for cell, column in zip(grid.header, grid.columns, strict=True)
        if cell
    )


def _without_header(grid: Grid, first_number: int) -> Grid:
    """The ids are the column of image names or, of two columns, the one with more different cells."""
    whole = ([cell, *column] for cell, column in zip(grid.header, grid.columns, strict=True))
    columns = {f"column_{number}": column for number, column in enumerate(whole, 1) if any(column)}
    header, cells = list(columns), list(columns.values())
    id_at = max(range(len(cells)), key=lambda at: (has_image_suffix(cells[at][0]), len(set(cells[at]))))
    if len(cells) == 2:
        header[id_at], header[1 - id_at] = "id", "label"
    elif has_image_suffix(cells[id_at][0]):
        header[id_at] = "id"
    return Grid(header, cells, [first_number, *grid.row_numbers])
