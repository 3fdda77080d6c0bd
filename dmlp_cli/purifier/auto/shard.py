"""A random part of the data set, small enough to hold whitened, together with all the trusted rows."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dmlp_cli.hardware import fast_dtype
from dmlp_cli.purifier.auto.tuning import NEIGHBOURS
from dmlp_cli.purifier.eac import with_bias_column
from dmlp_cli.purifier.neighbours import nearest
from dmlp_cli.purifier.problem import Problem
from dmlp_cli.purifier.whitening import Whitening
from dmlp_cli.tensors import chunks

# A linear classifier gains next to nothing from seeing more rows than these at once.
MOST_ROWS = 1 << 18
MOST_ROWS_PER_CLASS = 256


def shard_count(rows: int, classes: int) -> int:
    return max(1, -(-rows // max(MOST_ROWS, MOST_ROWS_PER_CLASS * classes)))


@dataclass(frozen=True)
class Shard:
    """Rows are in random order, so that any slice is a fair batch."""

    stored: Tensor
    """(rows, width + 1) in bfloat16: on the device if it fits, or else in main memory."""
    given: Tensor
    source_rows: Tensor
    """Each row's number in the data set, or OUTSIDE. On the CPU."""
    trusted_at: Tensor
    neighbours: Tensor
    points: Tensor
    """Unit-length features, among which the neighbours were found."""

    @classmethod
    def load(
        cls, problem: Problem, rows: Tensor, whitening: Whitening, generator: torch.Generator, storage: torch.device
    ) -> "Shard":
        trusted, device = problem.trusted, whitening.centre.device
        dtype = fast_dtype(device)
        rows = rows.sort().values  # read in file order
        places = torch.randperm(len(rows) + len(trusted), generator=generator)
        stored = torch.empty(len(places), len(whitening.variance) + 1, dtype=torch.bfloat16, device=storage)

        def store(at: Tensor, features: Tensor) -> None:
            stored.index_copy_(0, at.to(storage), with_bias_column(whitening(features, dtype)).to(stored))

        for part in chunks(len(rows), problem.features.shape[1], device):
            store(places[part], problem.features[rows[part]])
        store(places[len(rows) :], trusted.features)
        order = places.argsort()
        given = torch.cat([problem.given[rows], problem.trusted_given])[order]

        parts = chunks(len(places), stored.shape[1], device)
        points = torch.cat([whitening.for_search(stored[part, :-1].to(device, dtype)) for part in parts])
        neighbours = nearest(points, min(NEIGHBOURS, len(places) - 1))
        source_rows = torch.cat([rows, trusted.rows])[order]
        return cls(stored, given.to(device), source_rows, places[len(rows) :].to(device), neighbours, points)

    def __len__(self) -> int:
        return len(self.given)

    @property
    def dtype(self) -> torch.dtype:
        return fast_dtype(self.given.device)

    def features(self, rows: slice | Tensor) -> Tensor:
        rows = rows.to(self.stored.device) if isinstance(rows, Tensor) else rows
        return self.stored[rows].to(self.given.device).to(self.dtype)
