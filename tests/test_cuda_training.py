from pathlib import Path

import pytest
import torch

from dmlp_cli.training import image_store, learner
from dmlp_cli.training.graphs import Replay
from tests import training
from tests.training import IMAGE_METHODS, METHODS, NETWORKS, metrics, weights
from tests.training import space as space

pytestmark = pytest.mark.usefixtures("space", "gpu")
IS_REAL = torch.cuda.is_available()


@pytest.mark.skipif(not IS_REAL, reason="needs a CUDA GPU")
@pytest.mark.parametrize("trains", [True, False], ids=["training", "evaluation"])
@pytest.mark.parametrize("network", NETWORKS)
def test_a_replay_acts_like_the_eager_network(space, network, trains):
    training.check_replay(space, network, torch.device("cuda", 0), trains)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns(space, method, network, monkeypatch):
    captured = []
    monkeypatch.setattr(learner, "Replay", lambda *arguments: captured.append(True) or Replay(*arguments))
    space.train(method, network, device="cuda")
    assert bool(captured) == (IS_REAL and method in IMAGE_METHODS)
    assert space.accuracy(device="cuda") >= 0.9
    assert space.accuracy(device="cpu") >= 0.9


@pytest.mark.parametrize("method", IMAGE_METHODS)
def test_a_resumed_run_matches_an_unbroken_one(space, method, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    space.train(method, device="cuda", out="unbroken")
    training.interrupt_and_resume(space, method, device="cuda")
    assert [entry["loss"] for entry in metrics()] == pytest.approx([e["loss"] for e in metrics("unbroken")], abs=0.02)
    torch.testing.assert_close(weights(), weights("unbroken"), rtol=0.01, atol=0.01)


def test_a_run_begun_on_the_gpu_ends_on_the_cpu(space):
    training.interrupt(space, "elr-plus", device="cuda")
    assert Path("model/checkpoint.safetensors").exists()
    space.train("elr-plus", device="cpu")
    assert space.accuracy() >= 0.9


@pytest.mark.parametrize("place", [torch.device("cpu"), None], ids=["host", "disk"])
def test_images_that_do_not_fit_on_the_gpu(space, place, monkeypatch):
    monkeypatch.setattr(image_store, "_place_for", lambda size, device: place)
    space.train("dividemix", device="cuda")
    assert space.accuracy(device="cuda") >= 0.9


@pytest.mark.parametrize("network", NETWORKS)
def test_features_agree_with_the_cpu(space, network):
    training.check_features(space, network, "cuda")


@pytest.mark.parametrize("network", NETWORKS)
def test_predictions_agree_with_the_cpu(space, network):
    training.check_predictions(space, network, "cuda")
