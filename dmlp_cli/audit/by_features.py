"""Compare rows by their features, where there are no pictures to look at."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from dmlp_cli.hardware import fast_dtype
from dmlp_cli.purifier.neighbours import chance_distance
from dmlp_cli.purifier.problem import Rows
from dmlp_cli.purifier.whitening import Whitening
from dmlp_cli.tensors import CPU, chunks, random_order

WIDTH, ROWS_TO_FIT = 192, 4096
FEW_ROWS = 10_000
LEAST_DAMPING, FEW_DIMENSIONS = 0.02, 16
SUREST_SHARE = 0.06


class ByFeatures:
    """Whitened features keep what is particular to a picture, and play down what its class shares."""

    furthest, most_share = 0.37, 0.37

    def __init__(self, features: Rows, rows: Tensor) -> None:
        """`rows` are those that the measure adapts to."""
        self.points = evened_out(features, rows)
        # Narrow rows cost so little to compare that fewer, larger cells are quicker.
        self.rows_per_cell = 1024 if len(rows) < FEW_ROWS else 160 if self.points.shape[1] > WIDTH // 2 else 400
        self.surest = SUREST_SHARE * chance_distance(self.points[_shuffled(rows)[:ROWS_TO_FIT]], len(rows))

    def is_candidate(self, first: Tensor, second: Tensor, similarity: Tensor) -> Tensor:
        distance = 1 - similarity
        return distance <= (self.most_share * distance[:, -1:]).clamp(min=self.surest) + 2**-7

    def distance(self, first: Tensor, second: Tensor, similarity: Tensor) -> Tensor:
        """The search's own cosine is too coarse near 1."""
        parts = zip(first.split(1 << 13), second.split(1 << 13), strict=True)
        return torch.cat([(self.points[one] - self.points[other]).float().square().sum(1) / 2 for one, other in parts])


def evened_out(features: Rows, rows: Tensor, axes: int = WIDTH, least_damping: float = LEAST_DAMPING) -> Tensor:
    """Every row at unit length, whitened as far as the number of `rows` allows."""
    sample, dtype = _shuffled(rows)[:ROWS_TO_FIT].sort().values, fast_dtype(CPU)
    whitening = Whitening.fit(features[sample]).strongest(axes)
    # With few rows, full whitening would put every one of them equally far from every other.
    damping = max(least_damping, len(whitening.variance) / len(sample))
    emphasis = (whitening.variance / (whitening.variance + damping)).sqrt().to(dtype)
    # With a few dimensions, a row's length matters too, and a constant one keeps it.
    points = torch.empty(features.shape[0], len(emphasis) + (len(emphasis) < FEW_DIMENSIONS), dtype=dtype)
    for part in chunks(len(points), features.shape[1], CPU):
        whitened = whitening(features[part], dtype) * emphasis
        points[part] = normalize(pad(whitened, (0, points.shape[1] - len(emphasis)), value=2.0))
    return points


def _shuffled(rows: Tensor) -> Tensor:
    return rows[random_order(len(rows))]
