"""Test accuracy of each method on purified and on given labels, and a chart of the curves.

CASE holds `purified/` and `test/<class>/`. Finished runs under CASE/runs are not repeated.
"""

import argparse
import json
from pathlib import Path

import dmlp_cli
from benchmarks.charts import plot_panels
from benchmarks.common import print_hardware, print_table
from dmlp_cli.hardware import choose_device

METHODS = ("naive", "coteaching", "cdr", "elr-plus", "dividemix")
DEFINING = ("clean_rows", "noisy_rows", "forget_rate", "masked_share", "target_agreement")


def history(args: argparse.Namespace, method: str, given: bool) -> list[dict[str, float]]:
    out = args.case / "runs" / f"{method}-{'given' if given else 'purified'}"
    dmlp_cli.train(
        method,
        purified=args.case / "purified",
        encoder=args.encoder,
        image_size=args.image_size,
        given_labels=given,
        optimisation=dmlp_cli.Optimisation(epochs=args.epochs),
        monitor=args.case / "test",
        out=out,
        device=args.device,
    )
    return [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--encoder", default="resnet18.a1_in1k")
    parser.add_argument("--image-size", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--chart", type=Path, default=Path("methods.png"))
    parser.add_argument("--device")
    args = parser.parse_args()
    panels, rows = {}, []
    for method in args.methods:
        runs = {"given labels": history(args, method, True), "purified labels": history(args, method, False)}
        panels[method] = {
            name: [(each["epoch"], 100 * each["monitor_accuracy"]) for each in run] for name, run in runs.items()
        }
        last = [run[-1] for run in runs.values()]
        step = ", ".join(f"{name} {last[0][name]:.4g} and {last[1][name]:.4g}" for name in DEFINING if name in last[0])
        rows.append([method, *(100 * each["monitor_accuracy"] for each in last), step])
    print_table(("method", "given labels", "purified labels", "last epoch, given and purified"), rows)
    plot_panels(args.chart, panels, "epoch", "test accuracy, %")
    print_hardware(choose_device(args.device))


if __name__ == "__main__":
    main()
