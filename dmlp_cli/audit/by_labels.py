"""What the given labels say about rows that look alike."""

import torch
from torch import Tensor

from dmlp_cli.audit.constants import BEYOND_CHANCE
from dmlp_cli.audit.sets import first_with_same


def class_inside(sets: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
    """For each row: how many rows with its label are in its set, and their share of that label's rows."""
    classes = given + 1
    alike = first_with_same(sets * (classes.max() + 1) + classes)
    inside = torch.bincount(alike)[alike]
    return inside, inside / torch.bincount(classes)[classes]


def without_whole_classes(leaders: Tensor, given: Tensor) -> Tensor:
    """Dissolve each set that holds most of a class: a small, tight class looks just like variants of one picture."""
    inside, share = class_inside(leaders, given)
    is_class = (given >= 0) & (inside > 1) & (share > 0.5)
    return torch.where(torch.isin(leaders, leaders[is_class]), torch.arange(len(leaders)), leaders)


def split_by_class(leaders: Tensor, given: Tensor) -> Tensor:
    """Split look-alikes by label where, by a sign test, sets with both of two classes outnumber sets with one."""
    rows, classes = (given >= 0).nonzero()[:, 0], int(given.max()) + 1
    rows = rows[torch.bincount(leaders[rows])[leaders[rows]] > 1]
    sets, at = leaders[rows].unique(return_inverse=True)
    low, high = (sets.scatter_reduce(0, at, given[rows], end, include_self=False) for end in ("amin", "amax"))
    pair = first_with_same(low * classes + high)
    differing, agreeing = torch.bincount(pair)[pair], torch.bincount(low[low == high], minlength=classes)
    agreeing = agreeing[low] + agreeing[high]
    is_split = torch.isin(leaders, sets[differing - agreeing > BEYOND_CHANCE * (differing + agreeing).sqrt()])
    return first_with_same(leaders * (classes + 1) + (given + 1) * is_split)
