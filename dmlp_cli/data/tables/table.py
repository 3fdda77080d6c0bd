"""Label tables: find the id and label columns, whatever the file format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dmlp_cli.data import lfs
from dmlp_cli.data.images.sources import Folder
from dmlp_cli.data.tables import delimited, headers, label_studio_export, records, split_tables
from dmlp_cli.data.tables.grid import Grid
from dmlp_cli.data.tables.label_column import Labelled, find_labels
from dmlp_cli.data.tables.one_hot import merge_class_columns
from dmlp_cli.data.tables.text import read_text
from dmlp_cli.data.tables.workbook import read_workbook
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions

LIST_CELL = re.compile(r"""[\[({]\s*(?:(["']).*\1\s*[, ]\s*["'].*|\d+(?:\s*[, ]\s*\d+)+\s*)[\])}]""")
SEPARATORS = re.compile(r"\s*[|;,\n]\s*|(?<=\d) +(?=\d)")
WORKBOOK_SUFFIXES, PARQUET_SUFFIXES = (".xlsx", ".xlsm"), (".parquet", ".pq")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
REJECTIONS = ("drop", "dropped", "reject", "rejected")
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")


@dataclass(frozen=True)
class Table:
    """Every cell is text. A blank label means that the row has none."""

    path: Path
    ids: list[str]
    labels: list[str]
    row_numbers: list[int]
    extra: dict[str, list[str]]
    headers: tuple[str, str]
    other_ids: tuple[str, ...] = ()
    """The columns of `extra` that may name the images in place of `ids`. Only the images can tell."""
    files: Sequence[Path] = ()
    """Each row's own table, where `path` is a folder of them."""

    def column(self, *names: str) -> list[str] | None:
        """The first of these other columns that it has, whatever their case or punctuation."""
        return headers.named(self.extra, *names)

    def where(self, index: int) -> str:
        return f"{self.files[index] if self.files else self.path}, row {self.row_numbers[index]}"

    def with_ids_from(self, header: str) -> Table:
        """With its ids settled as this column. The column that held them is carried."""
        if header == self.headers[0]:
            return replace(self, other_ids=())
        extra = {self.headers[0]: self.ids} | self.extra
        ids = extra.pop(header)
        return _checked(replace(self, ids=ids, extra=extra, headers=(header, self.headers[1]), other_ids=()))


def read_table(path: Path, options: TableOptions = TableOptions(), reporter: Reporter = Reporter()) -> Table:
    return read_tables([path], options, reporter)[0]


def read_tables(
    paths: Sequence[Path], options: TableOptions, reporter: Reporter = Reporter(), votes: Path | None = None
) -> list[Table]:
    """A column named in `options` is used in each table that has it, and must be in at least one.

    A folder stands for the tables in its splits' folders.
    """
    tables = [_read(path, options, reporter, path is votes) for path in paths]
    for position, wanted in enumerate((options.id_column, options.label_column)):
        if wanted and tables and headers.plain(wanted) not in [headers.plain(t.headers[position]) for t in tables]:
            names = [*tables[0].headers, *tables[0].extra]
            raise DmlpError(f"{tables[0].path} has no column {wanted!r}. Its columns are {some_of(names, 20)}.")
    return tables


def read_grid(path: Path, options: TableOptions) -> Grid:
    suffix, rate = path.suffix.lower(), partial(headers.rate, options=options)
    if not path.is_file():
        raise DmlpError(f"There is no table {path}. Check the path.")
    lfs.refuse_pointer(path)
    if suffix in OTHER_WORKBOOKS:
        raise DmlpError(f"dmlp does not read {suffix} workbooks. Save {path} as .xlsx or CSV and pass that file.")
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(path, rate)
    if suffix in PARQUET_SUFFIXES:
        return records.read_parquet(path)
    text = read_text(path, options.encoding)
    is_json = suffix in JSON_SUFFIXES
    return records.parse_json(text, path) if is_json else delimited.parse(text, path, rate)


def declared_classes(path: Path) -> dict[str, list[str]]:
    """The class names of each column that the file itself declares as labels."""
    return records.read_class_names(path) if path.suffix.lower() in PARQUET_SUFFIXES else {}


def read_split_tables(folder: Path, options: TableOptions) -> dict[str, Labelled]:
    """By their paths in the folder."""
    paths = {name: folder / name for name in split_tables.tables_in(Folder(folder))}
    return {
        name: find_labels(read_grid(path, options), path, options, list(declared_classes(path)))
        for name, path in paths.items()
    }


def as_table(grid: Grid, path: Path, id_at: int, label_at: int, files: Sequence[Path] = ()) -> Table:
    header, columns, numbers = grid
    if not numbers:
        raise DmlpError(f"{path} has a header and no rows.")
    extra: dict[str, list[str]] = {}
    for at, (name, column) in enumerate(zip(header, columns, strict=True)):
        if at not in (id_at, label_at) and (name or any(column)):
            extra[headers.unused_name(name or f"column_{at + 1}", extra)] = column
    names = (header[id_at], header[label_at])
    table = _checked(Table(path, columns[id_at], columns[label_at], numbers, extra, names, files=files))
    refuse_multiple_labels(table)
    return table


def _checked(table: Table) -> Table:
    if "" in table.ids:
        raise DmlpError(f"{table.where(table.ids.index(''))}, has no id. Fill it in or delete the row.")
    return table


def _read(path: Path, options: TableOptions, reporter: Reporter, as_votes: bool) -> Table:
    if path.is_dir():
        parts = read_split_tables(path, options)
        files = [file for name, part in parts.items() for file in [path / name] * len(part.labels)]
        return as_table(split_tables.join_tables(parts, path, options), path, 0, 1, files)
    grid = read_grid(path, options)
    if label_studio_export.is_export(grid):
        grid = label_studio_export.verdicts(grid, path, options, reporter, as_votes)
    elif "action" in map(headers.plain, grid.header) and not headers.candidates(grid.header, "label", options):
        grid = _with_blank_labels(grid, path, options)
    else:
        grid = merge_class_columns(grid, path, options)
    is_named = bool(options.id_column) and headers.plain(options.id_column or "") in map(headers.plain, grid.header)
    id_at = headers.choose(grid.header, "id", options, path) if is_named else _likeliest_ids(grid, path)
    label_at = headers.choose(grid.header, "label", options, path)
    if id_at == label_at:
        raise DmlpError(f"{path}: {grid.header[id_at]!r} cannot be both the id and the label. Check --label-column.")
    table = as_table(grid, path, id_at, label_at)
    return table if is_named else replace(table, other_ids=headers.other_ids(table.extra))


def _likeliest_ids(grid: Grid, path: Path) -> int:
    """Until the images tell: a column without blanks, called `id` or else holding file names."""
    names = list(map(headers.plain, grid.header))
    usual = [at for at, name in enumerate(names) if name in headers.USUAL["id"]]
    if len(usual) < 2 or names.count("id") > 1:
        return headers.choose(grid.header, "id", TableOptions(), path)
    columns = grid.columns
    return min(usual, key=lambda at: ("" in columns[at], names[at] != "id", not headers.holds_images(columns[at])))


def _with_blank_labels(grid: Grid, path: Path, options: TableOptions) -> Grid:
    """A table that only rejects rows needs no column of labels."""
    actions = grid.columns[list(map(headers.plain, grid.header)).index("action")]
    if not any(action.lower() in REJECTIONS for action in actions):
        return merge_class_columns(grid, path, options)
    return Grid([*grid.header, "label"], [*grid.columns, [""] * len(actions)], grid.row_numbers)


def refuse_multiple_labels(table: Table) -> None:
    """A cell holds several labels if it is a list, or if it splits into names that also stand alone."""
    names = dict.fromkeys(table.labels)
    for name in names:
        parts = SEPARATORS.split(name)
        if LIST_CELL.fullmatch(name) or (len(parts) > 1 and all(part and part in names for part in parts)):
            raise DmlpError(
                f"{table.where(table.labels.index(name))}, has several labels: {name!r}. "
                "dmlp takes one label for each image. Keep one, or leave the cell blank."
            )
