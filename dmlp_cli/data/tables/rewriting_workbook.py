"""Edits to a workbook, made in the XML of the cells concerned so that pictures, charts and cached values stay."""

import io
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from xml.sax.saxutils import escape
from zipfile import ZipFile

from dmlp_cli.data.tables import headers, sheet_xml, workbook
from dmlp_cli.data.tables.edits import Edits
from dmlp_cli.data.tables.grid import Row
from dmlp_cli.data.tables.sheet_xml import Cell, area, attribute, cell_name, element, with_attribute
from dmlp_cli.data.tables.workbook_parts import Parts
from dmlp_cli.errors import DmlpError

Place = tuple[int, int]
"""A cell's row, from 1, and its column, from 0."""
NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")
SINGLE_REFERENCE = re.compile(r"(?<![\w!:$.])\$?([A-Z]{1,3})\$?(\d+)(?![\w:(!])")


class _NotWhole(Exception):
    """Its message is the cause."""


def rewrite_workbook(edits: Edits, out: Path) -> None:
    try:
        with ZipFile(edits.source) as archive:
            content = _rewritten(edits, Parts(archive))
    except _NotWhole as error:
        raise DmlpError(
            f"{edits.source} cannot be corrected and stay whole: {error}. Change that, or save the sheet as CSV, "
            "and run dmlp purify again. The corrected labels are also in the purified folder's labels.csv."
        ) from error
    out.write_bytes(content)


def _rewritten(edits: Edits, parts: Parts) -> bytes:
    title, rows = workbook.table_sheet(edits.source, partial(headers.rate, options=edits.options))
    sheet, numbers, places = parts.text(parts.sheets[title]), edits.grid.row_numbers, edits.places(rows)
    removed, texts, donors = {numbers[row] for row in edits.removed}, {}, {}
    for (row, change), at in product(edits.changes.items(), edits.columns):
        texts[numbers[row], places[at]] = change if isinstance(change, str) else edits.grid.columns[at][change]
        if isinstance(change, int):
            donors[numbers[row], places[at]] = (numbers[change], places[at])
    touched = removed | {number for number, _ in (*texts, *donors.values())}
    cells = {
        (number, cell.column): cell
        for number, row in sheet_xml.rows(sheet)
        if number in touched
        for cell in sheet_xml.cells(number, row)
    }
    formats, prefix = parts.number_formats(), next(sheet_xml.rows(sheet))[1]["prefix"]
    new = {place: _cell(prefix, place, _style(cell)) for place, cell in cells.items() if cell.row in removed}
    for place, text in texts.items():
        new[place] = _label_cell(prefix, place, text, cells.get(place), cells.get(donors.get(place, (0, 0))), formats)

    formulas = list(sheet_xml.formulas(sheet))
    _check_areas(sheet, formulas, cells, texts, removed)
    _check_references(formulas, _key_columns(edits, places), set(numbers), new)
    gone = sorted(removed) if removed and parts.can_rows_move() else []
    if parts.has_formulas():
        parts.recalculate_on_opening()
    if any((cell.row, cell.column) in new for cell, _ in formulas):
        parts.drop_calculation_chain()
    sheet = _with_cells(sheet, new | _unshared(formulas, new))
    parts.edited[parts.sheets[title]] = _moved_up(sheet, gone) if gone else _without_links(sheet, removed)
    parts.save(file := io.BytesIO())
    _check_result(rows, workbook.visible_sheets(file)[title], texts, removed)
    return file.getvalue()


def _style(cell: Cell | None) -> int:
    return int(attribute(cell.xml, "s") or 0) if cell else 0


def _cell(prefix: str, place: Place, style: int, kind: str = "", body: str = "") -> str:
    attributes = f' s="{style}"' * bool(style) + f' t="{kind}"' * bool(kind)
    return f'<{prefix}c r="{cell_name(*place)}"{attributes}>{body}</{prefix}c>'


def _label_cell(prefix: str, place: Place, text: str, old: Cell | None, donor: Cell | None, formats: list[str]) -> str:
    """A donor's number, date or flag keeps its type if it reads the same here. Any other label is text."""
    style = _style(old)
    if not text:
        return _cell(prefix, place, style)
    if donor and (kind := attribute(donor.xml, "t")) in ("", "n", "b", "d"):
        is_alike = formats[style : style + 1] == formats[_style(donor) : _style(donor) + 1]
        if is_alike or not style:
            value = f"<{prefix}v>{donor.value}</{prefix}v>"
            return _cell(prefix, place, style if is_alike else _style(donor), kind, value)
    if NOT_IN_XML.search(text):
        raise _NotWhole(f"the label {text!r} has a character that a cell cannot hold")
    escaped = escape(text, {"\r": "&#13;"})
    body = f'<{prefix}is><{prefix}t xml:space="preserve">{escaped}</{prefix}t></{prefix}is>'
    return _cell(prefix, place, style, "inlineStr", body)


def _check_areas(
    sheet: str, formulas: list[tuple[Cell, str]], cells: dict[Place, Cell], texts: dict[Place, str], removed: set[int]
) -> None:
    """Merged cells and array formulas hold one thing for several cells, which cannot change in part."""
    areas = [(attribute(found, "ref"), "merged") for found in element("mergeCell").finditer(sheet)]
    for cell, _ in formulas:
        if (formula := cell.formula) and attribute(formula, "t") in ("array", "dataTable"):
            areas.append((attribute(formula, "ref") or cell.name, "one array formula"))
    columns = {column for _, column in texts}
    for reference, kind in areas:
        rows, across = area(reference)
        changed = [place for place in product(rows, columns) if place[1] in across and place in texts]
        emptied = sum(row in removed for row in rows)
        is_whole = len(rows) == 1 and changed == [(rows[0], across[0])] and (kind == "merged" or len(across) == 1)
        first = cells.get((rows[0], across[0]))
        is_held = kind != "merged" or (first and first.row in removed and first.has_value)
        if (changed and not is_whole) or (is_held and 0 < emptied < len(rows)):
            raise _NotWhole(f"the cells {reference} are {kind}, and only some of them change")


def _key_columns(edits: Edits, places: list[int]) -> set[int]:
    header = edits.grid.header
    splits = [at for at, name in enumerate(header) if headers.plain(name) == "split"]
    return {places[at] for at in (*headers.candidates(header, "id", edits.options), *edits.columns, *splits)}


def _check_references(
    formulas: list[tuple[Cell, str]], columns: set[int], numbers: set[int], new: Mapping[Place, str]
) -> None:
    """An id, label or split such as `=B2` would follow an edit to another row once the workbook is recalculated."""
    edited = {cell_name(*place) for place in new}
    for cell, text in formulas:
        if cell.column in columns and cell.row in numbers and (cell.row, cell.column) not in new:
            for letters, number in SINGLE_REFERENCE.findall(QUOTED.sub("", text)):
                if int(number) != cell.row and letters + number in edited:
                    raise _NotWhole(f"the formula in {cell.name} reads {letters}{number}, which changes")


def _unshared(formulas: list[tuple[Cell, str]], new: Mapping[Place, str]) -> dict[Place, str]:
    """The cells of a shared formula whose first cell is replaced, each with a formula of its own."""
    lost, cells = set(), {}
    for cell, text in formulas:
        if (formula := cell.formula) and (group := attribute(formula, "si")):
            if (cell.row, cell.column) in new:
                lost |= {group} if formula["body"] else set()
            elif group in lost:
                own = f"<{formula['prefix']}f>{escape(text[1:])}</{formula['prefix']}f>"
                cells[cell.row, cell.column] = cell.xml[0].replace(formula[0], own)
    return cells


def _with_cells(sheet: str, new: Mapping[Place, str]) -> str:
    by_row: dict[int, dict[int, str]] = {}
    for (number, column), xml in new.items():
        by_row.setdefault(number, {})[column] = xml

    def rebuilt() -> Iterator[tuple[re.Match[str], str]]:
        for number, row in sheet_xml.rows(sheet):
            if number in by_row:
                old = list(sheet_xml.cells(number, row))
                cells = {cell.column: cell.xml[0] for cell in old} | by_row[number]
                # `spans` is only a hint, which a new cell may break.
                head = with_attribute(row[0][: old[0].xml.start()], "spans", None)
                yield row, head + "".join(cells[at] for at in sorted(cells)) + row[0][old[-1].xml.end() :]

    return _spliced(sheet, rebuilt())


def _moved_up(sheet: str, gone: list[int]) -> str:
    """Without the rows `gone`. A row takes its height and style with it."""

    def moved(found: re.Match[str]) -> str:
        return f"{found[1]}{int(found[2]) - bisect_left(gone, int(found[2]) + 1)}"

    place, removed = re.compile(r"""(<(?:\w+:)?(?:row|c)\b[^>]*?\sr\s*=\s*["'][A-Z]*)(\d+)"""), set(gone)
    rows = (
        (row, "" if number in removed else place.sub(moved, with_attribute(row[0], "r", number)))
        for number, row in sheet_xml.rows(sheet)
    )
    return re.sub(r"""(dimension ref=["'][A-Z]+\d+:[A-Z]+)(\d+)""", moved, _spliced(sheet, rows), count=1)


def _without_links(sheet: str, emptied: set[int]) -> str:
    """A link would outlast its cell's text, and some readers show its address instead."""
    links = element("hyperlink").finditer(sheet)
    sheet = _spliced(sheet, ((link, "") for link in links if emptied.issuperset(area(attribute(link, "ref"))[0])))
    return element("hyperlinks").sub(lambda found: found[0] if (found["body"] or "").strip() else "", sheet)


def _spliced(text: str, replacements: Iterator[tuple[re.Match[str], str]]) -> str:
    pieces, done = [], 0
    for found, replacement in replacements:
        pieces += [text[done : found.start()], replacement]
        done = found.end()
    return "".join([*pieces, text[done:]])


def _check_result(before: list[Row], after: list[Row], texts: dict[Place, str], removed: set[int]) -> None:
    """The copy must read as the original does, but for the edits."""
    read, columns = iter(after), {column for _, column in texts}
    for number, cells in before:
        if number not in removed:
            wanted = dict(enumerate(cells)) | {at: texts[number, at].strip() for at in columns if (number, at) in texts}
            found = {at: cell for at, cell in enumerate(next(read, (0, []))[1]) if cell}
            if found != {at: cell for at, cell in wanted.items() if cell}:
                raise _NotWhole(f"row {number} would not read back as it should")
