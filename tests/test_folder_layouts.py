"""Group folders, masks, Git LFS pointers, and a table in each split's folder."""

import json
from pathlib import Path

import pytest

from dmlp_cli.data.splits import find_splits, held_out
from dmlp_cli.errors import DmlpError
from tests.helpers import COLOURS, dmlp, make_images, write_table
from tests.layouts import POINTER, encode, listed, purified, touch


def fill(folders):
    touch(*(f"{folder}/{number}.png" for folder in folders.split() for number in range(3)))


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        ("a/ant a/ape b/bat", "ant ape bat"),
        ("train/c/church/indoor train/c/cave val/c/cave val/b/bar", "bar cave church/indoor"),
        ("PetImages/cat PetImages/dog", "cat dog"),
        ("cat/images dog/images", "cat dog"),
        ("cat/video_1 cat/video_2 dog/video_3", "cat dog"),
        ("train/cat train/dog ood/cat", "cat dog"),
        ("mask no_mask test", "mask no_mask test"),
    ],
)
def test_the_level_of_the_classes(folders, classes):
    fill(folders)
    assert sorted(set(listed().labels)) == classes.split()


def test_two_levels_of_names_are_asked_about():
    fill("animals/cat animals/dog vehicles/bus")
    encode("data").refused("'animals'", "'cat'", "--label-column folder_1")
    assert set(listed(label_column="folder_1").labels) == {"animals", "vehicles"}
    assert set(listed(label_column="folder_2").labels) == {"cat", "dog", "bus"}
    encode("data", "--label-column", "kind").refused("'kind'", "folder_2")


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("a/1.png b/2.png b/gas_mask.png", "a/1_mask.png a/1_mask_1.png"),
        ("a/images/1.jpg b/images/1.jpg", "a/masks/1.png b/masks/1.png"),
        ("images/a/1.jpg images/b/2.jpg", "segmentations/a/1.png segmentations/b/2.png"),
        ("test/b/0.png train/a/0.png", "ground_truth/b/0_mask.png"),
    ],
)
def test_masks_are_left_out(images, masks):
    touch(*images.split(), *masks.split())
    assert listed().ids == images.split() and set(listed().labels) == {"a", "b"}


def test_a_table_decides_what_is_a_mask():
    touch("images/1.png", "masks/1.png", "images/2.png", "images/2_mask.png")
    table = write_table("t.csv", [("1", "a"), ("2.png", "a"), ("2_mask.png", "b")])
    assert listed(table).files == ["images/1.png", "images/2.png", "images/2_mask.png"]


def test_lfs_pointers():
    case = make_images(Path(), rows=12, class_folders=True)
    (case.source / case.ids[0]).write_text(POINTER)
    for encoded in (11, 0):
        result = encode(case.source).json
        assert result["encoded"] == encoded and "git lfs pull" in result["skipped"][case.ids[0]]
    for name in case.ids:
        (case.source / name).write_text(POINTER)
    encode(case.source).refused("git lfs pull")
    for name in ("t.csv", "t.parquet"):
        Path(name).write_text(POINTER)
    encode(case.source, "--labels", "t.csv").refused("t.csv", "git lfs pull")
    encode("t.parquet").refused("t.parquet", "git lfs pull")


def write_split_table(path, rows):
    if path.name == "_classes.csv":
        write_table(path, [(n, *(int(label == c) for c in COLOURS)) for n, label in rows], ("filename", *COLOURS))
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps({"id": 0, "file_name": n, "label": label}) + "\n" for n, label in rows))
    else:
        write_table(path, rows, ("file_name", "label"))


@pytest.mark.parametrize(
    ("name", "held"), [("metadata.csv", "test"), ("metadata.jsonl", "ood"), ("_classes.csv", "valid")]
)
def test_a_table_in_each_split_folder(name, held):
    case = make_images(Path(), noise=0.15)

    def table(split, labels, folder="data"):
        Path(folder, split).mkdir(parents=True, exist_ok=True)
        write_split_table(path := Path(folder, split, name), [(f"{n}.png", label) for n, label in enumerate(labels)])
        return path

    table("train", case.given[:60]), table(held, case.given[60:])
    for row, file in enumerate(case.ids):
        (case.source / file).rename(f"data/{'train' if row < 60 else held}/{row % 60}.png")
    encode("data").ok()
    table(held, labels := [case.given[60], *case.true[61:]])
    rows = purified()
    assert [row["given_label"] for row in rows.values() if row["split"] == held] == labels
    dmlp("export", "--format", "table").ok()
    for split, expected in (("train", case.true[:60]), (held, labels)):
        assert Path("corrected", split, name).read_bytes() == table(split, expected, "expected").read_bytes()
    assert purified("--labels", "corrected")["train/0.png"]["given_label"] == case.true[0]


def test_split_tables_without_labels():
    fill("train/cat train/dog test/cat")
    write_table("data/train/metadata.csv", [("cat/0.png", "A cat")], ("file_name", "text"))
    assert len(listed()) == 9
    write_table("data/test/metadata.csv", [("cat/0.png", "dog")], ("file_name", "fine_label"))
    assert dict(zip(listed().ids, listed().labels, strict=True)) == {"test/cat/0.png": "dog", "train/cat/0.png": ""}
    write_table("data/test/metadata.csv", [("cat/0.png", "dog"), ("", "cat")], ("file_name", "label"))
    with pytest.raises(DmlpError, match=r"metadata\.csv, row 3"):
        listed()


@pytest.mark.parametrize(
    ("header", "cells", "held"),
    [
        ("part", "train,train,test,extra", [2, 3]),
        ("subset", "train,train,ood", [2]),
        ("is_valid", "0,1,0,?", [1, 3]),
        ("word", "train,test,a,b,c", []),
    ],
)
def test_odd_cells_in_a_column_of_splits(header, cells, held):
    assert held_out(find_splits({header: cells.split(",")}, None)) == held


def test_a_split_column_that_says_nothing_stops_before_encoding():
    case = make_images(Path(), rows=12)
    write_table("t.csv", zip(case.ids, case.given, "01" * 6, strict=True), ("id", "label", "split"))
    encode(case.source, "--labels", "t.csv").refused("'split'")
    assert not Path("feats.safetensors").exists()
