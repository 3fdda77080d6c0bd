"""The audit, votes, --adapt, a tuned top and pretraining, with --device cuda."""

import pytest
import torch

import dmlp_cli as api
from tests import training
from tests.helpers import read_rows, write_table
from tests.pictures import Catalogue, purify
from tests.pretend_gpu import GPU
from tests.training import space as space

pytestmark = pytest.mark.usefixtures("space", "gpu")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda here, there: here + there,
        lambda here, there: here[there.long()],
        lambda here, there: there[:2].numpy(),
        lambda here, there: torch.cat([there.cpu(), there]),
        lambda here, there: torch.rand(3, device=GPU, generator=torch.Generator()),
    ],
)
def test_the_device_refuses_misplaced_tensors(mistake):
    with pytest.raises((RuntimeError, TypeError)):
        mistake(torch.zeros(3), torch.zeros(3).to(GPU))


def test_the_audit_and_votes_agree_with_the_cpu():
    catalogue = Catalogue()
    catalogue.copy("copy.png", "0.png", "resaved")
    catalogue.copy("leak.png", "119.png", "smaller")
    catalogue.encode()
    votes = [(name, label, voter) for name, label, _ in catalogue.rows[:60] for voter in "ab"]
    write_table("votes.csv", votes, ("id", "label", "annotator"))
    on_gpu, on_cpu = (purify("--votes", "votes.csv", "--device", device)[1] for device in ("cuda", "cpu"))
    assert (on_gpu["copy.png"]["duplicate_of"], on_gpu["leak.png"]["action"]) == ("0.png", "drop")
    assert [row["label"] for row in on_gpu.values()] == [row["label"] for row in on_cpu.values()]
    assert len(api.select(count=10, device="cuda").ids) == 10


def test_adapting(space):
    adapted = api.purify(space.features("vit"), val=space.case.clean, adapt=True, device="cuda")
    assert adapted.summary["adapted"]
    assert (
        sum(map(str.__eq__, adapted.labels, (row["label"] for row in read_rows(space.case.truth)), strict=True)) >= 90
    )


@pytest.mark.parametrize("network", training.NETWORKS)
@pytest.mark.parametrize("method", ["refine", "dividemix"])
def test_tuning_the_top(space, method, network):
    space.train(method, network, tune="top", device="cuda")
    assert space.accuracy(device="cuda") >= 0.9


@pytest.mark.parametrize("method", ["simclr", "moco"])
def test_pretraining(space, method):
    settings = {"encoder": space.encoder(), "image_size": training.SIZE, "optimisation": api.Optimisation(epochs=2)}
    api.pretrain(space.case.source, method=method, device="cuda", **settings)
    assert [entry["loss"] > 0 for entry in training.metrics("encoder")] == [True, True]
