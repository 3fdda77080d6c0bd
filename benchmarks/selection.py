"""Final label accuracy when the verified rows come from dmlp select, and when they are drawn at random."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.cases import Case, conclude, find_cases, load_case
from benchmarks.common import print_hardware, print_table
from dmlp_cli.hardware import choose_device
from dmlp_cli.purifier.auto.loop import purify_auto
from dmlp_cli.purifier.selection import choose_rows


def accuracy(case: Case, random: torch.Tensor, targeted: torch.Tensor, device: torch.device, seed: int) -> float:
    rows, order = torch.cat([random, targeted]).sort()  # as dmlp purify orders them
    case = case.trusting(rows)
    problem = replace(case.problem, trusted=replace(case.problem.trusted, fair=order < len(random)))
    decisions, _ = conclude(problem, purify_auto(problem, device, seed))
    return case.accuracy(decisions.label)


@torch.inference_mode()
def compare(case: Case, count: int, device: torch.device, seed: int) -> tuple[float, float]:
    """With random rows, and with chosen ones. Both start from no verified rows."""
    nothing = torch.zeros(0, dtype=torch.long)
    # The same draw as select's own random share, so that the two differ only in the targeted rows.
    drawn = torch.randperm(len(case.truth), generator=torch.Generator().manual_seed(seed))[:count]
    chosen = choose_rows(case.trusting(nothing).problem, count, device, seed)
    return accuracy(case, drawn, nothing, device, seed), accuracy(case, *chosen, device, seed)


def case_and_count(text: str) -> tuple[str, int]:
    name, _, count = text.rpartition(":")
    if not (name and count.isdigit() and int(count)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a case and a count, such as cifar10-sym80:100")
    return name, int(count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that benchmarks.make_cases wrote")
    parser.add_argument("cases", nargs="+", type=case_and_count, metavar="CASE:COUNT")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    names, counts = zip(*args.cases, strict=True)
    folders, device = find_cases(args.data, names), choose_device(args.device)

    def rows() -> Iterator[Sequence[object]]:
        for folder, count in zip(folders, counts, strict=True):
            case = load_case(folder)
            scores = torch.tensor([compare(case, count, device, seed) for seed in range(args.seeds)])
            gains = scores[:, 1] - scores[:, 0]
            by_seed = " ".join(f"{gain:+.2f}" for gain in gains.tolist())
            yield [folder.name, count, *scores.mean(0).tolist(), float(gains.mean()), by_seed]

    print_table(["case", "verified", "random", "select", "gain", "gain by seed"], rows())
    print_hardware(device)


if __name__ == "__main__":
    main()
