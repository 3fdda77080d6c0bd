"""Tables with one column for each class, as Roboflow and ISIC write them."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from dmlp_cli.data.tables import headers
from dmlp_cli.data.tables.grid import Grid
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.settings import TableOptions

WORDS = {"true": True, "x": True, "false": False, "": False}
NO_CLASS = ("unlabeled", "unlabelled")
# Columns of flags, such as `blurry` and `dark`, leave most rows unmarked.
LEAST_SHARE_MARKED = 0.5


def merge_class_columns(grid: Grid, path: Path, options: TableOptions) -> Grid:
    """The table with one `label` column in their place. Any other table comes back as it is."""
    label_at = headers.candidates(grid.header, "label", options)
    # A class may be named like a label column, as the letter y is. A blank one is still waiting for its labels.
    marks_of_label = _marks(grid.columns[label_at[0]]) if label_at else {}
    if label_at and (options.label_column or None in marks_of_label.values() or not any(marks_of_label)):
        return grid
    id_at = headers.candidates(grid.header, "id", options)
    meanings = {at: _marks(grid.columns[at]) for at, name in enumerate(grid.header) if name and at not in id_at}
    classes = [at for at, meaning in meanings.items() if _mostly_marks(grid.columns[at], meaning)]
    if len(classes) < 2 + bool(label_at) or not grid.row_numbers:
        return grid
    marks = np.array([list(map(meanings[at].get, grid.columns[at])) for at in classes], dtype=bool)
    counts = marks.sum(0)
    if (counts > 0).mean() <= LEAST_SHARE_MARKED or (label_at and (counts != 1).any()):
        return grid
    for at in classes:
        if odd := next((cell for cell, meaning in meanings[at].items() if meaning is None), None):
            raise DmlpError(
                f"{path}, row {grid.row_numbers[grid.columns[at].index(odd)]}: the class column {grid.header[at]!r} "
                f"holds {odd!r}. Write 1 or 0, or delete the column if it is no class."
            )
    names = [grid.header[at] for at in classes]
    if len(several := np.flatnonzero(counts > 1)):
        marked = [names[at] for at in np.flatnonzero(marks[:, several[0]])]
        raise DmlpError(
            f"{path}, row {grid.row_numbers[several[0]]}, has several labels: {some_of(marked)}. "
            "dmlp takes one label for each image. Keep one, or delete the columns that are not classes."
        )
    names = ["" if name.lower() in NO_CLASS else name for name in names]
    labels = [names[at] if count else "" for at, count in zip(marks.argmax(0).tolist(), counts.tolist(), strict=True)]
    others = [at for at in range(len(grid.header)) if at not in classes]
    header, columns = [grid.header[at] for at in others], [grid.columns[at] for at in others]
    return Grid([*header, "label"], [*columns, labels], grid.row_numbers)


def _marks(column: list[str]) -> dict[str, bool | None]:
    """Whether each different cell is a 1 or a 0, with None for any other."""

    def meaning(cell: str) -> bool | None:
        with suppress(ValueError):
            return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
        return WORDS.get(cell.lower())

    return {cell: meaning(cell) for cell in dict.fromkeys(column)}


def _mostly_marks(column: list[str], meanings: dict[str, bool | None]) -> bool:
    """A stray cell must not turn a class into a carried column, which would leave its rows unlabelled."""
    return 4 * sum(meanings[cell] is None for cell in column) <= sum(map(bool, column))
