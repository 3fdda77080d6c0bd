"""A random part of the data set, small enough to hold whitened, together with all the trusted rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from dmlp_cli.hardware import fast_dtype
from dmlp_cli.purifier.auto.tuning import Tuning
from dmlp_cli.purifier.auto.twins import merge_twins
from dmlp_cli.purifier.eac import with_bias_column
from dmlp_cli.purifier.problem import OUTSIDE, Opinions, Problem
from dmlp_cli.purifier.whitening import Whitening
from dmlp_cli.tensors import chunks

# A linear classifier gains next to nothing from seeing more rows than these at once.
MOST_ROWS = 1 << 18
MOST_ROWS_PER_CLASS = 256
# Each fold costs a pass over the rows, and a large set misses a third of them less than a small one a fifth.
FEWEST_FOLDS, ROWS_FOR_FEWEST_FOLDS = 3, 20_000


def shard_count(rows: int, classes: int) -> int:
    return max(1, -(-rows // max(MOST_ROWS, MOST_ROWS_PER_CLASS * classes)))


@dataclass(frozen=True)
class Shard:
    """One row for each group of near-twins. Rows are in random order, so any slice is a fair batch or fold."""

    stored: Tensor
    """(rows, width + 1) in bfloat16: on the device if it fits, or else in main memory."""
    given: Tensor
    trusted_at: Tensor
    neighbours: Tensor
    """(rows, count), with `nearness`, their weights in a vote."""
    nearness: Tensor
    points: Tensor
    """Unit-length features, among which the neighbours were found."""
    source_rows: Tensor
    """The data set's rows, or OUTSIDE, with `stood_for_by`, their rows here. On the CPU."""
    stood_for_by: Tensor
    own_rows: Tensor
    """The data set's row that each one here is, or OUTSIDE. On the CPU."""
    fold_ends: tuple[int, ...]
    opinions: Opinions | None
    """By row here, in order."""

    @classmethod
    def load(
        cls,
        problem: Problem,
        rows: Tensor,
        whitening: Whitening,
        generator: torch.Generator,
        storage: torch.device,
        tuning: Tuning,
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
        given = torch.cat([problem.given[rows], problem.trusted_given])[order].to(device)
        parts = chunks(len(places), stored.shape[1], device)
        points = torch.cat([whitening.for_search(stored[part, :-1].to(device, dtype)) for part in parts])

        kept, place, found = merge_twins(points, given, (order >= len(rows)).to(device), tuning)
        for part in chunks(len(kept), stored.shape[1], storage) if len(kept) < len(places) else ():
            stored[part] = stored[kept[part].to(storage)]  # in place, since a second copy may not fit
        hubness = found.similarity.clamp(min=0).mean(1)
        folds = min(len(kept), tuning.most_folds if len(kept) < ROWS_FOR_FEWEST_FOLDS else FEWEST_FOLDS)
        source_rows = torch.cat([rows, trusted.rows])[order]
        return cls(
            stored=stored[: len(kept)],
            given=given[kept],
            trusted_at=place[places[len(rows) :].to(device)],
            neighbours=found.rows,
            nearness=((found.similarity - tuning.hub_discount * hubness[found.rows]) * tuning.vote_sharpness)
            .softmax(1)
            .nan_to_num_(),
            points=points[kept],
            source_rows=source_rows,
            own_rows=source_rows[kept.cpu()],
            opinions=_opinions_of(problem, source_rows[kept.cpu()], device),
            stood_for_by=place.cpu(),
            fold_ends=tuple(len(kept) * fold // folds for fold in range(folds + 1)),
        )

    def __len__(self) -> int:
        return len(self.given)

    @property
    def device(self) -> torch.device:
        return self.given.device

    @property
    def dtype(self) -> torch.dtype:
        return fast_dtype(self.device)

    @property
    def untrusted(self) -> Tensor:
        return torch.ones_like(self.given, dtype=torch.bool).index_fill_(0, self.trusted_at, False)

    def features(self, rows: slice | Tensor) -> Tensor:
        rows = rows.to(self.stored.device) if isinstance(rows, Tensor) else rows
        return self.stored[rows].to(self.device).to(self.dtype)

    def parts(self, cells_per_row: int) -> Iterator[tuple[int, slice]]:
        """Every row, a slice of one fold at a time, with that fold's number."""
        for fold, (start, stop) in enumerate(pairwise(self.fold_ends)):
            for part in chunks(stop - start, cells_per_row, self.device):
                yield fold, slice(start + part.start, start + part.stop)

    def by_fold(self, rows: Tensor) -> tuple[Tensor, ...]:
        """Sorted rows, split by their fold."""
        return rows.tensor_split(torch.searchsorted(rows, rows.new_tensor(self.fold_ends[1:-1])).tolist())


def _opinions_of(problem: Problem, own_rows: Tensor, device: torch.device) -> Opinions | None:
    if not (opinions := problem.opinions):
        return None
    here = torch.full((len(problem.given) + 1,), OUTSIDE)  # the last takes the rows from outside
    here[own_rows] = torch.arange(len(own_rows))
    rows, order = here[opinions.rows].sort(stable=True)
    return Opinions(
        *(each[rows != OUTSIDE].to(device) for each in (rows, opinions.labels[order], opinions.sources[order]))
    )
