"""Which device to use, in what precision, and how much memory it has."""

import os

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
    return torch.device("cuda", index)


def for_purifier(device: torch.device) -> torch.device:
    """It solves in float64, which Apple GPUs lack."""
    return torch.device("cpu") if device.type == "mps" else device


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        has_avx512 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
        native = has_avx512 and torch.cpu._is_avx512_bf16_supported()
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
