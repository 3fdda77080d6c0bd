"""`dmlp features` after 1% more images are added, against encoding those, listing the folder and copying the file."""

import argparse
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from benchmarks.common import DMLP, print_hardware, print_table, run_process, timed
from dmlp_cli.settings import DEFAULT_ENCODER

CLASSES, REPEATS = 10, 3


def add_images(folder: Path, rows: range, side: int) -> None:
    for label in range(CLASSES):
        (folder / f"class{label}").mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(rows.start)
    for row in rows:
        pixels = random.integers(256, size=(side, side, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"class{row % CLASSES}/{row}.jpg")


def list_folder(folder: Path) -> int:
    """With each file's size and time, which any check for changes needs."""
    return sum(entry.stat().st_size for inner in os.scandir(folder) for entry in os.scandir(inner.path))


def copy_to_disk(source: Path, copy: Path) -> None:
    """dmlp too waits for the disk, before it lets go of the earlier file."""
    with shutil.copyfile(source, copy).open("rb+") as file:
        os.fsync(file.fileno())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--side", type=int, default=16)
    parser.add_argument("--encoder", default="pixels", help=f"{DEFAULT_ENCODER} makes the first run slow")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        images, added, earlier = (Path(scratch, name) for name in ("all", "new", "earlier.safetensors"))

        def encode(folder: Path, file: Path) -> float:
            os.sync()  # or this run would wait for the others' writes
            return run_process(*DMLP, "features", folder, "--encoder", args.encoder, "--out", file).seconds

        add_images(images, range(args.rows), args.side)
        first = encode(images, earlier)
        for folder in (images, added):
            add_images(folder, range(args.rows, args.rows + args.rows // 100), args.side)
        runs = []
        for number in range(REPEATS):
            alone, listing = (
                encode(added, Path(scratch, f"new{number}.safetensors")),
                timed(lambda: list_folder(images))[1],
            )
            # Memory that the last run freed is quicker to write to, and this copy uses it up for both sides.
            out = shutil.copyfile(earlier, Path(scratch, f"all{number}.safetensors"))
            copying = timed(partial(copy_to_disk, earlier, Path(scratch, f"copy{number}")))[1]
            runs.append((encode(images, out), alone, listing, copying, alone + 2 * (listing + copying)))
        header = [
            "first run, s",
            "with 1% more",
            "those alone",
            "listing",
            "copying",
            "alone + 2 x (listing + copying)",
        ]
        print_table(header, [[first, *map(median, zip(*runs, strict=True))]])
    print_hardware()


if __name__ == "__main__":
    main()
