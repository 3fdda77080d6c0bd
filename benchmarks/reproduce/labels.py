"""Noise settings, and the tables of given, trusted and true labels for one seed."""

import re
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from benchmarks import cases, noise
from benchmarks.reproduce.datasets import Dataset
from dmlp_cli import DmlpError
from dmlp_cli.data.splits import class_folders

TRUSTED_ROWS = 1000


@dataclass(frozen=True)
class Noise:
    kind: str
    percent: int = 0

    @classmethod
    def parse(cls, name: str) -> Noise:
        if not (match := re.fullmatch(r"(a?sym)(100|\d\d?)", name)):
            raise DmlpError(f"--noise takes symN or asymN, with N from 0 to 100, not {name!r}.")
        return cls(match[1], int(match[2]))

    def __str__(self) -> str:
        return self.kind if self == NATURAL else f"{self.kind}{self.percent}"

    def transition(self, classes: int) -> Tensor:
        if self.kind != "asym":
            return noise.symmetric(classes, self.percent / 100)
        if classes != 10:
            raise DmlpError(f"{self} is defined for the ten classes of CIFAR-10, and the data has {classes}.")
        return noise.asymmetric_cifar10(self.percent / 100)


NATURAL = Noise("natural")


def write_tables(data: Dataset, setting: Noise, seed: int, folder: Path) -> None:
    names, generator = data.classes, torch.Generator().manual_seed(seed)
    code_of = {name: code for code, name in enumerate(names)}
    truth = torch.tensor([code_of[name] for name in class_folders(data.files)])
    given = noise.corrupt(truth, setting.transition(len(names)), generator)
    everyone = torch.arange(len(truth))
    trusted = torch.randperm(len(truth), generator=generator)[: min(TRUSTED_ROWS, len(truth) // 5)]
    folder.mkdir(parents=True, exist_ok=True)
    for table, rows, labels in (
        (cases.GIVEN, everyone, given),
        (cases.TRUSTED, trusted, truth),
        (cases.TRUTH, everyone, truth),
    ):
        ids = [data.files[row] for row in rows.tolist()]
        cases.write_labels(folder / table, ids, [names[code] for code in labels[rows].tolist()])
