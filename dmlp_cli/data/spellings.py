"""Whether the images under two spellings of a name clearly differ, as `Cardigan` the dog and `cardigan` the garment."""

from collections import defaultdict
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dmlp_cli.data.classes import Differ
from dmlp_cli.data.stored.feature_file import FeatureSet

ROWS_COMPARED = 200
# The area under the ROC curve. Two real classes pass it with up to about 40% of their labels wrong.
LEAST_SEPARATION = 0.8
LEAST_Z = 3.5


def by_features(data: FeatureSet) -> Differ:
    @cache
    def rows_by_label() -> dict[str, list[int]]:
        found: dict[str, list[int]] = defaultdict(list)
        for row in data.usable.tolist():
            found[data.listing.labels[row]].append(row)
        return found

    def sample(label: str) -> Tensor:
        rows = rows_by_label()[label]
        return data.matrix[torch.tensor(rows[:: 1 + len(rows) // ROWS_COMPARED], dtype=torch.long)].double()

    return lambda first, second: clearly_differ(sample(first), sample(second))


def clearly_differ(first: Tensor, second: Tensor) -> bool:
    """Whether a ridge regression tells the two sets of rows apart, each row scored by a fit that left it out."""
    if not (len(first) and len(second)):
        return False
    rows = torch.cat([first, second])
    points = normalize(rows - rows.mean(0))
    inverse = torch.linalg.inv(points @ points.T + torch.eye(len(points)))
    side = (torch.arange(len(points)) < len(first)).double() - len(first) / len(points)
    ours, theirs = (side - inverse @ side / inverse.diagonal()).split([len(first), len(second)])
    separation = float((ours[:, None] > theirs).double().mean())
    by_chance = ((len(points) + 1) / (12 * len(first) * len(second))) ** 0.5
    return separation > max(LEAST_SEPARATION, 0.5 + LEAST_Z * by_chance)
