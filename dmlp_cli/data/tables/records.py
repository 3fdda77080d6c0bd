"""Tables that are not delimited text: Parquet, JSON Lines and Label Studio's export."""

import json
import math
from pathlib import Path
from typing import Any

from dmlp_cli.data.tables import label_studio_export
from dmlp_cli.data.tables.grid import Grid
from dmlp_cli.errors import DmlpError

LONGEST_LABEL_LIST = 32
BATCH_BYTES = 64 << 20


def read_parquet(path: Path) -> Grid:
    """Embeddings are passed over, and a Hugging Face image stands as its file name."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        schema = file.schema_arrow
        plain = [each.name for each in schema if not pa.types.is_struct(each.type) and "binary" not in str(each.type)]
        first = next(file.iter_batches(batch_size=1, columns=plain), None)
        names = [name for name in plain if first is None or _is_text(first[name][0].as_py())]
        images = [each.name for each in schema if pa.types.is_struct(each.type) and "path" in each.type.names]
        table = file.read([*names, *(f"{name}.path" for name in images)]).flatten()
    except pa.ArrowException as error:
        raise DmlpError(f"{path} is not a readable Parquet file ({error}). Export it again.") from error
    columns = {name: [as_text(cell) for cell in table[name].to_pylist()] for name in names}
    for name in images:
        # Beside a column of names, a second one would only make the ids ambiguous.
        paths = [as_text(cell) for cell in table[f"{name}.path"].to_pylist()]
        columns |= {name: paths} if all(paths) and paths not in columns.values() else {}
    for name, classes in class_names(schema.metadata or {}).items():
        named = {str(number): text.strip() for number, text in enumerate(classes)} | {"-1": ""}
        if name in columns:
            columns[name] = [named.get(cell.removesuffix(".0"), cell) for cell in columns[name]]
    return Grid(list(columns), list(columns.values()), list(range(1, file.metadata.num_rows + 1)))


def rows_to_read_at_once(file: Any, group: int) -> int:
    layout = file.metadata.row_group(group)
    return max(1, int(BATCH_BYTES * layout.num_rows // max(1, layout.total_byte_size)))


def read_class_names(path: Path) -> dict[str, list[str]]:
    import pyarrow.parquet as pq

    return class_names(pq.read_schema(path).metadata or {})


def class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Hugging Face stores class numbers, with -1 for no label, and keeps their names in the schema."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features") or {}
    return {
        name: feature.get("names") or []
        for name, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }


def parse_json(text: str, path: Path) -> Grid:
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
    if all(label_studio_export.is_task(record) for _, record in numbered):
        numbered = [(number, row) for number, task in numbered for row in label_studio_export.annotations(task)]
    names = list(dict.fromkeys(name for _, record in numbered for name in record))
    columns = [[as_text(record.get(name)) for _, record in numbered] for name in names]
    return Grid(names, columns, [number for number, _ in numbered])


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
    if isinstance(cell, list) and len(cell) == 1:
        return as_text(cell[0])
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else str(cell)
