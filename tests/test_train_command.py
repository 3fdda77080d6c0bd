import json
import shutil
from pathlib import Path

import pytest
import torch

from dmlp_cli.data.classes import Classes
from dmlp_cli.data.stored.purified import read_purified
from dmlp_cli.training import image_store
from dmlp_cli.training.learner import Learner
from dmlp_cli.training.training_set import TrainingSet
from tests import training
from tests.helpers import dmlp, make_embeddings, make_images, snapshot
from tests.training import assert_same_weights, metrics
from tests.training import space as space


@pytest.fixture
def colours():
    """A purified folder here, on the pixels encoder."""
    case = make_images(".")
    dmlp("features", "images", "--labels", case.noisy, "--encoder", "pixels").ok()
    dmlp("purify", "--features", "feats.safetensors", "--val", case.clean).ok()
    return case


def train(*flags):
    return dmlp("train", "--method", "naive", "--epochs", 2, "--device", "cpu", *flags)


def test_the_defaults_make_a_model(colours):
    assert "not a stock timm model" in dmlp("train").ok().stdout
    assert dmlp("evaluate", "images", "--labels", colours.truth, "--json").json["accuracy"] == 1


def test_a_model_with_other_settings_is_not_replaced(colours):
    train().ok()
    before = snapshot("model")
    assert "up to date" in train().ok().stderr
    for flags in (["--seed", 1], ["--epochs", 3], ["--given-labels"], ["--no-flip"], ["--method", "cdr"]):
        train(*flags).refused("other settings", "--overwrite")
    dmlp("train", "--method", "eac").refused("other settings")
    assert snapshot("model") == before
    train("--epochs", 1, "--overwrite").ok()
    assert len(metrics()) == 1
    dmlp("train", "--method", "eac", "--overwrite").ok()
    assert metrics() == []


def test_an_unfinished_run_with_other_settings_is_kept(space):
    training.interrupt(space, "naive")
    before = snapshot("model")
    train("--purified", space.purified()).refused("an unfinished run", "--overwrite")
    assert snapshot("model") == before
    assert "Resuming" not in train("--purified", space.purified(), "--overwrite").ok().stderr


@pytest.mark.parametrize("content", ["{}", "[]", "mine"])
def test_another_tools_config_is_kept(colours, content):
    Path("model").mkdir()
    Path("model/config.json").write_text(content)
    train().refused("config.json", "--overwrite")
    dmlp("predict", "images").refused("config.json")
    assert Path("model/config.json").read_text() == content


def test_moved_images(colours):
    train("--out", "before").ok()
    shutil.move("images", "moved")
    train().refused("--images")
    train("--images", "moved").ok()
    assert_same_weights("model", "before")
    assert "up to date" in train("--images", "moved", "--out", "before").ok().stderr


def test_eac_needs_neither_images_nor_features(colours):
    shutil.move("images", "moved")
    shutil.move("feats.safetensors", "moved.safetensors")
    dmlp("train", "--method", "eac").ok()
    assert dmlp("evaluate", "moved", "--labels", colours.truth, "--json").json["accuracy"] == 1
    given = ["train", "--method", "eac", "--given-labels", "--out", "given"]
    dmlp(*given).refused("--features")
    dmlp(*given, "--features", "moved.safetensors").ok()
    dmlp("train", "--method", "eac", "--epochs", 3).refused("--epochs")


def test_embeddings_from_another_tool():
    case, test = make_embeddings("train"), make_embeddings("test", rows=60, seed=1)
    dmlp("purify", "--features", case.source, "--labels", case.noisy, "--val", case.clean).ok()
    train().refused("--images")
    assert not dmlp("train", "--method", "eac", "--json").json["takes_images"]
    scores = dmlp("evaluate", "--features", test.source, "--labels", test.truth, "--json").json
    assert scores["accuracy"] > 0.95 and scores["trained_on"] == 0
    assert dmlp("evaluate", "--features", case.source, "--labels", case.truth, "--json").json["trained_on"] == 300
    dmlp("predict", make_images("other", rows=3).source).refused("--features")


def test_images_that_became_unreadable_are_left_out(colours):
    Path("images/0020.png").write_bytes(b"broken")
    Path("images/0021.png").unlink()
    said = train("--monitor", "images", "--monitor-labels", colours.truth).ok().stderr
    assert "0020.png" in said and "0021.png" in said and "on 88 images" in said
    assert metrics()[-1]["monitor_accuracy"] == 1


def test_images_that_do_not_fit_in_memory_give_the_same_model(space, monkeypatch):
    cached, decoded, decode = space.model("naive"), [], image_store.decode_batch
    monkeypatch.setattr(image_store, "free_memory", lambda device: 1000)
    monkeypatch.setattr(image_store, "decode_batch", lambda *given: decoded.extend(given[1]) or decode(*given))
    space.train("naive")
    assert len(decoded) >= training.EPOCHS * 96
    assert_same_weights("model", cached)


def test_a_monitor_changes_nothing(space):
    space.train("coteaching", monitor=space.test.source, monitor_labels=space.test.truth)
    assert metrics()[-1]["monitor_accuracy"] == 1
    assert_same_weights("model", space.model("coteaching"))


def test_the_noise_rate_and_weights_follow_the_labels_used(space):
    actions, weights = {"0030.png": "review", "0031.png": "skipped"}, {"0030.png": 0.2}
    folder = training.edited(
        space, action=lambda row: actions.get(row["id"], "keep"), weight=lambda row: weights.get(row["id"], 1)
    )
    summary = json.loads((folder / "summary.json").read_text())
    source, classes = read_purified(folder), Classes(summary["classes"])
    purified, given = (TrainingSet.of(source, folder, classes, given_labels) for given_labels in (False, True))
    assert (
        purified.supervision.noise_rate
        == summary["remaining_noise_rate"]
        < given.supervision.noise_rate
        == summary["noise_rate"]
    )
    assert purified.rows.tolist() == given.rows.tolist() == [row for row in range(96) if row != 31]
    assert purified.supervision.weights.tolist() == pytest.approx([1] * 30 + [0.2] + [1] * 64)
    assert given.supervision.weights.tolist() == [1] * 95


def test_running_out_of_gpu_memory(colours, monkeypatch):
    def fail(learner, loss):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    monkeypatch.setattr(Learner, "backward", fail)
    train().refused("GPU ran out of memory", "--batch-size")


def test_a_diverged_run_ships_nothing(colours):
    train("--optimizer", "sgd", "--learning-rate", 1e30).refused("diverged", "--learning-rate")
    assert not Path("model/config.json").exists()
