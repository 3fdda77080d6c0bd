"""Put corrected labels back into the tables, or the shards, that they came from."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from dmlp_cli.data.boxes.rewriting import write_annotations
from dmlp_cli.data.images.shard_labels import read_shard_labels
from dmlp_cli.data.images.sources import Shards, open_images
from dmlp_cli.data.row_edits import RowEdits, plan_edits
from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.purified import Purified
from dmlp_cli.data.tables.delimited import write_csv
from dmlp_cli.data.tables.label_column import Labelled
from dmlp_cli.data.tables.rewriting import rewrite_table
from dmlp_cli.data.tables.table import read_split_tables
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Reporter, Silent
from dmlp_cli.settings import TableOptions

Files = dict[str, tuple[TableOptions, RowEdits]]
"""How to read each file, and what changes in it, by its relative path."""


def write_own_table(
    purified: Purified, images: Path | None, labels: Mapping[str, str], out: Path, overwrite: bool, reporter: Reporter
) -> None:
    """`labels` are by id. Each copy has its table's own relative path, and lacks the rows that are dropped."""
    if images and purified.summary["inputs"].get("annotations"):
        write_annotations(purified, images, labels, out, overwrite)
        return
    if record := purified.table:
        if not record.path.exists() or record.has_changed():
            raise DmlpError(
                f"{record.path} has changed or moved since it was purified, and its edits would be overruled. "
                "Run dmlp purify again, with --labels if it has moved."
            )
        edits = plan_edits(record.read(Silent()), purified, labels, images.name if images else "", reporter)
        if (folder := record.path).is_dir():
            files = _by_file(edits, read_split_tables(folder, record.options), reporter)
        else:
            folder, files = folder.parent, {folder.name: (record.options, edits)}
    elif images and images.exists() and isinstance(shards := open_images(images), Shards):
        found = read_shard_labels(shards, TableOptions(label_column=purified.summary["inputs"].get("label_column")))
        edits = plan_edits(found.table, purified, labels, None, reporter)
        folder, files = shards.folder, _by_file(edits, found.parts, reporter)
        for name, classes in found.borrowed.items():
            numbers, new = {each.strip(): str(number) for number, each in enumerate(classes)}, files[name][1].labels
            new.update({row: numbers.get(label, label) for row, label in new.items()})
    else:
        _write_new_table(purified, labels, out, overwrite)
        return
    sources = [folder / name for name in files]
    for name in files:
        writing.check_replaceable((out / name).parent, [Path(name).name], overwrite, sources)
    for name, (options, edits) in files.items():
        writer = partial(_rewrite, folder / name, options, edits)
        writing.write_files((out / name).parent, {Path(name).name: writer}, overwrite)


def _write_new_table(purified: Purified, labels: Mapping[str, str], out: Path, overwrite: bool) -> None:
    """Class folders have no table, so they get one that `--labels` reads."""
    rows = [row for row, action in enumerate(purified.actions) if action != "drop"]
    columns = {
        "id": purified.ids,
        "label": list(map(labels.get, purified.ids, purified.given_labels, strict=True)),
        **purified.extra,
    }
    kept = {name: [cells[row] for row in rows] for name, cells in columns.items()}
    writing.write_files(out, {"labels.csv": partial(write_csv, columns=kept)}, overwrite)


def _by_file(edits: RowEdits, parts: Mapping[str, Labelled], reporter: Reporter) -> Files:
    files, start = {}, 0
    for name, (grid, label_at, options) in parts.items():
        own = edits.within(range(start, start + len(grid.row_numbers)))
        if label_at is None:
            if own.labels:
                reporter.warn(f"{name} has no column of labels, so {len(own.labels):,} new labels are not in its copy.")
            # Rows are removed through any column.
            options, own = replace(options, label_column=next(iter(grid.header), None)), RowEdits(removed=own.removed)
        files[name], start = (options, own), start + len(grid.row_numbers)
    return files


def _rewrite(source: Path, options: TableOptions, edits: RowEdits, out: Path) -> None:
    with TemporaryDirectory(dir=out.parent) as scratch:
        if edits.annotators:
            signed = Path(scratch, source.name)
            rewrite_table(source, replace(options, label_column=edits.annotator_column), edits.annotators, signed)
            source = signed
        rewrite_table(source, options, edits.labels, out, edits.removed)
