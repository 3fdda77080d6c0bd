"""Run the DMLP paper's pipeline, and print its accuracy beside the published figures. Finished stages are skipped."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.reproduce import datasets, labels, recipes, stages, table
from benchmarks.reproduce.labels import Noise
from dmlp_cli import DmlpError
from dmlp_cli.cli.terminal import TerminalReporter


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reproduce", description=__doc__)
    parser.add_argument("dataset", choices=[*datasets.CIFAR, datasets.CLOTHING])
    parser.add_argument(
        "data",
        type=Path,
        help="CIFAR: a root that torchvision reads, or a folder with train/CLASS/ and test/CLASS/ under the true "
        "classes. Clothing1M: the folder with images/ and the key lists",
    )
    parser.add_argument("--noise", nargs="+", help="symN or asymN, for CIFAR only; default: sym20 sym50 sym80 sym90")
    parser.add_argument("--budget", choices=recipes.BUDGETS, default="short", help="default: short")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], metavar="SEED", help="one run for each")
    parser.add_argument("--pretrain-epochs", type=int, metavar="N", help="in place of the budget's")
    parser.add_argument("--train-epochs", type=int, metavar="N", help="in place of the budget's, for every method")
    parser.add_argument("--device", help="default: a GPU if there is one")
    parser.add_argument("--out", type=Path, default=Path("reproduction"), help="keeps every stage's results")
    args = parser.parse_args(arguments)
    if args.dataset == datasets.CLOTHING and args.noise:
        parser.error("Clothing1M has its own noise, and takes no --noise")
    if args.train_epochs is not None and args.train_epochs < 1:
        parser.error("--train-epochs must be at least 1")
    return args


def reproduce(args: argparse.Namespace) -> None:
    names = args.noise or ["sym20", "sym50", "sym80", "sym90"]
    noises = [labels.NATURAL] if args.dataset == datasets.CLOTHING else [Noise.parse(name) for name in names]
    recipe = recipes.choose(args.dataset, args.budget).with_epochs(args.pretrain_epochs, args.train_epochs)
    data = datasets.prepare(args.dataset, args.data, args.out / args.dataset / "images")
    for noise in noises:
        noise.transition(len(data.classes))  # refuses an impossible setting before hours of pretraining
    folder = args.out / args.dataset / f"{args.budget}-pretrain{recipe.pretraining.epochs}"
    pipeline = stages.Pipeline(data, recipe, folder, args.device, TerminalReporter())
    pipeline.encode()
    results = {noise: [pipeline.run(noise, seed) for seed in dict.fromkeys(args.seeds)] for noise in noises}
    table.print_results(data, recipe, results)


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        reproduce(parse(arguments))
    except DmlpError as error:
        raise SystemExit(f"Error: {error}") from error


if __name__ == "__main__":
    main()
