"""What docs/plugins.md promises to a method, and what docs/python-api.md promises to a caller."""

import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn
from torch.nn.functional import cross_entropy

from dmlp_cli import DmlpError, registry
from dmlp_cli.plugin import Method, MethodSpec
from tests.helpers import make_images, read_rows, run_python, write_table
from tests.training import IMAGE_METHODS
from tests.training import space as space

UNTOUCHED = """
import ctypes, gc, os, warnings
import sklearn.linear_model, timm, torch, torch._dynamo
from PIL import Image
import dmlp_cli as api

def settings():
    return Image.MAX_IMAGE_PIXELS, sorted(Image.OPEN), warnings.filters[:], gc.get_threshold(), torch.get_num_threads()

Image.init()
before, load = settings(), ctypes.CDLL.__getattr__
ctypes.CDLL.__getattr__ = lambda library, name: os._exit(3) if name == "mallopt" else load(library, name)
random = torch.get_rng_state()
api.features("images", labels="noisy.csv", encoder="pixels")
api.purify(), api.train("naive", optimisation=api.Optimisation(epochs=1))
assert torch.equal(random, torch.get_rng_state())
api.predict("images")
assert settings() == before
"""


@pytest.fixture
def train(space, monkeypatch):
    """Train with `epoch(method)` as a third party's method. Returns what it yields."""

    def train(epoch, head=lambda run: None, **settings):
        seen = []

        class Own(Method):
            def __init__(self, options, run):
                super().__init__(options, run)
                self.learner = run.learner(head(run))

            def train_epoch(self):
                seen.extend(epoch(self))

        offer = registry.Offer(MethodSpec(IMAGE_METHODS[0], "", ""), registry.Plugin("own", "own 1.0"))
        monkeypatch.setattr(MethodSpec, "load", lambda spec: Own)
        monkeypatch.setattr(
            registry, "offers", lambda kind, real=registry.offers: [offer] if kind == "method" else real(kind)
        )
        space.train(IMAGE_METHODS[0], epochs=2, overwrite=True, **settings)
        return seen

    return train


def stepping(batches):
    def epoch(method):
        run, learner = method.run, method.learner
        for rows in batches(run, torch.arange(len(run))):
            learner.update(cross_entropy(learner(run.images(rows)), run.supervision.labels[rows]))
            yield learner.optimizer.param_groups[0]["lr"]

    return epoch


@pytest.mark.parametrize(
    "batches", [lambda run, rows: run.draws(rows, 6), lambda run, rows: (run.draws(rows, 1)[0] for _ in range(6))]
)
def test_draws_follow_the_same_schedule_as_batches(train, batches):
    expected = train(stepping(lambda run, rows: run.batches()))
    assert train(stepping(batches)) == expected and len(set(expected)) == 12


class Cosine(nn.Linear):
    def forward(self, features):
        return super().forward(nn.functional.normalize(features))


@pytest.mark.parametrize(
    "head",
    [
        lambda width: nn.Sequential(nn.Linear(width, 3)),
        lambda width: nn.Linear(width, 4),
        lambda width: Cosine(width, 3),
    ],
)
def test_a_head_that_cannot_ship_is_refused_before_the_first_epoch(train, head):
    with pytest.raises(DmlpError, match="own 1.0.*cannot be shipped"):
        train(lambda method: pytest.fail("it trained"), lambda run: head(run.width))


def test_a_head_without_a_bias_ships(train, space):
    train(stepping(lambda run, rows: run.batches()), lambda run: nn.Linear(run.width, 3, bias=False))
    assert space.accuracy() > 0.3


def test_soft_labels_given_labels_and_trust_follow_an_edited_table(train, space):
    folder = Path(shutil.copytree(space.purified(), "edited"))
    rows = read_rows(folder / "labels.csv")[::-1]
    rows[0]["label"] = "red" if rows[0]["label"] != "red" else "blue"
    write_table(folder / "labels.csv", [row.values() for row in rows], rows[0])
    given = train(lambda method: [method.run.supervision], purified=folder)[0]
    soft, names = given.soft_labels(torch.arange(len(rows))), ["blue", "green", "red"]
    assert [names[code] for code in soft.argmax(1)] == [row["label"] for row in rows]
    posterior = load_file(folder / "soft_labels.safetensors")["probabilities"][:, 0].flip(0)
    assert soft.amax(1).tolist() == pytest.approx([1, *posterior[1:].tolist()], abs=1e-3)
    assert [names[code] for code in given.given_labels] == [row["given_label"] for row in rows]
    assert given.trusted.tolist() == [row["action"] == "trusted" for row in rows]

    raw = train(lambda method: [method.run.supervision], purified=folder, given_labels=True)[0]
    assert torch.equal(raw.soft_labels(), torch.eye(3)[given.given_labels]) and not raw.trusted.any()


def test_embeddings(train):
    def epoch(method):
        images, learner = method.run.images(torch.arange(8), None), method.learner
        logits, embeddings = learner.with_embeddings(images)
        torch.testing.assert_close(logits, learner(images))
        torch.testing.assert_close(
            learner.network.head(learner.embed(images)), learner.predict(images), atol=0.01, rtol=0.02
        )
        learner.backward(embeddings.square().sum())
        yield embeddings.shape == (8, method.run.width) and bool(learner.parameters[0].grad.any())

    assert train(epoch) == [True, True]


def test_a_spec_without_a_version_is_version_1():
    assert MethodSpec("own", "", "").api_version == 1 < registry.API_VERSION


def test_the_python_api_leaves_its_process_as_it_was(tmp_path):
    make_images(tmp_path)
    run_python("-c", UNTOUCHED).ok()


def test_the_quick_exit_keeps_output_exit_handlers_and_failures():
    program = """
import atexit, sys
from dmlp_cli.cli.process import leaving_quickly
with leaving_quickly():
    atexit.register(print, "handled", end="")
    print("said", end=" ")
    sys.exit(int(sys.argv[1]))
"""
    for code in (0, 3):
        result = run_python("-c", program, code)
        assert (result.code, result.stdout) == (code, "said handled")


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    for name in ("café", "thé"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(tmp_path / "photos" / name / "one.png")
    words = ("-m", "dmlp_cli", "features", "photos", "--encoder", "pixels")
    assert "caf\\xe9" in run_python(*words, env={"PYTHONIOENCODING": "ascii"}).ok().stdout
