"""A copy of a user's table in which some labels differ and some rows are left out. Nothing else changes."""

import io
import json
import re
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from dmlp_cli.data.classes import same_class
from dmlp_cli.data.tables import delimited, headers, label_studio_export, records, workbook
from dmlp_cli.data.tables.grid import Grid
from dmlp_cli.data.tables.one_hot import merge_class_columns
from dmlp_cli.data.tables.table import JSON_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, read_grid
from dmlp_cli.data.tables.text import as_bytes_like, read_text
from dmlp_cli.errors import DmlpError
from dmlp_cli.settings import TableOptions


@dataclass(frozen=True)
class Edits:
    source: Path
    grid: Grid
    columns: list[int]
    """The label's column, or the one for each class."""
    changes: dict[int, int | str]
    """By row: another row whose label cells it takes, which keeps their type and spelling, or else the new label."""
    removed: Collection[int]


def rewrite_table(
    source: Path, options: TableOptions, labels: Mapping[int, str], out: Path, removed: Collection[int] = ()
) -> None:
    """`labels` has the new label of some rows, which count from 0 as `read_table` gives them."""
    edits, suffix = _plan(source, options, labels, removed) if labels or removed else None, source.suffix.lower()
    if not (edits and (edits.changes or removed)):
        shutil.copyfile(source, out)
    elif suffix in PARQUET_SUFFIXES:
        _rewrite_parquet(edits, out)
    elif suffix in WORKBOOK_SUFFIXES:
        _rewrite_workbook(edits, options, out)
    else:
        text = read_text(source, options.encoding)
        text = _rewrite_json(edits, text) if suffix in JSON_SUFFIXES else _rewrite_delimited(edits, text, options)
        out.write_bytes(as_bytes_like(text, source, options.encoding))


def _plan(source: Path, options: TableOptions, labels: Mapping[int, str], removed: Collection[int]) -> Edits:
    grid = read_grid(source, options)
    if label_studio_export.is_export(grid):
        raise DmlpError(f"{source} is Label Studio's export, which is not written back. Use --format label-studio.")
    merged = merge_class_columns(grid, source, options)
    label_at = headers.choose(merged.header, "label", options, source)
    carried = set(map(id, merged.columns))
    columns = (
        [label_at] if merged is grid else [at for at, cells in enumerate(grid.columns) if id(cells) not in carried]
    )
    present = merged.columns[label_at]
    donors = dict(zip(reversed(present), range(len(present) - 1, -1, -1), strict=True))
    for label in set(labels.values()) - donors.keys():
        if like := next((name for name in donors if same_class(name, label)), None):
            donors[label] = donors[like]
        elif merged is not grid:
            raise DmlpError(f"{source} has a column for each class, and marks no row as {label!r}. Mark one first.")
    changes = {row: donors.get(label, label) for row, label in labels.items() if not same_class(label, present[row])}
    return Edits(source, grid, columns, changes, removed)


def _in_file(edits: Edits, first_row: list[str]) -> list[int]:
    """The label's columns as the file has them. A table without a header has lost its empty ones."""
    shown = [column[0] for column in edits.grid.columns]
    if first_row[: len(shown)] == shown[: len(first_row)]:
        return edits.columns
    filled = [at for at, cell in enumerate(first_row) if cell]
    return [filled[at] if len(filled) == len(shown) else at for at in edits.columns]


def _rewrite_delimited(edits: Edits, text: str, options: TableOptions) -> str:
    delimiter, skipped = delimited.layout(text, partial(headers.rate, options=options))
    lines, numbers = list(io.StringIO(text, newline="")), edits.grid.row_numbers
    # A quoted cell can run over several lines. A row is numbered by its last.
    ends = [number for number, _ in delimited.rows(lines[skipped:], delimiter, skipped, edits.source)]
    start_of = dict(zip(ends, [skipped, *ends], strict=False))

    def pieces(row: int) -> tuple[list[str], str, str]:
        record = "".join(lines[start_of[numbers[row]] : numbers[row]])
        return delimited.as_written(record, delimiter)

    columns = _in_file(edits, [cell.strip().strip('"') for cell in pieces(0)[0]])
    rewritten = {}
    for row, change in edits.changes.items():
        cells, between, ending = pieces(row)
        donor = None if isinstance(change, str) else pieces(change)[0]
        cells += [""] * (max(columns) + 1 - len(cells))
        for at in columns:
            cells[at] = delimited.as_cell(str(change), delimiter) if donor is None else "".join(donor[at : at + 1])
        rewritten[numbers[row]] = between.join(cells) + ending
    for number, record in (rewritten | {numbers[row]: "" for row in edits.removed}).items():
        lines[start_of[number] : number] = [record, *[""] * (number - start_of[number] - 1)]
    return "".join(lines)


def _rewrite_json(edits: Edits, text: str) -> str:
    decoder, spans, end = json.JSONDecoder(), [], 0
    for _ in edits.grid.row_numbers:
        start = text.index("{", end)
        record, end = decoder.raw_decode(text, start)
        spans.append((start, end, record))
    names, parts, is_ascii = [edits.grid.header[at] for at in edits.columns], [text[: spans[0][0]]], text.isascii()
    for row, (start, end, record) in enumerate(spans):
        if row not in edits.removed:
            parts += [text[spans[row - 1][1] : start]] * (len(parts) > 1)  # the comma or line end before it
            parts.append(text[start:end])
        if row in edits.changes and row not in edits.removed:
            change = edits.changes[row]
            values = {name: change if isinstance(change, str) else spans[change][2].get(name) for name in names}
            parts[-1] = _with_values(parts[-1], record, values, is_ascii)
    return "".join([*parts, text[spans[-1][1] :]])


def _with_values(text: str, record: dict[str, Any], values: dict[str, Any], is_ascii: bool) -> str:
    """A JSON object with these members' values replaced where they stand, so that its other text stays."""
    decoder, parts, done, at = json.JSONDecoder(), [], 0, 0
    dump = partial(json.dumps, ensure_ascii=is_ascii)
    for _ in record:
        name, at = decoder.raw_decode(text, text.index('"', at))
        start = re.compile(r"[^\s:]").search(text, at).start()  # type: ignore[union-attr]
        at = decoder.raw_decode(text, start)[1]
        if name in values:
            parts += [text[done:start], dump(values[name])]
            done = at
    added = [f", {dump(name)}: {dump(value)}" for name, value in values.items() if name not in record]
    return "".join([*parts, text[done:at], *added, text[at:]])


def _rewrite_workbook(edits: Edits, options: TableOptions, out: Path) -> None:
    import openpyxl

    title, rows = workbook.table_sheet(edits.source, partial(headers.rate, options=options))
    numbers = edits.grid.row_numbers
    book = openpyxl.load_workbook(edits.source, rich_text=True, keep_vba=edits.source.suffix.lower() == ".xlsm")
    values, sheet = openpyxl.load_workbook(edits.source, data_only=True)[title], book[title]
    for at in _in_file(edits, dict(rows)[numbers[0]]):
        for row, change in edits.changes.items():
            cell = sheet.cell(numbers[row], at + 1)
            cell.value = change if isinstance(change, str) else values.cell(numbers[change], at + 1).value
            if isinstance(cell.value, str):
                cell.data_type = "s"  # or a name that starts with = would be a formula
    _remove_rows(book, sheet, [numbers[row] for row in edits.removed])
    book.save(out)


def _remove_rows(book: Any, sheet: Any, numbers: list[int]) -> None:
    """Formulas, links and merged cells would not follow rows that move up. With any of them, the rows are emptied."""
    cells = (cell for each in book.worksheets for row in each.iter_rows() for cell in row)
    is_fixed = numbers and (sheet.merged_cells.ranges or any(cell.data_type == "f" or cell.hyperlink for cell in cells))
    for number in sorted(numbers, reverse=True):
        if not is_fixed:
            sheet.delete_rows(number)
        for cell in sheet[number] if is_fixed else ():
            if cell.value is not None:
                cell.value = cell.hyperlink = None


def _rewrite_parquet(edits: Edits, out: Path) -> None:
    """A few rows at a time, since the file may hold the images too."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pq.ParquetFile(edits.source)
    schema, replaced = file.schema_arrow, {}
    for name in (edits.grid.header[at] for at in edits.columns):
        old, classes = file.read([name])[0], records.class_names(schema.metadata or {}).get(name, [])
        before = old.to_pylist()
        after, kind = list(before), getattr(old.type, "value_type", old.type)
        try:
            for row, change in edits.changes.items():
                if isinstance(change, int):
                    after[row] = before[change]
                else:
                    after[row] = pa.scalar(classes.index(change) if classes else change).cast(kind).as_py()
            replaced[name] = pa.array(after, old.type)
        except (ValueError, pa.ArrowException) as error:
            raise DmlpError(f"The column {name!r} of {edits.source} cannot hold a new label: {error}.") from error
    codec = file.metadata.row_group(0).column(0).compression.replace("UNCOMPRESSED", "NONE")
    with pq.ParquetWriter(out, schema, compression=codec) as writer:
        start = 0
        for group in range(file.num_row_groups):
            for batch in file.iter_batches(records.rows_to_read_at_once(file, group), [group]):
                for name, column in replaced.items():
                    at = schema.get_field_index(name)
                    batch = batch.set_column(at, schema.field(at), column[start : start + len(batch)])
                kept = [row not in edits.removed for row in range(start, start + len(batch))]
                writer.write_batch(batch if all(kept) else batch.filter(pa.array(kept)))
                start += len(batch)
