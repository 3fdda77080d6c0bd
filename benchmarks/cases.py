"""Benchmark cases on disk. A data folder has a subfolder for each, and `make_cases` writes them.

feats.safetensors   the training features, in the order of noisy.csv
noisy.csv           id,label: the given labels
clean.csv           the trusted rows
truth.csv           every row's true label
test.safetensors    the test features, in the order of test.csv
"""

import argparse
import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from benchmarks.common import DMLP, percent
from dmlp_cli.audit.outlier_scores import Outliers
from dmlp_cli.cleaning.decision import Decisions, decide
from dmlp_cli.cleaning.rows import RowTable
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.purifier.assessment import Assessment, assess
from dmlp_cli.purifier.problem import OUTSIDE, UNLABELLED, Posterior, Problem, Trusted
from dmlp_cli.terms import BOX_REASON_MEANINGS

FEATURES, GIVEN, TRUSTED, TRUTH = "feats.safetensors", "noisy.csv", "clean.csv", "truth.csv"
TEST_FEATURES, TEST_TRUTH = "test.safetensors", "test.csv"


@dataclass(frozen=True)
class Case:
    problem: Problem
    truth: Tensor
    class_names: list[str]

    def accuracy(self, labels: Tensor) -> float:
        """The percentage of the untrusted rows that `labels` has right."""
        return percent((labels == self.truth)[self.problem.untrusted])


def load_case(folder: Path) -> Case:
    given, trusted, truth = (read_table(folder / name) for name in (GIVEN, TRUSTED, TRUTH))
    if given.ids != truth.ids:
        raise SystemExit(f"{GIVEN} and {TRUTH} in {folder} must have the same ids in the same order.")
    names = sorted({*given.labels, *truth.labels})
    features, rows = load_file(folder / FEATURES)["features"], positions(trusted.ids, given.ids)
    rows, order = rows.sort()  # as dmlp purify orders them
    verified = Trusted.sampled_from(features, rows, positions(trusted.labels, names)[order])
    problem = Problem(features, positions(given.labels, names), len(names), verified)
    return Case(problem, positions(truth.labels, names), names)


def positions(values: Sequence[str], among: Sequence[str]) -> Tensor:
    place = {value: number for number, value in enumerate(among)}
    return torch.tensor([place[value] for value in values], dtype=torch.long)


def write_labels(path: Path, ids: Iterable[object], labels: Iterable[object]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "label"), *zip(ids, labels, strict=True)])


def conclude(problem: Problem, posterior: Posterior, rows: RowTable | None = None) -> tuple[Decisions, Assessment]:
    """What dmlp purify would write for this posterior, if it found no outliers."""
    assessment, outliers = assess(problem, posterior.validation), Outliers.none(len(problem.given))
    return decide(rows or unaudited_rows(problem), problem, posterior, assessment, outliers), assessment


def unaudited_rows(problem: Problem) -> RowTable:
    """Rows in which the audit found nothing."""
    trusted, inside = problem.trusted, problem.trusted.rows != OUTSIDE
    own, none = torch.arange(len(problem.given)), torch.zeros_like(problem.fitted)
    return RowTable(
        is_readable=~none,
        is_held_out=~problem.fitted,
        is_rejected=none,
        is_bulk=none,
        is_blank=none,
        is_dark=none,
        is_leak=none,
        is_dropped_leak=none,
        is_in_copy=none,
        is_spared=none,
        box_faults=none[:, None].repeat(1, len(BOX_REASON_MEANINGS)),
        duplicate_of=own,
        variants=own,
        groups=own,
        given=problem.given,
        claimed=problem.given,
        verdict=torch.full_like(own, UNLABELLED).index_copy_(0, trusted.rows[inside], trusted.labels[inside]),
        inverse=own,
    )


def purify_command(folder: Path, out: Path, device: str = "cpu", features: str = FEATURES) -> list[str | Path]:
    inputs: list[str | Path] = ["--features", folder / features, "--labels", folder / GIVEN, "--val", folder / TRUSTED]
    return [*DMLP, "purify", *inputs, "--out", out, "--device", device]


def case_parser(description: str | None, default: Sequence[str] = ()) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder that benchmarks.make_cases wrote")
    parser.add_argument("cases", nargs="*", default=list(default), help=f"default: {' '.join(default) or 'all'}")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def find_cases(data: Path, names: Sequence[str]) -> list[Path]:
    """The named cases' folders, or every case's."""
    present = sorted(path.parent.name for path in data.glob(f"*/{FEATURES}"))
    if not present:
        raise SystemExit(f"{data} holds no cases. Make them with python -m benchmarks.make_cases.")
    if missing := [name for name in names if name not in present]:
        raise SystemExit(f"{data} has no case {missing[0]}. It has: {', '.join(present)}.")
    return [data / name for name in names or present]
