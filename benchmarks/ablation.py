"""Label accuracy with one part of the default purifier switched off, and with trusted sets of other sizes."""

from collections.abc import Iterator, Sequence

import torch

from benchmarks.cases import Case, case_parser, conclude, find_cases, load_case
from benchmarks.common import CPU, print_hardware, print_table
from dmlp_cli.purifier.auto.loop import purify_auto
from dmlp_cli.purifier.auto.tuning import Recipe

RECIPES = {
    "default": Recipe(),
    "IPC off": Recipe(ipc=False),
    "EAC off": Recipe(eac=False),
    "paper substitution": Recipe(noise_model=False),
    "no votes": Recipe(votes=False),
    "no balance": Recipe(balance=False),
    "no sharpening": Recipe(sharpness=1.0),
}
TRUSTED_SIZES = (0, 50, 200, 1000, 5000)


@torch.inference_mode()
def accuracy(case: Case, recipe: Recipe, seed: int) -> float:
    decisions, _ = conclude(case.problem, purify_auto(case.problem, CPU, seed, recipe))
    return case.accuracy(decisions.label)


def accuracies(case: Case, seed: int) -> Iterator[float]:
    yield case.accuracy(case.problem.given)
    for recipe in RECIPES.values():
        yield accuracy(case, recipe, seed)
    # Not the purifier's own seed, whose first draw is this same permutation.
    drawn = torch.randperm(len(case.truth), generator=torch.Generator().manual_seed(seed + 1))
    for size in TRUSTED_SIZES:
        yield accuracy(case.trusting(drawn[:size]), Recipe(), seed) if size < len(drawn) else torch.nan


def main() -> None:
    args = case_parser(__doc__).parse_args()
    folders = find_cases(args.data, args.cases)
    measured: list[list[float]] = []

    def rows() -> Iterator[Sequence[object]]:
        for folder in folders:
            measured.append(list(accuracies(load_case(folder), args.seed)))
            yield [folder.name, *measured[-1]]
        yield ["mean", *torch.tensor(measured).mean(0).tolist()]

    print_table(["case", "given", *RECIPES, *(f"{size:,} trusted" for size in TRUSTED_SIZES)], rows())
    print_hardware()


if __name__ == "__main__":
    main()
