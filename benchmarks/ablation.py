"""Label accuracy with one part of the default purifier switched off, as the mean of three seeds."""

from collections.abc import Iterator, Sequence
from statistics import mean

import torch

from benchmarks.cases import Case, case_parser, conclude, find_cases, load_case
from benchmarks.common import CPU, print_hardware, print_table
from dmlp_cli.purifier.auto.evidence import Sources
from dmlp_cli.purifier.auto.loop import purify_auto
from dmlp_cli.purifier.auto.tuning import Tuning

SEEDS = 3
HELD = 1e12


def without(source: str) -> Tuning:
    """A source's weight is held at 0."""
    values = {"weight_means": 0.0, "weight_precisions": HELD, "first_precisions": HELD}
    return Tuning(
        **{name: Sources(*getattr(Tuning, name))._replace(**{source: value}) for name, value in values.items()}
    )


SETTINGS = {
    "default": Tuning(),
    "no EAC": without("classifier"),
    "no ridge scores": without("ridge"),
    "no IPC step": without("ipc_step"),
    "no votes": without("votes"),
    "no noise model": Tuning(noise_model=False),
    "no hardness": Tuning(hardness=0),
    "no tempering": Tuning(tempering_precision=HELD),
    "no balance": Tuning(balance=False),
    "no sharpening": Tuning(sharpness=1),
}


@torch.inference_mode()
def accuracy(case: Case, tuning: Tuning, seed: int) -> float:
    decisions, _ = conclude(case.problem, purify_auto(case.problem, CPU, seed, tuning))
    return case.accuracy(decisions.label)


def main() -> None:
    parser = case_parser(__doc__)
    args = parser.parse_args()
    folders = find_cases(args.data, args.cases)
    cases, seeds = list(map(load_case, folders)), range(args.seed, args.seed + SEEDS)

    def rows() -> Iterator[Sequence[object]]:
        yield ["given", *(given := [case.accuracy(case.problem.given) for case in cases]), mean(given)]
        for name, tuning in SETTINGS.items():
            found = [mean(accuracy(case, tuning, seed) for seed in seeds) for case in cases]
            yield [name, *found, mean(found)]

    print_table(["setting", *(folder.name for folder in folders), "mean"], rows())
    print_hardware()


if __name__ == "__main__":
    main()
