"""Near-copies that share a label are one piece of evidence, so one row stands for each group."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dmlp_cli.purifier.auto.tuning import Tuning
from dmlp_cli.purifier.neighbours import Neighbours, nearest

PROBE_ROWS, GROUP_SIZES = 512, (16, 64)
# Extrapolating a little too steeply keeps chance pairs out where dimensions are few.
STEEPER = 1.5
# Of a cosine in bfloat16. Where unrelated rows come about this close, copies cannot be told.
RESOLUTION = 2**-8
MOST_SEARCHES = 4
# With fewer copies than this, the neighbours that were found among them serve well enough.
SEARCH_AGAIN_ABOVE = 0.02


def merge_copies(points: Tensor, given: Tensor, trusted: Tensor, tuning: Tuning) -> tuple[Tensor, Tensor, Neighbours]:
    """The rows that stand for their groups, each row's place among those, and their neighbours among each other.

    `points` are in random order. A row in the mask `trusted` always stands for its group.
    """
    distance = tuning.copy_distance * _chance_distance(points)
    least = 1 - distance if distance > RESOLUTION else math.inf
    kept = place = torch.arange(len(points), device=points.device)
    for _ in range(MOST_SEARCHES):
        found = nearest(points[kept], min(tuning.neighbours, len(kept) - 1))
        leaders = _leaders(found, given[kept], trusted[kept], least)
        stays = leaders == torch.arange(len(kept), device=kept.device)
        if stays.sum() < 2:
            break
        moved = (stays.cumsum(0) - 1)[leaders]
        kept, place, rows = kept[stays], moved[place], moved[found.rows[stays]]
        is_own = rows == torch.arange(len(kept), device=kept.device)[:, None]
        found = Neighbours(rows, found.similarity[stays].masked_fill(is_own, -torch.inf))
        if len(kept) >= (1 - SEARCH_AGAIN_ABOVE) * len(stays):
            break
    return kept, place, found


def _chance_distance(points: Tensor) -> float:
    """How close unrelated rows come, which in few dimensions is very close.

    Copies are rare within small random groups, so it is measured in groups of two sizes and extrapolated.
    """
    probe = normalize(points[:PROBE_ROWS].float())
    distances, numbers = (1 - probe @ probe.T).fill_diagonal_(2), torch.arange(len(probe), device=probe.device)
    small, large = (
        float(distances.masked_fill(numbers // size != numbers[:, None] // size, 2).amin(1).quantile(0.75))
        for size in GROUP_SIZES
    )
    steps = math.log(max(1, len(points) / GROUP_SIZES[1]), GROUP_SIZES[1] / GROUP_SIZES[0])
    return min(1, large) * (large / small) ** (STEEPER * steps) if large > RESOLUTION else 0.0


def _leaders(found: Neighbours, given: Tensor, trusted: Tensor, least: float) -> Tensor:
    """Each row follows its earliest near-copy with the same label, and that one's, to the end."""
    own = torch.arange(len(given), device=given.device)
    rank = own - len(own) * trusted
    follows = (found.similarity >= least) & (given[found.rows] == given[:, None]) & ~trusted[:, None]
    leaders = torch.where(follows, rank[found.rows], len(own)).amin(1).minimum(rank) % len(own)
    while not torch.equal(further := leaders[leaders], leaders):
        leaders = further
    return leaders
