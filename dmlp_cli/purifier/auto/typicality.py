"""Which rows are like no class."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.tuning import Tuning
from dmlp_cli.tensors import chunks

SMOOTHED_OVER, LEAST_WORTH = 5, 0.05


def find_strays(shard: Shard, labels: Tensor, class_count: int, tuning: Tuning) -> Tensor:
    """Rows whose neighbourhood is under half as close to any class's centre as is usual in their class.

    A classifier must put every row somewhere, and does so confidently. Distance does not. The parts of a broad
    class are far from its centre too, but the given labels around them agree, and those around junk do not.
    """
    points, parts = shard.points, list(chunks(len(shard), class_count, labels.device))
    agreement = (shard.given[shard.neighbours] == labels[:, None]).float().mean(1)
    # Junk can outnumber a small class, so a class is known by the rows that the given labels speak for.
    worth = (agreement + LEAST_WORTH).square()
    sums = points.new_zeros(class_count, points.shape[1], dtype=torch.float32)
    for part in parts:
        sums += (one_hot(labels[part], class_count).T * worth[part]).to(points.dtype) @ points[part]
    centres = normalize(sums).to(points.dtype)
    closeness = torch.cat([(points[part] @ centres.T).amax(1) for part in parts]).float()
    for _ in range(2):
        closeness, agreement = (each[shard.neighbours[:, :SMOOTHED_OVER]].mean(1) for each in (closeness, agreement))

    total, mass = (torch.bincount(labels.cpu(), each.cpu(), class_count) for each in (worth * closeness, worth))
    relative = closeness / (total / mass).to(labels.device)[labels].clamp(min=1e-6)
    cut = relative.kthvalue(1 + int(tuning.most_strays * len(relative))).values.clamp(max=tuning.stray_below)
    return (relative < cut) & (agreement < (tuning.vouched_above * agreement.median()).clamp(min=0.5))
