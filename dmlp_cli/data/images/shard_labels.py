"""The labels and other columns of shards."""

from dataclasses import dataclass

from dmlp_cli.data.images.sources import Shards
from dmlp_cli.data.tables.grid import Grid
from dmlp_cli.data.tables.label_column import Labelled, check_label_column, find_labels, stacked
from dmlp_cli.data.tables.table import Table, declared_classes, read_grid, refuse_multiple_labels
from dmlp_cli.settings import TableOptions

NO_LABEL = "-1"


@dataclass(frozen=True)
class ShardLabels:
    table: Table
    """A row for each image."""
    parts: dict[str, Labelled]
    borrowed: dict[str, list[str]]
    """For each shard that has only class numbers, their names in the other shards."""


def read_shard_labels(images: Shards, options: TableOptions) -> ShardLabels:
    parts, classes, others = {}, {}, []
    for name, shard in images.shards.items():
        path = images.folder / name
        if shard.columns is None:
            grid, declared = read_grid(path, options), declared_classes(path)
        else:
            numbers = list(range(1, len(shard.names) + 1))
            grid, declared = Grid(list(shard.columns), list(shard.columns.values()), numbers), {}
        grid, label_at, _ = parts[name] = find_labels(grid, path, options, list(declared))
        classes[name] = [] if label_at is None else declared.get(grid.header[label_at], [])
        columns = enumerate(zip(grid.header, grid.columns, strict=True))
        carried = {header: cells for at, (header, cells) in columns if at != label_at and cells != shard.names}
        others.append((len(shard.names), carried))
    check_label_column(list(parts.values()), images.place, options)

    known = next(filter(None, classes.values()), [])
    borrowed = {name: known for name in parts if known and not classes[name]}
    numbered = {label for name, part in parts.items() if not classes[name] for label in part.labels}
    meaning = {str(number): name.strip() for number, name in enumerate(known)} | _no_label(numbered)
    labels = [
        label if classes[name] else meaning.get(label, label) for name, part in parts.items() for label in part.labels
    ]
    table = Table(images.place, images.files, labels, [*range(1, len(labels) + 1)], stacked(others), ("", ""))
    refuse_multiple_labels(table)
    return ShardLabels(table, parts, borrowed)


def _no_label(labels: set[str]) -> dict[str, str]:
    """Hugging Face writes -1 for no label, with or without class names. Beside only 1, it is the negative class."""
    numbers = {label.removesuffix(".0") for label in labels} - {"", NO_LABEL}
    is_blank = numbers != {"1"} and all(map(str.isdecimal, numbers))
    return {NO_LABEL: "", f"{NO_LABEL}.0": ""} if is_blank else {}
