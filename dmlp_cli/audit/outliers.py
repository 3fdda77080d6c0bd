"""Rows that are like no class. A classifier must put every row somewhere, often confidently. Distance does not."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dmlp_cli.purifier.neighbours import nearest
from dmlp_cli.purifier.problem import UNLABELLED, Rows
from dmlp_cli.purifier.whitening import WHITENING_ROWS, Whitening
from dmlp_cli.tensors import CPU, chunks, random_order

NEIGHBOURS, SMOOTHED_OVER = 10, 5
LEAST_WORTH, WORTH_IF_CHANGED, LEAST_SUPPORT = 0.05, 0.1, 0.45
ROWS_FOR_CENTRES, ROWS_PER_CENTRE = 1 << 14, 32
# The cut lies this many times the root of the interquartile range below the median, but at most this many ranges.
DEPTH, MOST_RANGES, LEAST_DEPTH = 0.85, 6.0, 0.02
# A row that is judged with no neighbours must lie this much further out.
DEEPER_ALONE = 1.25


@dataclass(frozen=True)
class Typicality:
    classes: Tensor
    centres: Tensor
    """(classes, width), at unit length."""
    usual: Tensor
    """(classes,): the mean cosine to it of the rows that are nearest it."""
    cut: Tensor
    """A row by itself is an outlier below this share of that."""

    @classmethod
    def fit(cls, features: Rows, labels: Tensor, worth: Tensor) -> "Typicality":
        classes = int(labels.max()) + 1
        rows = random_order(len(labels))[: max(ROWS_FOR_CENTRES, ROWS_PER_CENTRE * classes)]
        sums, rows = torch.zeros(classes, features.shape[1]), rows.sort().values
        for part in chunks(len(rows), features.shape[1], CPU):
            sums.index_add_(0, labels[rows[part]], _unit(features[rows[part]]) * worth[rows[part], None])
        known = (sums.any(1) | ~sums.any()).nonzero()[:, 0]
        centres = normalize(sums[known])
        cosine, at = _nearest_centre(features, rows, centres)
        mass, total = (torch.bincount(at, each, len(centres)) for each in (worth[rows], worth[rows] * cosine))
        usual = (total / mass).nan_to_num(1).clamp(min=1e-3)
        middle, depth = _spread(cosine / usual[at])
        return cls(known, centres, usual, middle - DEEPER_ALONE * depth)

    def __call__(self, features: Rows) -> tuple[Tensor, Tensor]:
        """About 1 for a usual row, and near 0 for one that is unlike every class. And the class it is most like."""
        cosine, at = _nearest_centre(features, torch.arange(features.shape[0]), self.centres)
        return cosine / self.usual[at], self.classes[at]

    def is_outlier(self, features: Rows) -> Tensor:
        return self(features)[0] < self.cut


def find_outliers(
    features: Rows, given: Tensor, labels: Tensor, neighbours: Tensor | None
) -> tuple[Tensor, Tensor, Typicality]:
    """Whether each row is an outlier, how typical it is of its class, and the measure of that.

    The parts of a broad class are far from its centre too, but the given labels around them agree.
    """
    neighbours = _neighbours_of(features) if neighbours is None else neighbours
    nearby = given[neighbours]
    agreement = (nearby == labels[:, None]).sum(1) / (nearby != UNLABELLED).sum(1)
    agreement = agreement.nan_to_num(float(agreement.nanmedian().nan_to_num(1)))
    # Junk can outnumber a small class, so a class is known by the rows that the given labels speak for.
    worth = (agreement + LEAST_WORTH).square() * torch.where(given == labels, 1, WORTH_IF_CHANGED)
    support = torch.bincount(labels, worth * agreement) / torch.bincount(labels, worth)
    # A class that hardly any neighbourhood bears out may have collected the junk. It is no yardstick.
    is_vague = (support < LEAST_SUPPORT * agreement.median())[labels]
    typicality, close = Typicality.fit(features, labels, worth * ~is_vague), neighbours[:, :SMOOTHED_OVER]
    own, likest = typicality(features)
    middle, depth = _spread(closeness := (own + own[close].mean(1)) / 2)
    vouched = (agreement[close].mean(1) / agreement.median()).nan_to_num(1).clamp(max=1)
    is_far = closeness < middle - depth * (1 + vouched.square())
    return is_far & ~(is_vague & (given == labels)), own * (likest == labels), typicality


def _spread(closeness: Tensor) -> tuple[Tensor, Tensor]:
    """The median, and how far below it the cut lies."""
    low, middle, high = closeness[:: 1 + len(closeness) // ROWS_FOR_CENTRES].quantile(torch.tensor([0.25, 0.5, 0.75]))
    return middle, (DEPTH * (high - low).sqrt()).minimum(MOST_RANGES * (high - low)).clamp(min=LEAST_DEPTH)


def _nearest_centre(features: Rows, rows: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    parts = chunks(len(rows), max(centres.shape), CPU)
    cosine, at = zip(*((_unit(features[rows[part]]) @ centres.T).max(1) for part in parts), strict=True)
    return torch.cat(cosine), torch.cat(at)


def _unit(rows: Tensor) -> Tensor:
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
    return normalize(rows / rows.abs().amax(1, keepdim=True).clamp(min=torch.finfo(rows.dtype).tiny)).float()


def _neighbours_of(features: Rows) -> Tensor:
    order = random_order(features.shape[0])
    whitening, parts = Whitening.fit(features[order[:WHITENING_ROWS]]), chunks(len(order), features.shape[1], CPU)
    points = torch.cat([whitening.for_search(whitening(features[order[part]], torch.float32)) for part in parts])
    return order[nearest(points, min(NEIGHBOURS, len(order) - 1)).rows][order.argsort()]
