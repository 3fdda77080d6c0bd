from dataclasses import fields

import pytest
import torch

from benchmarks.algorithm1 import algorithm1
from dmlp_cli.purifier.auto import loop as auto
from dmlp_cli.purifier.auto import memory, shard
from dmlp_cli.purifier.paper import Algorithm1, purify_paper
from dmlp_cli.settings import PaperSettings
from tests.synthetic import clusters, purified, share

pytestmark = pytest.mark.usefixtures("gpu")
GPU = torch.device("cuda", 0)
PRESETS = {
    "auto": lambda problem, device: purified(problem, device).posterior,
    "paper": lambda problem, device: purify_paper(problem, PaperSettings(epochs=40), device),
}


def assert_identical(first, second):
    for field in fields(first):
        ours, theirs = getattr(first, field.name), getattr(second, field.name)
        if field.name == "validation" and ours:
            ours, theirs = ours[:3], theirs[:3]
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize(("preset", "trusted"), [("auto", 0), ("auto", 300), ("paper", 300)])
def test_same_labels_as_the_cpu(preset, trusted):
    problem = clusters(rows=6000, classes=10, width=64).problem(trusted)
    on_cpu, on_gpu = (PRESETS[preset](problem, device) for device in (auto.CPU, GPU))
    assert all(values.is_cpu for values in vars(on_gpu).values() if torch.is_tensor(values))
    assert share(on_cpu.top_classes[:, 0] == on_gpu.top_classes[:, 0]) > 0.99
    assert (on_cpu.given_probability - on_gpu.given_probability).abs().mean() < 0.02


@pytest.mark.parametrize("preset", PRESETS)
def test_deterministic(preset):
    problem = clusters(rows=20_000, classes=10, width=64, distance=3).problem(300)
    assert_identical(PRESETS[preset](problem, GPU), PRESETS[preset](problem, GPU))


def test_algorithm1_matches_autograd():
    problem, settings = clusters(rows=300).problem(40), PaperSettings(epochs=8, ipc_batch=110, eac_batch=32, period=3)
    algorithm = Algorithm1(problem, settings, GPU, 0, torch.float64)
    list(algorithm.epochs())
    expected = algorithm1(problem, settings, 0, torch.float64)
    torch.testing.assert_close(algorithm.soft_labels(300).cpu(), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("trusted", [0, 300])
def test_streaming_from_main_memory_changes_nothing(monkeypatch, trusted):
    problem = clusters(rows=6000, width=64).problem(trusted)
    resident = purified(problem, GPU).posterior
    # Shrink the GPU in steps too small to pass from "all fits" to "nothing fits".
    free = {"cpu": 1 << 40, "cuda": 1 << 30}
    monkeypatch.setattr(memory, "free_memory", lambda device: free[device.type])
    while memory.choose_storage(problem, GPU) == GPU:
        free["cuda"] *= 0.9
    assert_identical(purified(problem, GPU).posterior, resident)


def test_several_shards_with_outside_examples(monkeypatch):
    monkeypatch.setattr(shard, "MOST_ROWS", 1500)
    data, problem = clusters(rows=4000).split_off(100)
    assert purified(problem, GPU).accuracy(data.truth) > 0.97
