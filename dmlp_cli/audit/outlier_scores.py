"""How unlike its own class each row is, by its distance to the nearest rows of that class."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dmlp_cli.audit.constants import ATYPICAL_DEPTH, CLASS_NEIGHBOURS, CLASS_REFERENCES, MOST_ATYPICAL, OUTLIER_DEPTH
from dmlp_cli.audit.outliers import unit_length
from dmlp_cli.audit.search import SAMPLE_ROWS
from dmlp_cli.purifier.problem import Rows
from dmlp_cli.tensors import CPU, chunks, random_order

# Rounding leaves identical rows about this far apart.
LEAST_DISTANCE = 1e-5


class Outliers(NamedTuple):
    """One entry for each row."""

    scores: Tensor
    is_atypical: Tensor
    """Worth a look."""
    is_outlier: Tensor
    """Surely of no class."""

    @classmethod
    def of(cls, scores: Tensor, labels: Tensor, is_far_from_every_class: Tensor) -> Outliers:
        """A broad class lies far from every centre, so an outlier must also stand out in its own class."""
        order, sizes = scores.argsort(), torch.bincount(labels)
        medians = scores[order[labels[order].argsort(stable=True)][(sizes.cumsum(0) - 1 - sizes // 2).clamp(min=0)]]
        is_outlier = is_far_from_every_class & (_in_ranges(scores - medians[labels]) > OUTLIER_DEPTH)
        is_atypical = (_in_ranges(scores) > ATYPICAL_DEPTH) & (order.argsort() >= (1 - MOST_ATYPICAL) * len(order))
        return cls(scores, is_atypical & ~is_outlier, is_outlier)

    @classmethod
    def none(cls, rows: int) -> Outliers:
        return cls(torch.ones(rows), *torch.zeros(2, rows, dtype=torch.bool))


def outlier_scores(features: Rows, labels: Tensor, is_reference: Tensor, groups: Tensor) -> Tensor:
    """As a multiple of the median row's distance. A row is never compared with its group, and has 1 if alone."""
    order, distances = random_order(len(labels)), torch.full((len(labels),), torch.nan)
    sample = order[is_reference[order]][:SAMPLE_ROWS].sort().values
    weights = _share_between_classes(unit_length(features[sample]), labels[sample])
    for rows in order[labels[order].argsort(stable=True)].split(labels.unique(return_counts=True)[1].tolist()):
        references, rows = rows[is_reference[rows]][:CLASS_REFERENCES].sort().values, rows.sort().values
        points = normalize(unit_length(features[references]) * weights)
        for part in (rows[each] for each in chunks(len(rows), max(features.shape[1], len(points)), CPU)):
            cosines = normalize(unit_length(features[part]) * weights) @ points.T
            cosines.masked_fill_(groups[part, None] == groups[references], -torch.inf)
            nearest = cosines.topk(min(CLASS_NEIGHBOURS, len(points)), sorted=False).values
            distances[part] = (1 - nearest.nan_to_num_(neginf=torch.nan).nanmean(1)).clamp(min=LEAST_DISTANCE)
    return (distances / distances[is_reference].nanmedian()).nan_to_num(1)


def _in_ranges(values: Tensor) -> Tensor:
    """Above the median, in interquartile ranges."""
    low, middle, high = values[:: 1 + len(values) // 100_000].quantile(torch.arange(1, 4) / 4)
    return (values - middle) / (high - low + LEAST_DISTANCE)


def _share_between_classes(points: Tensor, labels: Tensor) -> Tensor:
    """Of each column's variance. A column that the classes share says more of the background than of the subject."""
    _, inverse, sizes = labels.unique(return_inverse=True, return_counts=True)
    centred = points - points.mean(0)
    sums = centred.new_zeros(len(sizes), centred.shape[1]).index_add_(0, inverse, centred)
    return (sums.square() / sizes[:, None]).sum(0) / centred.square().sum(0).clamp(min=1e-20) + 1e-6
