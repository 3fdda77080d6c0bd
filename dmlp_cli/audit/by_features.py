"""Near-duplicates and groups by features: rows that a gap in distance parts from all the others."""

from statistics import fmean

import torch
from torch import Tensor

from dmlp_cli.audit.constants import CHANCE_MARGIN, DUPLICATE_GAP, GROUP_GAP, SAME_FEATURES
from dmlp_cli.audit.sets import connect
from dmlp_cli.purifier.neighbours import GROUP_SIZES, PROBE_ROWS, RESOLUTION, Neighbours, chance_distance
from dmlp_cli.tensors import random_order


def related_by_features(points: Tensor, found: Neighbours) -> tuple[Tensor, Tensor]:
    """The leaders of the near-duplicates and of the groups, given shuffled points and their neighbours."""
    # The offset keeps the rounding of a cosine near 1 from passing for a gap.
    own, distance = torch.arange(len(points)), (1 - found.similarity).clamp_(min=0) + 2 * RESOLUTION
    # One row of each tentative group shows how close unrelated rows come, even where every row is a variant.
    unrelated = own[_within_gap(own, found.rows, distance, GROUP_GAP) == own]
    unrelated = unrelated if len(unrelated) >= GROUP_SIZES[0] else own  # so few groups may be the classes
    probes = (points[unrelated[random_order(len(unrelated), seed)[:PROBE_ROWS]]] for seed in range(4))
    chance = fmean(chance_distance(probe, CHANCE_MARGIN * len(unrelated)) for probe in probes)
    first, column = (distance - RESOLUTION < SAME_FEATURES * chance).nonzero(as_tuple=True)
    same = connect(own, first, found.rows[first, column])
    duplicates = _within_gap(same, found.rows, distance, DUPLICATE_GAP, chance)
    return duplicates, _within_gap(duplicates, found.rows, distance, GROUP_GAP, chance)


def _within_gap(leaders: Tensor, neighbours: Tensor, distance: Tensor, ratio: float, chance: float = 2.0) -> Tensor:
    """Join rows inside each other's last gap, where d[m] < min(ratio * d[m + 1], chance). A chain has no gap."""
    is_gap = distance[:, :-1] < (ratio * distance[:, 1:]).clamp_(max=chance)
    rows = is_gap.any(1).nonzero()[:, 0]
    at, column = (is_gap[rows].flip(1).cumsum(1).flip(1) > 0).nonzero(as_tuple=True)
    first, second = rows[at], neighbours[rows[at], column]
    is_mutual = torch.isin(first * len(leaders) + second, second * len(leaders) + first)
    # The search is approximate, so `second` may have missed a row that is far nearer than all that it found.
    is_mutual |= distance[first, column] < ratio * distance[second, 0]
    return connect(leaders, first[is_mutual], second[is_mutual])
