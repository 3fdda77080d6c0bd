"""Several processes under torchrun. With one process, everything here does nothing."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor
from torch._utils import _flatten_dense_tensors, _unflatten_dense_tensors

from dmlp_cli.errors import DmlpError
from dmlp_cli.limits import cores


def rank() -> int:
    return dist.get_rank() if _joined() else 0


def count() -> int:
    return dist.get_world_size() if _joined() else 1


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the other processes that torchrun started, unless the caller already has."""
    if _joined() or int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield
        return
    torch.set_num_threads(cores())
    # The others wait while the first process writes files or scores a monitor.
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=6))
    try:
        yield
    finally:
        dist.destroy_process_group()


def wait_for_all() -> None:
    if _joined():
        dist.barrier()


def on_first(action: Callable[[], object]) -> None:
    """The first process acts while the others wait. If it is refused, all of them are."""
    refusal: list[str | None] = [None]
    try:
        if rank() == 0:
            action()
    except DmlpError as error:
        if count() == 1:
            raise
        refusal = [str(error)]
    if count() > 1:
        dist.broadcast_object_list(refusal)
    if refusal[0]:
        raise DmlpError(refusal[0])


def average(tensors: Iterable[Tensor]) -> None:
    """Replace each floating-point tensor with its mean over the processes, in one message."""
    if count() > 1 and (tensors := [tensor for tensor in tensors if tensor.is_floating_point()]):
        flat = _flatten_dense_tensors(tensors)  # type: ignore[no-untyped-call]
        dist.all_reduce(flat)
        torch._foreach_copy_(tensors, _unflatten_dense_tensors(flat.div_(count()), tensors))  # type: ignore[no-untyped-call]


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
