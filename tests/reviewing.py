"""Small purified data sets, for the tests of select, export and the pages."""

from pathlib import Path

from dmlp_cli.data.tables.delimited import write_csv
from tests.helpers import dmlp, make_images, read_rows, write_table


def encode_images(names=None, rename=None):
    """Coloured squares and their features. `names` renames the classes, and `rename` maps a row to its new file."""
    case = make_images(Path())
    for row, file in (rename or {}).items():
        (case.source / file).parent.mkdir(parents=True, exist_ok=True)
        (case.source / case.ids[row]).rename(case.source / file)
        case.ids[row] = file
    if names:
        case.given, case.true = ([names[label] for label in labels] for labels in (case.given, case.true))
    write_csv(case.noisy, {"id": case.ids, "label": case.given})
    write_csv(case.truth, {"id": case.ids, "label": case.true})
    write_csv(case.clean, {"id": case.ids[: case.trusted], "label": case.true[: case.trusted]})
    dmlp("features", case.source, "--labels", case.noisy, "--encoder", "pixels", "--image-size", 4).ok()
    return case


def edit_table(path, changes):
    """`changes` maps an id to its new cells."""
    rows = [row | changes.get(row["id"], {}) for row in read_rows(path)]
    write_table(path, [row.values() for row in rows], list(rows[0]))
