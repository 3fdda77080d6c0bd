"""Which rows are like no class."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.tuning import MOST_STRAYS, STRAY_BELOW
from dmlp_cli.tensors import chunks, rank_within_class


def find_strays(shard: Shard, labels: Tensor, class_count: int) -> Tensor:
    """Rows whose neighbourhood is under half as close to any class's centre as is usual in their class.

    A classifier must put every row somewhere, and does so confidently. Distance does not.
    """
    points, parts = shard.points, list(chunks(len(shard), class_count, labels.device))
    sums = points.new_zeros(class_count, points.shape[1], dtype=torch.float32)
    for part in parts:
        sums += one_hot(labels[part], class_count).T.to(points.dtype) @ points[part]
    centres = normalize(sums).to(points.dtype)
    closeness = torch.cat([(points[part] @ centres.T).amax(1) for part in parts]).float()
    for _ in range(2):
        closeness = closeness[shard.neighbours].mean(1)

    upper_half = rank_within_class(closeness, labels) >= 0.5
    medians = closeness.new_ones(class_count).scatter_reduce_(0, labels[upper_half], closeness[upper_half], "amin")
    relative = closeness / medians[labels].clamp(min=1e-6)
    return relative < relative.kthvalue(1 + int(MOST_STRAYS * len(relative))).values.clamp(max=STRAY_BELOW)
