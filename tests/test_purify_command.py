import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import save_file

from dmlp_cli.data.stored import formats
from dmlp_cli.purifier.assessment import Assessment, Estimate
from tests.helpers import dmlp, dmlp_process, make_embeddings, make_images, read_rows, snapshot, write_table

LABELS, FEATS = Path("purified/labels.csv"), Path("feats.safetensors")


@pytest.fixture
def case(tmp_path):
    return make_embeddings(tmp_path)


@pytest.fixture
def photos(tmp_path):
    case = make_images(tmp_path)
    (case.source / "0040.png").write_bytes(b"")
    encode("images", "--labels", case.noisy)
    return case


def encode(*args):
    dmlp("features", "--encoder", "pixels", "--image-size", 2, *args).ok()


def purify(*args):
    return dmlp("purify", "--features", "embeddings.npy", "--labels", "noisy.csv", *args)


def column(name):
    return [row[name] for row in read_rows(LABELS)]


def imported(result):
    return {line.rpartition("|")[2].strip() for line in result.ok().stderr.splitlines()}


def test_from_images_to_labels(photos):
    summary = dmlp("purify", "--val", "clean.csv", "--json").json
    rows = read_rows(LABELS)
    assert list(rows[0]) == [
        "id",
        "label",
        "given_label",
        "confidence",
        "label_quality",
        "is_label_issue",
        "action",
        "predicted_label",
        "reasons",
        "duplicate_of",
        "outlier_score",
        "group",
        "weight",
        "rule",
        "image_digest",
        "as_written",
    ]
    assert (column("id"), column("given_label")) == (photos.ids, photos.given)
    assert photos.accuracy(photos.given) < 0.8 < 0.95 < photos.accuracy(column("label"))
    assert column("action")[:18] == ["trusted"] * 18
    assert (rows[40]["action"], rows[40]["label"]) == ("skipped", photos.given[40])
    assert summary["actions"] == {action: column("action").count(action) for action in summary["actions"]}
    assert sum(summary["actions"].values()) == 90
    differing = [row["action"] for row in rows if row["label"] != row["given_label"]]
    counts = [summary[key] for key in ("changed", "proposed", "corrected")]
    assert counts == [differing.count(action) for action in ("relabel", "review", "trusted")]
    assert summary["label_issues"] == sum(counts) + summary["suspect"] == column("is_label_issue").count("true")
    assert summary == json.loads(Path("purified/summary.json").read_text())


@pytest.mark.parametrize("preset", ["auto", "paper"])
def test_outside_embeddings_and_the_summary(case, preset):
    output = purify("--val", "clean.csv", "--preset", preset).ok().stdout
    assert case.accuracy(column("label")) > 0.9
    changed = column("action").count("relabel")
    for words in (f"Changed {changed} of 300 labels", "Estimated noise rate", "Most confused", "Next: dmlp"):
        assert words in output


def test_one_parquet_file_holds_embeddings_and_labels(case):
    table = {"id": case.ids, "label": case.given, "embedding": np.load(case.source).tolist()}
    pq.write_table(pa.table(table), "all.parquet")
    dmlp("purify", "--features", "all.parquet", "--labels", "all.parquet", "--val", "clean.csv").ok()
    assert case.accuracy(column("label")) > 0.95


def test_the_later_trusted_table_wins_and_blanks_are_not_trusted(case):
    write_table("later.csv", [("row0000", "Class2"), ("row0001", ""), ("row0100", "class0"), ("row0101", "")])
    result = purify("--val", "clean.csv", "--val", "later.csv").ok()
    assert [column("label")[row] for row in (0, 1, 100)] == ["class2", "class1", "class0"]
    assert [row for row, action in enumerate(column("action")) if action == "trusted"] == [*range(30), 100]
    assert "'Class2' as 'class2'" in result.stderr


def test_trusted_embeddings_kept_elsewhere(tmp_path):
    # Every given label is the next class's, which only the trusted rows can reveal.
    case = make_embeddings(tmp_path)
    write_table("noisy.csv", zip(case.ids, [*case.true[1:], case.true[0]], strict=True))
    other = make_embeddings(tmp_path / "other", rows=60, seed=1)
    purify("--val-features", other.source, "--val", other.truth).ok()
    assert column("id") == case.ids
    assert "trusted" not in column("action")
    assert case.accuracy(column("label")) > 0.95


def test_trusted_images_kept_elsewhere(photos, tmp_path):
    other = make_images(tmp_path / "other", rows=30, noise=0, seed=1, class_folders=True)
    encode(other.source, "--out", "val.safetensors")
    dmlp("purify", "--val-features", "val.safetensors").ok()
    assert photos.accuracy(column("label")) > 0.95
    encode(other.source, "--out", "val.safetensors", "--image-size", 3)
    dmlp("purify", "--val-features", "val.safetensors").refused("same --encoder, --image-size and --crop")


def test_new_labels_join_stored_features_by_id(photos):
    write_table("new.csv", list(zip(photos.ids, photos.true, strict=True))[::-1])
    dmlp("purify", "--labels", "new.csv", "--val", "clean.csv").ok()
    assert (column("id"), column("given_label")) == (photos.ids, photos.true)


def test_names_and_extra_columns_come_back(case):
    names = {"class0": "[red]靴", "class1": "NA", "class2": "=007"}
    rows = [(name, names[label], name.upper(), "x") for name, label in zip(case.ids, case.given, strict=True)]
    write_table("noisy.csv", rows, ("ImageId", "Class", "sku", "action"))
    write_table("clean.csv", [(case.ids[row], names[case.true[row]]) for row in range(30)])
    assert "[red]靴" in purify("--val", "clean.csv").ok().stdout
    assert set(column("label")) == {"[red]靴", "NA", "'=007"}
    assert (column("sku")[5], column("action_original")[5]) == ("ROW0005", "x")


def test_a_re_sorted_table_is_refused(case):
    order = np.random.default_rng(0).permutation(300)
    write_table("noisy.csv", [(case.ids[row], case.given[row]) for row in order])
    purify("--val", "clean.csv").refused("re-sorted", "--no-check-order")
    purify("--val", "clean.csv", "--no-check-order").ok()


def one_class():
    write_table("noisy.csv", [(f"row{row:04d}", "class0") for row in range(300)])
    write_table("clean.csv", [("row0000", "class0")])


def nan_in_row_200():
    values = np.load("embeddings.npy")
    values[200, 3] = np.nan
    np.save("embeddings.npy", values)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (Path("embeddings.npy").unlink, ["no file embeddings.npy"]),
        (Path("clean.csv").unlink, ["no table clean.csv"]),
        (lambda: np.save("embeddings.npy", np.ones((299, 8))), ["299 rows", "noisy.csv has 300"]),
        (nan_in_row_200, ["NaN", "row 200"]),
        (lambda: write_table("clean.csv", [("ghost", "class0")]), ["clean.csv, row 2", "'ghost'"]),
        (lambda: write_table("clean.csv", [("row0001", "class0"), ("row0001", "class1")]), ["row 3", "row 2 says"]),
        (lambda: write_table("clean.csv", [("row0001", "cat")]), ["share no class"]),
        (one_class, ["only one class"]),
    ],
)
def test_mistakes_give_one_message_and_no_output(case, spoil, words):
    spoil()
    purify("--val", "clean.csv").refused(*words)
    assert not LABELS.parent.exists()


def test_outside_embeddings_need_a_table():
    save_file({"embeddings": torch.ones(4, 2)}, FEATS)
    dmlp("purify").refused("--labels")


def test_cuda_absent(case, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    purify("--device", "cuda").refused("--device cpu")
    assert not LABELS.parent.exists()


def test_truncated_and_newer_features(photos):
    header, tensors = formats.read_header(FEATS), formats.read_tensors(FEATS)
    Path("cut.safetensors").write_bytes(FEATS.read_bytes()[:-50])
    dmlp("purify", "--features", "cut.safetensors").refused("cut.safetensors is truncated")
    formats.save_tensors(Path("newer.safetensors"), tensors, header | {"format_version": 99})
    dmlp("purify", "--features", "newer.safetensors").refused("version 99", "Upgrade")


def test_edits_that_are_no_verdicts_are_kept(case):
    purify("--val", "clean.csv").ok()
    original = LABELS.read_bytes()
    LABELS.write_bytes(edited := original.replace(b"\r\n", b",mine\r\n"))
    purify("--val", LABELS, "--overwrite").refused("inputs are never replaced")
    assert "labels-1.csv" in purify().ok().stderr
    assert (LABELS.read_bytes(), Path("purified/edited/labels-1.csv").read_bytes()) == (original, edited)


def test_a_full_disk_leaves_earlier_results_whole(case):
    resource = pytest.importorskip("resource")
    purify("--val", "clean.csv").ok()
    before, limits = snapshot("purified"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        result = purify("--val", "truth.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    result.refused("Cannot write purified")
    assert snapshot("purified") == before


def test_a_new_process_gives_the_same_bytes_and_imports_no_timm(photos):
    args = ("purify", "--val", "clean.csv", "--seed", 3)
    dmlp(*args).ok()
    first = snapshot("purified")
    shutil.rmtree("purified")
    modules = imported(dmlp_process(*args, env={"PYTHONPROFILEIMPORTTIME": 1}))
    assert snapshot("purified") == first
    assert "torch" in modules
    assert "timm" not in modules


@pytest.mark.parametrize("args", [["--help"], ["purify", "--help"], ["plugins"]])
def test_help_imports_neither_torch_nor_timm(args):
    modules = imported(dmlp_process(*args, env={"PYTHONPROFILEIMPORTTIME": 1}))
    assert "typer" in modules
    assert not modules & {"torch", "timm"}


def test_every_output_agrees_with_labels_that_were_left_alone(tmp_path, monkeypatch):
    case = make_embeddings(tmp_path, noise=0)
    swapped = [{"class0": "class1", "class1": "class0"}.get(label, label) for label in case.true]
    write_table("noisy.csv", zip(case.ids, swapped, strict=True))
    monkeypatch.setattr(
        "dmlp_cli.cleaning.fitting.assess",
        lambda *_: Assessment("harmful", "Left alone.", 30, *[Estimate(0.8, 0.7, 0.9)] * 2),
    )
    purify("--val", "clean.csv").ok()
    assert column("label")[30:] == column("predicted_label")[30:] == swapped[30:]
    soft = formats.read_tensors(Path("purified/soft_labels.safetensors"))
    likeliest = soft["classes"].gather(1, soft["probabilities"].argmax(1, keepdim=True))[:, 0]
    assert [f"class{code}" for code in likeliest.tolist()] == column("label")
    dmlp("train", "--method", "eac").ok()
    assert dmlp("evaluate", "--features", case.source, "--labels", "noisy.csv", "--json").json["accuracy"] > 0.95


@pytest.mark.parametrize("preset", ["auto", "paper"])
def test_few_very_wide_rows_need_no_square_of_the_width(tmp_path, monkeypatch, preset):
    case, sides = make_embeddings(tmp_path, rows=60, width=16_384, noise=0, trusted=12), []
    for name in ("eigh", "cholesky"):
        real = getattr(torch.linalg, name)
        monkeypatch.setattr(torch.linalg, name, lambda matrix, real=real: sides.append(len(matrix)) or real(matrix))
    purify("--val", "clean.csv", "--preset", preset).ok()
    assert case.accuracy(column("label")) == 1 and max(sides) < 100
