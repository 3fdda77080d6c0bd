"""Several processes under torchrun. With one process, everything here does nothing."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import as_current
from dmlp_cli.limits import cores


def rank() -> int:
    return dist.get_rank() if _joined() else 0


def count() -> int:
    return dist.get_world_size() if _joined() else 1


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the other processes that torchrun started, unless the caller already has.

    The caller's current GPU, thread count and random state are back as they were afterwards.
    """
    gpus = [device] if device.type == "cuda" else []
    with ExitStack() as stack:
        stack.enter_context(as_current(device))
        stack.enter_context(torch.random.fork_rng(gpus))
        if not _joined() and int(os.environ.get("WORLD_SIZE", "1")) > 1:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(cores())
            # The others wait while the first process writes files or scores a monitor.
            dist.init_process_group("nccl" if gpus else "gloo", timeout=timedelta(hours=6))
            stack.callback(dist.destroy_process_group)
        yield
        wait_for_all()  # gloo aborts a process that exits while a message is still being freed


def wait_for_all() -> None:
    if _joined():
        dist.barrier()


def on_first[Result](action: Callable[[], Result]) -> Result:
    """The first process acts while the others wait. All of them get its result, or its refusal."""
    if count() == 1:
        return action()
    outcome: list[Any] = [None]
    try:
        outcome = [action()] if rank() == 0 else outcome
    except DmlpError as error:
        outcome = [error]
    dist.broadcast_object_list(outcome)
    if isinstance(outcome[0], DmlpError):
        raise outcome[0]
    return outcome[0]


def average(tensors: Iterable[Tensor]) -> None:
    """Replace each floating-point tensor with its mean over the processes, in one message."""
    if count() > 1 and (tensors := [tensor for tensor in tensors if tensor.is_floating_point()]):
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
        dist.all_reduce(flat)
        for tensor, mean in zip(tensors, flat.div_(count()).split([each.numel() for each in tensors]), strict=True):
            tensor.copy_(mean.view(tensor.shape))


def gather(tensor: Tensor) -> Tensor:
    """Every process's tensor, joined along the first dimension in rank order. Gradients flow back to each."""
    return _Gather.apply(tensor) if count() > 1 else tensor  # type: ignore[no-untyped-call,no-any-return]


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: object, tensor: Tensor) -> Tensor:
        parts = [torch.empty_like(tensor, memory_format=torch.contiguous_format) for _ in range(count())]
        dist.all_gather(parts, tensor.contiguous())
        return torch.cat(parts)

    @staticmethod
    def backward(context: object, gradient: Tensor) -> Tensor:  # type: ignore[override]
        total = gradient.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total.chunk(count())[rank()]


def _joined() -> bool:
    return dist.is_available() and dist.is_initialized()
