"""Training that is killed, and training in two processes."""

import json
import signal
import socket
from pathlib import Path

import torch
from safetensors.torch import load_file

from tests.helpers import dmlp, run_python
from tests.training import EPOCHS, IMAGE_METHODS, METHODS, RATES, assert_same_weights, metrics, weights
from tests.training import space as space

# The process kills itself, so that the moment does not depend on the machine's speed.
KILLED = """
import os, signal
from dmlp_cli.cli.main import main
from dmlp_cli.training.run import Run

record = Run.record
Run.record = lambda run, **values: os.kill(os.getpid(), signal.SIGKILL) if run.time > 2.4 else record(run, **values)
main()
"""
REPLICAS = """
import json, sys
from contextlib import nullcontext
from pathlib import Path
import pytest, torch
from dmlp_cli.data.stored.writing import sole_writer
from safetensors.torch import save_file
import dmlp_cli as api
from dmlp_cli import processes
from dmlp_cli.training import on_images as fitting

def fit_and_save(method, driver, out, *arguments, fit=fitting.fit):
    history = fit(method, driver, out, *arguments)
    networks = torch.nn.ModuleList(each.network for each in driver.networks)
    tensors = {name: tensor.contiguous() for name, tensor in (networks.state_dict() | method.state).items()}
    tensors["batch"] = next(method.run.batches()).contiguous()
    save_file(tensors, f"{out}-{processes.rank()}.safetensors")
    return history

fitting.fit = fit_and_save
with processes.joined(torch.device("cpu")):
    assert (processes.count(), torch.distributed.get_backend()) == (2, "gloo")
    for method, settings in json.loads(sys.argv[2]).items():
        api.train(method, purified=sys.argv[1], out=method, device="cpu", optimisation=api.Optimisation(**settings))
    with sole_writer(Path("busy")) if processes.rank() else nullcontext():
        processes.wait_for_all()
        with pytest.raises(api.DmlpError, match="Another dmlp run"):
            api.train("naive", purified=sys.argv[1], out="busy", device="cpu")
"""


def test_a_killed_run_resumes_to_the_same_weights(space):
    command = ["train", "--method", "dividemix", "--purified", space.purified(), "--device", "cpu"]
    command += ["--epochs", EPOCHS, "--batch-size", 16, "--learning-rate", RATES["resnet"], "--tune", "all"]
    assert run_python("-c", KILLED, *command).code == -signal.SIGKILL
    assert len(metrics()) == 2
    assert "Resuming after epoch" in dmlp(*command).ok().stderr
    assert_same_weights("model", space.model("dividemix"))


def test_every_method_trains_in_two_processes(space):
    Path("replicas.py").write_text(REPLICAS)
    usual = {"epochs": EPOCHS, "batch_size": 16, "learning_rate": RATES["resnet"], "tune": "all"}
    settings = {method: usual if method in IMAGE_METHODS else {} for method in METHODS}
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--local-addr", "127.0.0.1"]
    launch += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--rdzv-conf", "is_host=1"]
    run_python(
        *launch, "replicas.py", space.purified(), json.dumps(settings), env={"GLOO_SOCKET_IFNAME": loopback}
    ).ok()
    for method in IMAGE_METHODS:
        first, second = (load_file(f"{method}-{rank}.safetensors") for rank in (0, 1))
        assert len(torch.cat([first.pop("batch"), second.pop("batch")]).unique()) == 16
        torch.testing.assert_close(first, second, rtol=0, atol=0)
        assert torch.equal(weights(method)["fc.weight"], first["0.head.weight"])
        assert len(metrics(method)) == EPOCHS
    assert {method: space.accuracy(method) for method in METHODS} == dict.fromkeys(METHODS, 1)
