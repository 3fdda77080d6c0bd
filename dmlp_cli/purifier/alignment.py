"""Whether labels have anything to do with their rows' features."""

import torch
from torch import Tensor

from dmlp_cli.purifier.problem import UNLABELLED, Rows
from dmlp_cli.tensors import random_order

FEWEST_ROWS = 30
FEWEST_SAMPLED, MOST_SAMPLED, SAMPLED_PER_CLASS = 8192, 65_536, 8
MOST_CELLS, FEWEST_COLUMNS, MOST_COLUMNS = 1 << 22, 512, 2048
Z_OF_A_RELATION = 3.0


def at_chance(features: Rows, labels: Tensor, classes: int) -> bool:
    """Whether the class means lie no further apart than those of shuffled labels would."""
    rows = (labels != UNLABELLED).nonzero()[:, 0]
    rows = rows[random_order(len(rows))]
    rows = rows[: min(MOST_SAMPLED, max(FEWEST_SAMPLED, SAMPLED_PER_CLASS * classes))].sort().values
    sizes = torch.bincount(labels[rows], minlength=classes)
    freedom = int((sizes > 0).sum()) - 1
    if freedom < 1 or len(rows) - freedom < FEWEST_ROWS:
        return False
    columns = min(MOST_COLUMNS, max(FEWEST_COLUMNS, MOST_CELLS // len(rows)))
    sample = features[rows][:, :: -(-features.shape[1] // columns)]
    # Which side of the median each value lies on is all this needs, and no scale or outlier can upset it.
    sample = (sample > sample[:: -(-len(sample) // 255)].median(0).values).float()
    sample -= sample.mean(0)
    sums = sample.new_zeros(classes, sample.shape[1]).index_add_(0, labels[rows], sample)
    between = (sums.square().sum(1) / sizes.clamp(min=1)).sum()
    covariance = sample.T @ sample / len(sample)
    return bool(between <= freedom * covariance.trace() + Z_OF_A_RELATION * (2 * freedom) ** 0.5 * covariance.norm())
