"""The choice of a device, and the faults of some devices. Mocks stand in for the hardware."""

import gc
import weakref
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
from torch import nn

import dmlp_cli as api
from dmlp_cli.data.images.loading import as_unit_floats
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import choose_device
from dmlp_cli.training import adaptation, graphs, image_store
from tests.helpers import dmlp
from tests.pretend_gpu import pretend_gpu
from tests.training import space as space

BUILT_FOR = ["sm_100", "sm_75", "sm_90a", "compute_120"]


def plug_in(patch, capabilities, built_for=BUILT_FOR):
    patch.setattr(torch.cuda, "is_available", lambda: True)
    patch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    patch.setattr(torch.cuda, "get_arch_list", lambda: built_for)
    patch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
    patch.setattr(torch.cuda, "get_device_name", lambda index: "GTX 1080")


def test_a_gpu_older_than_the_build_is_refused_with_both_versions(monkeypatch):
    plug_in(monkeypatch, [(6, 1), (8, 6)])
    dmlp("purify").refused("GTX 1080", "too old", "6.1", "7.5", "--device cpu")
    with pytest.raises(DmlpError, match="too old"):
        choose_device("cuda:0")
    assert [str(choose_device(name)) for name in ("cuda:1", "cpu")] == ["cuda:1", "cpu"]


@pytest.mark.parametrize(("capability", "built_for"), [((7, 5), BUILT_FOR), ((13, 0), BUILT_FOR), ((9, 0), ["gfx942"])])
def test_other_gpus_are_accepted(monkeypatch, capability, built_for):
    plug_in(monkeypatch, [capability], built_for)
    assert choose_device() == torch.device("cuda", 0)


@pytest.fixture
def current(monkeypatch):
    """Has the number of the current GPU."""
    state = SimpleNamespace(index=0)

    def exchange(index):
        before, state.index = state.index, index
        return before

    with pretend_gpu(), monkeypatch.context() as patch:
        patch.setattr("tests.pretend_gpu.GPU", torch.device("cuda", 1))
        patch.setattr(torch.cuda, "device_count", lambda: 2)
        patch.setattr(torch.cuda, "_exchange_device", exchange)
        patch.setattr(torch.cuda, "_maybe_exchange_device", exchange)
        yield state


def test_streams_and_graphs_are_made_while_the_images_gpu_is_current(current, monkeypatch):
    made_on = []
    for name in ("Stream", "CUDAGraph", "current_stream", "stream", "graph"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, **__: made_on.append(current.index) or MagicMock())
    monkeypatch.setattr(torch.random, "fork_rng", nullcontext)
    with torch.no_grad():
        graphs.Replay(nn.Linear(2, 2).to("cuda:1"), torch.ones(1, 2).to("cuda:1"))
    assert set(made_on) == {1} and current.index == 0


def test_adapting_trains_while_the_named_gpu_is_current(space, current, monkeypatch):
    trained_on = []
    monkeypatch.setattr(adaptation, "fit", lambda *_: trained_on.append(current.index))
    api.purify(space.features("vit"), adapt=True, device="cuda:1")
    assert trained_on == [1] * adaptation.FOLDS and current.index == 0


def test_a_folds_network_is_freed_before_the_next_is_trained(space, monkeypatch, request):
    networks, alive, fit = [], [], adaptation.fit

    def counting(method, driver, *rest):
        networks.append(weakref.ref(driver.networks[0].network))
        alive.append(sum(network() is not None for network in networks))
        return fit(method, driver, *rest)

    monkeypatch.setattr(adaptation, "fit", counting)
    request.addfinalizer(gc.enable)
    gc.disable()
    api.purify(space.features("vit"), adapt=True, device="cpu")
    assert alive == [1] * adaptation.FOLDS and networks[-1]() is None


@pytest.mark.parametrize(("device", "non_blocking"), [("cuda", True), ("mps", False)])
def test_only_cuda_copies_pixels_without_waiting(device, non_blocking):
    as_unit_floats(pixels := MagicMock(), torch.device(device))
    assert pixels.to.call_args.kwargs == {"non_blocking": non_blocking}


@pytest.mark.parametrize(
    ("device", "size", "place"), [("mps", 2**31 - 1, "mps"), ("mps", 2**31, "cpu"), ("cuda", 2**31, "cuda")]
)
def test_images_that_mps_cannot_index_stay_on_the_host(monkeypatch, device, size, place):
    monkeypatch.setattr(image_store, "free_memory", lambda device: 2**40)
    assert image_store._place_for(size, torch.device(device)).type == place
