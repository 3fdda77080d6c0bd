"""Hold a tuned network against the linear head that it started from, on trusted rows that neither has seen."""

import torch
from torch import Tensor

from dmlp_cli.purifier.assessment import Comparison
from dmlp_cli.tensors import random_order

FEWEST_ROWS, MOST_ROWS = 4, 300


def in_words(found: Comparison) -> str:
    outcome = "so the linear head ships instead" if found.is_harmful else "so the tuned network ships"
    counts = f"tuning gained {found.better:,} and lost {found.worse:,}"
    return f"On {found.rows:,} trusted rows that it did not see, {counts}, {outcome}."


def rows_to_hold_back(trusted: Tensor, labels: Tensor, seed: int) -> Tensor:
    """Up to half of the trusted rows, and never most of a class."""
    rows = trusted.nonzero()[:, 0]
    rows = rows[random_order(len(rows), seed)][: min(MOST_ROWS, len(rows) // 2)]
    sizes = torch.bincount(labels)
    rows = rows[(2 * torch.bincount(labels[rows], minlength=len(sizes)) <= sizes)[labels[rows]]]
    return rows if len(rows) >= FEWEST_ROWS else rows[:0]
