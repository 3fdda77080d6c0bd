"""dmlp pretrain: its losses, several processes, resuming, and the folder that it writes."""

import math
import shutil
import socket
from pathlib import Path
from unittest.mock import Mock

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from timm.models._hub import save_for_hf
from torch.nn.functional import normalize

import dmlp_cli as api
from dmlp_cli.networks.encoders import load_encoder
from dmlp_cli.pipeline import pretrain as fitting
from dmlp_cli.specs import EncoderRequest
from dmlp_cli.training import loop
from dmlp_cli.training.learner import Follower
from dmlp_cli.training.probes import neighbour_accuracy, probe_accuracy
from dmlp_plugins import moco
from dmlp_plugins.moco.method import MoCo, queue_loss
from dmlp_plugins.simclr.method import contrastive_loss
from tests.helpers import dmlp, make_images, run_python, snapshot
from tests.training import Messages, assert_same_weights, metrics, weights

PRETRAINERS = ["simclr", "moco"]
TWO_PROCESSES = """
import torch
from safetensors.torch import load_file, save_file
from torch.nn.functional import normalize
import dmlp_cli as api
from dmlp_cli import processes
from dmlp_cli.pipeline import pretrain as fitting
from dmlp_plugins.simclr.method import contrastive_loss

def fit_and_save(method, driver, out, *arguments, fit=fitting.fit):
    history = fit(method, driver, out, *arguments)
    networks = torch.nn.ModuleList(each.network for each in driver.networks)
    tensors = {name: tensor.contiguous() for name, tensor in (networks.state_dict() | method.state).items()}
    save_file(tensors, f"{out}-{processes.rank()}.safetensors")
    return history

fitting.fit = fit_and_save
with processes.joined(torch.device("cpu")):
    assert (processes.count(), torch.distributed.get_backend()) == (2, "gloo")
    rank, given = processes.rank(), load_file("given.safetensors")
    weight = given["weight"].requires_grad_()
    points = normalize(given["views"].chunk(2, 1)[rank].flatten(0, 1) @ weight)
    loss = contrastive_loss(points, processes.gather(points), rank, 0.5)
    loss.backward()
    found = {"loss": loss.detach(), "gradient": weight.grad}
    processes.average(found.values())
    save_file(found, f"loss-{rank}.safetensors")
    for method in ("simclr", "moco"):
        settings = api.Optimisation(epochs=2, batch_size=16)
        api.pretrain("images", method=method, encoder="test_resnet", optimisation=settings, out=method, device="cpu")
"""


@pytest.fixture
def case():
    return make_images(".", rows=48, trusted=12)


def pretrain(epochs=2, images="images", **settings):
    optimisation = api.Optimisation(epochs=epochs, batch_size=16)
    return api.pretrain(images, **{"encoder": "test_resnet", "optimisation": optimisation, "device": "cpu"} | settings)


def torchrun(*arguments):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--local-addr", "127.0.0.1"]
    launch += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--rdzv-conf", "is_host=1"]
    return run_python(*launch, *arguments, env={"GLOO_SOCKET_IFNAME": loopback}).ok()


@pytest.fixture
def methods(monkeypatch):
    """Collects each method that gets trained."""
    seen, fit = [], fitting.fit
    monkeypatch.setattr(fitting, "fit", lambda method, *rest: seen.append(method) or fit(method, *rest))
    return seen


def unit_rows(*shape):
    return normalize(torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)), dim=-1)


def surprise(point, partner, others, temperature):
    """Minus the log of the partner's share of the similarities, one pair at a time."""
    wanted, *unwanted = (math.exp(float(point @ other) / temperature) for other in (partner, *others))
    return -math.log(wanted / (wanted + sum(unwanted)))


def test_simclr_loss_follows_the_formula():
    points, partners = unit_rows(6, 4), [3, 4, 5, 0, 1, 2]
    expected = [
        surprise(points[i], points[j], [points[k] for k in range(6) if k not in (i, j)], 0.3)
        for i, j in enumerate(partners)
    ]
    assert float(contrastive_loss(points, points, 0, 0.3)) == pytest.approx(sum(expected) / 6)


def test_moco_loss_follows_the_formula():
    queries, keys, queue = unit_rows(3, 5, 4)
    expected = [surprise(query, key, queue, 0.2) for query, key in zip(queries, keys, strict=True)]
    assert float(queue_loss(queries, keys, queue, 0.2)) == pytest.approx(sum(expected) / 5)


def test_two_processes_share_one_loss_and_keep_equal_replicas(case):
    views, weight = unit_rows(2, 6, 5), unit_rows(5, 4)
    save_file({"views": views, "weight": weight}, "given.safetensors")
    Path("two.py").write_text(TWO_PROCESSES)
    torchrun("two.py")

    points = normalize(views.flatten(0, 1) @ weight.requires_grad_())
    loss = contrastive_loss(points, points, 0, 0.5)
    loss.backward()
    for rank in (0, 1):
        found = load_file(f"loss-{rank}.safetensors")
        torch.testing.assert_close(found, {"loss": loss.detach(), "gradient": weight.grad}, rtol=0, atol=1e-12)
    untrained = weights(pretrain(0).out)["conv1.weight"]
    for method in PRETRAINERS:
        first, second = (load_file(f"{method}-{rank}.safetensors") for rank in (0, 1))
        torch.testing.assert_close(first, second, rtol=0, atol=0)
        assert ("queue" in first) == (method == "moco")
        assert torch.equal(weights(method)["conv1.weight"], first["0.backbone.conv1.weight"])
        assert not torch.equal(weights(method)["conv1.weight"], untrained)


def test_features_in_two_processes_are_the_same_file(case):
    # At this size the images fill three batches, so the two shares are unequal.
    command = ["features", "images", "--labels", case.noisy, "--encoder", pretrain(0, small_stem=False).out]
    command += ["--image-size", 144, "--device", "cpu", "--out"]
    Path("images/0025.png").write_bytes(b"not an image")
    torchrun("-m", "dmlp_cli", *command, "two.safetensors")
    dmlp(*command, "one.safetensors").ok()
    assert Path("two.safetensors").read_bytes() == Path("one.safetensors").read_bytes()
    assert load_file("two.safetensors")["features"].any(1).tolist() == [row != 25 for row in range(48)]


@pytest.mark.parametrize("method", PRETRAINERS)
def test_a_resumed_run_equals_an_unbroken_one(case, method, methods, monkeypatch):
    monkeypatch.setattr(loop, "MOST_TIME_SAVING", math.inf)
    pretrain(3, method=method, out="unbroken")
    with pytest.raises(KeyboardInterrupt):
        pretrain(3, method=method, reporter=Messages(stop_at=0.8))
    pretrain(3, method=method, reporter=(messages := Messages()))
    assert "Resuming after epoch 2 of 3" in messages.text
    assert_same_weights("encoder", "unbroken")
    assert [epoch["loss"] for epoch in metrics("encoder")] == [epoch["loss"] for epoch in metrics("unbroken")]
    assert list(methods[2].state) == (["queue"] if method == "moco" else [])
    torch.testing.assert_close(methods[2].state, methods[0].state, rtol=0, atol=0)

    pretrain(3, method=method, reporter=messages)
    assert "up to date" in messages.text
    assert len(methods) == 3


def test_a_moco_key_does_not_depend_on_the_rest_of_its_batch(case, methods, monkeypatch):
    predict, made = Follower.predict, []

    def predict_twice(follower, images):
        keys, among_others = predict(follower, images), predict(follower, torch.cat([images[:1], 1 - images[1:]]))
        assert torch.equal(keys[0], among_others[0])
        assert not torch.equal(keys[1], among_others[1])
        made.append(keys)
        return keys

    monkeypatch.setattr(Follower, "predict", predict_twice)
    pretrain(method="moco")
    assert len(made) == 6
    assert torch.equal(methods[0].state["queue"], normalize(torch.cat(made[::-1]))[:24])


@pytest.mark.parametrize(("side", "asked", "kernel", "stride"), [(32, None, 3, 1), (96, None, 7, 2), (32, False, 7, 2)])
def test_small_images_get_the_small_stem(side, asked, kernel, stride):
    make_images(".", rows=6, size=side)
    assert pretrain(0, encoder="resnet18", small_stem=asked).training["image_size"] == side
    network = load_encoder(EncoderRequest("encoder"))[0].module
    assert (network.conv1.kernel_size[0], network.conv1.stride[0]) == (kernel, stride)
    assert isinstance(network.maxpool, torch.nn.Identity) == (stride == 1)


@pytest.mark.parametrize("method", PRETRAINERS)
def test_a_vision_transformer(case, method):
    start, end = (
        weights(pretrain(epochs, encoder="test_vit", method=method, out=f"vit{epochs}").out)["patch_embed.proj.weight"]
        for epochs in (0, 1)
    )
    assert end.shape[2:] == (2, 2)
    assert 0 < (end - start).abs().max() < 0.01
    assert api.features("images", encoder="vit1", device="cpu").width == 3 * len(end)


def test_continuing_from_a_folder(case):
    pretrain(out="first")
    assert pretrain(0, encoder="first", seed=1, out="copy").training["pretrained"]
    assert_same_weights("first", "copy")
    pretrain(1, encoder="first", seed=1, out="second")
    first, second = weights("first"), weights("second")
    assert 0 < (second["conv1.weight"] - first["conv1.weight"]).abs().max() < 0.01
    assert second["bn1.num_batches_tracked"] == 6 + 3
    with pytest.raises(api.DmlpError, match="inputs are never replaced"):
        pretrain(encoder="first", out="first", overwrite=True)


def test_no_epochs_write_the_untrained_network(case):
    command = ["pretrain", "images", "--encoder", "test_resnet", "--epochs", 0, "--device", "cpu"]
    dmlp(*command, "--labels", case.truth).ok()
    torch.manual_seed(0)
    fresh = load_encoder(EncoderRequest("test_resnet", 16, 16, False, True))[0].module
    torch.testing.assert_close(weights("encoder"), dict(fresh.state_dict()), rtol=0, atol=0)


def test_labels_feed_only_the_monitors(case):
    assert pretrain(out="blind").training["before"] == {}
    assert [set(epoch) for epoch in metrics("blind")] == [{"epoch", "seconds", "loss"}] * 2
    assert pretrain(labels=case.truth, out="watched").training["before"]["knn_accuracy"] > 0.9
    first, last = metrics("watched")
    assert "linear_accuracy" not in first
    assert min(first["knn_accuracy"], last["knn_accuracy"], last["linear_accuracy"]) > 0.8
    assert_same_weights("blind", "watched")

    folders = make_images("filed", rows=30, noise=0, class_folders=True).source
    assert pretrain(0, folders).training["metrics"]["knn_accuracy"] > 0.9


@pytest.mark.parametrize("score", [neighbour_accuracy, probe_accuracy])
def test_a_monitor_does_not_score_rows_by_their_own_labels(score):
    labels, noise = torch.arange(200) % 4, unit_rows(200, 256).float()
    assert score(noise, labels) < 0.45
    assert score(noise[:, :4] + torch.eye(4)[labels], labels) == 1


def test_the_folder_is_an_encoder_that_a_model_outlives(case):
    pretrain()
    assert api.features("images", labels=case.noisy, encoder="encoder", device="cpu").image_size == 16
    assert case.accuracy(api.purify(val=case.clean, device="cpu").labels) > 0.9
    api.train("eac", out="eac", device="cpu")
    settings = api.Optimisation(epochs=10, batch_size=16)
    api.train("naive", encoder="encoder", optimisation=settings, out="naive", device="cpu")
    shutil.rmtree("encoder")
    test = make_images("test", rows=12, seed=1)
    for model in ("eac", "naive"):
        assert api.predict(test.source, model=model, out=None, device="cpu").labels == test.true


@pytest.fixture
def start():
    save_for_hf(timm.create_model("test_resnet"), "start", safe_serialization=True)
    return "local-dir:start"


@pytest.mark.parametrize("small_stem", [False, True])
def test_the_folder_and_its_model_outlive_a_local_start(case, start, small_stem):
    pretrain(0, encoder=start, image_size=16, small_stem=small_stem)
    api.features("images", labels=case.noisy, encoder="encoder", out="before.safetensors", device="cpu")
    shutil.rmtree("start")
    api.features("images", labels=case.noisy, encoder="encoder", device="cpu")
    assert Path("feats.safetensors").read_bytes() == Path("before.safetensors").read_bytes()
    api.purify(val=case.clean, device="cpu")
    assert api.train("eac", device="cpu").loads_in_timm != small_stem
    before = api.predict("images", out=None, device="cpu")
    shutil.rmtree("encoder")
    assert torch.equal(api.predict("images", out=None, device="cpu").confidence, before.confidence)


def test_the_encoder_to_start_from_is_never_replaced(case, start):
    pretrain(0)
    api.features("images", labels=case.noisy, encoder="encoder", device="cpu")
    api.purify(val=case.clean, device="cpu")
    before = snapshot(Path("encoder")), snapshot(Path("start"))
    with pytest.raises(api.DmlpError, match="inputs are never replaced"):
        pretrain(0, encoder=start, out="start", overwrite=True)
    for method in ("eac", "naive"):
        with pytest.raises(api.DmlpError, match="inputs are never replaced"):
            api.train(method, out="encoder", overwrite=True, device="cpu")
    assert (snapshot(Path("encoder")), snapshot(Path("start"))) == before


def test_another_tools_folder_is_no_encoder(case):
    Path("other").mkdir()
    Path("other/config.json").write_text("[]")
    dmlp("features", "images", "--encoder", "other").refused("not a dmlp encoder")


@pytest.mark.parametrize(("momentum", "length"), [(0.999, 65536), (0.9, 655), (0.0, 256)])
def test_the_queue_shrinks_with_the_momentum(momentum, length):
    run = Mock(width=4, image_size=8, batch_size=256, total_steps=100, device="cpu", __len__=lambda _: 10**6)
    assert len(MoCo(moco.Options(momentum=momentum), run).state["queue"]) == length
