"""CSV and its relatives, as spreadsheets save them and safe for spreadsheets to open."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from dmlp_cli.data.suffixes import IMAGE_SUFFIXES
from dmlp_cli.data.tables.grid import ROWS_ABOVE_HEADER, Grid, RateHeader, Row, from_rows
from dmlp_cli.data.tables.regular import read_regular
from dmlp_cli.errors import DmlpError

DELIMITERS = ",;\t|"
LONGEST_LINE_SNIFFED = 100_000
# A line of a list: a path, which may hold spaces, then its label, which may hold anything.
LISTED = re.compile(rf"([^,;\t|\"]+?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})) +([^,;\t| ].*)", re.IGNORECASE)
FORMULA = re.compile(r"'*(?![+-]\d+\.?\d*(?:[eE][+-]?\d+)?\Z)[=+\-@\t\r]")
FORMULA_STARTS = frozenset("'=+-@\t\r")
# The default of 131,072 characters would refuse a cell that dmlp carried over from JSON or Parquet.
csv.field_size_limit(2**31 - 1)


def parse(text: str, path: Path, rate: RateHeader) -> Grid:
    delimiter, skipped = layout(text, rate)
    if not (grid := read_regular(text, delimiter, rate) if delimiter and not skipped else None):
        lines = islice(io.StringIO(text, newline=""), skipped, None)
        grid = from_rows(rows(lines, delimiter, skipped, path), path, rate)
    return Grid(_unescape(grid.header), list(map(_unescape, grid.columns)), grid.row_numbers)


def layout(text: str, rate: RateHeader) -> tuple[str | None, int]:
    """The delimiter, which is None for a list, and the lines above the table.

    It is the one that gives the best header or, without one, that splits the most lines.
    """
    top = list(islice(io.StringIO(text[: ROWS_ABOVE_HEADER * LONGEST_LINE_SNIFFED], newline=""), ROWS_ABOVE_HEADER))
    splits = {
        delimiter: [
            next(csv.reader([line[:LONGEST_LINE_SNIFFED]], delimiter=delimiter, skipinitialspace=True), [])
            for line in top
        ]
        for delimiter in DELIMITERS
    }
    ratings = {delimiter: list(map(rate, split)) or [0] for delimiter, split in splits.items()}
    lines_split = {delimiter: sum(len(row) > 1 for row in split) for delimiter, split in splits.items()}
    delimiter = max(DELIMITERS, key=lambda each: (max(ratings[each]), lines_split[each]))
    rating, listed = max(ratings[delimiter]), sum(bool(LISTED.fullmatch(line.strip())) for line in top)
    is_list = not rating and listed >= lines_split[delimiter]
    return None if is_list else delimiter, ratings[delimiter].index(rating)


def as_written(record: str, delimiter: str | None) -> tuple[list[str], str, str]:
    """A row's cells with their quotes and spaces, what stands between them, and what follows the last."""
    body = record.rstrip("\r\n") if delimiter else record.rstrip()
    if delimiter is None:
        label = next(_list_rows([body]))[1][1:]
        head = body.removesuffix("".join(label)) if label else f"{body} "
        return [head[:-1], "".join(label)], head[-1], record[len(body) :]
    mark = re.escape(delimiter)
    cells = re.findall(rf'{mark}( *"(?:[^"]|"")*"|[^{mark}]*)', delimiter + body)
    return cells, delimiter, record[len(body) :]


def as_cell(text: str, delimiter: str | None) -> str:
    return _as_cells([text], delimiter)[0]


def _as_cells(texts: Sequence[str], delimiter: str | None) -> Sequence[str]:
    cells, joined = _escape(texts), "".join(texts)
    if not (marks := {mark for mark in (delimiter, *'"\r\n') if mark in joined} if delimiter else set()):
        return cells
    return [cell if marks.isdisjoint(cell) else '"' + cell.replace('"', '""') + '"' for cell in cells]


def rows(lines: Iterable[str], delimiter: str | None, skipped: int, path: Path) -> Iterator[Row]:
    return _list_rows(lines) if delimiter is None else _delimited_rows(lines, delimiter, skipped, path)


def _delimited_rows(lines: Iterable[str], delimiter: str, skipped: int, path: Path) -> Iterator[Row]:
    reader, number = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), skipped
    try:
        for row in reader:
            yield (number := skipped + reader.line_num), row
    except csv.Error as error:
        raise DmlpError(f"{path}, from row {number + 1}: {error}. Check for a stray quotation mark.") from error


def _list_rows(lines: Iterable[str]) -> Iterator[Row]:
    """`path label`, as ImageNet and Clothing1M have it."""
    for number, line in enumerate(map(str.strip, lines), 1):
        found = LISTED.fullmatch(line)
        yield number, list(found.groups()) if found else line.split(maxsplit=1)


def csv_text(columns: Mapping[str, Sequence[str]]) -> str:
    """Joining whole columns of ready cells is three times as quick as the csv module."""
    cells = zip(*(_as_cells([name, *column], ",") for name, column in columns.items()), strict=True)
    return "\r\n".join(map(",".join, cells)) + "\r\n"


def write_csv(path: Path, columns: Mapping[str, Sequence[str]]) -> None:
    content = csv_text(columns)
    # Excel reads UTF-8 only after a byte-order mark, which plain ASCII is better without.
    path.write_bytes(content.encode("ascii" if content.isascii() else "utf-8-sig", errors="backslashreplace"))


def _escape(cells: Sequence[str]) -> Sequence[str]:
    """A leading apostrophe stops a spreadsheet from running a cell. Plain numbers need none."""
    if not _any_starts_with(cells, FORMULA_STARTS):
        return cells
    return [f"'{cell}" if cell[:1] in FORMULA_STARTS and FORMULA.match(cell) else cell for cell in cells]


def _unescape(cells: list[str]) -> list[str]:
    if not _any_starts_with(cells, "'"):
        return cells
    return [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in cells]


def _any_starts_with(cells: Sequence[str], starts: Iterable[str]) -> bool:
    """One search of a whole column is far quicker than a look at each cell."""
    joined = "\0" + "\0".join(cells)
    return any(start in joined and f"\0{start}" in joined for start in starts)
