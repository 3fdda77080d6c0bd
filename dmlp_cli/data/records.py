"""Tables that are not delimited text: Parquet, JSON Lines and Label Studio's export."""

import json
import math
from pathlib import Path
from typing import Any

from dmlp_cli.data import label_studio
from dmlp_cli.errors import DmlpError

Columns = tuple[list[str], list[list[str]], list[int]]
LONGEST_LABEL_LIST = 32


def read_parquet(path: Path) -> Columns:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        first = next(file.iter_batches(batch_size=1), None)
        names = [name for name in file.schema_arrow.names if first is None or _is_text(first[name][0].as_py())]
        table = file.read(names)
    except pa.ArrowException as error:
        raise DmlpError(f"{path} is not a readable Parquet file ({error}). Export it again.") from error
    columns = [[as_text(cell) for cell in column.to_pylist()] for column in table.columns]
    return names, columns, list(range(1, table.num_rows + 1))


def parse_json(text: str, path: Path) -> Columns:
    """A JSON array of objects, or one object a line."""
    is_array = text.lstrip().startswith("[")
    numbered: list[tuple[int, Any]] = []
    for number, line in enumerate([text] if is_array else text.split("\n"), 1):
        try:
            if line.strip():
                numbered.append((number, json.loads(line)))
        except ValueError as error:
            where = "" if is_array else f", row {number},"
            raise DmlpError(f"{path}{where} is not valid JSON ({error}). Export it again.") from error
    if is_array:
        numbered = list(enumerate(numbered[0][1], 1))
    for number, record in numbered:
        if not isinstance(record, dict):
            raise DmlpError(f'{path}, row {number}, is not an object such as {{"id": "1.jpg", "label": "cat"}}.')
    if any(label_studio.is_task(record) for _, record in numbered):
        numbered = [(number, row) for number, task in numbered for row in label_studio.verdicts(task)]
    names = list(dict.fromkeys(name for _, record in numbered for name in record))
    columns = [[as_text(record.get(name)) for _, record in numbered] for name in names]
    return names, columns, [number for number, _ in numbered]


def _is_text(cell: object) -> bool:
    """Whether a column's first cell looks like something other than an embedding or an image."""
    if isinstance(cell, list):
        return len(cell) <= LONGEST_LABEL_LIST and not any(isinstance(item, float) for item in cell)
    return not isinstance(cell, bytes | dict)


def as_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or cell == [] or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, list):
        return as_text(cell[0]) if len(cell) == 1 else json.dumps(cell, ensure_ascii=False, default=str)
    return str(cell)
