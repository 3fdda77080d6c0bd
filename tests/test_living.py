"""A data set that changes: only what is new is encoded, and nothing stale is used silently."""

import os
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import dmlp_cli as api
from dmlp_cli.data.stored import feature_file, formats
from tests.helpers import dmlp, make_images, read_rows, write_table
from tests.reviewing import edit_table


def encode(*flags, images="images"):
    return dmlp("features", images, "--labels", "noisy.csv", "--encoder", "pixels", "--json", *flags).json["encoded"]


def stored(path="feats.safetensors"):
    return load_file(path)["features"].clone()


@pytest.fixture
def case():
    """The first 7 rows are not in the table yet."""
    case = make_images(Path())
    case.rows = list(zip(case.ids, case.given, strict=True))
    write_table("noisy.csv", case.rows[7:])
    assert encode() == 83
    return case


def test_only_new_and_changed_images_are_encoded(case):
    write_table("noisy.csv", [(name, "red" if name == "0050.png" else label) for name, label in case.rows[:80]][::-1])
    shutil.copy(make_images(Path("other"), rows=30, seed=5).source / "0000.png", "images/0020.png")
    assert encode() == 8
    assert encode("--out", "fresh.safetensors") == 80
    assert torch.allclose(stored(), stored("fresh.safetensors"), atol=1e-2)
    shutil.copytree("images", "moved", copy_function=shutil.copy)
    assert encode(images="moved") == 0
    assert encode("--image-size", 4, images="moved") == 80


def test_an_unreadable_image_stays_skipped(case):
    Path("images/0030.png").write_text("no image")
    assert encode() == 1
    write_table("noisy.csv", case.rows)
    assert encode() == 7
    assert list(dmlp("purify", "--json").json["skipped"]) == ["0030.png"]


@pytest.mark.parametrize(("writer", "left"), [((formats, "save_tensors"), 7), ((feature_file, "write_matrix"), 0)])
def test_a_run_that_dies_in_any_write_leaves_the_earlier_features(case, monkeypatch, writer, left):
    before = Path("feats.safetensors").read_bytes()

    def dying(path, *content):
        path.write_bytes(b"half")
        raise SystemExit(9)

    write_table("noisy.csv", case.rows)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(*writer, dying)
        api.features("images", labels="noisy.csv", encoder="pixels")
    assert Path("feats.safetensors").read_bytes() == before
    assert encode() == left and len(stored()) == 90


@pytest.mark.parametrize("command", ["purify", "select"])
def test_an_edited_table_is_read_again(case, command):
    write_table("noisy.csv", [(name, label.replace("red", "pink")) for name, label in case.rows[:-2]])
    warnings = dmlp(command).ok().stderr
    assert "7 images have been added" in warnings and "2 rows have been removed" in warnings
    assert "dmlp features images --labels noisy.csv --encoder pixels" in warnings
    rows = read_rows("purified/labels.csv" if command == "purify" else "to_verify.csv")
    assert {row["given_label"] for row in rows if row.get("action") != "skipped"} == {"pink", "green", "blue"}


def test_a_copied_project_reads_its_own_table(case, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(shutil.copytree(".", tmp_path_factory.mktemp("copy") / "project"))
    write_table("noisy.csv", [(name, label.replace("red", "pink")) for name, label in case.rows[7:]])
    assert "pink" in dmlp("purify", "--json").json["classes"]


def test_replaced_added_and_removed_images(case):
    assert "dmlp features" not in dmlp("purify").ok().stderr
    os.utime("images/0020.png")
    os.rename("images/0021.png", "images/new.png")
    result = dmlp("purify", "--json")
    assert list(result.json["skipped"]) == ["0021.png"] and "1 images have been added" in result.stderr
    shutil.copy2("images/0030.png", "images/0022.png")
    dmlp("purify").refused("0022.png", "dmlp features")


def test_an_image_moved_to_another_class_folder():
    case = make_images(Path(), class_folders=True)
    command = ("features", "images", "--encoder", "pixels", "--json")
    dmlp(*command).ok()
    os.rename(next(case.source.glob("red/*")), "images/blue/moved.png")
    dmlp("purify").refused("moved", "dmlp features")
    assert dmlp(*command).json["encoded"] == 0


def test_a_model_that_is_older_than_its_labels(case):
    dmlp("purify").ok()
    dmlp("train", "--method", "eac").ok()
    edit_table(Path("purified/labels.csv"), {"0020.png": {"confidence": "0.9"}})
    assert "older" not in dmlp("predict", "images").ok().stderr
    edit_table(Path("purified/labels.csv"), {"0021.png": {"label": "green"}, "0022.png": {"label": "red"}})
    assert "older than the labels" in dmlp("predict", "images").ok().stderr
    write_table("noisy.csv", case.rows)
    assert "run dmlp purify again" in dmlp("export").ok().stderr


@pytest.mark.parametrize("flag", ["--features", "--labels"])
def test_a_path_given_twice(flag):
    dmlp("purify", flag, "a", f"{flag}=b").refused(flag, "twice")
