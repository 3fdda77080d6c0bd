"""Label accuracy, flags, calibration and the self-assessment, measured on each case's untrusted rows."""

from pathlib import Path

import torch
from torch import Tensor

from benchmarks.cases import Case, case_parser, conclude, find_cases, load_case, positions
from benchmarks.common import CPU, percent, print_hardware, print_table
from dmlp_cli.purifier.auto.loop import purify_auto
from dmlp_cli.purifier.paper import purify_paper
from dmlp_cli.settings import PaperSettings

BINS = 10


def flag_f1(case: Case, flags: Tensor) -> float:
    flags, wrong = flags[case.problem.untrusted], (case.problem.given != case.truth)[case.problem.untrusted]
    return 200 * int((flags & wrong).sum()) / max(1, int(flags.sum() + wrong.sum()))


def calibration_error(confidence: Tensor, right: Tensor) -> float:
    """The gap between confidence and accuracy in equal-width bins, weighted by their rows."""
    bins = torch.bucketize(confidence, torch.arange(1, BINS) / BINS, right=True)
    gaps = torch.zeros(BINS, dtype=torch.float64).index_add_(0, bins, confidence.double() - right.double())
    return float(gaps.abs().sum()) / len(right)


def errors_in_last_tenth(confidence: Tensor, right: Tensor) -> float:
    doubtful = confidence.argsort(stable=True)[: len(right) // 10]
    return 100 * int((~right[doubtful]).sum()) / max(1, int((~right).sum()))


def score_peer(folder: Path, case: Case) -> list[float]:
    from benchmarks.cleanlab_peer import repair  # cleanlab is optional

    table = repair(folder)
    labels, flags = positions(table["label"].tolist(), case.class_names), table["is_label_issue"].tolist()
    return [case.accuracy(labels), flag_f1(case, torch.tensor(flags))]


@torch.inference_mode()
def main() -> None:
    parser = case_parser(__doc__)
    parser.add_argument("--peer", action="store_true", help="also run cleanlab")
    parser.add_argument("--paper", action="store_true", help="also run --preset paper")
    args = parser.parse_args()
    folders = find_cases(args.data, args.cases)
    covered: list[bool] = []
    widths: list[float] = []

    def measure(folder: Path) -> list[object]:
        case = load_case(folder)
        problem, row = case.problem, [folder.name, case.accuracy(case.problem.given)]
        if args.peer:
            row += score_peer(folder, case)
        if args.paper:
            published, _ = conclude(problem, purify_paper(problem, PaperSettings(), CPU, args.seed))
            row.append(case.accuracy(published.label))
        decisions, assessment = conclude(problem, purify_auto(problem, CPU, args.seed))
        right, confidence = (decisions.label == case.truth)[problem.untrusted], decisions.confidence[problem.untrusted]
        interval, covers = "none", False
        if assessment.after:
            low, high = 100 * assessment.after.low, 100 * assessment.after.high
            interval, covers = f"{low:.1f} to {high:.1f}", low <= percent(right) <= high
            widths.append(high - low)
        covered.append(covers)
        row += [percent(right), flag_f1(case, decisions.is_issue), f"{calibration_error(confidence, right):.3f}"]
        return [*row, interval, "yes" if covers else "no", f"{errors_in_last_tenth(confidence, right):.0f}%"]

    header = ["case", "given", *["cleanlab", "cleanlab F1"] * args.peer, *["paper"] * args.paper, "dmlp", "flag F1"]
    header += ["calibration error", "95% interval", "covers", "errors in least confident tenth"]
    print_table(header, map(measure, folders))
    print(
        f"The interval covers the true accuracy in {sum(covered)} of {len(covered)} cases. "
        f"The widest is {max(widths, default=0):.1f} points."
    )
    print_hardware()


if __name__ == "__main__":
    main()
