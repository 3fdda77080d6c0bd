"""Group the rows that are copies of one picture, by a cut that adapts to how alike different rows are."""

import math
from typing import Protocol

import torch
from torch import Tensor

from dmlp_cli.purifier.neighbours import RESOLUTION, nearest
from dmlp_cli.tensors import followed_to_the_end, random_order

NEIGHBOURS = 10
# The share of rows that may pass the cut by chance, where rows vary in only a few ways.
CHANCE_COPIES, THIN_ROWS = 1e-3, 512
MOST_SEARCHES, SEARCH_AGAIN_ABOVE = 3, 0.02


class Likeness(Protocol):
    """A way to compare rows."""

    points: Tensor
    """Unit-length rows, among which a copy is one of the nearest."""
    rows_per_cell: int
    """Of the search. More find more, and take longer."""
    furthest: float
    """The distance beyond which no pair is a copy."""
    surest: float
    """The distance within which a pair is a copy however many other rows are as close."""
    most_share: float
    """Otherwise, a copy is within this share of the distance to the row's last neighbour."""

    def distance(self, first: Tensor, second: Tensor, similarity: Tensor) -> Tensor:
        """Of pairs of rows, whose points have this cosine."""
        ...

    def is_candidate(self, first: Tensor, second: Tensor, similarity: Tensor) -> Tensor:
        """Whether a pair is worth measuring."""
        ...


def find_copies(likeness: Likeness, rows: Tensor) -> Tensor:
    """For each of `rows`, which are all different, the place in `rows` of the first one in its group."""
    leaders = torch.arange(len(rows))
    searched = random_order(len(rows))
    for _ in range(MOST_SEARCHES):
        if len(searched) < 2:
            break
        first, second = _close_pairs(likeness, rows[searched])
        leaders = connect(leaders, searched[first], searched[second])
        # A large group fills its rows' lists of neighbours, and hides the rest of itself.
        crowded = torch.bincount(leaders[searched])[leaders[searched]] > NEIGHBOURS // 2
        if crowded.float().mean() < SEARCH_AGAIN_ABOVE:
            break
        searched = searched[leaders[searched] == searched]
    return leaders


def connect(leaders: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Join the groups of these pairs. Each row's leader is the lowest row of its group."""
    while (apart := leaders[first] != leaders[second]).any():
        first, second = leaders[first[apart]], leaders[second[apart]]
        leaders = leaders.scatter_reduce(0, first.maximum(second), first.minimum(second), "amin")
        leaders = followed_to_the_end(leaders)
    return leaders


def first_with_same(keys: Tensor) -> Tensor:
    """For each row, the first one with its key."""
    codes, own = keys.unique(return_inverse=True)[1], torch.arange(len(keys))
    return own.scatter_reduce(0, codes, own, "amin", include_self=False)[codes]


def _close_pairs(likeness: Likeness, rows: Tensor) -> tuple[Tensor, Tensor]:
    points = likeness.points[rows]
    found = nearest(points, min(NEIGHBOURS, len(rows) - 1), likeness.rows_per_cell)
    worth_it = likeness.is_candidate(rows[:, None], rows[found.rows], found.similarity)
    first, column = worth_it.nonzero(as_tuple=True)
    second = found.rows[first, column]
    distance = likeness.distance(rows[first], rows[second], found.similarity[first, column])
    first, second, distance = (each[distance <= likeness.furthest] for each in (first, second, distance))

    involved, at = torch.stack([first, second]).unique(return_inverse=True)
    reach = likeness.distance(rows[involved], rows[found.rows[involved, -1]], found.similarity[involved, -1])
    cut = reach[at].amin(0) * min(likeness.most_share, _chance_share(points, 1 - found.similarity))
    is_copy = distance < cut.clamp(min=likeness.surest)
    return first[is_copy], second[is_copy]


def _chance_share(points: Tensor, distances: Tensor) -> float:
    """In d dimensions, a neighbour lies within a share s of the last one's squared distance with chance s^(d/2).

    Real groups of copies look like few dimensions too, but not in a thin sample, so that is also consulted.
    """
    count, half = distances.shape[1], distances.shape[1] // 2
    if count < 4:
        return 0.0
    thin = points[: max(count + 1, min(THIN_ROWS, len(points) // count))].float()
    in_thin = (1 - thin @ thin.T).fill_diagonal_(2).topk(count, largest=False).values
    growth = min(
        float((each[:, -1] / each[:, half - 1].clamp(min=1e-6)).clamp(min=1).log().median())
        for each in (distances, in_thin)
        if each is in_thin or each[:, half - 1].median() > RESOLUTION
    )
    return math.exp(math.log(CHANCE_COPIES / count) * growth / math.log(count / (half - 0.2)))
