"""What the training tests share, on any device: tiny networks, purified colours, and the checks themselves."""

import json
import math
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest
import timm
import torch
from safetensors.torch import load_file
from timm.models._hub import save_for_hf

import dmlp_cli as api
from dmlp_cli import registry
from dmlp_cli.networks.encoders import load_encoder
from dmlp_cli.networks.network import Network
from dmlp_cli.specs import EncoderRequest
from dmlp_cli.training import loop
from dmlp_cli.training.graphs import Replay
from tests.helpers import Case, make_images, read_rows, write_table

SIZE, EPOCHS = 32, 4
METHODS = [offer.spec.name for offer in registry.offers("method")]
IMAGE_METHODS = [offer.spec.name for offer in registry.offers("method") if not offer.spec.on_features]
NETWORKS = {
    "resnet": ("test_resnet", {"channels": [16, 16, 16, 32], "stem_width": 8, "zero_init_last": False}),
    "vit": ("test_vit", {"img_size": SIZE, "patch_size": 8, "depth": 1}),
}
# The weights are random, so the defaults for pretrained ones do not apply.
RATES = {"resnet": 5e-3, "vit": 1e-3}
NEXT_COLOUR = {"red": "green", "green": "blue", "blue": "red"}


@dataclass(frozen=True)
class Workspace:
    """Built once for all tests, which must not change it."""

    folder: Path
    case: Case
    test: Case

    def encoder(self, network="resnet"):
        return f"local-dir:{self.folder / network}"

    def features(self, network="resnet"):
        return self.folder / f"{network}.safetensors"

    def purified(self, network="resnet"):
        return self.folder / f"{network}-purified"

    def train(self, method, network="resnet", epochs=EPOCHS, tune="all", **settings):
        usual = {"purified": self.purified(network), "device": "cpu"}
        if method in IMAGE_METHODS:
            usual["optimisation"] = api.Optimisation(
                epochs=epochs, batch_size=16, learning_rate=RATES[network], tune=tune
            )
        return api.train(method, **usual | settings)

    def model(self, method, network="resnet"):
        """A model trained on the CPU without a break. Asking again finds it up to date."""
        return self.train(method, network, out=self.folder / f"{network}-{method}").out

    def accuracy(self, model="model", device="cpu"):
        return api.evaluate_model(self.test.source, model=model, labels=self.test.truth, device=device).accuracy


@pytest.fixture
def space(tmp_path_factory):
    return _build(tmp_path_factory.getbasetemp() / "training")


@cache
def _build(folder):
    case = make_images(folder / "train", rows=96, size=SIZE)
    space = Workspace(folder, case, make_images(folder / "test", rows=30, size=SIZE, seed=1))
    for network, (architecture, arguments) in NETWORKS.items():
        torch.manual_seed(0)
        model = timm.create_model(architecture, num_classes=0, **arguments)
        save_for_hf(model, folder / network, model_args=arguments, safe_serialization=True)
        out = space.features(network)
        api.features(
            case.source, labels=case.noisy, encoder=space.encoder(network), image_size=SIZE, out=out, device="cpu"
        )
        api.purify(features=out, val=case.clean, out=space.purified(network), device="cpu")
    return space


def edited(space, **columns):
    """A copy of the purified folder, in which each named column is a function of the old row."""
    folder = Path(shutil.copytree(space.purified(), "edited"))
    rows = [row | {name: new(row) for name, new in columns.items()} for row in read_rows(folder / "labels.csv")]
    write_table(folder / "labels.csv", [row.values() for row in rows], rows[0])
    return folder


def metrics(model="model"):
    return [json.loads(line) for line in (Path(model) / "metrics.jsonl").read_text().splitlines()]


def weights(model="model"):
    return load_file(Path(model) / "model.safetensors")


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


class Messages(api.Reporter):
    """Keeps what is said, and presses Ctrl-C once `stop_at` of the training is done."""

    def __init__(self, stop_at=math.inf):
        self.text, self.stop_at = "", stop_at

    def note(self, message):
        self.text += message + "\n"

    warn = note

    @contextmanager
    def task(self, name, total, unit="", done=0):
        def advance(done):
            if name == "Training" and done > self.stop_at * total:
                raise KeyboardInterrupt

        yield advance


def interrupt(space, method, **settings):
    """Stop in the middle of the third epoch."""
    with patch.object(loop, "MOST_TIME_SAVING", math.inf), pytest.raises(KeyboardInterrupt):
        space.train(method, reporter=Messages(stop_at=2.5 / EPOCHS), **settings)


def interrupt_and_resume(space, method, **settings):
    interrupt(space, method, **settings)
    assert not Path("model/config.json").exists()
    space.train(method, reporter=(messages := Messages()), **settings)
    assert f"Resuming after epoch 2 of {EPOCHS}" in messages.text
    assert [entry["epoch"] for entry in metrics()] == [1, 2, 3, 4]
    assert not Path("model/checkpoint.safetensors").exists()


def check_replay(space, network, device, training):
    """A replay must act like the network, also after its weights have changed."""

    def build():
        torch.manual_seed(0)
        encoder = load_encoder(EncoderRequest(space.encoder(network), SIZE))[0]
        assert encoder.static
        return Network(encoder, torch.nn.Linear(encoder.width, 3)).on(device).train(training)

    def assert_near(found, expected, share):
        # Kernels may sum in another order, so the error is measured against the whole vector's length.
        found, expected = (torch.cat([each.detach().float().flatten() for each in side]) for side in (found, expected))
        assert (found - expected).norm() <= share * expected.norm()

    eager, replayed = build(), build()
    batches, labels = torch.rand(3, 16, 3, SIZE, SIZE, device=device), torch.arange(16, device=device) % 3
    with torch.set_grad_enabled(training):
        replay = Replay(replayed, batches[0])
        torch.testing.assert_close(replayed.state_dict(), eager.state_dict(), rtol=0, atol=0)
        for images in batches:
            expected, found = eager(images), replay(images)
            assert_near([found], [expected], 0.02)
            for ours, theirs in zip(replayed.buffers(), eager.buffers(), strict=True):
                assert_near([ours], [theirs], 0.01)
            if training:
                for output in (expected, found):
                    torch.nn.functional.cross_entropy(output, labels).backward()
                assert_near([p.grad for p in replayed.parameters()], [p.grad for p in eager.parameters()], 0.03)
            for ours, theirs in zip(replayed.parameters(), eager.parameters(), strict=True):
                ours.grad = theirs.grad = None
                ours.detach().copy_(theirs.detach().add_(torch.randn_like(theirs), alpha=0.02))


def check_features(space, network, device):
    case = space.case
    api.features(case.source, labels=case.noisy, encoder=space.encoder(network), image_size=SIZE, device=device)
    found, expected = (load_file(path)["features"].float() for path in ("feats.safetensors", space.features(network)))
    assert torch.cosine_similarity(found, expected).min() > 0.995
    # Features made on one device must be accepted by a head fitted on another's.
    head = space.model("eac", network)
    assert api.evaluate_model(features="feats.safetensors", labels=case.truth, model=head, device=device).accuracy > 0.9


def check_predictions(space, network, device):
    model = space.model("naive", network)
    found, expected = (api.predict(space.test.source, model=model, out=None, device=each) for each in (device, "cpu"))
    assert found.labels == expected.labels == space.test.true
    torch.testing.assert_close(found.confidence, expected.confidence, rtol=0, atol=0.03)
