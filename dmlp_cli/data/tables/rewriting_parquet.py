"""Edits to a Parquet file, which keep its schema."""

from itertools import pairwise
from pathlib import Path
from typing import Any

from dmlp_cli.data.tables import records
from dmlp_cli.data.tables.edits import Edits
from dmlp_cli.errors import DmlpError


def rewrite_parquet(edits: Edits, out: Path) -> None:
    """A few rows at a time, since the file may hold the images too."""
    import pyarrow.parquet as pq

    with pq.ParquetFile(edits.source) as file:
        schema, start = file.schema_arrow, 0
        replaced = {name: _relabelled(edits, file, name) for name in (edits.grid.header[at] for at in edits.columns)}
        codec = file.metadata.row_group(0).column(0).compression.replace("UNCOMPRESSED", "NONE")
        with pq.ParquetWriter(out, schema, compression=codec) as writer:
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(records.rows_to_read_at_once(file, group), [group]):
                    for name, column in replaced.items():
                        at = schema.get_field_index(name)
                        batch = batch.set_column(at, schema.field(at), column[start : start + len(batch)])
                    removed = [row for row in range(len(batch)) if start + row in edits.removed]
                    if len(removed) < len(batch):
                        writer.write_table(_without(batch, removed))
                    start += len(batch)


def _without(batch: Any, rows: list[int]) -> Any:
    """Slices work for every type, while Arrow's `filter` lacks string and binary views."""
    import pyarrow as pa

    runs = [batch[before + 1 : after] for before, after in pairwise([-1, *rows, len(batch)])]
    return pa.Table.from_batches(runs).combine_chunks()


def _relabelled(edits: Edits, file: Any, name: str) -> Any:
    import pyarrow as pa

    old, classes = file.read([name])[0], records.class_names(file.schema_arrow.metadata or {}).get(name, [])
    before = old.to_pylist()
    after = list(before)
    try:
        new = {label: _value(label, old.type, classes) for label in set(edits.changes.values()) if type(label) is str}
        for row, change in edits.changes.items():
            after[row] = before[change] if isinstance(change, int) else new[change]
        return _categorical(after, old) if pa.types.is_dictionary(old.type) else pa.array(after, old.type)
    except (ValueError, OverflowError, pa.ArrowException) as error:
        raise DmlpError(f"The column {name!r} of {edits.source} cannot hold a new label: {error}.") from error


def _value(label: str, kind: Any, classes: list[str]) -> object:
    import pyarrow as pa

    if not label:
        return -1 if classes else None
    if hasattr(kind, "value_type"):  # a dictionary, or a list of one label
        value = _value(label, kind.value_type, classes)
        return value if pa.types.is_dictionary(kind) else [value]
    return pa.scalar([name.strip() for name in classes].index(label) if classes else label).cast(kind).as_py()


def _categorical(values: list[Any], old: Any) -> Any:
    """The categories keep their order, used or not, and new ones follow them."""
    import pyarrow as pa

    known = [value for chunk in old.chunks for value in chunk.dictionary.to_pylist()]
    categories = [value for value in dict.fromkeys([*known, *values]) if value is not None]
    codes = {value: code for code, value in enumerate(categories)}
    indices = pa.array(map(codes.get, values), old.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, pa.array(categories, old.type.value_type), ordered=old.type.ordered)
