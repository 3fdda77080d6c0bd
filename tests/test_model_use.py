"""Evaluating, predicting, and loading a model without dmlp."""

import json
import shutil
from pathlib import Path

import pytest
import timm
import torch
from PIL import Image

import dmlp_cli as api
from dmlp_plugins.timm_encoders import encoder as timm_encoder
from tests.helpers import dmlp, read_rows, write_table
from tests.training import NETWORKS, SIZE
from tests.training import space as space


def evaluate(space, labels, *flags):
    table = write_table("test.csv", zip(space.test.ids, labels, strict=True))
    return dmlp("evaluate", space.test.source, "--model", space.model("naive"), "--labels", table, *flags)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("method", ["naive", "eac"])
def test_timm_alone_gives_the_same_predictions(space, method, network):
    shutil.copytree(space.model(method, network), "model")
    Path("new").mkdir()
    torch.manual_seed(0)
    # Patches of mixed colours, in several shapes, so that cropping and resizing matter.
    for number, blocks in enumerate(torch.randint(256, (24, 2, 3, 3), dtype=torch.uint8)):
        Image.fromarray(blocks.numpy()).resize((40 + 3 * number, 70), Image.NEAREST).save(f"new/{number}.png")
    dmlp("predict", "new", "--device", "cpu").ok()
    rows = read_rows("predictions.csv")

    model = timm.create_model("local-dir:model", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        best = model(torch.stack([transform(Image.open(f"new/{row['id']}")) for row in rows])).softmax(1).max(1)
    assert [row["label"] for row in rows] == [model.pretrained_cfg["label_names"][code] for code in best.indices]
    assert len(best.indices.unique()) > 1
    assert [float(row["confidence"]) for row in rows] == pytest.approx(best.values.tolist(), abs=0.05)


def test_a_hub_models_own_arguments_are_shipped(monkeypatch):
    config = ({}, "test_vit", {"global_pool": "avg", "num_classes": 7})
    monkeypatch.setattr(timm_encoder, "load_model_config_from_hf", {"owner/name": config}.get)
    assert timm_encoder._stored_arguments("hf-hub:owner/name") == {"global_pool": "avg"}


def test_a_model_does_not_need_the_encoder_it_started_from(space):
    shutil.copytree(space.folder / "vit", "start")
    space.train("naive", "vit", encoder="local-dir:start", image_size=SIZE)
    shutil.rmtree("start")
    Path("model/trained_on.safetensors").unlink()
    assert space.accuracy() == 1
    assert api.load_model("model").network(torch.rand(2, 3, SIZE, SIZE)).shape == (2, 3)


def test_the_scores(space):
    # The model is right on all 10 images of each colour. The table calls 4 red ones green.
    labels = ["green" if row in (0, 3, 6, 9) else label for row, label in enumerate(space.test.true)]
    scores = evaluate(space, labels, "--json").json
    assert (scores["rows"], scores["top5_accuracy"], scores["trained_on"]) == (30, 1, 0)
    assert scores["accuracy"] == pytest.approx(26 / 30)
    assert scores["balanced_accuracy"] == pytest.approx((1 + 1 + 10 / 14) / 3)
    assert scores["per_class"]["red"] == pytest.approx({"rows": 6, "precision": 0.6, "recall": 1, "f1": 0.75})
    assert scores["per_class"]["green"] == pytest.approx({"rows": 14, "precision": 1, "recall": 5 / 7, "f1": 5 / 6})
    assert scores["confusion"] == {"blue": {"blue": 10}, "green": {"green": 10, "red": 4}, "red": {"red": 6}}
    assert "86.7%" in evaluate(space, labels).ok().stdout.replace("86.67", "86.7")


def test_a_class_missing_from_the_test_folders_shifts_nothing(space):
    for name, label in zip(space.test.ids, space.test.true, strict=True):
        if label != "blue":
            Path("test", label).mkdir(parents=True, exist_ok=True)
            shutil.copy(space.test.source / name, Path("test", label))
    scores = dmlp("evaluate", "test", "--model", space.model("naive"), "--json").json
    assert (scores["rows"], scores["accuracy"], scores["balanced_accuracy"]) == (20, 1, 1)
    assert scores["per_class"]["blue"] == {"rows": 0, "precision": None, "recall": None, "f1": None}
    dmlp("evaluate", "test", "--model", space.model("naive")).ok()


def test_a_class_that_the_model_does_not_know_counts_as_wrong(space):
    result = evaluate(space, [label.replace("blue", "azure") for label in space.test.true], "--json")
    assert "azure" in result.stderr
    assert result.json["accuracy"] == result.json["top5_accuracy"] == pytest.approx(2 / 3)
    assert result.json["confusion"]["azure"] == {"blue": 10}
    evaluate(space, ["cat"] * 30).refused("share no class")


@pytest.mark.parametrize("method", ["naive", "eac"])
def test_warns_of_images_that_were_trained_on_under_other_names(space, method):
    shutil.copytree(space.test.source, "test")
    flags = ["evaluate", "test", "--model", space.model(method), "--labels", space.test.truth, "--json"]
    assert "trained on" not in dmlp(*flags).ok().stderr
    for row in range(4):
        shutil.copy(space.case.source / space.case.ids[row + 30], Path("test", space.test.ids[row]))
    result = dmlp(*flags)
    assert result.json["trained_on"] == 4
    assert "trained on 4 of these" in result.stderr


@pytest.mark.parametrize("command", ["evaluate", "predict"])
def test_features_must_come_from_the_models_encoder(space, command):
    flags = [command, "--labels", space.case.truth, "--features"]
    dmlp(*flags, space.features("vit"), "--model", space.model("eac")).refused("vit", "resnet", "same --encoder")
    dmlp(*flags, space.features(), "--model", space.model("naive")).refused("trained on images")
    dmlp(*flags, space.features(), "--model", space.model("eac")).ok()


def test_an_unreadable_image_keeps_its_row(space):
    shutil.copytree(space.test.source, "test")
    Path("test/0001.png").write_bytes(b"broken")
    assert list(dmlp("predict", "test", "--model", space.model("naive"), "--json").json["skipped"]) == ["0001.png"]
    assert [row["label"] for row in read_rows("predictions.csv")] == ["red", "", *space.test.true[2:]]
    scores = api.evaluate_model("test", model=space.model("naive"), labels=space.test.truth)
    assert (scores.rows, scores.accuracy) == (29, 1)


def test_predict_keeps_a_table_that_it_did_not_write(space):
    Path("predictions.csv").write_text("mine")
    dmlp("predict", space.test.source, "--model", space.model("naive")).refused("--overwrite")
    assert Path("predictions.csv").read_text() == "mine"


def test_a_missing_or_damaged_model(space):
    predict = ["predict", space.test.source]
    dmlp(*predict).refused("dmlp train")
    shutil.copytree(space.model("naive"), "model")
    config = json.loads(Path("model/config.json").read_text())
    Path("model/config.json").write_text(json.dumps(config | {"label_names": ["one", "two"]}))
    dmlp(*predict).refused("config.json", "2 classes", "3")
    shutil.copy(space.model("naive") / "config.json", "model")
    shutil.copy(space.model("naive", "vit") / "model.safetensors", "model")
    dmlp(*predict).refused("model.safetensors")
    Path("model/model.safetensors").write_bytes(b"cut short")
    dmlp(*predict).refused("model.safetensors")


def test_predict_one_image(space):
    dmlp("predict", space.test.source / "0001.png", "--model", space.model("eac"), "--device", "cpu").ok()
    assert [(row["id"], row["label"]) for row in read_rows("predictions.csv")] == [("0001.png", space.test.true[1])]
