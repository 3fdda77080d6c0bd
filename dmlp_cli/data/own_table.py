"""Put corrected labels back into the table, or the shards, that they came from."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from dmlp_cli.data.images.sources import Shards, open_images
from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.purified import Purified
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.tables.rewriting import rewrite_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Silent
from dmlp_cli.settings import TableOptions


def write_own_table(
    purified: Purified, images: Path | None, labels: Mapping[str, str], out: Path, overwrite: bool
) -> None:
    """`labels` are by id. The copy has the table's own name, and lacks the rows that are dropped."""
    if record := purified.table:
        if not record.path.is_file() or record.has_changed():
            raise DmlpError(
                f"{record.path} has changed or moved since it was purified, and its edits would be overruled. "
                "Run dmlp purify again, with --labels if it has moved."
            )
        table = record.read(Silent())
        if table.ids == purified.ids:  # outside embeddings may repeat an id
            ids: list[str | None] = list(table.ids)
        else:
            rows = IdIndex(purified.ids, purified.files, images.name if images else "").locate(table)
            ids = [None if row is None else purified.ids[row] for row in rows]
        tables, options = {record.path: (record.path.name, list(enumerate(ids)))}, record.options
    elif images and images.exists() and isinstance(shards := open_images(images), Shards):
        tables = {shards.folder / path: (path, []) for path in shards.shards}
        for name, (path, row) in shards.rows.items():
            tables[shards.folder / path][1].append((row, name))
        options = TableOptions(label_column=purified.summary["inputs"].get("label_column"))
    else:
        raise DmlpError(
            "These labels came from class folders, or from a table that is not on record. Use purified/labels.csv, "
            "or run dmlp purify again with the table as --labels."
        )
    for source, (name, _) in tables.items():
        writing.check_replaceable((out / name).parent, [source.name], overwrite, list(tables))
    dropped = {name for name, action in zip(purified.ids, purified.actions, strict=True) if action == "drop"}
    for source, (name, entries) in tables.items():
        new = {row: labels[each] for row, each in entries if each is not None and each in labels}
        removed = {row for row, each in entries if each in dropped}
        writer = partial(rewrite_table, source, options, new, removed=removed)
        writing.write_files((out / name).parent, {source.name: writer}, overwrite)
