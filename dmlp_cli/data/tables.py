"""Label tables: find the id and label columns, whatever the file format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dmlp_cli.data import delimited, records
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions

# The first name of each wins when a table has several.
ID_HEADERS = (
    "id", "imageid", "image", "imagename", "imagepath", "imagefile", "img", "imgid", "imgname", "imgpath",
    "file", "fileid", "filename", "filepath", "fname", "path", "photo", "photoid", "idcode",
)  # fmt: skip
LABEL_HEADERS = (
    "label", "labels", "labelname", "labelid", "class", "classname", "classid", "classlabel",
    "category", "categoryname", "categoryid", "target", "y",
)  # fmt: skip
LIST_CELL = re.compile(r"""[\[({]\s*(?:(["']).*\1\s*[, ]\s*["'].*|\d+(?:\s*[, ]\s*\d+)+\s*)[\])}]""")
SEPARATORS = re.compile(r"\s*[|;,\n]\s*|(?<=\d) +(?=\d)")
WORKBOOKS = (".xls", ".xlsx", ".xlsm", ".ods", ".numbers")


@dataclass(frozen=True)
class Table:
    """Every cell is text. A blank label means that the row has none."""

    path: Path
    ids: list[str]
    labels: list[str]
    row_numbers: list[int]
    extra: dict[str, list[str]]
    headers: tuple[str, str]
    encoding: str | None

    def where(self, index: int) -> str:
        return f"{self.path}, row {self.row_numbers[index]}"


def read_table(path: Path, options: TableOptions = TableOptions(), reporter: Reporter = Reporter()) -> Table:
    return read_tables([path], options, reporter)[0]


def read_tables(paths: Sequence[Path], options: TableOptions, reporter: Reporter = Reporter()) -> list[Table]:
    """A column named in `options` is used in each table that has it, and must be in at least one."""
    tables = [_read(path, options) for path in paths]
    for table in tables:
        if not options.encoding and table.encoding and not table.encoding.startswith("utf"):
            reporter.note(f"Reading {table.path} as {table.encoding}. If names look wrong, set --encoding.")
    for position, wanted in enumerate((options.id_column, options.label_column)):
        if wanted and tables and not any(_plain(table.headers[position]) == _plain(wanted) for table in tables):
            names = [*tables[0].headers, *tables[0].extra]
            raise DmlpError(f"{tables[0].path} has no column {wanted!r}. Its columns are {some_of(names, 20)}.")
    return tables


def _read(path: Path, options: TableOptions) -> Table:
    def rate(header: list[str]) -> int:
        has_id = bool(_candidates(header, options.id_column, ID_HEADERS))
        has_label = bool(_candidates(header, options.label_column, LABEL_HEADERS))
        return (has_id + has_label) * (len(header) > 1)

    suffix, encoding = path.suffix.lower(), None
    if not path.is_file():
        raise DmlpError(f"There is no table {path}. Check the path.")
    if suffix in WORKBOOKS:
        raise DmlpError(f"{path} is a spreadsheet workbook. Save the sheet as CSV and pass that file.")
    if suffix in (".parquet", ".pq"):
        header, columns, numbers = records.read_parquet(path)
    else:
        text, encoding = delimited.decode(path, options.encoding)
        is_json = suffix in (".json", ".jsonl", ".ndjson")
        header, columns, numbers = records.parse_json(text, path) if is_json else delimited.parse(text, path, rate)

    id_at = _choose(header, options.id_column, ID_HEADERS, path, "id")
    label_at = _choose(header, options.label_column, LABEL_HEADERS, path, "label")
    if id_at == label_at:
        raise DmlpError(f"{path}: {header[id_at]!r} cannot be both the id and the label. Check --label-column.")
    if not numbers:
        raise DmlpError(f"{path} has a header and no rows.")
    extra: dict[str, list[str]] = {}
    for at, (name, column) in enumerate(zip(header, columns, strict=True)):
        if at not in (id_at, label_at) and (name or any(column)):
            extra[unused_name(name or f"column_{at + 1}", extra)] = column
    table = Table(path, columns[id_at], columns[label_at], numbers, extra, (header[id_at], header[label_at]), encoding)
    if "" in table.ids:
        raise DmlpError(f"{table.where(table.ids.index(''))}, has no id. Fill it in or delete the row.")
    _refuse_multiple_labels(table)
    return table


def unused_name(name: str, taken: Sequence[str] | dict[str, list[str]]) -> str:
    plain = {_plain(other) for other in taken}
    while _plain(name) in plain:
        name += "_original"
    return name


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def _candidates(header: list[str], wanted: str | None, usual: Sequence[str]) -> list[int]:
    plain = [_plain(name) for name in header]
    for names in ([_plain(wanted)] if wanted else [], usual[:1], usual):
        if found := [at for at, name in enumerate(plain) if name in names]:
            return found
    return []


def _choose(header: list[str], wanted: str | None, usual: Sequence[str], path: Path, role: str) -> int:
    found = _candidates(header, wanted, usual)
    if len(found) == 1:
        return found[0]
    if found:
        names = some_of([header[at] for at in found])
        raise DmlpError(f"{path} has several columns that could hold the {role}: {names}. Choose with --{role}-column.")
    raise DmlpError(
        f"{path} has no column recognised as the {role}; its columns are {some_of(header, 20)}. "
        f"Name one with --{role}-column, or give the table the header id,label."
    )


def _refuse_multiple_labels(table: Table) -> None:
    """A cell holds several labels if it is a list, or if it splits into names that also stand alone."""
    names = dict.fromkeys(table.labels)
    for name in names:
        parts = SEPARATORS.split(name)
        if LIST_CELL.fullmatch(name) or (len(parts) > 1 and all(part and part in names for part in parts)):
            raise DmlpError(
                f"{table.where(table.labels.index(name))}, has several labels: {name!r}. "
                "dmlp takes one label for each image. Keep one, or leave the cell blank."
            )
