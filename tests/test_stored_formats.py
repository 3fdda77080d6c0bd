"""Every later dmlp must open the version 1 files in stored/. Never remake them: add a new version's beside them.

They come from 36 red, green and blue squares, and a random one-block ViT of width 8 in stored/backbone.
"""

import json
import shutil
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import load_file

import dmlp_cli as api
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.feature_file import open_features
from dmlp_cli.data.stored.purified import read_purified
from dmlp_cli.networks.encoders import load_encoder
from dmlp_cli.specs import EncoderRequest
from tests.helpers import dmlp, read_rows

CLASSES = ["blue", "green", "red"]
EVALUATE = ("evaluate", "images", "--labels", "truth.csv", "--device", "cpu")
ENCODE = ("features", "images", "--encoder", "encoder", "--out", "new.safetensors", "--device", "cpu")
RESUME = ("train", "--method", "naive", "--epochs", 20, "--batch-size", 12, "--learning-rate", 0.02)
RESUME += ("--out", "unfinished", "--device", "cpu")
EAC = ("train", "--method", "eac", "--out", "head", "--device", "cpu")
# The file that carries each format's version, and a command that reads it.
STAMPED = {
    "feats.safetensors": ("purify", "--out", "new", "--device", "cpu"),
    "purified/summary.json": ("export",),
    "model/config.json": EVALUATE,
    "encoder/config.json": ENCODE,
    "unfinished/checkpoint.safetensors": RESUME,
}
COMPANIONS = {
    "purified/soft_labels.safetensors": ("export",),
    "purified/classifier.safetensors": EAC,
    "model/model.safetensors": EVALUATE,
    "model/trained_on.safetensors": EVALUATE,
    "encoder/model.safetensors": ENCODE,
}


@pytest.fixture(autouse=True)
def copied(tmp_path):
    shutil.copytree(Path(__file__).with_name("stored"), tmp_path, dirs_exist_ok=True)


def labels_in(table):
    return [row["label"] for row in read_rows(table)]


def test_features():
    data = open_features(Path("feats.safetensors"), None, api.Reporter())
    assert data.listing.ids == [f"{row:04d}.png" for row in range(36)]
    assert data.listing.labels == labels_in("noisy.csv")
    assert (data.encoder.name, data.encoder.preprocessing.size) == ("local-dir:backbone", 8)
    assert data.matrix[:1][0, :3].tolist() == pytest.approx([0.3765, -1.876, -0.3762], abs=1e-3)
    assert api.purify(val="clean.csv", out="new", device="cpu").labels == labels_in("truth.csv")


def test_purified():
    purified = read_purified(Path("purified"))
    assert (purified.labels, purified.given_labels) == (labels_in("truth.csv"), labels_in("noisy.csv"))
    assert [purified.actions.count(action) for action in ("trusted", "keep", "relabel")] == [12, 20, 4]
    assert dmlp("export", "--json").json["exported"] == 36
    dmlp(*EAC).ok()
    assert dmlp(*EVALUATE, "--model", "head", "--json").json["accuracy"] == 1


def test_model():
    scores = dmlp(*EVALUATE, "--json").json
    assert (scores["accuracy"], scores["trained_on"]) == (1, 36)
    assert api.load_model().classes == CLASSES
    assert timm.create_model("local-dir:model", pretrained=True).pretrained_cfg["label_names"] == CLASSES


def test_encoder():
    dmlp(*ENCODE).ok()
    first = load_file("new.safetensors")["features"][0, :3]
    assert first.tolist() == pytest.approx([0.38, -1.88, -0.38], abs=0.05)
    # Its weights are near the backbone's, so the features alone would not show that they were loaded.
    module = load_encoder(EncoderRequest("encoder"))[0].module
    torch.testing.assert_close(dict(module.state_dict()), load_file("encoder/model.safetensors"), rtol=0, atol=0)


def test_checkpoint():
    assert "Resuming after epoch 18 of 20" in dmlp(*RESUME).ok().stderr
    assert dmlp(*EVALUATE, "--model", "unfinished", "--json").json["accuracy"] == 1


@pytest.mark.parametrize("name", STAMPED | COMPANIONS)
def test_truncated_file(name):
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: len(content) // 2])
    dmlp(*(STAMPED | COMPANIONS)[name]).refused(Path(name), "truncated")


@pytest.mark.parametrize("name", STAMPED)
def test_newer_format(name):
    path = Path(name)
    if path.suffix == ".json":
        content = json.loads(path.read_text())
        content.get("dmlp", content)["format_version"] = 99
        path.write_text(json.dumps(content))
    else:
        tensors = {key: tensor.clone() for key, tensor in load_file(path).items()}
        formats.save_tensors(path, tensors, formats.read_header(path) | {"format_version": 99})
    dmlp(*STAMPED[name]).refused(path, "version 99", "Upgrade")


def test_files_hold_no_absolute_path():
    for path in Path().rglob("*"):
        if path.suffix in (".json", ".safetensors"):
            header = path.read_text() if path.suffix == ".json" else json.dumps(formats.read_header(path))
            assert '"/' not in header and ":/" not in header, path
