"""CSV and its relatives, as spreadsheets save them and safe for spreadsheets to open."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

import charset_normalizer

from dmlp_cli.errors import DmlpError

DELIMITERS = ",;\t|"
LINES_ABOVE_HEADER = 30
# The usual encodings of spreadsheet exports. Offered all it knows, the detector picks rare ones for short files.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "cp932", "gb18030", "cp949"]
FORMULA = re.compile(r"'*(?![+-]\d+\.?\d*(?:[eE][+-]?\d+)?\Z)[=+\-@\t\r]")
FORMULA_STARTS = frozenset("'=+-@\t\r")


def decode(path: Path, encoding: str | None) -> tuple[str, str]:
    """The file's text and the name of its encoding."""
    if encoding:
        try:
            return path.read_bytes().decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise DmlpError(f"{path} cannot be read as {encoding}: {error}. Check --encoding.") from error
    matches = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # The library ranks by likeness to prose, which can put a code page above valid Unicode for a table of names.
    match = min(matches, key=lambda each: not each.encoding.startswith("utf"), default=None)
    if match is None:
        raise DmlpError(f"{path} is not text in a known encoding. Save it as UTF-8 CSV, or name one with --encoding.")
    return str(match), match.encoding


def parse(text: str, path: Path, rate: Callable[[list[str]], int]) -> tuple[list[str], list[list[str]], list[int]]:
    """Header, columns and each row's line number. The header is the line, and delimiter, that `rate` likes best."""
    if "\0" in text:
        raise DmlpError(f"{path} is not plain text. Save it as UTF-8 CSV, or name its encoding with --encoding.")
    lines = io.StringIO(text, newline="")
    top = list(islice(lines, LINES_ABOVE_HEADER))
    splits = [
        (
            number,
            delimiter,
            [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))],
        )
        for number, line in enumerate(top)
        if line.strip()
        for delimiter in DELIMITERS
    ]
    if not splits:
        raise DmlpError(f"{path} is empty. A table needs a header such as id,label and a row for each image.")
    skipped, delimiter, header = max(splits, key=lambda split: (rate(split[2]), min(len(split[2]), 2)))

    lines.seek(sum(map(len, top[: skipped + 1])))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    cells: list[str] = []
    numbers: list[int] = []
    width = len(header)
    try:
        for row in reader:
            if row == header or not "".join(row).strip():
                continue
            numbers.append(skipped + 1 + reader.line_num)
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise DmlpError(
                        f"{path}, row {numbers[-1]}, has {len(row)} cells and the header has {width}. "
                        f"Put quotes around a cell that contains {delimiter!r}; each image takes one label."
                    )
                row = (row + [""] * width)[:width]
            cells += row
    except csv.Error as error:
        row_number = (numbers[-1] if numbers else skipped + 1) + 1
        raise DmlpError(f"{path}, from row {row_number}: {error}. Check for a stray quotation mark.") from error
    return _unescape(header), [_unescape(cells[column::width]) for column in range(width)], numbers


def write_csv(path: Path, columns: Mapping[str, Sequence[str]]) -> None:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\r\n")
    table.writerow(_escape(list(columns)))
    table.writerows(zip(*map(_escape, columns.values()), strict=True))
    content = text.getvalue()
    # Excel reads UTF-8 only after a byte-order mark, which plain ASCII is better without.
    path.write_bytes(content.encode("ascii" if content.isascii() else "utf-8-sig", errors="backslashreplace"))


def _escape(cells: Sequence[str]) -> Sequence[str]:
    """A leading apostrophe stops a spreadsheet from running a cell. Plain numbers need none."""
    if not _any_starts_with(cells, FORMULA_STARTS):
        return cells
    return [f"'{cell}" if cell[:1] in FORMULA_STARTS and FORMULA.match(cell) else cell for cell in cells]


def _unescape(cells: list[str]) -> list[str]:
    cells = list(map(str.strip, cells))
    if not _any_starts_with(cells, "'"):
        return cells
    return [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in cells]


def _any_starts_with(cells: Sequence[str], starts: Iterable[str]) -> bool:
    """One search of a whole column is far quicker than a look at each cell."""
    joined = "\0" + "\0".join(cells)
    return any(start in joined and f"\0{start}" in joined for start in starts)
