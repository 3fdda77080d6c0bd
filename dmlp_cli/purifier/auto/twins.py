"""Near-twins that share a label, such as video frames, are one piece of evidence. One row stands for each group."""

import math

import torch
from torch import Tensor

from dmlp_cli.purifier.auto.tuning import Tuning
from dmlp_cli.purifier.neighbours import RESOLUTION, Neighbours, chance_distance, nearest
from dmlp_cli.tensors import followed_to_the_end

MOST_SEARCHES = 4
# With fewer twins than this, the neighbours that were found among them serve well enough.
SEARCH_AGAIN_ABOVE = 0.02


def merge_twins(points: Tensor, given: Tensor, trusted: Tensor, tuning: Tuning) -> tuple[Tensor, Tensor, Neighbours]:
    """The rows that stand for their groups, each row's place among those, and their neighbours among each other.

    `points` are in random order. A row in the mask `trusted` always stands for its group.
    """
    distance = tuning.twin_distance * chance_distance(points, len(points))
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


def _leaders(found: Neighbours, given: Tensor, trusted: Tensor, least: float) -> Tensor:
    """Each row follows its earliest near-twin with the same label, and that one's, to the end."""
    own = torch.arange(len(given), device=given.device)
    rank = own - len(own) * trusted
    follows = (found.similarity >= least) & (given[found.rows] == given[:, None]) & ~trusted[:, None]
    leaders = torch.where(follows, rank[found.rows], len(own)).amin(1).minimum(rank) % len(own)
    return followed_to_the_end(leaders)
