"""Which device to use, in what precision, and how much memory it has."""

import os
import re
from contextlib import AbstractContextManager, nullcontext, suppress

import torch

from dmlp_cli.errors import DmlpError
from dmlp_cli.limits import free_host_memory


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or the best one present. Under torchrun, this process's own GPU."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cpu":
        return torch.device("cpu")
    if name == "mps":
        if not torch.backends.mps.is_available():
            raise DmlpError("MPS was asked for, but PyTorch sees no Apple GPU here. Use --device cpu.")
        return torch.device("mps")
    kind, _, number = name.partition(":")
    if kind != "cuda" or not (number or "0").isdigit():
        raise DmlpError(f"Unknown device {name!r}. Use --device cpu, cuda, cuda:N or mps.")
    if not torch.cuda.is_available():
        raise DmlpError("CUDA was asked for, but PyTorch sees no GPU here. Use --device cpu.")
    index = int(number or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise DmlpError(
            f"There is no GPU {index}: PyTorch sees {torch.cuda.device_count()}, numbered from 0. "
            "Name another with --device, or start one process for each GPU."
        )
    _check_not_too_old(index)
    return torch.device("cuda", index)


def _check_not_too_old(index: int) -> None:
    """PyTorch lists such a GPU as available, and fails at the first kernel. AMD's architectures are not compared."""
    found = (re.match(r"(?:sm|compute)_(\d+)(\d)", name) for name in torch.cuda.get_arch_list())
    built_for = [(int(match[1]), int(match[2])) for match in found if match]
    if built_for and (own := torch.cuda.get_device_capability(index)) < (oldest := min(built_for)):
        raise DmlpError(
            f"GPU {index} ({torch.cuda.get_device_name(index)}) is too old for PyTorch {torch.__version__}: its "
            f"compute capability is {own[0]}.{own[1]}, and this build needs {oldest[0]}.{oldest[1]} or more. "
            "Install a build of PyTorch for an older CUDA version, or use --device cpu."
        )


def as_current(device: torch.device) -> AbstractContextManager[object]:
    """CUDA streams, graphs and pinned memory go to the current GPU, whichever one the tensors are on."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def for_purifier(device: torch.device) -> torch.device:
    """It solves in float64, which Apple GPUs lack."""
    return torch.device("cpu") if device.type == "mps" else device


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively; emulated, it is slower than float32."""
    native = False
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    elif device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512":
        with suppress(AttributeError, TypeError):  # a private function, which any release may change
            native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    enabled = fast_dtype(device) == torch.bfloat16
    # The cast cache would hold stale weights inside a CUDA graph.
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return free_host_memory()
