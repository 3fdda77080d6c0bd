"""Test accuracy and whole-process time of each method with its defaults, on purified and on given labels.

CASE holds `purified/` and `test/<class>/`. Any further flags go to `dmlp train`.
"""

import argparse
import tempfile
from pathlib import Path

import dmlp_cli
from benchmarks.common import DMLP, print_hardware, print_table, run_process
from dmlp_cli import registry
from dmlp_cli.hardware import choose_device

LABELS = {"purified": (), "given": ("--given-labels",)}


def measure(case: Path, method: str, labels: str, flags: list[str]) -> list[object]:
    with tempfile.TemporaryDirectory() as model:
        inputs = ("--purified", case / "purified", "--method", method, *LABELS[labels], *flags)
        usage = run_process(*DMLP, "train", *inputs, "--out", model)
        return [method, labels, 100 * dmlp_cli.evaluate_model(case / "test", model=model).accuracy, usage.seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("case", type=Path)
    parser.add_argument("--methods", nargs="+", default=[offer.spec.name for offer in registry.offers("method")])
    parser.add_argument("--labels", nargs="+", choices=LABELS, default=list(LABELS))
    args, flags = parser.parse_known_args()
    rows = (measure(args.case, method, labels, flags) for labels in args.labels for method in args.methods)
    print_table(("method", "labels", "test accuracy", "seconds"), rows)
    print_hardware(choose_device())


if __name__ == "__main__":
    main()
