"""Time, memory and label accuracy of the default purifier on large synthetic cases."""

import argparse
import tempfile
from pathlib import Path

import torch

from benchmarks.cases import conclude, purify_command
from benchmarks.common import percent, print_hardware, print_table, run_process, timed
from benchmarks.synthetic import FEATURES, Shape, Synthetic
from dmlp_cli.data.stored.purified import read_purified
from dmlp_cli.hardware import choose_device
from dmlp_cli.purifier.auto.loop import purify_auto

LARGE = [Shape(100_000, 2048, 14), Shape(1_000_000, 2048, 14), Shape(200_000, 384, 5000)]
CIFAR_SIZED = [Shape(50_000, 384, 10), Shape(50_000, 384, 100)]


def whole_process(data: Synthetic, device: torch.device) -> list[object]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = Path(scratch), Path(scratch, "purified")
        data.write(folder)
        usage = run_process(*purify_command(folder, out, str(device), FEATURES))
        labels, size = torch.tensor(list(map(int, read_purified(out).labels))), (folder / FEATURES).stat().st_size
    before, after = (percent(data.untrusted(values == data.truth)) for values in (data.given, labels))
    return [data.shape, usage.seconds, usage.peak_bytes / 1e9, size / 1e9, before, after]


@torch.inference_mode()
def already_loaded(data: Synthetic, device: torch.device) -> list[object]:
    case = data.as_case(torch.cat(list(data.chunks(device))))
    purify_auto(case.problem, device)  # warm-up
    posterior, seconds = timed(lambda: purify_auto(case.problem, device), device)
    decisions, _ = conclude(case.problem, posterior)
    return [data.shape, seconds, case.accuracy(data.given), case.accuracy(decisions.label)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="The files go in TMPDIR, and the largest is 4.1 GB.")
    parser.add_argument("--shapes", nargs="+", type=Shape.parse, metavar="ROWSxWIDTHxCLASSES")
    parser.add_argument("--loaded", action="store_true", help="time the purifier alone, with features on the device")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    device = choose_device(args.device)
    if args.loaded:
        measure, shapes, columns = already_loaded, CIFAR_SIZED + LARGE, ["purifier, s"]
    else:
        measure, shapes, columns = whole_process, LARGE, ["whole process, s", "peak RSS, GB", "file, GB"]
    rows = (measure(Synthetic(shape, args.seed), device) for shape in args.shapes or shapes)
    print_table(["shape", *columns, "% right before", "% right after"], rows)
    print_hardware(device)


if __name__ == "__main__":
    main()
