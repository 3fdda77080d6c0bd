"""Label accuracy on the untrusted rows, with each part of the default purifier switched off in turn."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import mean

import torch
from torch import Tensor

from benchmarks.cases import Case, case_parser, conclude, find_cases, load_case, positions
from benchmarks.common import CPU, percent, print_hardware, print_table
from benchmarks.first_day import look_alike_labels
from dmlp_cli.cleaning.findings import Findings
from dmlp_cli.cleaning.inputs import Inputs
from dmlp_cli.cleaning.job import Job, build_job
from dmlp_cli.data.images.listing import Listing
from dmlp_cli.data.stored.feature_file import FeatureSet
from dmlp_cli.data.stored.matrix import Matrix
from dmlp_cli.data.verdicts import Verdict
from dmlp_cli.progress import Reporter
from dmlp_cli.purifier.auto.loop import purify_auto
from dmlp_cli.purifier.constants import Constants
from dmlp_cli.purifier.problem import UNLABELLED

# For constants that are divided by.
TINY = 1e-6
SETTINGS = {
    "default": Constants(),
    "no EAC": Constants(eac_weight=0),
    "no ridge scorer": Constants(ridge_weight=0),
    "no k-NN": Constants(knn_weight=0),
    "no IPC step": Constants(ipc_spread=0),
    "no sharpening": Constants(sharpness=1),
    "trusted rows at weight 1": Constants(trusted_weight=1),
    # Only --targeted gives such rows.
    "targeted rows at weight 1": Constants(targeted_weight=1),
    "neighbours at equal weight": Constants(knn_sharpness=TINY),
    "no hub discount": Constants(hub_discount=0),
    "one penalty for all axes": Constants(penalty_power=0),
    "no EAC penalty": Constants(eac_penalty=0),
    "no IPC penalty": Constants(ipc_penalty=0),
    "a tenth of the ridge penalty": Constants(ridge_penalty=Constants.ridge_penalty / 10),
    "no cap on the scorers' confidence": Constants(sure_mistakes=TINY),
    "stacking weights fixed": Constants(stacking_spread=TINY),
    # The prior's spread grows as the root of 1 / unverified_weight, so this also frees the weights from it.
    "stacking on trusted rows alone, no prior": Constants(unverified_weight=TINY),
    "no anchors": Constants(anchor_power=0),
    "no hardness": Constants(hardness=0),
    "no pull to the given shares": Constants(given_pull=0),
    "no fitted pulls": Constants(pull_precision=1 / TINY),
    "no prior spread": Constants(prior_spread=0),
    "no noise slope": Constants(noise_slope=0),
    "no hidden noise": Constants(hidden_noise=0),
    "no least worst error": Constants(worst_error=0),
    "no cap on a level's weight": Constants(curve_weight=1 / TINY),
}


@dataclass(frozen=True)
class Trial:
    """One draw of a case's rows, given labels and trusted rows."""

    job: Job
    truth: Tensor
    """Numbered as the job's classes are."""
    seed: int

    def accuracy(self, labels: Tensor) -> float:
        return percent((labels == self.truth)[self.job.rows.verdict == UNLABELLED])

    def run(self, constants: Constants) -> tuple[float, float]:
        """The accuracy of the decision's labels, and of the posterior's likeliest classes."""
        problem, rows = self.job.problem, self.job.rows
        posterior = purify_auto(problem, CPU, self.seed, constants)
        if not posterior.top_probabilities.isfinite().all():
            return torch.nan, torch.nan
        decisions, _ = conclude(problem, posterior, rows)
        return self.accuracy(decisions.label), self.accuracy(posterior.top_classes[rows.inverse, 0])


def draw_trials(case: Case, args: argparse.Namespace, seed: int) -> Iterator[Trial]:
    """One for each number of trusted rows. They go through the audit, so related rows are grouped."""
    generator, given = torch.Generator().manual_seed(seed + 1), case.problem.given
    if args.noise and torch.equal(given, case.truth):
        given = look_alike_labels(case, args.noise / 100, generator)
    kept = torch.randperm(len(given), generator=generator)[: args.rows]
    if max(args.trusted) >= len(kept):
        raise SystemExit(f"{max(args.trusted):,} trusted rows leave none of {len(kept):,} to score. Lower --trusted.")
    labels, truth = ([case.class_names[code] for code in each[kept].tolist()] for each in (given, case.truth))
    matrix = Matrix.of_array(case.problem.features[kept], "features")
    data = FeatureSet(matrix, Listing(list(map(str, range(len(kept)))), labels, None, {}), matrix.fingerprint())
    findings, order = Findings.of(data), torch.arange(len(kept))
    if args.targeted:
        job = build_job(Inputs(data, {}, case.class_names), findings, Reporter())
        order = purify_auto(job.problem, CPU, seed).given_probability[job.rows.inverse].argsort(stable=True)
    for count in args.trusted:
        verdicts = {row: Verdict(truth[row], not args.targeted) for row in order[:count].tolist()}
        job = build_job(Inputs(data, verdicts, case.class_names), findings, Reporter())
        known = job.all_classes.names
        yield Trial(job, positions(truth, [*known, *set(truth).difference(known)]), seed)


def table_rows(columns: list[tuple[Trial, ...]], names: list[str]) -> Iterator[list[object]]:
    def row(name: str, figures: list[float], default: list[float]) -> list[object]:
        return [name, *figures, mean(figures), f"{mean(figures) - mean(default):+.2f}"]

    def measure(constants: Constants) -> list[list[float]]:
        runs = torch.tensor([[trial.run(constants) for trial in column] for column in columns], dtype=torch.float64)
        return runs.mean(1).T.tolist()

    default, unguarded = measure(SETTINGS["default"])
    given = [mean(trial.accuracy(trial.job.rows.given) for trial in column) for column in columns]
    yield from map(
        partial(row, default=default), ("given", "default", "no guards"), (given, default, unguarded), strict=True
    )
    for name in names:
        yield row(name, measure(SETTINGS[name])[0], default)


@torch.inference_mode()
def main() -> None:
    parts = [name for name in SETTINGS if name != "default"]
    parser = case_parser(__doc__)
    parser.add_argument("--trusted", nargs="+", type=int, default=[0, 40, 200], help="numbers of trusted rows")
    parser.add_argument("--targeted", action="store_true", help="trust the most doubted rows in place of random ones")
    parser.add_argument("--rows", type=int, help="use at most this many random rows of each case")
    parser.add_argument("--seeds", type=int, default=3, help="the number of draws to average")
    parser.add_argument("--noise", type=int, default=0, help="percent of look-alike noise to add to the clean cases")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, metavar="SETTING", help="default: all")
    args = parser.parse_args()
    if args.seeds < 1 or min(args.trusted) < 0 or (args.rows is not None and args.rows < 1):
        parser.error("--seeds and --rows must be at least 1, and --trusted at least 0")
    folders, seeds = find_cases(args.data, args.cases), range(args.seed, args.seed + args.seeds)
    columns = [
        column
        for case in map(load_case, folders)
        for column in zip(*(draw_trials(case, args, seed) for seed in seeds), strict=True)
    ]
    header = [f"{folder.name}, {count} trusted" for folder in folders for count in args.trusted]
    print_table(["setting", *header, "mean", "change"], table_rows(columns, args.only))
    print('"no guards" takes every row\'s likeliest class, without the rules of the decision.')
    print_hardware()


if __name__ == "__main__":
    main()
