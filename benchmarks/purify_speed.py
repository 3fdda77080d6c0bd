"""The purifier's speed: against cleanlab, against plain autograd, and against this CPU's matrix-product rate."""

import sys
import tempfile
from pathlib import Path
from statistics import median

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.algorithm1 import algorithm1
from benchmarks.cases import case_parser, find_cases, load_case, purify_command
from benchmarks.common import CPU, clock, print_hardware, print_table, run_process, timed
from dmlp_cli.hardware import fast_dtype
from dmlp_cli.purifier.auto.loop import purify_auto
from dmlp_cli.purifier.paper import purify_paper
from dmlp_cli.settings import PaperSettings

PARTS = ("peer", "paper", "loop")
LARGE_SIDE = 4096


def against_peer(folder: Path, turns: int, seed: int) -> list[object]:
    """Medians of whole processes, run in turns so that both meet the same load."""
    ours, theirs = [], []
    for _ in range(turns):
        with tempfile.TemporaryDirectory() as scratch:
            ours.append(run_process(*purify_command(folder, Path(scratch, "purified")), "--seed", str(seed)).seconds)
            peer = (sys.executable, "-m", "benchmarks.cleanlab_peer", folder, Path(scratch, "peer.csv"))
            theirs.append(run_process(*peer).seconds)
    return [folder.name, median(ours), median(theirs), median(b / a for a, b in zip(ours, theirs, strict=True))]


def against_autograd(folder: Path, settings: PaperSettings, seed: int) -> list[object]:
    problem = load_case(folder).problem
    # The first call of each pays for imports and for choosing kernels.
    purify_paper(problem, PaperSettings(epochs=1), CPU, seed)
    algorithm1(problem, PaperSettings(epochs=1), seed, torch.float32)
    _, ours = timed(lambda: purify_paper(problem, settings, CPU, seed))
    _, theirs = timed(lambda: algorithm1(problem, settings, seed, torch.float32))
    return [folder.name, ours, theirs, theirs / ours]


def product_rate() -> float:
    """The best FLOP/s of a few large square products."""
    square = torch.randn(LARGE_SIDE, LARGE_SIDE).to(fast_dtype(CPU))
    return 2 * LARGE_SIDE**3 / min(timed(lambda: square @ square)[1] for _ in range(5))


def against_hardware(folder: Path, peak: float, seed: int) -> list[object]:
    """From the end of the first round to the end of the last. Counting is slow, so it gets a run to itself."""
    problem = load_case(folder).problem
    counts: list[int] = []
    times: list[float] = []
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        purify_auto(problem, CPU, seed, on_progress=lambda _: counts.append(counter.get_total_flops()))
    with torch.inference_mode():
        _, whole = timed(lambda: purify_auto(problem, CPU, seed, on_progress=lambda _: times.append(clock())))
    flops, seconds = counts[-1] - counts[0], times[-1] - times[0]
    return [
        folder.name,
        whole,
        seconds,
        flops / 1e9,
        flops / seconds / 1e9,
        peak / 1e9,
        f"{flops / seconds / peak:.0%}",
    ]


def main() -> None:
    parser = case_parser(__doc__, ("cifar10-worst", "cifar100-confusion"))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--turns", type=int, default=3, help="runs of each process")
    parser.add_argument("--epochs", type=int, default=PaperSettings().epochs, help="of Algorithm 1")
    args = parser.parse_args()
    folders = find_cases(args.data, args.cases)
    if "peer" in args.parts:
        header = ["case", "dmlp purify, s", "cleanlab, s", "times as fast"]
        print_table(header, (against_peer(folder, args.turns, args.seed) for folder in folders))
    if "paper" in args.parts:
        header, settings = (
            ["case", "paper preset, s", "float32 autograd, s", "times as fast"],
            PaperSettings(args.epochs),
        )
        print_table(header, (against_autograd(folder, settings, args.seed) for folder in folders))
    if "loop" in args.parts:
        header = [
            "case",
            "purifier, s",
            "rounds after the first, s",
            "GFLOP",
            "GFLOP/s",
            "large product, GFLOP/s",
            "share",
        ]
        peak = product_rate()
        print_table(header, (against_hardware(folder, peak, args.seed) for folder in folders))
    print_hardware()


if __name__ == "__main__":
    main()
