"""A random part of the data set, small enough to hold whitened, together with all the trusted rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from dmlp_cli.hardware import fast_dtype
from dmlp_cli.purifier.constants import Constants
from dmlp_cli.purifier.eac import with_bias_column
from dmlp_cli.purifier.neighbours import Neighbours, nearest
from dmlp_cli.purifier.problem import OUTSIDE, Annotations, Problem
from dmlp_cli.purifier.whitening import Whitening
from dmlp_cli.tensors import chunks

# A linear classifier gains next to nothing from seeing more rows than these at once.
MOST_ROWS, MOST_ROWS_PER_CLASS = 1 << 18, 256
# Each fold costs a pass over the rows, and a large set misses a third of them less than a small one a fifth.
MOST_FOLDS, FEWEST_FOLDS, LARGE_SET = 5, 3, 20_000
NEIGHBOURS = 10


class Batch(NamedTuple):
    """Rows of one fold, as a scorer sees them."""

    fold: int
    places: slice | Tensor | None
    """In the shard. None for rows that are not fitted."""
    rows: Tensor
    """In the problem, or OUTSIDE. On the CPU."""
    features: Tensor
    neighbours: Tensor
    nearness: Tensor
    has_relatives: Tensor


def shard_count(rows: int, classes: int) -> int:
    return max(1, -(-rows // max(MOST_ROWS, MOST_ROWS_PER_CLASS * classes)))


def deal(groups: Tensor, parts: int, generator: torch.Generator) -> Tensor:
    """Each row's part. The parts are random, about equal, and hold whole groups."""
    _, inverse, sizes = groups.unique(return_inverse=True, return_counts=True)
    order = torch.randperm(len(sizes), generator=generator)
    middles = torch.empty_like(sizes).index_copy_(0, order, sizes[order].cumsum(0) - (sizes[order] + 1) // 2)
    return (middles * parts // max(1, len(groups)))[inverse]


@dataclass(frozen=True)
class Shard:
    """The fitted rows, fold by fold, and in random order within each."""

    stored: Tensor
    """(rows, width + 1) in bfloat16: on the device if it fits, or else in main memory."""
    rows: Tensor
    """In the problem, or OUTSIDE. On the CPU."""
    given: Tensor
    groups: Tensor
    has_relatives: Tensor
    trusted_at: Tensor
    points: Tensor
    """Unit-length features, among which the neighbours were found."""
    found: Neighbours
    fold_ends: tuple[int, ...]
    annotations: Annotations | None
    """By place here, in order."""
    whitening: Whitening
    constants: Constants

    @classmethod
    def load(
        cls,
        problem: Problem,
        rows: Tensor,
        whitening: Whitening,
        generator: torch.Generator,
        storage: torch.device,
        constants: Constants,
    ) -> Shard:
        """`rows` are sorted, so that the file is read in order."""
        trusted, device, count = problem.trusted, whitening.centre.device, len(rows) + len(problem.trusted)
        own, dtype = torch.cat([rows, trusted.rows]), fast_dtype(device)
        groups = torch.where(own == OUTSIDE, -1 - torch.arange(count), groups_of(problem)[own])
        folds = min(count, MOST_FOLDS if count < LARGE_SET else FEWEST_FOLDS)
        fold, order = deal(groups, folds, generator), torch.randperm(count, generator=generator)
        order = order[fold[order].argsort(stable=True)]
        places = order.argsort()
        stored = torch.empty(count, len(whitening.variance) + 1, dtype=torch.bfloat16, device=storage)

        def store(at: Tensor, features: Tensor) -> None:
            stored.index_copy_(0, at.to(storage), with_bias_column(whitening(features, dtype)).to(stored))

        for part in chunks(len(rows), problem.features.shape[1], device):
            store(places[part], problem.features[rows[part]])
        store(places[len(rows) :], trusted.features)
        parts = chunks(count, stored.shape[1], device)
        points = torch.cat([whitening.for_search(stored[part, :-1].to(device, dtype)) for part in parts])
        _, inverse, sizes = groups[order].unique(return_inverse=True, return_counts=True)
        groups = groups[order].to(device)
        return cls(
            stored=stored,
            rows=own[order],
            given=torch.cat([problem.given[rows], problem.trusted_given])[order].to(device),
            groups=groups,
            has_relatives=(sizes > 1)[inverse].to(device),
            trusted_at=places[len(rows) :].to(device),
            points=points,
            found=nearest(points, min(NEIGHBOURS, count - 1), groups=groups if len(sizes) < count else None),
            fold_ends=(0, *torch.bincount(fold, minlength=folds).cumsum(0).tolist()),
            annotations=_annotations_of(problem, own[order], device),
            whitening=whitening,
            constants=constants,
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
    def folds(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.fold_ends)]

    @property
    def penalty(self) -> Tensor:
        """For each axis. Weak ones hold mostly noise, so they are penalised more. The bias is free."""
        return torch.nn.functional.pad(self.whitening.variance**-self.constants.penalty_power, (0, 1))

    def features(self, places: slice | Tensor) -> Tensor:
        places = places.to(self.stored.device) if isinstance(places, Tensor) else places
        return self.stored[places].to(self.device).to(self.dtype)

    def batches(self, cells_per_row: int) -> Iterator[Batch]:
        """Every fitted row, in order."""
        for fold, own in enumerate(self.folds):
            for part in chunks(own.stop - own.start, cells_per_row, self.device):
                yield self._batch(fold, slice(own.start + part.start, own.start + part.stop))

    def batches_at(self, places: Tensor) -> Iterator[Batch]:
        """For sorted places."""
        ends = torch.searchsorted(places, places.new_tensor(self.fold_ends[1:-1])).tolist()
        return (self._batch(fold, own) for fold, own in enumerate(places.tensor_split(ends)))

    def unfitted_batches(self, problem: Problem, rows: Tensor) -> Iterator[Batch]:
        """A row with a relative in the shard takes its fold. The neighbours are among the first `LARGE_SET` rows."""
        known, order = self.groups.cpu().sort()
        groups, points = groups_of(problem)[rows], self.points[:LARGE_SET]
        at = torch.searchsorted(known, groups).clamp(max=len(known) - 1)
        has_relatives, ends = known[at] == groups, torch.tensor(self.fold_ends[1:])
        fold_of = torch.where(has_relatives, torch.searchsorted(ends, order[at], right=True), rows % len(ends))
        for fold in range(len(ends)):
            own = (fold_of == fold).nonzero()[:, 0]
            for part in (own[each] for each in chunks(len(own), max(len(points), problem.classes), self.device)):
                whitened = self.whitening(problem.features[rows[part]], self.dtype)
                similarity = (self.whitening.for_search(whitened) @ points.T).float()
                similarity[groups[part, None].to(self.device) == self.groups[:LARGE_SET]] = -torch.inf
                top = similarity.topk(self.found.rows.shape[1])
                near = top.indices, self.nearness(Neighbours(top.indices, top.values))
                yield Batch(
                    fold, None, rows[part], with_bias_column(whitened), *near, has_relatives[part].to(self.device)
                )

    def nearness(self, found: Neighbours) -> Tensor:
        """Each neighbour's weight in k-NN. A hub, which is near everything, counts less."""
        constants = self.constants
        closeness = found.similarity - constants.hub_discount * self._hubness[found.rows]
        return (closeness * constants.knn_sharpness).softmax(1).nan_to_num_()

    @cached_property
    def _hubness(self) -> Tensor:
        return self.found.similarity.clamp(min=0).mean(1)

    @cached_property
    def own_nearness(self) -> Tensor:
        return self.nearness(self.found)

    def _batch(self, fold: int, places: slice | Tensor) -> Batch:
        rows, near = self.rows[places.cpu() if isinstance(places, Tensor) else places], self.found.rows[places]
        return Batch(
            fold, places, rows, self.features(places), near, self.own_nearness[places], self.has_relatives[places]
        )


def groups_of(problem: Problem) -> Tensor:
    return torch.arange(len(problem.given)) if problem.groups is None else problem.groups


def _annotations_of(problem: Problem, rows: Tensor, device: torch.device) -> Annotations | None:
    if not (annotations := problem.annotations):
        return None
    place = torch.full((len(problem.given) + 1,), OUTSIDE)  # the last takes the rows from outside
    place[rows] = torch.arange(len(rows))
    places, order = place[annotations.rows].sort(stable=True)
    own = annotations._replace(rows=place[annotations.rows]).keeping(order[places != OUTSIDE])
    return Annotations(*(each.to(device) for each in own))
