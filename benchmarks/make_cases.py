"""Make a data folder for the benchmarks from CIFAR-10 and CIFAR-100, which torchvision downloads.

A case is named SOURCE-NOISE. Those with human noise need the CIFAR-10N or CIFAR-100N labels (Wei et al., ICLR 2022,
CC BY-NC 4.0): a .npy of 50,000 class numbers in torchvision's order, or the published .pt file.
"""

import argparse
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor
from torchvision.datasets import CIFAR10, CIFAR100

import dmlp_cli
from benchmarks import cases, noise
from benchmarks.common import percent, print_hardware, print_table
from dmlp_cli.settings import DEFAULT_ENCODER

TRUSTED_ROWS = 1000
LONG_TAIL_NOISE = 0.3


@dataclass(frozen=True)
class Source:
    dataset: type[CIFAR10]
    encoder: str
    image_size: int
    noises: str


SOURCES = {
    "cifar10": Source(
        CIFAR10, DEFAULT_ENCODER, 112, "clean aggregate worst sym20 sym50 sym80 sym90 asym40 swapped longtail"
    ),
    "cifar10weak": Source(CIFAR10, "resnet18.a1_in1k", 96, "clean aggregate worst"),
    "cifar100": Source(CIFAR100, DEFAULT_ENCODER, 112, "sym20 sym50 sym80 sym90 confusion"),
}
ALL_CASES = [f"{name}-{kind}" for name, source in SOURCES.items() for kind in source.noises.split()]
# The key of each set of human labels in its published file.
HUMAN_KEYS = {"aggregate": "aggre_label", "worst": "worse_label", "confusion": "noisy_label"}


@dataclass(frozen=True)
class Split:
    features: Tensor
    truth: Tensor
    class_names: Sequence[str]


def encode(pixels: np.ndarray, truth: Sequence[int], encoder: str, image_size: int) -> Tensor:
    """Features for (images, height, width, 3) bytes, through dmlp features."""
    with tempfile.TemporaryDirectory() as scratch:
        images, table, out = (Path(scratch, name) for name in ("images", cases.TRUTH, cases.FEATURES))
        images.mkdir()
        names = [f"{row:05d}.png" for row in range(len(pixels))]
        for name, image in zip(names, pixels, strict=True):
            Image.fromarray(image).save(images / name)
        cases.write_labels(table, names, truth)
        dmlp_cli.features(images, labels=table, encoder=encoder, image_size=image_size, out=out)
        return load_file(out)["features"].clone()


def download_and_encode(source: Source, downloads: Path, train: bool) -> Split:
    data = source.dataset(downloads, train=train, download=True)
    features = encode(data.data, data.targets, source.encoder, source.image_size)
    return Split(features, torch.tensor(data.targets), data.classes)


def read_human_labels(path: Path, key: str) -> Tensor:
    if path.suffix == ".npy":
        return torch.from_numpy(np.load(path).astype(np.int64))
    # The published files pickle NumPy arrays under NumPy 1's module name. Nothing else is let through.
    rebuild = np.empty(0).__reduce__()[0]
    integers = [type(np.dtype(name)) for name in ("int64", "int32", "uint8")]
    allowed = [rebuild, (rebuild, "numpy.core.multiarray._reconstruct"), np.ndarray, np.dtype, *integers]
    with torch.serialization.safe_globals(allowed):
        return torch.as_tensor(torch.load(path, weights_only=True)[key]).long()


def add_noise(
    kind: str, train: Split, human: Mapping[str, Tensor], generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """The rows that the case keeps, and a given label for every row."""
    truth, classes, rows = train.truth, len(train.class_names), torch.arange(len(train.truth))
    if kind in human and human[kind].shape != truth.shape:
        raise SystemExit(f"--{kind} must hold {len(truth):,} labels, but its shape is {tuple(human[kind].shape)}.")
    if kind in ("aggregate", "worst"):
        return rows, human[kind]
    if kind == "longtail":
        rows = noise.long_tail(truth, classes, generator)
    protocol = kind.rstrip("0123456789")
    rate = int(kind.removeprefix(protocol) or 0) / 100
    transitions: dict[str, Callable[[], Tensor]] = {
        "clean": lambda: torch.eye(classes),
        "sym": lambda: noise.symmetric(classes, rate),
        "asym": lambda: noise.asymmetric_cifar10(rate),
        "swapped": lambda: noise.swapped(classes, generator),
        "longtail": lambda: noise.symmetric(classes, LONG_TAIL_NOISE),
        "confusion": lambda: noise.confusion(truth, human[kind], classes),
    }
    return rows, noise.corrupt(truth, transitions[protocol](), generator)


def write_case(
    folder: Path, kind: str, train: Split, test: Split, human: Mapping[str, Tensor], seed: int
) -> list[object]:
    """Returns the case's name, rows and percentage of wrong labels."""
    generator = torch.Generator().manual_seed(seed)
    rows, given = add_noise(kind, train, human, generator)
    trusted = rows[torch.randperm(len(rows), generator=generator)[: min(TRUSTED_ROWS, len(rows) // 5)]]
    folder.mkdir(parents=True)
    for name, ids, labels in (
        (cases.GIVEN, rows, given[rows]),
        (cases.TRUTH, rows, train.truth[rows]),
        (cases.TRUSTED, trusted, train.truth[trusted]),
        (cases.TEST_TRUTH, torch.arange(len(test.truth)) + len(train.truth), test.truth),
    ):
        cases.write_labels(folder / name, ids.tolist(), (train.class_names[label] for label in labels.tolist()))
    save_file({"features": test.features}, folder / cases.TEST_FEATURES)
    save_file({"features": train.features[rows]}, folder / cases.FEATURES)
    return [folder.name, f"{len(rows):,}", percent((given != train.truth)[rows])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder to write")
    parser.add_argument("cases", nargs="*", help=f"default: those whose labels are at hand, of {' '.join(ALL_CASES)}")
    parser.add_argument("--seed", type=int, default=0)
    for kind, key in HUMAN_KEYS.items():
        parser.add_argument(f"--{kind}", type=Path, metavar="FILE", help=f"human labels: a .npy, or a .pt with {key}")
    args = parser.parse_args()
    human = {kind: read_human_labels(path, key) for kind, key in HUMAN_KEYS.items() if (path := getattr(args, kind))}
    possible = [name for name in ALL_CASES if name.partition("-")[2] not in HUMAN_KEYS.keys() - human.keys()]
    names = args.cases or [name for name in possible if not (args.data / name).exists()]
    for name in names:
        if name not in possible:
            parser.error(f"{name} needs --{name.partition('-')[2]}" if name in ALL_CASES else f"unknown case {name}")
        if (args.data / name).exists():
            parser.error(f"{args.data / name} already exists")

    written = []
    for prefix, source in SOURCES.items():
        if kinds := [kind for kind in source.noises.split() if f"{prefix}-{kind}" in names]:
            train, test = (download_and_encode(source, args.data / "downloads", train) for train in (True, False))
            written += [
                write_case(args.data / f"{prefix}-{kind}", kind, train, test, human, args.seed) for kind in kinds
            ]
    print_table(["case", "rows", "% wrong"], written)
    print_hardware()


if __name__ == "__main__":
    main()
