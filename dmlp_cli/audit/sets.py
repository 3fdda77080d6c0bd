"""Disjoint sets of rows. A set is named by its first row, its leader."""

import torch
from torch import Tensor

from dmlp_cli.purifier.problem import Rows
from dmlp_cli.tensors import CPU, chunks, followed_to_the_end


def connect(leaders: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Each row's leader, once the sets of these pairs of rows are joined."""
    while (apart := leaders[first] != leaders[second]).any():
        first, second = leaders[first[apart]], leaders[second[apart]]
        leaders = leaders.scatter_reduce(0, first.maximum(second), first.minimum(second), "amin")
        leaders = followed_to_the_end(leaders)
    return leaders


def first_with_same(keys: Tensor, rank: Tensor | int = 0) -> Tensor:
    """For each row, the first one with its key, among those of the lowest `rank`."""
    codes, order = keys.unique(return_inverse=True)[1], torch.arange(len(keys)) + len(keys) * rank
    return order.scatter_reduce(0, codes, order, "amin", include_self=False)[codes] % len(keys)


def content_keys(rows: Rows) -> Tensor:
    """A hash of each row's bytes."""
    words = torch.int32 if rows[:1].nbytes % 4 == 0 else torch.int16
    width = rows[:1].contiguous().view(words).shape[1]
    factors = torch.randint(-(2**62), 2**62, (width,), generator=torch.Generator().manual_seed(0))
    parts = chunks(rows.shape[0], 4 * width, CPU)
    return torch.cat([rows[part].contiguous().view(words).long().mul_(factors).sum(1) for part in parts])
