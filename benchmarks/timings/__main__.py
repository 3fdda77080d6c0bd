"""Time and peak memory of every command and the Python API, each as a whole process on the default device.

The floor is importing torch (a bare interpreter for help and plugins), plus decoding, plus matrix products on the CPU.
It leaves out importing timm and writing results. Peak memory is that of the largest single process.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from benchmarks.common import print_hardware, print_table, run_process
from benchmarks.timings import floors
from benchmarks.timings.rows import FIXED, SIZED, Job
from dmlp_cli.hardware import choose_device

FACTORS = (1, 10)


def measure(name: str, job: Job) -> list[object]:
    start_up = floors.start_up(job.imports)  # first, so that no row pays for a cold disk
    usage = run_process(*job.command)
    floor = start_up + job.work()
    return [name, job.input, usage.seconds, usage.peak_bytes / 1e9, floor, usage.seconds / floor]


def measure_all(names: list[str], scale: float, scratch: Path) -> Iterator[list[object]]:
    for name in names:
        for factor in FACTORS[: 1 if name in FIXED else None]:
            (folder := scratch / f"x{factor}").mkdir(exist_ok=True)
            with chdir(folder):
                row = measure(name, FIXED.get(name) or SIZED[name](scale * factor))
            yield row


def main() -> None:
    names = [*FIXED, *SIZED]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.timings", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size; 0.01 is a smoke test")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # In the table's order, so that no row finds its output already made for a later one.
        rows = measure_all([name for name in names if name in args.only], args.scale, Path(scratch))
        print_table(["row", "input", "seconds", "peak RSS, GB", "floor, s", "ratio"], rows)
    importing, rate = floors.start_up(floors.IMPORT_TORCH), floors.flop_rate()
    print(f"Importing torch: {importing:.2f} s. Matrix products: {rate / 1e9:,.0f} GFLOP/s.")
    print_hardware(choose_device())


if __name__ == "__main__":
    main()
