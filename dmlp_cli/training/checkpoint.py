"""All the state of a run between two epochs, in one safetensors file."""

from pathlib import Path
from typing import Any

from torch import Tensor

from dmlp_cli.data.stored import formats, writing
from dmlp_cli.training.driver import Driver
from dmlp_cli.training.learner import Learner
from dmlp_cli.training.run import Method

CHECKPOINT = "checkpoint.safetensors"
History = list[dict[str, Any]]


def save(path: Path, method: Method, driver: Driver, history: History, fingerprint: str) -> None:
    tensors = {f"method/{name}": tensor for name, tensor in method.state.items()}
    for number, predictor in enumerate(driver.networks):
        tensors |= {f"network{number}/{name}": tensor for name, tensor in predictor.network.state_dict().items()}
        if isinstance(predictor, Learner):
            for index, state in predictor.optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}/{index}/{name}": tensor for name, tensor in state.items()}
    header = formats.stamp("checkpoint") | {"fingerprint": fingerprint, "history": history}
    writing.write_file(path, lambda staged: formats.save_tensors(staged, tensors, header))


def belongs_to(path: Path, fingerprint: str) -> bool:
    """Whether there is a checkpoint, and it is of the run with this fingerprint."""
    return path.exists() and read_header(path)["fingerprint"] == fingerprint


def read_header(path: Path) -> formats.Header:
    return formats.check_stamp(formats.read_header(path), "checkpoint", path)


def restore(path: Path, method: Method, driver: Driver) -> History:
    tensors = formats.read_tensors(path)

    def under(prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

    method.state |= {name: tensor.to(method.run.device, copy=True) for name, tensor in under("method/").items()}
    for number, predictor in enumerate(driver.networks):
        predictor.network.load_state_dict(under(f"network{number}/"))
        if isinstance(predictor, Learner):
            optimizer = predictor.optimizer
            parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            states: dict[int, dict[str, Tensor]] = {}
            for key, tensor in under(f"optimizer{number}/").items():
                index, name = key.split("/")
                # Files hold tensors contiguous, and a fused optimizer needs them laid out like their parameters.
                laid_out = parameters[int(index)].detach().clone().copy_(tensor) if tensor.ndim else tensor.clone()
                states.setdefault(int(index), {})[name] = laid_out
            optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
    return read_header(path)["history"]
