"""The seconds that no implementation could avoid: starting torch, decoding, and matrix products."""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import pyarrow.csv
import timm
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.common import CPU, run_process, timed
from benchmarks.timings.inputs import ORIGINALS, Images
from dmlp_cli.hardware import fast_dtype
from dmlp_cli.limits import cores

PIXELS_SAMPLED, MOST_SAMPLED = 200_000_000, 10_000
SQUARE_SIDE = 2048
# Collections would slow the import and the exit, and dmlp avoids them too.
IMPORT_TORCH = "import gc; gc.disable(); import torch; gc.freeze()"
# Which argument is the left factor.
PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "addmm": 1, "baddbmm": 1, "addmv": 1}


class FlopCount(TorchDispatchMode):
    """Unlike torch's own counter, this one sees in-place products."""

    total = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result, name = operation(*args, **(kwargs or {})), operation.overloadpacket.__name__.rstrip("_")
        if name in PRODUCTS:
            self.total += 2 * result.numel() * args[PRODUCTS[name]].shape[-1]
        elif name == "convolution":
            self.total += 2 * result.numel() * args[1][0].numel()
        return result


@cache
def start_up(code: str) -> float:
    return min(run_process(sys.executable, "-c", code).seconds for _ in range(2))


@cache
def flop_rate() -> float:
    """Of large square products, in the fastest precision that dmlp uses here."""
    square = torch.randn(SQUARE_SIDE, SQUARE_SIDE).to(fast_dtype(CPU))
    return 2 * SQUARE_SIDE**3 / min(timed(lambda: square @ square)[1] for _ in range(6))


def products(work: Callable[[], object]) -> float:
    """Runs the work once to count its FLOPs."""
    with torch.no_grad(), FlopCount() as count:
        work()
    return count.total / flop_rate()


@cache
def forward_pass(architecture: str, size: int) -> float:
    """For one image."""
    network = timm.create_model(architecture, num_classes=0).eval()
    return products(lambda: network(torch.zeros(1, 3, size, size)))


def tables(*paths: Path) -> float:
    return min(timed(lambda: [pyarrow.csv.read_csv(path) for path in paths])[1] for _ in range(2))


@cache
def decoding(images: Images, size: int) -> float:
    """Plain PIL with draft, on every core. Timed on a sample, since the files repeat."""
    sample = min(images.count, MOST_SAMPLED, max(ORIGINALS, PIXELS_SAMPLED // (images.size[0] * images.size[1])))
    paths = [f"{images.name}/{name}" for name in images.ids[:sample]]
    shares, decode = [paths[core :: cores()] for core in range(cores())], partial(_decode, size)
    with ProcessPoolExecutor(cores()) as pool:
        list(pool.map(decode, [share[:1] for share in shares]))  # starts the workers
        return timed(lambda: list(pool.map(decode, shares)))[1] * images.count / sample


def _decode(size: int, paths: list[str]) -> None:
    for path in paths:
        with Image.open(path) as image:
            image.draft("RGB", (size, size))
            image.load()
