"""Made-up images, embeddings and networks. Each is written into the current folder when first asked for."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import timm
import torch
from PIL import Image
from timm.models._hub import save_for_hf

from benchmarks import cases
from benchmarks.photos import make_photos
from benchmarks.synthetic import FEATURES, Shape, Synthetic

# Every image is a hard link to one of this many files, which are also the classes.
ORIGINALS = 8


@dataclass(frozen=True)
class Images:
    name: str
    count: int
    size: tuple[int, int]
    suffix: str
    are_distinct: bool = False
    """The audit would take linked files for copies."""

    def __str__(self) -> str:
        return f"{self.count:,} {self.suffix} of {self.size[0]} x {self.size[1]}"

    @property
    def ids(self) -> list[str]:
        return [f"{row:07d}.{self.suffix}" for row in range(self.count)]

    def folder(self) -> Path:
        folder = Path(self.name)
        if not folder.exists():
            folder.mkdir()
            with tempfile.TemporaryDirectory(dir=".") as scratch:
                make_photos(Path(scratch), self.count if self.are_distinct else ORIGINALS, self.size)
                originals = [self._converted(path) for path in sorted(Path(scratch).iterdir())]
                for row, name in enumerate(self.ids):
                    os.link(originals[row % len(originals)], f"{folder}/{name}")
            cases.write_labels(self.table, self.ids, [row % ORIGINALS for row in range(self.count)])
        return folder

    @property
    def table(self) -> Path:
        return Path(f"{self.name}.csv")

    def _converted(self, path: Path) -> Path:
        converted = path.with_suffix(f".{self.suffix}")
        if converted != path:
            Image.open(path).save(converted)
        return converted


def embeddings(name: str, shape: Shape) -> tuple[Synthetic, Path, Path, Path, Path]:
    """The case, its features, and its tables of given, trusted and true labels."""
    folder, data = Path(name), Synthetic(shape, seed=0)
    if not folder.exists():
        folder.mkdir()
        data.write(folder)
        cases.write_labels(folder / cases.TRUTH, range(shape.rows), data.truth.tolist())
    return data, *(folder / file for file in (FEATURES, cases.GIVEN, cases.TRUSTED, cases.TRUTH))


def encoder(architecture: str) -> str:
    """The `--encoder` value of a timm network with random weights."""
    if not Path(architecture).exists():
        torch.manual_seed(0)
        save_for_hf(timm.create_model(architecture, num_classes=0), architecture, safe_serialization=True)
    return f"local-dir:{architecture}"
