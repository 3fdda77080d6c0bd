"""Synthetic cases of any size: overlapping Gaussian classes in float16, under symmetric noise."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks import cases
from benchmarks.common import CPU
from dmlp_cli.purifier.problem import Problem, Trusted

FEATURES = "feats.npy"
CHUNK_ROWS = 1 << 13
NOISE_RATE = 0.4
TRUSTED_ROWS = 1000


@dataclass(frozen=True)
class Shape:
    rows: int
    width: int
    classes: int

    @classmethod
    def parse(cls, text: str) -> Shape:
        rows, width, classes = map(int, text.split("x"))
        return cls(rows, width, classes)

    def __str__(self) -> str:
        return f"{self.rows:,} x {self.width:,}, {self.classes:,} classes"


class Synthetic:
    def __init__(self, shape: Shape, seed: int) -> None:
        self.shape, self.seed = shape, seed
        generator = torch.Generator().manual_seed(seed)
        self.truth, drawn = torch.randint(shape.classes, (2, shape.rows), generator=generator)
        self.given = torch.where(torch.rand(shape.rows, generator=generator) < NOISE_RATE, drawn, self.truth)
        self.trusted = torch.randperm(shape.rows, generator=generator)[: min(TRUSTED_ROWS, shape.rows // 5)]

    def chunks(self, device: torch.device = CPU) -> Iterator[Tensor]:
        width, generator = self.shape.width, torch.Generator(device).manual_seed(self.seed + 1)
        # The nearest wrong centre closes in as classes multiply, so their spacing grows to match.
        length = 2 + np.sqrt(2 * np.log(self.shape.classes))
        centres = torch.randn(self.shape.classes, width, generator=generator, device=device) * (length / width**0.5)
        for truth in self.truth.to(device).split(CHUNK_ROWS):
            yield (centres[truth] + torch.randn(len(truth), width, generator=generator, device=device)).half()

    def write(self, folder: Path) -> None:
        """Never holds more than a chunk of the features."""
        header = {"descr": "<f2", "fortran_order": False, "shape": (self.shape.rows, self.shape.width)}
        with (folder / FEATURES).open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for chunk in self.chunks():
                file.write(chunk.numpy().tobytes())
        cases.write_labels(folder / cases.GIVEN, range(self.shape.rows), self.given.tolist())
        cases.write_labels(folder / cases.TRUSTED, self.trusted.tolist(), self.truth[self.trusted].tolist())

    def as_case(self, features: Tensor) -> cases.Case:
        trusted = Trusted.sampled_from(features, self.trusted, self.truth[self.trusted])
        problem = Problem(features, self.given, self.shape.classes, trusted)
        return cases.Case(problem, self.truth, list(map(str, range(self.shape.classes))))

    def untrusted(self, values: Tensor) -> Tensor:
        return values[torch.ones(len(values), dtype=torch.bool).index_fill_(0, self.trusted, False)]
