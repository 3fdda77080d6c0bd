"""Edits to delimited text and JSON, which leave every other byte as it is."""

import io
import json
import re
from functools import partial
from typing import Any

from dmlp_cli.data.tables import delimited, headers
from dmlp_cli.data.tables.edits import Edits


def rewrite_delimited(edits: Edits, text: str) -> str:
    delimiter, skipped = delimited.layout(text, partial(headers.rate, options=edits.options))
    lines, numbers = list(io.StringIO(text, newline="")), edits.grid.row_numbers
    # A quoted cell can run over several lines. A row is numbered by its last.
    rows = list(delimited.rows(lines[skipped:], delimiter, skipped, edits.source))
    ends = [number for number, _ in rows]
    start_of = dict(zip(ends, [skipped, *ends], strict=False))

    def pieces(row: int) -> tuple[list[str], str, str]:
        record = "".join(lines[start_of[numbers[row]] : numbers[row]])
        return delimited.as_written(record, delimiter)

    places = edits.places(rows)
    columns = [places[at] for at in edits.columns]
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


def rewrite_json(edits: Edits, text: str) -> str:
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
        if row in edits.changes:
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
