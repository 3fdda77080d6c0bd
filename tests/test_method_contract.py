"""What every registered method must do."""

import json
import math

import pytest
import torch

from tests import training
from tests.helpers import dmlp, read_rows
from tests.training import EPOCHS, IMAGE_METHODS, METHODS, NETWORKS, assert_same_weights, metrics, weights
from tests.training import space as space

DEFINING_METRICS = {
    "cdr": {"masked_share"},
    "coteaching": {"forget_rate", "kept_share"},
    "dividemix": {"clean_rows", "noisy_rows", "lambda_u"},
    "elr-plus": {"early_learning_term", "target_agreement"},
}


def test_the_built_in_methods_are_registered():
    assert set(METHODS) >= {"eac", "naive", *DEFINING_METRICS}


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("method", METHODS)
def test_learns_and_predicts(space, method, network):
    dmlp("predict", space.test.source, "--model", space.model(method, network), "--device", "cpu").ok()
    rows = read_rows("predictions.csv")
    assert [row["id"] for row in rows] == space.test.ids
    assert [row["label"] for row in rows] == space.test.true
    assert all(1 / 3 <= float(row["confidence"]) <= 1 for row in rows)


@pytest.mark.parametrize("method", IMAGE_METHODS)
def test_writes_metrics_for_each_epoch(space, method):
    history = metrics(space.model(method))
    assert [entry["epoch"] for entry in history] == list(range(1, EPOCHS + 1))
    assert set(history[-1]) >= {"loss", "seconds", *DEFINING_METRICS.get(method, ())}
    assert all(math.isfinite(value) for entry in history for value in entry.values())


@pytest.mark.parametrize("method", METHODS)
def test_given_labels_are_the_ones_trained_on(space, method):
    purified = training.edited(space, given_label=lambda row: training.NEXT_COLOUR[row["label"]])
    # These labels are renamed, not noisy.
    summary = json.loads((purified / "summary.json").read_text())
    (purified / "summary.json").write_text(json.dumps(summary | {"noise_rate": 0.01}))
    space.train(method, purified=purified, given_labels=True)
    dmlp("predict", space.test.source, "--device", "cpu").ok()
    assert [row["label"] for row in read_rows("predictions.csv")] == [training.NEXT_COLOUR[c] for c in space.test.true]


@pytest.mark.parametrize("method", IMAGE_METHODS)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(space, method):
    training.interrupt_and_resume(space, method)
    assert_same_weights("model", space.model(method))


@pytest.mark.parametrize("network", NETWORKS)
def test_float32_agrees_with_the_fastest_precision(space, network, monkeypatch):
    space.model("naive", network), space.model("eac", network)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    training.check_features(space, network, "cpu")
    assert space.accuracy(space.model("naive", network)) == 1


def test_batch_norm_trains_from_the_first_step(space):
    assert weights(space.model("naive"))["bn1.num_batches_tracked"] == EPOCHS * 96 // 16


def test_the_seed_matters(space):
    space.train("naive", seed=1)
    assert not torch.equal(weights()["fc.weight"], weights(space.model("naive"))["fc.weight"])
