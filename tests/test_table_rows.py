"""Which image each row of a table names, and which rows the table's export changes."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from dmlp_cli.errors import DmlpError
from tests.helpers import dmlp, make_embeddings, make_images, read_rows, write_table
from tests.layouts import encode, listed, purified, touch


def two_columns(header, first, second):
    return write_table("t.csv", zip(first.split(), second.split(), "ab", strict=True), (*header.split(), "label"))


def trusted(path, rows, header=("id", "label")):
    """Marked as hand-picked, so that they say nothing about the other rows."""
    return write_table(path, [(*row, "targeted") for row in rows], (*header, "sampled"))


def exported():
    dmlp("export", "--format", "table").ok()
    return [tuple(row.values()) for row in read_rows("corrected/t.csv")]


@pytest.mark.parametrize(
    ("header", "first", "second", "files"),
    [
        ("id file_name", "0 1", "1.png 0.png", "1.png 0.png"),
        ("id image_id", "0 1", "y x", "y.png x.png"),
        ("id filename", "y x", "IMG_1.jpg IMG_2.jpg", "y.png x.png"),
        ("filename path", "x.png y.png", "data/x.png data/y.png", "x.png y.png"),
        ("id thumbnail", "y x", "0.png 1.png", "y.png x.png"),
        ("id jpeg", "7 8", "x.png y.png", "x.png y.png"),
    ],
)
def test_the_column_that_names_the_images(header, first, second, files):
    touch("0.png", "1.png", "x.png", "y.png")
    assert listed(two_columns(header, first, second)).files == files.split()


@pytest.mark.parametrize(("first", "second"), [("0.png 1.png", "1.png 0.png"), ("0 1", "gone.png lost.png")])
def test_ambiguous_ids_are_refused(first, second):
    touch("0.png", "1.png")
    with pytest.raises(DmlpError, match="--id-column"):
        listed(table := two_columns("id file_name", first, second))
    assert listed(table, id_column="id").files == ["0.png", "1.png"]


@pytest.mark.parametrize("is_outside", [False, True])
def test_other_tables_name_rows_by_either_column(is_outside):
    case = make_embeddings(Path(), rows=90, noise=0) if is_outside else make_images(Path(), noise=0)
    files, header = [f"{89 - row}.png" for row in range(90)], ("id", "file_name", "label")
    write_table("t.csv", rows := list(zip(map(str, range(90)), files, case.true, strict=True)), header)
    if not is_outside:
        for name, file in zip(case.ids, files, strict=True):
            (case.source / name).rename(case.source / file)
        encode(case.source, "--labels", "t.csv").ok()
    trusted("both.csv", [(0, files[0], label := case.true[2])], header)
    trusted("number.csv", [(1, label)]), trusted("file.csv", [(files[3], label)], header[1:])
    inputs = ("--features", case.source, "--labels", "t.csv") * is_outside
    purified(*inputs, "--val", "both.csv", "--val", "number.csv", "--val", "file.csv")
    assert exported() == [(*row[:2], label) if at in (0, 1, 3) else row for at, row in enumerate(rows)]


def test_votes_are_never_rewritten():
    case = make_images(Path(), noise=0)
    rows = [
        (name, case.true[row - 1] if who == "c" and row < 9 else case.true[row], who)
        for row, name in enumerate(case.ids)
        for who in "abc"
    ]
    write_table("t.csv", rows, ("id", "label", "annotator"))
    encode(case.source, "--labels", "t.csv").ok()
    labels = purified("--val", trusted("clean.csv", [(case.ids[0], "blue"), (case.ids[1], "blue")]))
    assert exported() == [rows[2], (case.ids[1], "blue", "dmlp"), *rows[6:]]
    shutil.copy("corrected/t.csv", "t.csv")
    assert [row["given_label"] for row in purified().values()] == [row["label"] for row in labels.values()]


def test_an_id_in_two_splits_stays_held_out():
    case = make_images(Path(), noise=0)
    rows = [(name, case.true[row], "train" if row < 80 else "test") for row, name in enumerate(case.ids)]
    write_table("t.csv", [rows[0], *rows, late := (case.ids[0], "blue", "test")], ("id", "label", "split"))
    assert "leaks" in encode(case.source, "--labels", "t.csv").ok().stderr
    assert (first := purified()[case.ids[0]])["label"] == "blue" and first["split"] == "test"
    assert exported() == [*rows[1:], late]


def test_outside_embeddings_that_repeat_an_id_are_written_back_by_row():
    case = make_embeddings(Path(), noise=0)
    np.save(case.source, (values := np.load(case.source))[[*range(len(values)), 0]])
    rows = [(name, label, "train") for name, label in zip(case.ids, case.true, strict=True)]
    rows += [(case.ids[0], case.true[1], "test")]
    rows[2] = (case.ids[1], *rows[2][1:])
    write_table("t.csv", rows, ("id", "label", "split"))
    purified("--features", case.source, "--labels", "t.csv")
    assert exported() == rows[1:]
