"""The purifier's speed: against cleanlab, and the paper preset's against plain autograd."""

import sys
import tempfile
from pathlib import Path
from statistics import median

import torch

from benchmarks.algorithm1 import algorithm1
from benchmarks.cases import case_parser, find_cases, load_case, purify_command
from benchmarks.common import CPU, print_hardware, print_table, run_process, timed
from dmlp_cli.purifier.paper import purify_paper
from dmlp_cli.settings import PaperSettings

PARTS = ("peer", "paper")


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
    print_hardware()


if __name__ == "__main__":
    main()
