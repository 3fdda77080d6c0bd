"""dmlp train with no flags, and what its model says of new images."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import dmlp_cli as api
from dmlp_cli.hardware import choose_device, for_purifier
from dmlp_cli.purifier.assessment import Comparison
from dmlp_cli.training import augmentation, guard, mirroring, on_images
from tests import training
from tests.helpers import dmlp, read_rows
from tests.training import space as space


@pytest.mark.parametrize("network", training.NETWORKS)
def test_only_the_top_learns_after_the_plan_is_shown(space, network):
    said = dmlp("train", "--purified", space.purified(network), "--device", "cpu").ok().stderr
    assert said.index("the top of") < said.index("should take about") < said.index("Epoch 1/")
    assert "purifier's head" in said and "--method eac" in said
    start, tuned = training.weights(space.folder / network), training.weights()
    assert 0 < sum(not torch.equal(start[name], tuned[name]) for name in start) < len(start) / 2
    assert timm.create_model("local-dir:model", pretrained=True).num_classes == 3


def test_a_network_that_tuning_has_ruined_does_not_ship(space, monkeypatch):
    fit = on_images.fit

    def ruin(method, *rest):
        history = fit(method, *rest)
        head = method.learner.network.head
        head.weight.data.neg_(), head.bias.data.neg_()
        return history

    monkeypatch.setattr(on_images, "fit", ruin)
    assert api.train(purified=space.purified("vit"), device="cpu").training["fell_back"]
    assert space.accuracy() == space.accuracy(space.model("eac", "vit")) > 0.9


def test_rows_held_back_are_trusted_and_leave_each_class_most_of_its_rows():
    labels = torch.tensor([0] * 60 + [1])
    trusted = torch.arange(61) >= 30
    for seed in range(10):
        rows = guard.rows_to_hold_back(trusted, labels, seed)
        assert 14 <= len(rows) <= 15 and trusted[rows].all() and 60 not in rows


def test_a_small_loss_is_no_proof_of_harm():
    assert not Comparison(300, 4, 6).is_harmful and Comparison(300, 1, 9).is_harmful


def test_predict_ranks_classes_and_marks_what_is_like_none(space):
    Path("new").mkdir()
    Path("new/usual.png").write_bytes((space.test.source / space.test.ids[0]).read_bytes())
    Image.new("RGB", (32, 32), "white").save("new/white.png")
    dmlp("predict", "new", "--model", space.model("eac", "vit"), "--top", 9, "--device", "cpu").ok()
    usual, white = read_rows("predictions.csv")
    assert (usual["is_outlier"], white["is_outlier"]) == ("false", "true")
    assert {usual[name] for name in ("label", "label_2", "label_3")} == set(training.NEXT_COLOUR)
    chances = [float(usual[name]) for name in ("confidence", "confidence_2", "confidence_3")]
    assert chances == sorted(chances, reverse=True) and sum(chances) == pytest.approx(1, abs=0.001)
    assert "label_4" not in usual


def test_the_purifier_stays_on_the_cpu_beside_an_apple_gpu(space, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    dmlp("purify", "--features", space.features(), "--device", "mps").refused("Apple")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert for_purifier(choose_device("mps")).type == "cpu"
    dmlp("purify", "--features", space.features(), "--device", "mps").ok()
    assert json.loads(Path("purified/summary.json").read_text())["rows"] == 96


@pytest.mark.parametrize("is_sided", [True, False], ids=["left and right", "top and bottom"])
def test_images_are_mirrored_only_if_that_keeps_their_class(space, is_sided, monkeypatch):
    random, flips = np.random.default_rng(0), []
    for row in range(80):
        pixels = random.integers(0, 60, (32, 32, 3), np.uint8)
        pixels[:, slice(0, 8) if row % 2 else slice(24, 32)] += 190
        Path(f"photos/{row % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels if is_sided else pixels.swapaxes(0, 1)).save(f"photos/{row % 2}/{row}.png")
    api.features("photos", encoder=space.encoder("resnet"), image_size=32, device="cpu")
    api.purify(device="cpu")
    monkeypatch.setattr(augmentation, "crop_and_flip", lambda images, area, flip: flips.append(flip) or images)
    api.train(device="cpu")
    assert flips[-1] != is_sided


def test_one_class_that_mirrors_into_another_is_enough():
    plain = torch.arange(200) % 10
    assert mirroring.are_alike(plain, torch.where(torch.arange(200) % 7 == 0, 9 - plain, plain))
    assert not mirroring.are_alike(plain, torch.where(plain == 3, 4, plain))
