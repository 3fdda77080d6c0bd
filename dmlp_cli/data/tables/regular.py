"""Long CSV tables that need no repair, which Arrow reads three times as fast as the csv module."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from dmlp_cli.data.tables.grid import Grid, RateHeader

# Below this, importing Arrow takes longer than it saves.
FEWEST_CHARACTERS = 1_000_000


def read_regular(text: str, delimiter: str, rate: RateHeader) -> Grid | None:
    """None unless the first line is a header, every other line is a full row, and no cell is quoted."""
    if len(text) < FEWEST_CHARACTERS or '"' in text:
        return None
    first_line = re.match(r"[^\r\n]*", text)
    header = [name.strip() for name in first_line[0].split(delimiter)] if first_line else []
    if not rate(header) or sum(map(bool, header)) < 2:
        return None
    from pyarrow import ArrowInvalid, csv, dictionary, int32, py_buffer, string

    names = [str(number) for number in range(len(header))]
    try:
        table = csv.read_csv(
            py_buffer(text.rstrip("\r\n").encode()),
            csv.ReadOptions(column_names=names, skip_rows=1),
            csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, dictionary(int32(), string()))),
        )
    except ArrowInvalid:
        return None
    columns = list(_as_lists(table))
    if "" in columns[0] or header[0] in columns[0]:  # there may be empty rows, or the header again
        return None
    return Grid(header, columns, list(range(2, len(table) + 2)))


def _as_lists(table: Any) -> Iterator[list[str]]:
    """Equal cells share one string, which saves memory and makes every later lookup quicker."""
    for column in table.columns:
        coded = column.combine_chunks()
        texts, places = list(map(str.strip, coded.dictionary.to_pylist())), np.from_dlpack(coded.indices).astype(int)
        yield texts if len(texts) == len(coded) else np.array(texts, object)[places].tolist()
