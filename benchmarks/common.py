"""Measuring and printing, for every benchmark."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from dmlp_cli.hardware import fast_dtype
from dmlp_cli.limits import cores
from dmlp_cli.tensors import CPU

CPU_INFO = Path("/proc/cpuinfo")
DMLP = (sys.executable, "-m", "dmlp_cli")
# A child's peak memory starts at its parent's, so a bare interpreter starts the command and measures it.
LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=sys.stderr)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int


def run_process(*command: str | Path) -> Usage:
    """Wall time and peak resident memory, from start-up to exit."""
    # OpenBLAS overrides would slow down whichever side uses NumPy.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    words = list(map(str, command))
    done = subprocess.run([sys.executable, "-c", LAUNCHER, *words], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr}")
    seconds, peak = done.stdout.split()
    return Usage(float(seconds), int(peak) * RSS_UNIT)


def clock(device: torch.device = CPU) -> float:
    """The time once the device has finished its queued work."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def timed[Result](work: Callable[[], Result], device: torch.device = CPU) -> tuple[Result, float]:
    start = clock(device)
    result = work()
    return result, clock(device) - start


def percent(hits: torch.Tensor) -> float:
    return 100 * float(hits.double().mean())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row as soon as it is ready. Floats get two decimals."""

    def line(cells: Iterable[object]) -> None:
        print(
            "|", " | ".join(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True
        )

    line(header)
    line(["---"] + ["---:"] * (len(header) - 1))
    for row in rows:
        line(row)
    print()


def print_hardware(device: torch.device = CPU) -> None:
    lines = CPU_INFO.read_text().splitlines() if CPU_INFO.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    gpu = f"{torch.cuda.get_device_name(device)}; " if device.type == "cuda" else ""
    native = "with" if fast_dtype(device) == torch.bfloat16 else "without"
    print(
        f"Hardware: {gpu}{next(names, platform.machine())}, {cores()} cores, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB, {native} bfloat16; PyTorch {torch.__version__}."
    )
