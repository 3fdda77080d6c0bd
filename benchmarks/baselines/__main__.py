"""Label accuracy of a linear probe, MLC, MSLC and both presets, on the same frozen features."""

from itertools import chain
from pathlib import Path

from benchmarks.baselines.curves import Curve, all_curves
from benchmarks.cases import case_parser, find_cases, load_case
from benchmarks.common import print_hardware, print_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import choose_device

NOISE = ("sym20", "sym50", "sym80", "sym90")
CASES = [*(f"cifar10-{noise}" for noise in (*NOISE, "asym40")), *(f"cifar100-{noise}" for noise in NOISE)]


def last_and_best(curve: Curve) -> str:
    return f"{curve[-1][1]:.2f} ({max(accuracy for _, accuracy in curve):.2f})"


def main() -> None:
    parser = case_parser(__doc__, CASES)
    parser.add_argument("--device")
    parser.add_argument("--chart", type=Path, help="an image file for the curves of accuracy against iterations")
    args = parser.parse_args()
    folders, device = find_cases(args.data, args.cases), choose_device(args.device)
    panels: dict[str, dict[str, Curve]] = {}

    def measure(folder: Path) -> list[object]:
        case = load_case(folder)
        curves = panels[folder.name] = all_curves(case, device, args.seed)
        return [folder.name, case.accuracy(case.problem.given), *map(last_and_best, curves.values())]

    rows = map(measure, folders)
    first = next(rows)
    print_table(["case", "given", *panels[folders[0].name]], chain([first], rows))
    print("Final label accuracy on the untrusted rows, with the best point of the curve in brackets.")
    print_hardware(device)
    if args.chart:
        from benchmarks.charts import plot_panels  # matplotlib is optional

        args.chart.parent.mkdir(parents=True, exist_ok=True)
        plot_panels(args.chart, panels, "classifier steps", "label accuracy (%)", log_x=True)


if __name__ == "__main__":
    try:
        main()
    except DmlpError as error:
        raise SystemExit(str(error)) from None
