"""Held-out rows teach nothing, are checked, and stay apart."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from dmlp_cli.data.splits import class_folders, find_splits, held_out, rows_to_score
from tests.helpers import dmlp, make_embeddings, make_images, read_rows, snapshot, write_table

HEADER = ("id", "label", "split")


def catalogue(case, labels=None):
    """The last 30 rows are for testing."""
    rows = zip(case.ids, labels or case.given, ["train"] * (len(case.ids) - 30) + ["Test"] * 30, strict=True)
    write_table(case.noisy, rows, HEADER)


@pytest.fixture
def case():
    case = make_images(Path(), rows=120, noise=0.2)
    catalogue(case)
    dmlp("features", case.source, "--labels", case.noisy, "--encoder", "pixels").ok()
    return case


@pytest.mark.parametrize(
    ("files", "classes", "held"),
    [
        ("train/cat/1 test/dog/1", "cat dog", [1]),
        ("Testing/cat/1 Training/dog/1 valid/cat/1", "cat dog cat", [0, 2]),
        ("seg_pred/seg_pred/1 seg_test/seg_test/cat/1 seg_train/seg_train/dog/1", " cat dog", [0, 1]),
        ("data/train/cat/1 data/val/dog/1", "cat dog", [1]),
        ("cat/train/1 cat/test/1 dog/train/1", "cat cat dog", [1]),
        ("train/train/1 train/bus/1 test/train/1 test/bus/1", "train bus train bus", [2, 3]),
        ("train/cat/1 train/dog/1", "cat dog", []),
        ("bus/1 train/1", "bus train", []),
        ("valid/1 invalid/1", "valid invalid", []),
        ("train_station/1 test_tube/1 a/1 b/1 c/1", "train_station test_tube a b c", []),
        ("test/cat/1 test/dog/1", "cat dog", []),
        ("val/cat/1 test/dog/1", "cat dog", []),
    ],
)
def test_folders(files, classes, held):
    assert class_folders(files.split()) == classes.split(" ")
    assert held_out(find_splits({}, files.split())) == held


@pytest.mark.parametrize(
    ("header", "cells", "held"),
    [
        ("split", "train,TEST,,extra", [1, 3]),
        ("Usage", "Training,PublicTest,PrivateTest", [1, 2]),
        ("is_valid", "False,True", [1]),
        ("is_training_image", "0,1", [0]),
        ("split", ",test", [1]),
        ("vehicle", "train,bus", []),
    ],
)
def test_columns(header, cells, held):
    assert held_out(find_splits({header: cells.split(",")}, None)) == held


def test_the_test_split_is_scored_if_it_has_labels():
    assert rows_to_score(["train", "val", "test"], ["a", "a", "a"]) == [2]
    assert rows_to_score(["train", "val", "test"], ["a", "a", ""]) == [1]


def test_a_split_column_that_names_no_training_rows_is_refused():
    case = make_embeddings(Path())
    write_table(case.noisy, zip(case.ids, case.given, "01" * 150, strict=True), HEADER)
    dmlp("purify", "--features", case.source, "--labels", case.noisy).refused("'split'", "train")


def test_held_out_rows_are_flagged_and_only_a_person_changes_them(case):
    wrong = [row for row in range(90, 120) if case.given[row] != case.true[row]]
    write_table("verdict.csv", [(case.ids[wrong[0]], case.true[wrong[0]])])
    summary = dmlp("purify", "--val", "verdict.csv", "--json").json
    rows = read_rows("purified/labels.csv")
    assert [row for row in range(90, 120) if rows[row]["is_label_issue"] == "true"] == wrong
    assert [row for row in range(90, 120) if rows[row]["label"] != case.given[row]] == wrong[:1]
    assert [row["predicted_label"] for row in rows[90:]] == case.true[90:]
    assert summary["held_out"]["suspect"] == len(wrong) - 1 and sum(summary["actions"].values()) == 120


def test_held_out_labels_teach_nothing(case):
    def learned():
        dmlp("purify").ok()
        return load_file("purified/classifier.safetensors")["weight"], read_rows("purified/labels.csv")[:90]

    weight, rows = learned()
    catalogue(case, case.given[:90] + ["red", "purple"] * 15)
    assert torch.equal((again := learned())[0], weight) and again[1] == rows
    assert dmlp("train", "--method", "eac", "--json").json["classes"] == 3
    exported = dmlp("export", "--json").json
    assert exported["exported"] + exported["review"] == 120


@pytest.mark.parametrize("method", [["eac"], ["naive", "--epochs", "1"]])
def test_evaluate_scores_the_held_out_split(case, method):
    dmlp("purify").ok()
    dmlp("train", "--method", *method).ok()
    scores, table = dmlp("evaluate", "--json").json, read_rows("disagreements.csv")
    wrong = {case.ids[row] for row in range(90, 120) if case.given[row] != case.true[row]}
    assert (scores["rows"], scores["trained_on"], scores["suspect"]) == (30, 0, len(wrong))
    assert len(table) == round(30 * (1 - scores["accuracy"]))
    if method == ["eac"]:
        assert {row["id"] for row in table} == wrong and scores["accuracy_on_others"] == 1


def test_select_and_export(case):
    assert set(dmlp("select", "--count", 200, "--json").json["ids"]) == set(case.ids[:90])
    dmlp("purify").ok()
    dmlp("export").ok()
    tested = {name for name in snapshot(Path("export")) if name.startswith("images/Test/")}
    assert tested == {f"images/Test/{case.given[row]}/{case.ids[row]}" for row in range(90, 120)}
    assert dmlp("features", "export/images", "--encoder", "pixels", "--json").json["classes"] == 3
