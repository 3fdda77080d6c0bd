"""Do rows of no class get `review`? Adds CIFAR-100 rows under random labels to CIFAR-10 cases."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.cases import case_parser, conclude, find_cases, load_case
from benchmarks.common import CPU, percent, print_hardware, print_table
from dmlp_cli.purifier.auto.loop import purify_auto
from dmlp_cli.purifier.decisions import REVIEW

STRAY_SHARE = 0.05
# Neither animals nor vehicles: fruit, flowers, containers, appliances and furniture.
UNLIKE_CIFAR10 = (
    *("apple", "mushroom", "orange", "pear", "sweet_pepper", "orchid", "poppy", "rose", "sunflower", "tulip"),
    *("bottle", "bowl", "can", "cup", "plate", "clock", "keyboard", "lamp", "telephone", "television"),
    *("bed", "chair", "couch", "table", "wardrobe"),
)


def stray_features(data: Path) -> Tensor:
    folder = next((folder for folder in find_cases(data, []) if folder.name.startswith("cifar100-")), None)
    if folder is None:
        raise SystemExit(f"The strays come from a cifar100 case, and {data} has none.")
    case = load_case(folder)
    unlike = torch.tensor([name in UNLIKE_CIFAR10 for name in case.class_names])
    return case.problem.features[unlike[case.truth]]


@torch.inference_mode()
def measure(folder: Path, pool: Tensor, seed: int) -> list[object]:
    case, generator = load_case(folder), torch.Generator().manual_seed(seed)
    problem, rows = case.problem, len(case.truth)
    strays = pool[torch.randperm(len(pool), generator=generator)[: round(STRAY_SHARE * rows)]]
    given = torch.cat([problem.given, torch.randint(problem.classes, (len(strays),), generator=generator)])
    mixed = replace(problem, features=torch.cat([problem.features[:], strays]), given=given)
    decisions, _ = conclude(mixed, purify_auto(mixed, CPU, seed))
    review = decisions.action == REVIEW
    others = review[:rows][problem.untrusted]
    return [
        folder.name,
        f"{len(strays):,}",
        percent(review[rows:]),
        percent(others),
        case.accuracy(decisions.label[:rows]),
    ]


def main() -> None:
    args = case_parser(__doc__).parse_args()
    # Only these share an encoder with the cifar100 cases.
    folders = [folder for folder in find_cases(args.data, args.cases) if folder.name.startswith("cifar10-")]
    if len(folders) < max(1, len(args.cases)):
        raise SystemExit("Strays can be added only to cases named cifar10-*.")
    pool = stray_features(args.data)
    header = ["case", "strays", "% of strays to review", "% of others to review", "% of others right"]
    print_table(header, (measure(folder, pool, args.seed) for folder in folders))
    print_hardware()


if __name__ == "__main__":
    main()
