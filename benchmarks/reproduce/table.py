"""Print measured and published figures, in separate columns."""

from statistics import mean, stdev

from benchmarks.common import print_table
from benchmarks.reproduce import published
from benchmarks.reproduce.datasets import Dataset
from benchmarks.reproduce.labels import Noise
from benchmarks.reproduce.recipes import Recipe
from benchmarks.reproduce.stages import LABELS, Scores

Runs = list[dict[str, Scores]]
"""One entry for each seed."""


def spread(runs: Runs, stage: str, score: str) -> str:
    """The mean in percent, and the standard deviation if there are several seeds."""
    values = [100 * run[stage][score] for run in runs if run[stage][score] is not None]
    if not values:
        return "-"
    return f"{mean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(values) > 1 else "")


def print_results(data: Dataset, recipe: Recipe, results: dict[Noise, Runs]) -> None:
    print_table(
        ["method", "noise", "measured best", "measured last", "published best", "published last"],
        (
            [method, noise, spread(runs, method, "best"), spread(runs, method, "last")]
            + [str(figure or "-") for figure in published.best_and_last(data.name, method, str(noise))]
            for noise, runs in results.items()
            for method in runs[0]
            if method != LABELS
        ),
    )
    print_table(
        ["noise", "seeds", "% of given labels right", "% of purified labels right"],
        (
            [noise, len(runs), spread(runs, LABELS, "given"), spread(runs, LABELS, "purified")]
            for noise, runs in results.items()
        ),
    )
    print(
        "Test accuracy in percent: mean ± standard deviation over seeds, which share one encoder. "
        "The best epoch is chosen on the test set. DivideMix is scored by its first network alone. "
        "Without the purifier it trains on the given labels, but keeps the purifier's estimates of the class sizes"
        + ("." if recipe.budget == "paper" else " and the noise rate.")
    )
    defaults = "" if recipe.budget == "paper" else ", with dmlp's default optimizer and DivideMix options"
    print(
        f"Budget: {recipe.budget}. {data.name}, {len(data.files):,} images at {recipe.image_size} px. Epochs of "
        f"{recipe.encoder}: {recipe.pretrainer} {recipe.pretraining.epochs}, naive {recipe.naive.epochs}, "
        f"DivideMix {recipe.dividemix.epochs}{defaults}."
    )
    if not data.is_original:
        print("The images came from a folder. Figures on lossy copies are not comparable with the published ones.")
    machines = {scores["hardware"] for runs in results.values() for run in runs for scores in run.values()}
    print(*sorted(machines), sep="\n")
